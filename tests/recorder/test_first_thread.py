from pathlib import Path

import pytest

from tests.profiling import execute, record
from tests.toolchain import compile_program


@pytest.mark.parametrize("flags", ["-m64", "-m64 -fPIC", "-m32"])
def test_glibc_sees_one_thread_until_the_program_starts_another(tmp_path, flags):
    source = Path(__file__).with_name("first_thread.c")
    program = compile_program("gcc", "-O2", "-g", "-pthread", *flags.split(), source)
    expected = "marks 1 1 0\nsetuid 0\nmarks 0 0 1\n300000 300000\n"
    assert execute(tmp_path, program).stdout == expected
    outcome = record(tmp_path, "--clock", "none", program)
    assert outcome.stdout == expected
    assert outcome.profile.calls()["work"] == 6
