"""Control that enters hooked code in a way that the rewriter did not foresee runs correctly."""

from pathlib import Path

import pytest

from tests.profiling import execute, record
from tests.toolchain import compile_program, run_tool

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("bits", ["-m64", "-m32"])
@pytest.mark.parametrize("options", ["--clock tsc", "--clock none --lines"])
def test_a_computed_entry_at_any_step(tmp_path, bits, options):
    program = compile_program("gcc", "-O2", "-g", "-mno-red-zone", bits, FOLDER / "unforeseen.c")
    outcome = record(tmp_path, "--third-party", *options.split(), program)
    assert outcome.stdout == execute(tmp_path, program).stdout
    calls = outcome.profile.calls()
    assert (calls["stairs"], calls["doubles"], calls["climb_from"]) == (1, 5 + 10, 13)


@pytest.mark.parametrize("linking", ["-pie", "-no-pie -fno-pie"])
def test_cold_parts_without_symbols(tmp_path, linking):
    flags = ("-O2", "-rdynamic", *linking.split(), FOLDER / "cold_cases.c")
    symbols = run_tool("nm", compile_program("gcc", *flags))
    assert "dispatch.cold" in symbols
    assert "leaves_by_cold_part.cold" in symbols
    program = compile_program("gcc", "-s", *flags)
    outcome = record(tmp_path, "--function", "dispatch,leaves_by_cold_part", program)
    assert outcome.stdout == execute(tmp_path, program).stdout
    assert outcome.profile.calls() == {"dispatch": 90, "leaves_by_cold_part": 1}
    # It pauses for 30 ms, and the program for a second after it.
    assert 29e6 < outcome.profile.function("leaves_by_cold_part").total_ns < 1e9


def test_a_neighbour_without_a_symbol_that_looks_like_padding(tmp_path):
    built = compile_program("gcc", "-Os", "-g", "-fno-toplevel-reorder", FOLDER / "tail_call_neighbour.c")
    program = tmp_path / "program"
    run_tool("objcopy", "--strip-symbol", "forward", built, program)
    outcome = record(tmp_path, "--function", "brief", program)
    assert outcome.stdout == "100\n"
    assert outcome.profile.calls() == {"brief": 100}
