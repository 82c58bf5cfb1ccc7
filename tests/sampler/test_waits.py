"""Sharing a thread's sleep among its waits, on timelines whose every instant is known."""

import random
from collections import Counter

import pytest
from pytest import approx

from instrumenter.sampler.linux.waits import VISIT_INTERVAL_NS, Waits
from instrumenter.sampler.samples import Sample

STEP_NS = 100_000
MS = 1_000_000
RUNS = None


def watched(timeline, tick_steps=2):
    """`timeline` is pairs of a wait's name, or RUNS, and a number of steps. Returns the time of each name.

    A wait called "brief" is always over before its stack has been read.
    """
    waits, now_ns, asleep_ns, run_steps, seen_in = Waits(0, 0), 0, 0, 0, None
    for index, (name, steps) in enumerate([*timeline, (RUNS, 200)]):
        waits.new_sleeps += bool(name)
        for _ in range(steps):
            now_ns += STEP_NS
            if name:
                asleep_ns += STEP_NS
            elif (run_steps := run_steps + 1) % tick_steps == 0:
                waits.note_tick(now_ns)
            if now_ns % VISIT_INTERVAL_NS == 0:
                if index != seen_in:
                    waits.end_current(asleep_ns, now_ns)
                    is_seen = name not in (RUNS, "brief")
                    waits.current, seen_in = Sample(None, None, (), name, 0, 0) if is_seen else None, index
                waits.visit(asleep_ns, now_ns)
    times = Counter()
    for sample in waits.take(with_current=True):
        times[sample.root] += sample.wait_ns
    return times


@pytest.mark.parametrize("tick_steps", [2, 10])
@pytest.mark.parametrize("offset", range(0, 40, 7))
def test_a_long_wait_does_not_inherit_the_short_ones_that_were_missed(offset, tick_steps):
    missed = [(RUNS, 5), ("short", 10), (RUNS, 25)] * 50
    times = watched([*missed, (RUNS, 50 + offset), ("long", 1000)], tick_steps)
    assert times == {"long": approx(100 * MS, abs=2 * tick_steps * STEP_NS)}


def test_short_waits_that_are_seen_stand_for_the_others():
    lengths = random.Random(0)
    timeline = []
    for _ in range(100):
        for _ in range(20):
            timeline += [(RUNS, lengths.randint(5, 15)), ("short", 10)]
        timeline += [(RUNS, 10), ("long", 200)]
    assert watched(timeline) == {"short": approx(2000 * MS, rel=0.1), "long": approx(2000 * MS, rel=0.02)}


@pytest.mark.parametrize("other", ["short", "brief"])
def test_a_long_wait_does_not_take_the_time_of_short_ones_with_no_tick_between(other):
    lengths, timeline = random.Random(0), []
    for _ in range(300):
        timeline += [(other, 11)] * lengths.randint(15, 25) + [("long", 100)]
    assert watched(timeline)["long"] == approx(3000 * MS, rel=0.05)


def test_waits_in_turn_each_keep_their_own_end():
    times = watched([("first", 101), (RUNS, 30), ("second", 302), (RUNS, 30)] * 100)
    assert times == {"first": approx(1010 * MS, rel=0.03), "second": approx(3020 * MS, rel=0.03)}
