"""Runs programs, and the profiler, as users without any privilege. The tests themselves run as root."""

import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.toolchain import ROOT, RUN_FOLDER_VARIABLE, build_once, require

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
USER, OTHER_USER = 61001, 61002  # ids that no account has


def as_user(uid=USER, groups=()):
    """The words that start a command as the user."""
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return require("setpriv", "util-linux"), f"--reuid={uid}", f"--regid={uid}", membership


def new_home(uid=USER):
    """A folder of the user's own. They cannot reach pytest's `tmp_path`."""
    folder = Path(tempfile.mkdtemp(dir=os.environ[RUN_FOLDER_VARIABLE]))
    os.chown(folder, uid, uid)
    folder.chmod(0o755)
    return folder


def instrument_as_user(home):
    """The words that start the profiler as the owner of a `new_home`.

    The checkout and our Python may lie where only root can go, so this is a copy under the system's Python.
    """
    name = "python{}.{}".format(*sys.version_info)
    python, packages = require(f"/usr/bin/{name}", name), build_once("packages for any user", _copy_packages)
    settings = f"HOME={home}", f"PYTHONPATH={packages}", f"INSTRUMENTER_CACHE={home}/cache", "PATH=/usr/bin"
    return *as_user(home.stat().st_uid), "env", *settings, python, "-m", "instrumenter"


def _copy_packages(folder):
    def link_or_copy(source, destination):
        try:
            os.link(source, destination)
        except OSError:
            shutil.copy2(source, destination)

    unused = shutil.ignore_patterns("instrumenter", "mypy*", "pip")
    installed = sysconfig.get_path("purelib")
    shutil.copytree(installed, folder, ignore=unused, copy_function=link_or_copy, dirs_exist_ok=True)
    for part in ("instrumenter", "agent", "schemas"):
        shutil.copytree(ROOT / part, folder / part)
