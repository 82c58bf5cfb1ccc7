"""How large a change in time must be before it is more than noise. docs/comparing.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import median
from typing import NamedTuple

from instrumenter.comparison.model import Verdict, Work

# Code that lives in a shared cache has been seen to take six times as long for the same work.
WORST_FOR_SAME_WORK = 7
# These six are fractions of the smaller time.
_FLOOR_OF_ONE_RUN, _FLOOR_OF_REPEATS = 0.18, 0.10
_FLOOR_OF_SAME_WORK, _FLOOR_WHEN_BUSY = 0.5, 1.5
_FLOOR_OF_OTHER_WORK, _TELLING_COUNTS = 0.03, 0.10
_SHORTEST_NS = 200_000
_STALL_NS = 20_000_000
_SMALLEST_SHARE, _SMALLEST_WAITING_SHARE = 0.005, 0.05
_PROBE_ERROR = 0.25
_SAMPLING_SIGMAS = 4
_LARGEST_DRIFT = 0.25
_FEWEST_FOR_SPREAD = 3
_SPREADS = 2


@dataclass(frozen=True)
class Timing:
    """One time, in every run of a profile."""

    runs: Sequence[int]
    overhead_ns: int = 0
    error_ns: int = 0  # of one run, from sampling

    @property
    def best(self) -> int:
        """The fastest run is the truest: whatever else a machine does only adds time."""
        return min(self.runs)

    @property
    def spread(self) -> int:
        """How far the next run is from confirming the fastest."""
        return max(sorted(self.runs)[:2]) - self.best


class Evidence(NamedTuple):
    """What is known of a change, besides the two times."""

    work: Work | None = None
    count_growth: float | None = None
    drift: float = 0  # the change in the machine's speed
    has_steady_calls: bool = False  # the usual call is as long as it was
    is_waiting: bool = False


@dataclass(frozen=True)
class NoiseModel:
    total_ns: int  # the smaller of the two profiles' sums
    sample_period_ns: float  # 0 unless all times come from samples
    is_busy: bool  # the machine, during either run
    is_rerun: bool  # the build, its arguments and all counts are the same

    def noise(self, before: Timing, after: Timing, evidence: Evidence) -> int:
        """The largest change that noise explains."""
        smaller, larger = sorted((before.best, after.best))
        runs, sign = min(len(before.runs), len(after.runs)), 1 if after.best > before.best else -1
        is_repeated = runs >= _FEWEST_FOR_SPREAD
        floor = _FLOOR_OF_REPEATS if is_repeated else _FLOOR_OF_ONE_RUN
        drift, overhead_ns = max(0, sign * evidence.drift), min(before.overhead_ns, after.overhead_ns)
        if sign * (evidence.count_growth or 0) >= _TELLING_COUNTS:
            floor, drift, overhead_ns = _FLOOR_OF_OTHER_WORK, 0, 0
        elif self.is_busy and self.is_rerun and evidence.work == "same":
            floor = WORST_FOR_SAME_WORK - 1
        elif self.is_busy and (evidence.work == "same" or evidence.is_waiting):
            floor = _FLOOR_WHEN_BUSY
        elif evidence.work == "same":
            floor = _FLOOR_OF_SAME_WORK / (2 if is_repeated else 1)
        elif evidence.work == "edited":
            floor, drift = max(floor, drift), 0
        may_have_stalled = (
            evidence.work == "same" or evidence.is_waiting or (evidence.has_steady_calls and not is_repeated)
        )
        scatter = max(
            floor * smaller,
            _SPREADS * max(before, after, key=lambda timing: timing.best).spread,
            _STALL_NS / runs if may_have_stalled else _SHORTEST_NS,
            (_SMALLEST_WAITING_SHARE if evidence.is_waiting else _SMALLEST_SHARE) * self.total_ns,
            _SAMPLING_SIGMAS * sqrt(max(0, smaller + larger) * self.sample_period_ns / runs),
            _SAMPLING_SIGMAS * hypot(before.error_ns, after.error_ns) / sqrt(runs),
        )
        return round(scatter + _PROBE_ERROR * overhead_ns + drift * smaller)


def verdict(before: Timing, after: Timing, noise_ns: int) -> Verdict:
    change = after.best - before.best
    return "same" if abs(change) <= noise_ns else "slower" if change > 0 else "faster"


def growth(before: Timing, after: Timing) -> float:
    """The change as a fraction of the smaller time, so that swapping the profiles only changes its sign."""
    return (after.best - before.best) / max(1, min(before.best, after.best))


def common_drift(growths: Sequence[float]) -> float:
    """What the other functions' changes share, as far as a machine's changing speed could be the cause."""
    return max(-_LARGEST_DRIFT, min(_LARGEST_DRIFT, median(growths))) if growths else 0
