"""Branches to a weak function that the program lacks."""

from pathlib import Path

import pytest

from tests import windows
from tests.profiling import record
from tests.toolchain import compile_program

SOURCE = Path(__file__).with_name("weak_call.c")


@pytest.mark.parametrize("options", [("--lines",), ("--clock", "none")], ids=str)
@pytest.mark.parametrize("system, bits", [("linux", 64), ("linux", 32), ("windows", 32)])
def test_a_jump_to_before_the_module(tmp_path, system, bits, options):
    if system == "linux":
        program, environment = (
            compile_program("gcc", f"-m{bits}", "-O2", "-g", "-fno-pic", "-no-pie", SOURCE),
            {},
        )
    else:
        program, environment = windows.build_mingw("-O2", SOURCE, bits=bits), windows.wine_environment(bits)
    profile = record(tmp_path, "--only", SOURCE.name, *options, program, env=environment).profile
    assert profile.calls() == {"main": 1, "optional": 1}
