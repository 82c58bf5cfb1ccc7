"""The tour under the oldest Python and the newest. conda-forge's also lacks the newer system calls."""

import hashlib
import tomllib

import pytest

from tests import windows
from tests.acceptance.tour import ROUNDS, Tour, build_for_windows
from tests.toolchain import ROOT, require, run_tool

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OLDEST, NEWEST = PROJECT["requires-python"].removeprefix(">="), "3.14"


def from_debian(folder):
    run_tool(require(f"/usr/bin/python{OLDEST}", f"python{OLDEST}-venv"), "-m", "venv", folder)


def from_conda_forge(folder):
    run_tool(
        *(require("micromamba", "micromamba"), "create", "--yes", "--prefix", folder),
        *("--override-channels", "--channel", "conda-forge", f"python={NEWEST}", "pip"),
    )


@pytest.fixture(params=[(OLDEST, from_debian), (NEWEST, from_conda_forge)], ids=["oldest", "newest"])
def command(request):
    """Starts the checkout's profiler, under a Python that has its dependencies and nothing else."""
    version, create = request.param

    def make(folder):
        create(folder / "python")
        run_tool(folder / "python/bin/python", "-m", "pip", "install", *PROJECT["dependencies"])

    digest = hashlib.sha256(repr(PROJECT["dependencies"]).encode()).hexdigest()[:8]
    python = windows.cached(f"python-{version}-{digest}", make) / "python/bin/python"
    assert run_tool(python, "--version").startswith(f"Python {version}.")
    return python, "-m", "instrumenter"


def test_tour(tmp_path, command):
    Tour(tmp_path, command).everything()


def test_a_windows_program(tmp_path, command):
    program, tour = build_for_windows(tmp_path), Tour(tmp_path, command, env=windows.wine_environment())
    assert tour.run("-q", program).profile.calls() == {"main": 1, "serve": ROUNDS}
    assert tour.run("-q", "--sample", program).profile.parents("serve") == {"main"}
