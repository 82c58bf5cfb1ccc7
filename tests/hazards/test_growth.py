"""A run ten times as long needs no more memory, and its profile grows only by stored events."""

import re
from dataclasses import dataclass

import pytest

from tests.hazards.catalogue import Hazard
from tests.hazards.output import parse_output
from tests.hazards.targets import GCC, PROGRAMS
from tests.profiling import INSTRUMENT, execute, record
from tests.toolchain import compile_program, require

MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Footprint:
    memory: int  # the peak of the profiler or of the program, whichever is larger
    size: int


def footprint(folder, source, count, *options):
    timer = [require("/usr/bin/time", "time"), "--format=%M", "--output=peak"]
    outcome = execute(folder, *timer, *INSTRUMENT, *options, GCC.build(Hazard(source), "2"), count)
    assert outcome.status == 0, outcome.stderr
    assert parse_output(outcome.stdout).calls.items() <= outcome.profile.calls().items()
    return Footprint(int((folder / "peak").read_text()) * 1024, outcome.profile.path.stat().st_size)


@pytest.mark.parametrize(
    "source, count, options",
    [
        ("empty_function.c", 2_000_000, ()),
        ("empty_function.c", 2_000_000, ("--lines", "--events", "none")),
        ("longjmp.c", 300_000, ("--events", "none")),
        ("mutual_tail_calls.c", 2_000_000, ("--events", "none")),
    ],
    ids=["calls", "lines", "longjmps", "tail-calls"],
)
def test_ten_times_the_calls_take_no_more_room(tmp_path, source, count, options):
    short = footprint(tmp_path, source, count, *options)
    long = footprint(tmp_path, source, 10 * count, *options)
    assert long.memory <= short.memory + 8 * MEGABYTE
    assert long.size <= short.size * 1.1 + 16384


def test_dead_threads_give_their_memory_back(tmp_path):
    few = footprint(tmp_path, "short_threads.c", 2000, "--events", "none")
    many = footprint(tmp_path, "short_threads.c", 20_000, "--events", "none")
    # Each thread keeps its rows; a block kept for each would take far more.
    assert many.memory <= few.memory + 32 * MEGABYTE


def test_a_32_bit_arena_lasts_for_any_number_of_short_threads(tmp_path):
    program = compile_program("gcc", "-m32", "-g", "-pthread", PROGRAMS / "short_threads.c")
    outcome = record(tmp_path, program, 600)
    assert "memory" not in outcome.stderr
    assert outcome.profile.value("SELECT sum(calls) FROM callers WHERE callee = 'work'") == 3 * 600


def test_the_clones_of_an_unloaded_library_are_freed(tmp_path):
    library = compile_program("gcc", "-g", "-shared", "-fPIC", "-DPLUGIN=alpha", PROGRAMS / "plugin.c")
    outcome = record(tmp_path, compile_program("gcc", "-g", PROGRAMS / "reloading.c"), library)
    first_kb, second_kb = map(int, re.findall(r"generated (\d+)", outcome.stdout))
    assert second_kb < first_kb + 35 * 4  # each of the 35 loads between has had a page at the least
    assert outcome.profile.calls()["alpha_work"] == 70


def test_stored_events_stop_at_their_limit(tmp_path):
    profile = record(tmp_path, GCC.build(Hazard("empty_function.c"), "2"), 2_000_000).profile
    brief_calls = profile.value(
        "SELECT count(*) FROM calls WHERE function = 'empty' AND duration_ns < 900000"
    )
    assert 40_000 < brief_calls <= 100_000
    assert profile.run.events_complete_until_ns is not None
    assert profile.function("empty").calls == 2_000_000
