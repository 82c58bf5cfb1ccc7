from pathlib import Path

import pytest

from tests.profiling import execute, record
from tests.toolchain import compile_program

ONCE_A_TURN = ("computed_entry", "lender", "borrower", "runs_off", "is_below", "uses_carry", "short_branches")
CALLS = dict.fromkeys(
    (*ONCE_A_TURN, "back_to_back", "reads_stale_address", "seems_entered", "skips_lock"), 4
) | {
    "run_into": 8,
    "bump": 24,
    "main": 1,
}


@pytest.mark.parametrize("options", ["--clock tsc", "--lines", "--clock none", "--clock none --lines"])
def test_odd_code_runs_as_before(tmp_path, options):
    program = compile_program("gcc", "-O2", "-g", Path(__file__).with_name("odd_code.c"))
    outcome = record(tmp_path, "--third-party", *options.split(), program)
    assert outcome.stdout == execute(tmp_path, program).stdout
    calls = outcome.profile.calls()
    assert {name: calls.get(name) for name in CALLS} == CALLS, outcome.profile.skipped()


@pytest.mark.parametrize("bits", ["-m64", "-m32"])
@pytest.mark.parametrize("options", ["--clock tsc", "--clock none --lines"])
def test_an_indirect_jump_reaches_any_instruction_with_its_registers(tmp_path, bits, options):
    source = Path(__file__).with_name("jumps.c")
    program = compile_program("gcc", "-O2", "-g", "-fno-pie", "-no-pie", bits, source)
    outcome = record(tmp_path, "--third-party", *options.split(), program)
    assert outcome.stdout == execute(tmp_path, program).stdout
    expected = dict.fromkeys(("in_its_register", "through_memory", "in_two_registers", "choose"), 5)
    expected |= {"compiled": 6, "rare": 3, "rarer": 1}
    calls = outcome.profile.calls()
    assert {name: calls.get(name) for name in expected} == expected, outcome.profile.skipped()
