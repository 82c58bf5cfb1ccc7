"""Functions and lines are timed to within 5% of what the program measures by its own clock."""

from pathlib import Path

import pytest

from tests.hazards.output import parse_output
from tests.profiling import line_of, record
from tests.toolchain import compile_program

SOURCE = Path(__file__).resolve().with_name("known_times.c")
pytestmark = [
    pytest.mark.timed,
    pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")]),
]


def close_to(nanoseconds):
    return pytest.approx(nanoseconds, rel=0.05)


def profile_known_times(folder, compiler, level, *options):
    program = compile_program(compiler, level, "-g", SOURCE)
    outcome = record(folder, "--only", SOURCE.name, "--exclude-function", "unhooked_*", *options, program)
    return outcome.profile, parse_output(outcome.stdout).measured


def assert_function_times(profile, measured):
    own = measured["long_sleep"] + measured["short_spin"]
    assert profile.function("sleeper").self_ns == close_to(measured["sleeper"])
    assert profile.function("tail_caller").self_ns == close_to(measured["tail_caller"])
    assert profile.function("spinner").total_ns == close_to(measured["hooked_call"])
    assert profile.function("mixed").self_ns == close_to(own)
    assert profile.function("mixed").total_ns == close_to(own + measured["hooked_call"])
    assert profile.function("main").total_ns == close_to(sum(measured.values()))


def test_functions(tmp_path, compiler, level):
    profile, measured = profile_known_times(tmp_path, compiler, level)
    assert_function_times(profile, measured)
    assert profile.value("SELECT sum(duration_ns) FROM calls WHERE function = 'sleeper'") == close_to(
        measured["sleeper"]
    )
    assert profile.value("SELECT total_ns FROM callers WHERE callee = 'spinner'") == close_to(
        measured["hooked_call"]
    )


def test_lines(tmp_path, compiler, level):
    profile, measured = profile_known_times(tmp_path, compiler, level, "--lines")
    assert_function_times(profile, measured)

    def line(name):
        return profile.row("SELECT * FROM lines WHERE line = ?", line_of(SOURCE, f"/* {name} */"))

    assert line("long_sleep").self_ns == close_to(measured["long_sleep"])
    assert line("short_spin").self_ns == close_to(measured["short_spin"])
    assert line("hooked_call").total_ns == close_to(measured["hooked_call"])
    assert line("hooked_call").self_ns < 0.05 * measured["hooked_call"]
    for name in ("sleeper", "spinner", "tail_caller", "mixed", "main"):
        lines_self = profile.value("SELECT sum(self_ns) FROM lines WHERE function = ?", name)
        assert lines_self == pytest.approx(profile.function(name).self_ns, rel=0.01, abs=1000), name
