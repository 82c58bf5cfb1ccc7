"""A host that is closed keeps no thread, even while its program runs on."""

import sys
from pathlib import Path

import pytest

from tests import windows
from tests.profiling import started
from tests.toolchain import ROOT, compile_program
from tests.windows_hosts.hosts import HOSTS, LINUX

LET_GO = Path(__file__).resolve().with_name("let_go.py")


def verdict(folder, *argv, env=None):
    """The program waits for its input, so it runs until the block ends."""
    with started(folder, *argv, env=env) as process:
        return next((line.strip() for line in process.stdout if "threads left" in line), None)


def test_a_linux_program(tmp_path):
    program = compile_program("gcc", "-g", "-pthread", LET_GO.with_name("lifetimes.c"))
    assert verdict(tmp_path, sys.executable, LET_GO, program, "interrupts") == "threads left: 0"


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
def test_a_windows_program(tmp_path, host):
    program = windows.build_clang_pdb("-O2", ROOT / "tests/windows_hosts/programs/lifetime.c")
    python = (sys.executable,) if host is LINUX else ("wine", windows.conda_python())
    argv = (*python, host.word(LET_GO), host.word(program), "load")
    assert verdict(tmp_path, *argv, env=host.environment()) == "threads left: 0"
