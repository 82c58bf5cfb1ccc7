"""One thread's samples in the order of their time, each reduced to where it was."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, positions, sums, table
from instrumenter.recorder.timeline.activity import RUNNING, Activity
from instrumenter.recorder.timeline.stretches import SIGHTING, Sighting, Stretches
from instrumenter.sampler.samples import Sample
from instrumenter.store.call_tree import ROOT, CallTree

_SCRAP_NS = 1_500_000
_UNSURE_END_NS = 8_000_000  # of a long wait
_LEAST_TO_THIN = 4_000  # entries
# Older entries are joined, over a time that is this much of their age. So a call's start is known about as
# well, against its length, however long it is.
_FRESH_NS, _BLUR = 2_000_000_000, 0.4


class Position(NamedTuple):
    path: int = ROOT  # in the thread's tree; ROOT outside all measured code
    site_id: int = 0  # the innermost of the user's functions, with its line
    callee_id: int = 0  # what that has called, if it is not the user's
    cause_id: int = 0  # 0 on a processor
    state: int = RUNNING


class _Entry(NamedTuple):
    start_ns: int  # these count from the run's start
    end_ns: int
    time_ns: int
    in_probes_ns: int  # of that time
    position: int


_ENTRY = positions(_Entry)
_TIMES = [_ENTRY.time_ns, _ENTRY.in_probes_ns]
# Given a function of the tree: how much of the time that samples found in its probes is their cost.
ProbeShare = Callable[[int], float]


class Trace:
    def __init__(self, tree: CallTree, stretches: Stretches) -> None:
        self.activity, self.stretches = Activity(), stretches
        self.waits = Counter[Position]()  # all so far
        self.cpu_ns = self.ready_ns = self.asleep_ns = 0  # likewise, in measured code or not
        self._tree = tree
        # The CPU time so far, and its part in probes, by function, site and callee.
        self._site_ns, self._site_probes_ns = Counter[tuple[int, int, int]](), Counter[tuple[int, int, int]]()
        self._numbers: dict[Position, int] = {}
        self._positions: list[Position] = []
        self._log = table([], _ENTRY)
        self._thin_at = _LEAST_TO_THIN
        self._probe_shares: dict[int, float] = {}  # as last known

    def add(self, placed: Iterable[tuple[Sample, Position]], start_ns: int) -> None:
        """The samples that are new. `start_ns` is the run's instant."""
        numbers, found, new, seen = self._numbers, self._positions, array("q"), array("q")
        own_ns = 0  # since the last sighting
        for sample, position in placed:
            if (number := numbers.get(position)) is None:
                number = numbers[position] = len(found)
                found.append(position)
            time_ns, end_ns = sample.cpu_ns + sample.wait_ns or sample.ready_ns, sample.at_ns - start_ns
            if time_ns > 0:
                new.extend((end_ns - time_ns, end_ns, time_ns, sample.cpu_ns * sample.in_probe, number))
            self.cpu_ns += sample.cpu_ns
            self.ready_ns += sample.ready_ns
            self.asleep_ns += sample.wait_ns
            own_ns += time_ns
            if sample.in_probe and position.path != ROOT:
                own_ns -= round(sample.cpu_ns * self._probe_shares.get(self._tree.function(position.path), 1))
            # A stack that is cut does not show that a function has returned.
            # Nor does the last scrap of a long wait show that it has come back.
            if (sample.cpu_ns or sample.wait_ns > _SCRAP_NS * sample.is_long) and not sample.root:
                # Both ends of a long wait are estimated, and so is the start of one that stands for missed
                # ones.
                if sample.is_long:
                    order = end_ns - time_ns + max(0, time_ns - _UNSURE_END_NS) // 2
                else:
                    order = end_ns - time_ns * bool(sample.cpu_ns) // 2
                seen.extend(Sighting(order, max(0, end_ns - time_ns), end_ns, position.path, own_ns))
                own_ns = 0
        self.stretches.add(table(seen, SIGHTING))
        if not len(entries := table(new, _ENTRY)):
            return
        starts, ends = np.maximum(entries[:, [_ENTRY.start_ns, _ENTRY.end_ns]], 0).T
        self.activity.add(
            starts, ends, np.array([found[each].state for each in entries[:, _ENTRY.position].tolist()])
        )
        for position, time_ns, in_probes_ns in self._summed(entries):
            if position.path != ROOT and position.cause_id:
                self.waits[position] += time_ns
            elif position.path != ROOT:
                site = self._tree.function(position.path), position.site_id, position.callee_id
                self._site_ns[site] += time_ns
                self._site_probes_ns[site] += in_probes_ns
        self._log = np.concatenate([self._log, entries])
        if len(self._log) > self._thin_at:
            self._log = _thinned(self._log)
            self._thin_at = max(_LEAST_TO_THIN, 5 * len(self._log) // 4)

    def note_probe_shares(self, probe_share: ProbeShare) -> None:
        """For the stretches to come."""
        self._probe_shares = {site[0]: probe_share(site[0]) for site in +self._site_probes_ns}

    def site_ns(self, probe_share: ProbeShare) -> Counter[tuple[int, int]]:
        """The CPU time so far, without the probes' cost, by site and callee."""
        found = Counter[tuple[int, int]]()
        for site, time_ns in self._site_ns.items():
            found[site[1:]] += time_ns - round(self._site_probes_ns[site] * probe_share(site[0]))
        return found

    def between(self, start_ns: int, end_ns: int, probe_share: ProbeShare) -> Counter[Position]:
        """The time at each position in measured code, without the probes' cost."""
        log = self._log[(self._log[:, _ENTRY.end_ns] > start_ns) & (self._log[:, _ENTRY.start_ns] < end_ns)]
        starts, ends = log[:, _ENTRY.start_ns], log[:, _ENTRY.end_ns]
        overlaps = (np.minimum(ends, end_ns) - np.maximum(starts, start_ns)) / (ends - starts)
        log[:, _TIMES] = np.ceil(log[:, _TIMES] * overlaps[:, None])
        return Counter(
            {
                position: time_ns - round(in_probes_ns * probe_share(self._tree.function(position.path)))
                for position, time_ns, in_probes_ns in self._summed(log)
                if position.path != ROOT
            }
        )

    def _summed(self, entries: Numbers) -> Iterator[tuple[Position, int, int]]:
        """Each position with its time, and the part of that in probes."""
        numbers, groups = np.unique(entries[:, _ENTRY.position], return_inverse=True)
        times, in_probes = (sums(groups, entries[:, column], len(numbers)).tolist() for column in _TIMES)
        return zip(map(self._positions.__getitem__, numbers.tolist()), times, in_probes, strict=True)


def waits_among(placed: Iterable[tuple[Sample, Position]]) -> Counter[Position]:
    waits = Counter[Position]()
    for sample, position in placed:
        if position.cause_id and position.path != ROOT:
            waits[position] += sample.wait_ns or sample.ready_ns
    return waits


def _thinned(log: Numbers) -> Numbers:
    """It takes a column at a time, since copies of the whole log would set the profiler's peak of memory."""
    ages = log[:, _ENTRY.end_ns].max() - log[:, _ENTRY.end_ns]
    keys = (np.log1p(ages) / np.log1p(_BLUR)).astype(np.int64) << 32 | log[:, _ENTRY.position]
    fresh = np.flatnonzero(ages < _FRESH_NS)
    keys[fresh] = -1 - fresh  # each stays by itself
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=keys.min() - 1))
    thinned = np.empty((len(firsts), len(_ENTRY)), np.int64)
    for column, join in enumerate((np.minimum, np.maximum, np.add, np.add, np.minimum)):
        join.reduceat(log[order, column], firsts, out=thinned[:, column])
    return thinned
