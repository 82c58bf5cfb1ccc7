"""The agent takes address space only as it needs it, so a program's own limits hold as they do untouched."""

from pathlib import Path

import pytest

from tests.profiling import execute, record
from tests.toolchain import build_once, compile_program

SOURCE = Path(__file__).resolve().with_name("address_space.c")
THREADS, CALLS, CHILDREN = 16, 1000, 8
LIBRARY_FUNCTIONS = 600  # their slots take more than a page

pytestmark = pytest.mark.parametrize("machine", ["-m64", "-m32"])


def program(machine):
    return compile_program("gcc", machine, "-g", "-pthread", SOURCE)


def as_untouched(folder, machine, *arguments, expected, options=()):
    untouched = execute(folder, program(machine), *arguments)
    assert (untouched.status, untouched.stdout) == (0, expected)
    outcome = record(folder, "--exclude-function", "unhooked_*", *options, program(machine), *arguments)
    assert outcome.stdout == expected
    return outcome


def timed_calls(outcome, function):
    """A call that found no memory is counted, but has no caller."""
    return outcome.profile.value("SELECT sum(calls) FROM callers WHERE callee = ?", function)


def test_the_agent_begins_with_under_a_megabyte(tmp_path, machine):
    untouched = int(execute(tmp_path, program(machine), "sizes").stdout)
    assert int(record(tmp_path, program(machine), "sizes").stdout) < untouched + 1024


def test_a_program_that_limits_its_address_space(tmp_path, machine):
    outcome = as_untouched(tmp_path, machine, "limited", expected="allocated\n")
    assert timed_calls(outcome, "leaf") == 600 * 3


def test_a_program_that_locks_its_memory(tmp_path, machine):
    outcome = as_untouched(tmp_path, machine, "locked", expected="Success\nallocated\n")
    assert timed_calls(outcome, "leaf") == THREADS * CALLS
    assert outcome.profile.value("SELECT count(*) FROM calls WHERE function = 'leaf'") == THREADS * CALLS


def test_calls_are_counted_when_no_more_can_be_mapped(tmp_path, machine):
    outcome = as_untouched(tmp_path, machine, "exhausted", expected="")
    assert outcome.profile.function("leaf").calls == 3 * CALLS
    assert "no memory left for some threads" in outcome.stderr


def test_many_threads_and_processes_map_at_once(tmp_path, machine):
    outcome = as_untouched(tmp_path, machine, "crowd", expected="0" * CHILDREN, options=("--events", "none"))
    assert timed_calls(outcome, "leaf") == CHILDREN * 5 * THREADS * CALLS


def test_blocks_widen_for_a_library_that_is_loaded_late(tmp_path, machine):
    def write_source(folder):
        names = [f"part_{number}" for number in range(LIBRARY_FUNCTIONS)]
        functions = "".join(f"static void {name}(void) {{}}\n" for name in names)
        calls = "".join(f"{name}();\n" for name in names)
        (folder / "parts.c").write_text(f"{functions}void call_all(void) {{\n{calls}}}\n")

    source = build_once("a library of many functions", write_source) / "parts.c"
    library = compile_program("gcc", machine, "-g", "-shared", "-fPIC", source, output="libparts.so")
    options = "--clock", "none", "--lines"
    outcome = as_untouched(tmp_path, machine, "late_library", library, expected="0\n", options=options)
    counts = [count for name, count in outcome.profile.calls().items() if name.startswith("part_")]
    assert counts == [2 * THREADS] * LIBRARY_FUNCTIONS
