"""Control passes between hooked functions and code that has no probes."""

from pathlib import Path

import pytest

from tests.profiling import line_of, record
from tests.toolchain import compile_program

SOURCE = Path(__file__).with_name("outside.cpp")
PAUSE_NS = 30_000_000


@pytest.fixture(scope="module", params=[(), ("--events", "none"), ("--lines", "--events", "none")], ids=str)
def outcome(request, tmp_path_factory):
    """While events are stored the probes take the C code's path, and otherwise the assembly's."""
    program = compile_program("g++", "-O2", "-g", SOURCE)
    return record(tmp_path_factory.mktemp("outside"), "--function", "chosen_*", *request.param, program)


@pytest.mark.timed
def test_a_tail_call_out_of_the_selection_is_the_functions_time(outcome):
    within, around = map(int, outcome.stdout.split())
    assert 0.99 * within <= outcome.profile.function("chosen_wrapper").self_ns <= 1.01 * around
    assert "main" not in outcome.profile.calls()


@pytest.mark.timed
def test_the_timer_stops_at_a_tail_call_whose_return_cannot_be_seen(outcome):
    assert outcome.profile.function("chosen_callback").max_ns < PAUSE_NS / 2
    cut = outcome.profile.rows("SELECT name FROM function WHERE cut_at_tail_call")
    assert [name for (name,) in cut] == ["chosen_callback"]


@pytest.mark.timed
def test_frames_that_an_unhooked_catch_passed_are_closed(outcome):
    assert outcome.profile.function("chosen_thrower").total_ns < PAUSE_NS
    assert outcome.profile.function("chosen_last_thrower").total_ns < PAUSE_NS
    assert outcome.profile.parents("chosen_later") == {None}


def test_an_unhooked_caller_is_named_with_its_line(outcome):
    row = outcome.profile.row("SELECT caller, line, calls FROM callers WHERE callee = 'chosen_later'")
    assert row == ("go_deeper", line_of(SOURCE, ": chosen_later()"), 3)
