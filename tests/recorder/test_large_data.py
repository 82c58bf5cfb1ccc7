"""The profiler's memory does not grow with the program's zero-filled data."""

import pytest

from tests.profiling import INSTRUMENT, execute
from tests.toolchain import compile_program, require

MEGABYTES = 512
SOURCE = f"""
char field[{MEGABYTES} << 20];
__attribute__((noipa)) int poke(long at) {{ return ++field[at]; }}
int main(void) {{ return poke(0) - poke(sizeof field - 1); }}
"""


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
@pytest.mark.parametrize("mode", ["--lines", "--clock=sampled"])
def test_a_large_array(tmp_path, linking, mode):
    (tmp_path / "field.c").write_text(SOURCE)
    program = compile_program("gcc", "-O2", "-g", linking, tmp_path / "field.c")
    outcome = execute(tmp_path, require("/usr/bin/time", "time"), "-f", "%M", *INSTRUMENT, mode, program)
    assert outcome.profile.calls()["poke"] == 2
    assert int(outcome.stderr.split()[-1]) >> 10 < MEGABYTES / 2
