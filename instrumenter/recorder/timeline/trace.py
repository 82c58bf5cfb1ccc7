"""One thread's samples in the order of their time, each reduced to where it was."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, grouped, positions, summed, table
from instrumenter.recorder.timeline.activity import RUNNING, STATES, Activity
from instrumenter.recorder.timeline.coarsening import coarsened
from instrumenter.recorder.timeline.stretches import SIGHTING, Sighting, Stretches
from instrumenter.sampler.samples import UNSURE_END_NS, Sample
from instrumenter.store.call_tree import ROOT, CallTree

_SCRAP_NS = 1_500_000
_LEAST_TO_THIN = 256  # entries
# Older entries are joined, over a period of up to this much of their age. So any call's start is known about
# as well, against its length, however long it is.
_FRESH_NS, _BLUR = 2_000_000_000, 0.4
_OLDEST_NS = 120_000_000_000  # before that, only the starts of running calls divide the entries
_MOST_OLD, _FEWEST_IN_A_PERIOD = 2000, 120  # entries


class Position(NamedTuple):
    path: int = ROOT  # in the thread's tree; ROOT outside all measured code
    site_id: int = 0  # the innermost of the user's functions, with its line
    callee_id: int = 0  # what that has called, if it is not the user's
    cause_id: int = 0  # 0 on a processor
    state: int = RUNNING


class _Entry(NamedTuple):
    path: int  # these four are a Position's
    site_id: int
    callee_id: int
    cause_id: int
    time_ns: int
    in_probes_ns: int  # of that time
    start_ns: int  # these count from the run's start
    end_ns: int


class Wait(NamedTuple):
    path: int
    site_id: int
    cause_id: int
    wait_ns: int


class _SiteTime(NamedTuple):
    function: int  # as the tree has it
    site_id: int
    callee_id: int
    cpu_ns: int
    in_probes_ns: int


_ENTRY, WAIT, _SITE_TIME = positions(_Entry), positions(Wait), positions(_SiteTime)
_WHERE, _TIMES = slice(_ENTRY.time_ns), slice(_ENTRY.time_ns, _ENTRY.start_ns)
# Given a function of the tree: how much of the time that samples found in its probes is their cost.
ProbeShare = Callable[[int], float]


class Trace:
    def __init__(self, tree: CallTree, stretches: Stretches) -> None:
        self.activity, self.stretches = Activity(), stretches
        self.waits = table([], WAIT)  # all so far
        self.cpu_ns = self.ready_ns = self.asleep_ns = 0  # likewise, in measured code or not
        self._tree = tree
        self._site_times = table([], _SITE_TIME)
        self._log = table([], _ENTRY)
        self._thin_at = _LEAST_TO_THIN
        self._probe_shares: dict[int, float] = {}  # as last known

    def add(self, placed: Iterable[tuple[Sample, Position]], start_ns: int) -> None:
        """The samples that are new. `start_ns` is the run's instant."""
        new, states, seen = array("q"), array("q"), array("q")
        own_ns, thread = 0, None  # the time since the last sighting
        for sample, position in placed:
            thread = sample.thread
            time_ns, end_ns = sample.cpu_ns + sample.wait_ns or sample.ready_ns, sample.at_ns - start_ns
            if time_ns > 0:
                new.extend(position[:4])
                new.extend((time_ns, sample.cpu_ns * sample.in_probe, end_ns - time_ns, end_ns))
                states.append(position.state)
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
                    order = end_ns - time_ns + max(0, time_ns - 2 * UNSURE_END_NS) // 2
                else:
                    order = end_ns - time_ns * bool(sample.cpu_ns) // 2
                is_stall = sample.is_long and STATES[position.state] != "idle"
                kind = (is_stall, sample.wait_ns > 0, sample.is_long)
                seen.extend(Sighting(order, max(0, end_ns - time_ns), end_ns, position.path, own_ns, *kind))
                own_ns = 0
        sleepy_times = table(list(thread.sleepy_times) if thread else [], (0, 1)) - start_ns
        self.stretches.add(table(seen, SIGHTING), sleepy_times)
        if len(entries := table(new, _ENTRY)):
            starts, ends = np.maximum(entries[:, [_ENTRY.start_ns, _ENTRY.end_ns]], 0).T
            self.activity.add(starts, ends, np.array(states))
            self._keep(entries[entries[:, _ENTRY.path] != ROOT])

    def _keep(self, entries: Numbers) -> None:
        is_wait = entries[:, _ENTRY.cause_id] != 0
        waits = entries[is_wait][:, [_ENTRY.path, _ENTRY.site_id, _ENTRY.cause_id, _ENTRY.time_ns]]
        self.waits = summed(WAIT.wait_ns, self.waits, waits)
        times = np.delete(entries[~is_wait, : _TIMES.stop], _ENTRY.cause_id, axis=1)
        times[:, _SITE_TIME.function] = [*map(self._tree.function, times[:, _ENTRY.path].tolist())]
        self._site_times = summed(_SITE_TIME.cpu_ns, self._site_times, times)
        self._log = np.concatenate([self._log, entries])

    def thin(self, running_since_ns: Iterable[int] = ()) -> None:
        """Once the calls that have ended are explained, since it leaves too little of a brief one. Nothing is
        joined across the starts of those that go on."""
        if len(self._log) > self._thin_at:
            self._log = _thinned(self._log, self._tree, sorted(running_since_ns))
            self._thin_at = max(_LEAST_TO_THIN, 5 * len(self._log) // 4)

    def note_probe_shares(self, probe_share: ProbeShare) -> None:
        """For `site_times`, and the stretches to come."""
        functions = self._site_times[self._site_times[:, _SITE_TIME.in_probes_ns] > 0, _SITE_TIME.function]
        self._probe_shares = {each: probe_share(each) for each in set(functions.tolist())}

    def site_times(self) -> Numbers:
        """Rows of a site, a callee, and the CPU time so far without the probes' cost."""
        rows = self._site_times
        shares = [self._probe_shares.get(each, 0) for each in rows[:, _SITE_TIME.function].tolist()]
        cpu_ns = rows[:, _SITE_TIME.cpu_ns] - np.rint(rows[:, _SITE_TIME.in_probes_ns] * shares).astype(
            np.int64
        )
        return summed(2, np.column_stack([rows[:, [_SITE_TIME.site_id, _SITE_TIME.callee_id]], cpu_ns]))

    def between(self, start_ns: int, end_ns: int, probe_share: ProbeShare) -> Counter[Position]:
        """The time at each position in measured code, without the probes' cost."""
        log = self._log[(self._log[:, _ENTRY.end_ns] > start_ns) & (self._log[:, _ENTRY.start_ns] < end_ns)]
        starts, ends = log[:, _ENTRY.start_ns], log[:, _ENTRY.end_ns]
        overlaps = (np.minimum(ends, end_ns) - np.maximum(starts, start_ns)) / (ends - starts)
        log[:, _TIMES] = np.ceil(log[:, _TIMES] * overlaps[:, None])
        times = Counter[Position]()
        for path, *where, time_ns, in_probes_ns in summed(_WHERE.stop, log[:, : _TIMES.stop]).tolist():
            share = probe_share(self._tree.function(path))
            times[Position(path, *where)] = time_ns - round(in_probes_ns * share)
        return times


def waits_among(placed: Iterable[tuple[Sample, Position]]) -> Numbers:
    """Of Wait."""
    waits = [
        Wait(position.path, position.site_id, position.cause_id, sample.wait_ns or sample.ready_ns)
        for sample, position in placed
        if position.cause_id and position.path != ROOT
    ]
    return summed(WAIT.wait_ns, table(waits, WAIT))


def _thinned(log: Numbers, tree: CallTree, borders_ns: list[int]) -> Numbers:
    """Periods are aligned powers of two, so that a joined entry never spreads beyond its own."""
    ends = log[:, _ENTRY.end_ns]
    is_fresh = ends > ends.max() - _FRESH_NS
    old, old_ends = log[~is_fresh], ends[~is_fresh]
    bits = np.log2(_BLUR * (ends.max() - old_ends)).astype(np.int64)
    borders = np.array([-(2**62), *borders_ns])
    aligned = np.where(old_ends < ends.max() - _OLDEST_NS, borders[0], old_ends >> bits << bits)
    periods = np.maximum(aligned, borders[np.searchsorted(borders, old_ends) - 1])
    starts = np.unique(periods)
    most = max(_FEWEST_IN_A_PERIOD, _MOST_OLD // max(1, len(starts)))
    return np.concatenate([*(_joined(old[periods == start], tree, most) for start in starts), log[is_fresh]])


def _joined(entries: Numbers, tree: CallTree, most: int) -> Numbers:
    """One for each position, if they are few enough."""
    order, firsts = grouped(*entries[:, _WHERE].T)
    joined = entries[order[firsts]]
    for column, join in zip(_ENTRY[_TIMES.start :], (np.add, np.add, np.minimum, np.maximum), strict=True):
        joined[:, column] = join.reduceat(entries[order, column], firsts)
    if len(joined) <= 2 * most:  # well above what is left, so that it is not done again each time
        return joined
    # The heaviest keep their own times, since one may be a wait that began long before.
    heaviest, others = np.split(joined[np.argsort(-joined[:, _ENTRY.time_ns])], [most // 8])
    few = coarsened(others[:, : _TIMES.stop], tree, most)
    span = others[:, _ENTRY.start_ns].min(), others[:, _ENTRY.end_ns].max()
    return np.concatenate([heaviest, np.column_stack([few, np.tile(span, (len(few), 1))])])
