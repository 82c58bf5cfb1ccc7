"""Divides the run into parts, and gives each sample to the part that it fell in."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

from instrumenter.sampler.samples import Sample

NO_PHASE = 0
_MOST_REMEMBERED = 100  # pauses


@dataclass(eq=False)
class Part:
    """It lasts until the next begins. The names are ids of the profile."""

    start_ns: int  # by time.perf_counter_ns
    is_collected: bool = True
    mark: int = NO_PHASE
    phase: int = NO_PHASE  # of a function's call
    is_stored: bool = False


class Schedule:
    def __init__(self, first: Part) -> None:
        self._parts = [first]

    @property
    def current(self) -> Part:
        return self._parts[-1]

    def begin(self, part: Part) -> None:
        part.start_ns = max(part.start_ns, self.current.start_ns)
        self._parts.append(part)

    def drop_all_but_current(self) -> None:
        for part in self._parts[:-1]:
            part.is_collected = False

    def end_of(self, part: Part) -> int | None:
        """For one that is not stored yet. None if it goes on."""
        return next((later.start_ns for each, later in pairwise(self._parts) if each is part), None)

    def take_before(self, kept: Part) -> list[tuple[Part, int]]:
        """Each with its end. Samples that come for them later go to the next part."""
        count = self._parts.index(kept)
        pairs = pairwise(self._parts[: count + 1])
        ended = [(part, later.start_ns) for part, later in pairs if not part.is_stored]
        past: list[Part] = []
        for part in self._parts[:count]:
            part.is_stored = True
            if not past or past[-1].is_collected != part.is_collected:
                past.append(part)
        self._parts = [*past[-2 * _MOST_REMEMBERED :], *self._parts[count:]]
        return ended

    def divide(self, samples: Iterable[Sample]) -> dict[Part, list[Sample]]:
        """Without those of the parts that are not collected. A wait is divided among all that it reaches."""
        parts, starts = self._parts, [part.start_ns for part in self._parts[1:]]
        oldest = next((part for part in parts if part.is_collected and not part.is_stored), None)
        homes = [(oldest if part.is_stored else part) if part.is_collected else None for part in parts]
        divided: defaultdict[Part | None, list[Sample]] = defaultdict(list)
        for sample in samples:
            index = bisect_left(starts, sample.at_ns)
            first = bisect_right(starts, sample.at_ns - sample.wait_ns) if sample.wait_ns else index
            for earlier in range(first, index):
                rest_ns = sample.at_ns - starts[earlier]
                piece = sample._replace(wait_ns=sample.wait_ns - rest_ns, at_ns=starts[earlier])
                divided[homes[earlier]].append(piece)
                sample = sample._replace(wait_ns=rest_ns)
            divided[homes[index]].append(sample)
        return {part: each for part, each in divided.items() if part}


class PastPhases(Schedule):
    """Phases that are known only once they have passed, which suits only figures from samples."""

    def __init__(self) -> None:
        super().__init__(Part(0))

    def add(self, start_ns: int, end_ns: int, phase: int) -> None:
        first, last = self._split_at(start_ns), self._split_at(end_ns)
        for part in self._parts[first:last]:
            part.phase = part.phase or phase

    def _split_at(self, instant: int) -> int:
        """Returns the index of the part that then begins."""
        index = bisect_left(self._parts, instant, key=_start)
        if index:
            self._parts.insert(index, replace(self._parts[index - 1], start_ns=instant))
        return index

    def by_phase(self, samples: Iterable[Sample]) -> dict[int, list[Sample]]:
        joined: defaultdict[int, list[Sample]] = defaultdict(list)
        for part, found in self.divide(samples).items():
            joined[part.phase] += found
        return joined


def _start(part: Part) -> int:
    return part.start_ns
