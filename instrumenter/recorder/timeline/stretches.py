"""Finds the stretches in which sample after sample had a function on its stack.

They stand in for calls that no probe has timed. Calls that follow each other closely make one stretch. A
function that is too frequent to time would have one without end, so its stretches are its long waits.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import CONSTANTS
from instrumenter.arrays import Numbers, positions, table
from instrumenter.store.call_tree import ROOT, CallTree

_SHORTEST_NS = 1_500_000  # of those that are kept as long ones: more than a single sample
_NOWHERE = ROOT - 1
_KEPT = CONSTANTS["SLOWEST_CALLS"]
# A part of the run has its own stalls, so a few more are kept, of those that last this long and so many times
# the function's average.
_MOST_KEPT, _SHORTEST_STALL_NS, _TIMES_USUAL = 12, 5_000_000, 2
_SHORTEST_SLEEP_NS = 300_000  # a shorter gap between samples may be their own


class Sighting(NamedTuple):
    """A sample. The times count from the run's start."""

    instant_ns: int  # at which the thread was surely there
    start_ns: int
    end_ns: int
    path: int
    time_ns: int  # that it stands for, without the probes' cost
    is_stall: bool  # a long wait, and not for work
    is_wait: bool
    is_long: bool  # as a Sample's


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
        self.counts, self._sums_ns = Counter[int](), Counter[int]()  # by function
        self._latest: Numbers = table([], SIGHTING)
        self._napping_path = _NOWHERE  # that of the latest wait, if it was brief
        self._ended: list[Stretch] = []
        self.too_frequent: Container[int] = ()  # functions

    def add(self, sightings: Numbers, sleepy_times: Numbers) -> None:
        """Of Sighting. One that comes after a later one is passed over. `sleepy_times` has the starts and
        ends of those in which the thread began a sleep."""
        sightings = sightings[np.argsort(sightings[:, SIGHTING.instant_ns], kind="stable")]
        is_in_order = sightings[:, SIGHTING.instant_ns] >= self._latest_ns
        self._sampled_ns += int(sightings[~is_in_order, SIGHTING.time_ns].sum())
        sightings = self._with_missed_sleeps(sightings[is_in_order], sleepy_times)
        instants, starts, ends, paths, times, stalls, *_ = sightings.T
        self._latest_ns = int(instants.max(initial=self._latest_ns))
        firsts = np.flatnonzero(np.diff(paths, prepend=_NOWHERE) | np.diff(stalls, prepend=0))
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

    def _with_missed_sleeps(self, sightings: Numbers, sleepy_times: Numbers) -> Numbers:
        """Most brief sleeps fall between two looks at the thread, and the calls on either side would join.
        Such a gap in its computing is taken to be a sleep like the last that was seen."""
        if not len(sightings):
            return sightings
        _, starts, ends, paths, _, _, is_wait, is_long = sightings.T
        before = np.concatenate([self._latest if len(self._latest) else sightings[:1], sightings[:-1]])
        gaps_from = before[:, SIGHTING.end_ns]
        last_wait = np.maximum.accumulate(is_wait * np.arange(1, len(paths) + 1))
        places = np.where(is_wait > is_long, paths, _NOWHERE)
        earlier = self._napping_path if len(self._latest) else places[is_wait.argmax()]
        napping = np.append(earlier, places)[last_wait]
        self._latest, self._napping_path = sightings[-1:].copy(), int(napping[-1])
        is_sleepy = np.searchsorted(sleepy_times[:, 0], ends) > np.searchsorted(sleepy_times[:, 1], gaps_from)
        is_gap = (starts - gaps_from > _SHORTEST_SLEEP_NS) & ((is_wait | before[:, SIGHTING.is_wait]) == 0)
        gaps = np.flatnonzero(is_gap & is_sleepy & (napping != _NOWHERE))
        missed = np.zeros((len(gaps), len(SIGHTING)), np.int64)
        missed[:, : SIGHTING.path], missed[:, SIGHTING.path] = gaps_from[gaps, None], napping[gaps]
        return np.insert(sightings, gaps, missed, axis=0)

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
            self._sums_ns[function] += stretch.duration_ns
            if stretch.duration_ns >= _SHORTEST_NS:
                self._longest[function] = self._worth_keeping(function, [stretch])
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
            yield from enumerate(self._worth_keeping(function, running.get(function, [])))

    def _worth_keeping(self, function: int, new: list[Stretch]) -> list[Stretch]:
        """The longest first. Of too many stalls, a short one that lies close to a longer one goes."""
        kept = sorted(
            [*self._longest.get(function, ()), *new], key=lambda one: (-one.duration_ns, one.start_ns)
        )
        least_ns = max(_SHORTEST_STALL_NS, _TIMES_USUAL * self._sums_ns[function] / self.counts[function])
        kept[_KEPT:] = [each for each in kept[_KEPT:] if each.duration_ns >= least_ns]

        def prominence(place: int) -> int:
            distances = (abs(each.start_ns - kept[place].start_ns) for each in kept[:place])
            return kept[place].duration_ns * min(distances)

        if len(kept) > _MOST_KEPT:
            del kept[min(range(_KEPT, len(kept)), key=prominence)]
        return kept
