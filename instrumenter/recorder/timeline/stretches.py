"""Finds the stretches in which sample after sample had a function on its stack.

They stand in for calls that no probe has timed. Calls that follow each other closely make one stretch. A
function that is too frequent to time would have one without end, so its stretches are its long waits.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import CONSTANTS
from instrumenter.arrays import Numbers, positions
from instrumenter.store.call_tree import ROOT, CallTree

_SHORTEST_NS = 1_500_000  # of those that are kept as long ones: more than a single sample
_KEPT = CONSTANTS["SLOWEST_CALLS"]


class Sighting(NamedTuple):
    """A sample. The times count from the run's start."""

    instant_ns: int  # at which the thread was surely there
    start_ns: int
    end_ns: int
    path: int
    time_ns: int  # that it stands for, without the probes' cost
    is_stall: bool  # a long wait, and not for work


SIGHTING = positions(Sighting)


class Stretch(NamedTuple):
    duration_ns: int  # without the probes
    start_ns: int
    end_ns: int
    function: int  # as the tree has it
    path: int


class Stretches:
    def __init__(
        self,
        tree: CallTree,
        is_followed: Callable[[int], bool],
        is_phase: Callable[[int], bool],
        *,
        has_probes: bool = False,
    ) -> None:
        """Of the paths that are followed, each function's longest stretches are kept. Of those that make
        phases, all are. Time in the agent leaves no samples, so with probes a stretch lasts only as long as
        its samples stand for."""
        self._has_probes, self._sampled_ns = has_probes, 0
        self._tree, self._is_followed, self._is_phase = tree, is_followed, is_phase
        self._open: dict[int, tuple[int, int, int]] = {}  # by function: start, path, and _sampled_ns then
        self._seen_ns, self._latest_ns = 0, -(2**62)
        self._longest: defaultdict[int, list[Stretch]] = defaultdict(list)
        self.counts = Counter[int]()  # by function
        self._ended: list[Stretch] = []
        self.too_frequent: Container[int] = ()  # functions

    def add(self, sightings: Numbers) -> None:
        """Of Sighting. One that comes after a later one is passed over."""
        sightings = sightings[np.argsort(sightings[:, SIGHTING.instant_ns], kind="stable")]
        is_in_order = sightings[:, SIGHTING.instant_ns] >= self._latest_ns
        self._sampled_ns += int(sightings[~is_in_order, SIGHTING.time_ns].sum())
        instants, starts, ends, paths, times, stalls = sightings[is_in_order].T
        self._latest_ns = int(instants.max(initial=self._latest_ns))
        firsts = np.flatnonzero(np.diff(paths, prepend=ROOT - 1) | np.diff(stalls, prepend=0))
        lasts = np.append(firsts, len(paths))[1:] - 1
        times = np.add.reduceat(times, firsts)
        runs = np.column_stack(
            [instants[firsts], starts[firsts], ends[lasts], paths[firsts], times, stalls[firsts]]
        )
        followed_on, stalled_on = map(self._tree.outermost, (self._is_followed, self._is_followed_in_stall))
        for instant_ns, start_ns, end_ns, path, time_ns, is_stall in map(np.ndarray.tolist, runs):
            self._seen_ns = min(self._seen_ns, max(0, instant_ns))  # a wait's end is only estimated
            self._go_to((stalled_on if is_stall else followed_on)(path), max(start_ns, self._seen_ns))
            self._seen_ns, self._sampled_ns = max(self._seen_ns, end_ns), self._sampled_ns + time_ns

    def _is_followed_in_stall(self, path: int) -> bool:
        return self._is_followed(path) or self._tree.function(path) in self.too_frequent

    def interrupt(self) -> None:
        """The samples stop for a while."""
        self._go_to({}, self._seen_ns)

    def take_ended(self) -> list[Stretch]:
        ended, self._ended = self._ended, []
        return ended

    def _go_to(self, followed: Mapping[int, int], start_ns: int) -> None:
        if followed.keys() == self._open.keys():
            return
        for function in self._open.keys() - followed.keys():
            stretch = self._so_far(function)
            del self._open[function]
            if self._is_phase(stretch.path):
                self._ended.append(stretch)
            if stretch.duration_ns >= _SHORTEST_NS:
                self._longest[function] = _longest_of([*self._longest[function], stretch])
        for function in followed.keys() - self._open.keys():
            self._open[function] = start_ns, followed[function], self._sampled_ns
            self.counts[function] += 1

    def _so_far(self, function: int) -> Stretch:
        start_ns, path, sampled_ns = self._open[function]
        length_ns = self._seen_ns - start_ns
        duration_ns = min(length_ns, self._sampled_ns - sampled_ns) if self._has_probes else length_ns
        return Stretch(duration_ns, start_ns, self._seen_ns, function, path)

    def running(self) -> list[Stretch]:
        return [*map(self._so_far, self._open)]

    def longest(self) -> Iterator[tuple[int, Stretch]]:
        """Each function's few, with their places among them. Those that have not ended take part."""
        running = {each.function: [each] for each in self.running() if each.duration_ns >= _SHORTEST_NS}
        for function in self._longest.keys() | running.keys():
            yield from enumerate(_longest_of([*self._longest.get(function, ()), *running.get(function, ())]))


def _longest_of(stretches: list[Stretch]) -> list[Stretch]:
    return sorted(stretches, key=lambda each: (-each.duration_ns, each.start_ns))[:_KEPT]
