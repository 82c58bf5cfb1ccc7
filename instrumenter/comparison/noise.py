"""How large a change in time must be before it is more than noise. docs/comparing.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import median

from instrumenter.comparison.model import Verdict

_FLOOR_OF_ONE_RUN = 0.18
_FLOOR_OF_REPEATS = 0.10
_SHORTEST_NS = 200_000
_SMALLEST_SHARE = 0.005
_PROBE_ERROR = 0.25
_SAMPLING_SIGMAS = 4
_LARGEST_DRIFT = 0.25
_FEWEST_FOR_SPREAD = 3
_SPREADS = 2


@dataclass(frozen=True)
class Timing:
    """One self time, in every run of a profile."""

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


@dataclass(frozen=True)
class NoiseModel:
    total_ns: int  # the smaller of the two profiles' sums of self time
    sample_period_ns: float  # 0 unless all times come from samples

    def noise(self, before: Timing, after: Timing, drift: float = 0) -> int:
        """The largest change that noise explains, given that the machine's speed changed by `drift`."""
        smaller, larger = sorted((before.best, after.best))
        runs = min(len(before.runs), len(after.runs))
        floor = _FLOOR_OF_REPEATS if runs >= _FEWEST_FOR_SPREAD else _FLOOR_OF_ONE_RUN
        drift = max(0, drift if after.best > before.best else -drift)
        scatter = max(
            floor * smaller,
            _SPREADS * max(before, after, key=lambda timing: timing.best).spread,
            _SHORTEST_NS,
            _SMALLEST_SHARE * self.total_ns,
            _SAMPLING_SIGMAS * sqrt(max(0, smaller + larger) * self.sample_period_ns / runs),
            _SAMPLING_SIGMAS * hypot(before.error_ns, after.error_ns) / sqrt(runs),
        )
        probes = _PROBE_ERROR * min(before.overhead_ns, after.overhead_ns)
        return round(scatter + probes + drift * smaller)


def verdict(before: Timing, after: Timing, noise_ns: int) -> Verdict:
    change = after.best - before.best
    return "same" if abs(change) <= noise_ns else "slower" if change > 0 else "faster"


def growth(before: Timing, after: Timing) -> float:
    """The change as a fraction of the smaller time, so that swapping the profiles only changes its sign."""
    return (after.best - before.best) / max(1, min(before.best, after.best))


def common_drift(growths: Sequence[float]) -> float:
    """What the other functions' changes share, as far as a machine's changing speed could be the cause."""
    return max(-_LARGEST_DRIFT, min(_LARGEST_DRIFT, median(growths))) if growths else 0
