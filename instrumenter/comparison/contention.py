"""Whether a change beyond the noise may still be the doing of a busy machine."""

from typing import NamedTuple

from instrumenter.comparison.measurements import MOSTLY_ASLEEP, Measurements, Time
from instrumenter.comparison.model import Work
from instrumenter.comparison.noise import WORST_FOR_SAME_WORK
from instrumenter.profile.rows import Function

# A busy machine is not blamed for more than this factor, unless the work was the same.
WORST_CONTENTION = 3
_FEWEST_CALLS = 5
_STEADY = 1.1  # the median is known to a tenth


class Reading(NamedTuple):
    function: Function
    profile: Measurements
    time: Time

    @property
    def self_ns(self) -> int:
        return self.profile.timing(self.function, self.time).best


def may_explain(one: Reading, other: Reading, work: Work | None, noise_ns: int) -> bool:
    quick, slow = sorted((one, other), key=lambda reading: reading.self_ns)
    # What shares a virtual machine's caches cannot be seen from within it. Only further runs rule that out.
    may_be_chance = slow.profile.was_busy or (slow.profile.side.runs == 1 and slow.time != "waiting")
    if may_be_chance and work == "same" and slow.self_ns < WORST_FOR_SAME_WORK * quick.self_ns:
        return True
    did_less = work == ("more" if slow is one else "less")
    if (
        may_be_chance
        and did_less
        and slow.time != "waiting"
        and slow.self_ns < WORST_CONTENTION * quick.self_ns
    ):
        return True
    if slow.time == "self" and _may_have_lost_the_cpu(quick, slow, noise_ns):
        return True
    return slow.time != "waiting" and work in ("same", None) and _may_have_shared_a_core(quick, slow)


def has_steady_calls(one: Function, other: Function) -> bool:
    """Then only a few calls can have changed, as when a virtual machine's host stops it for a moment."""
    if not _has_single_calls(one, other) or one.calls != other.calls or (one.calls or 0) < _FEWEST_CALLS:
        return False
    # A median that is mostly callees' time says nothing of the function's own.
    if any(2 * (row.self_ns or 0) < (row.total_ns or 0) for row in (one, other)):
        return False
    shorter, longer = sorted((one.p50_ns or 0, other.p50_ns or 0))
    return longer <= _STEADY * shorter


def _may_have_shared_a_core(quick: Reading, slow: Reading) -> bool:
    """Calls that used to be alike mostly got slower, but the shortest shows that the code is as quick."""
    old, new = quick.function, slow.function
    if not _has_single_calls(old, new):
        return False
    if old.calls != new.calls or (old.calls or 0) < _FEWEST_CALLS or slow.self_ns > 2 * quick.self_ns:
        return False
    shortest, median = old.min_ns or 0, old.p50_ns or 0
    return median * 0.8 < shortest and (new.min_ns or 0) < 1.05 * median and (new.p50_ns or 0) > 1.1 * median


def _may_have_lost_the_cpu(quick: Reading, slow: Reading, noise_ns: int) -> bool:
    """The slower run was off the CPU for long enough, and nothing speaks against that cause."""
    off_cpu_ns = slow.profile.off_cpu_ns
    if off_cpu_ns < slow.self_ns - quick.self_ns - noise_ns:
        return False
    if slow.self_ns > WORST_CONTENTION * quick.self_ns + off_cpu_ns / WORST_CONTENTION:
        return False
    old, new = quick.function, slow.function
    calls = 0 if old.inlined_calls_in_doubt or new.inlined_calls_in_doubt else old.all_calls or 0
    if calls and quick.self_ns * ((new.all_calls or 0) / calls - 1) > noise_ns:
        return False
    if (
        calls >= _FEWEST_CALLS
        and _has_single_calls(old, new)
        and _growth_of_every_call(old, new) * calls > noise_ns / 2
    ):
        return False
    # A program that does little but sleep is not held up by a busy CPU.
    return quick.profile.off_cpu_share < MOSTLY_ASLEEP


def _has_single_calls(*rows: Function) -> bool:
    """Whether the shortest and the median call stand for all. Inlined copies have neither."""
    return all(row.p50_ns is not None and not row.inlined_calls for row in rows)


def _growth_of_every_call(quick: Function, slow: Function) -> float:
    """Losing the CPU lengthens a few calls, and leaves the shortest and the median as they were."""
    growth = min((slow.min_ns or 0) - (quick.min_ns or 0), (slow.p50_ns or 0) - (quick.p50_ns or 0))
    return growth - max(0, _callees_per_call(slow) - _callees_per_call(quick))


def _callees_per_call(row: Function) -> float:
    return ((row.total_ns or 0) - (row.self_ns or 0)) / (row.calls or 1)
