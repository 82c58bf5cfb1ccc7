"""The programs that are sampled, and the three kinds of permission that a profiler may have."""

import os
import shutil
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.profiling import INSTRUMENT, Profile, execute, finish, started, wait_until
from tests.toolchain import compile_program, require

PROGRAMS = Path(__file__).parent / "programs"
MS = 1_000_000
WAYS = ("all", "unprivileged", "no perf")
as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root")


def build(name, how="gcc -O2"):
    compiler, *flags = how.split()
    if "-m32" in flags:
        require("/usr/lib32/libc.so", "gcc-multilib")
    return compile_program(compiler, "-g", "-pthread", *flags, PROGRAMS / f"{name}.c", output=name)


def library(function):
    flags = ("-g", "-O2", "-shared", "-fPIC", f"-DNAME={function}")
    return compile_program("gcc", *flags, PROGRAMS / "library.c", output=f"lib{function}.so")


def copy_into(folder, program):
    return Path(shutil.copy(program, folder))


def limited(way):
    """The words that start a command with this permission."""
    if way == "no perf":
        return [build("forbid_perf")]
    if way == "unprivileged" and os.geteuid() == 0:
        return [require("setpriv", "util-linux"), "--bounding-set=-all", "--inh-caps=-all"]
    return []


def sample(folder, *arguments, way="all", status=0):
    outcome = execute(folder, *limited(way), *INSTRUMENT, "--sample", *arguments)
    assert outcome.status == status, outcome.stderr
    return outcome


def path_ms(profile: Profile, *path, column="total_ns"):
    """The time in every node of the call tree whose path ends in these functions."""
    nodes = {row.id: row for row in profile.rows("SELECT * FROM call_tree")}

    def ends_in_path(node):
        for name in reversed(path):
            if node is None or node.function != name:
                return False
            node = nodes.get(node.parent_id)
        return True

    return sum(getattr(node, column) for node in nodes.values() if ends_in_path(node)) / MS


def notices(profile):
    return "\n".join(row.text for row in profile.rows("SELECT text FROM notices"))


def attach_and_release(folder, *argv, before=()):
    """Samples a program that says "ready" and then waits for a line. Returns its output and the profile."""
    with started(folder, *argv) as program:
        assert program.stdout.readline() == "ready\n"
        with started(folder, *before, *INSTRUMENT, "attach", program.pid) as profiler:
            profile = Profile(folder / "profile.db")
            wait_until(lambda: profiler.poll() is not None or _has_threads(profile))
            output = finish(program, folder, "\n").stdout
            outcome = finish(profiler, folder)
    assert outcome.status == 0, outcome.stderr
    return output, profile


def _has_threads(profile):
    with suppress(sqlite3.OperationalError):  # it is still being made
        return profile.path.exists() and profile.rows("SELECT 1 FROM threads")
