"""Keeps where the time of one thread's slowest calls went, by the samples that fell in them."""

from collections import Counter
from collections.abc import Callable, Iterable
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, positions, table
from instrumenter.recorder.timeline.coarsening import coarsened
from instrumenter.recorder.timeline.trace import Position, ProbeShare, Trace
from instrumenter.store.call_tree import CallTree
from instrumenter.store.rows import Columns

# A function's slowest call is explained from the first length on, and its next ones from the second.
SHORTEST_NS, SHORTEST_OF_NEXT_NS = 500_000, 5_000_000
_MOST_CALLS, _MOST_POSITIONS = 200, 120
# A call's samples may fall short of its computing by this many periods, and by this share.
_PERIODS_MISSED, _SHARE_MISSED = 2, 0.1


class Calibration(NamedTuple):
    """What the thread's totals tell of its samples."""

    period_ns: float
    # By the scheduler. Of a thread that often sleeps, samples miss some of each.
    cpu_ns: int
    ready_ns: int
    asleep_ns: int
    probe_share: ProbeShare = lambda _: 1


class LongCall(NamedTuple):
    function_id: int
    start_tick: int
    duration_ns: int  # without the probes
    start_ns: int  # these two are wall times, and count from the run's start
    end_ns: int

    @property
    def key(self) -> tuple[int, int]:
        return self.function_id, self.start_tick


class _Row(NamedTuple):
    path: int
    site_id: int
    callee_id: int
    cause_id: int
    time_ns: int


_ROW = positions(_Row)


class Explanations:
    def __init__(
        self, trace: Trace, tree: CallTree, function_id: Callable[[int], int], ready_id: Callable[[], int]
    ) -> None:
        """These give the profile's ids: of a function of the tree, and of the wait for a processor."""
        self._trace, self._tree, self._function_id, self._ready_id = trace, tree, function_id, ready_id
        self._rows: dict[tuple[int, int], Numbers] = {}  # of _Row, by the call's key
        self._ended: list[LongCall] = []

    def add(self, calls: Iterable[LongCall]) -> None:
        """Calls that have ended. They need not be the run's longest, since a phase or a range has its own."""
        self._ended += calls

    def update(self, calls: Iterable[LongCall], sampled_until_ns: float, calibration: Calibration) -> None:
        """`calls` are the thread's longest so far. One is explained once all its samples have come."""
        candidates = {call.key: call for call in (*self._ended, *calls)}
        places, weights = Counter[int](), {}
        # In the reports' order, since stretches of as many samples are equally long.
        for call in sorted(candidates.values(), key=lambda call: (-call.duration_ns, call.start_tick)):
            if call.duration_ns >= (SHORTEST_OF_NEXT_NS if places[call.function_id] else SHORTEST_NS):
                places[call.function_id] += 1
                weights[call] = call.duration_ns / places[call.function_id]
        known, self._rows = self._rows, {}
        chosen = nlargest(_MOST_CALLS, weights, key=weights.__getitem__)
        for call in chosen:
            if call.key in known:
                self._rows[call.key] = known[call.key]
            elif call.end_ns <= sampled_until_ns:
                self._rows[call.key] = self._explain(call, calibration)
        kept = {call.key for call in chosen}
        self._ended = [call for call in self._ended if call.key in kept]

    def _explain(self, call: LongCall, calibration: Calibration) -> Numbers:
        """The samples give the shares, and the call's timer the whole."""
        lies_within = self._tree.outermost(
            lambda path: self._function_id(self._tree.function(path)) == call.function_id
        )
        meanwhile = self._trace.between(call.start_ns, call.end_ns, calibration.probe_share)
        times = Counter({place: ns for place, ns in meanwhile.items() if lies_within(place.path)})
        times += self._unseen(call, times, calibration)
        scale = call.duration_ns / max(1, times.total())
        rows = table([_Row(*place[:4], round(ns * scale)) for place, ns in times.items()], _ROW)
        return coarsened(rows, self._tree, _MOST_POSITIONS)

    def _unseen(self, call: LongCall, seen: Counter[Position], calibration: Calibration) -> Counter[Position]:
        """The time that the samples lack, as far as the thread has time of each kind that none saw. It is
        kept from a processor where it computes."""
        trace, ready_id = self._trace, self._ready_id()
        computing = [(place, ns) for place, ns in seen.items() if not place.cause_id]
        sleeping = [(place, ns) for place, ns in seen.items() if place.cause_id not in (0, ready_id)]
        doubt_ns = _PERIODS_MISSED * calibration.period_ns + _SHARE_MISSED * sum(ns for _, ns in computing)
        if (lacking_ns := call.duration_ns - seen.total()) <= doubt_ns:
            return Counter()
        awake = computing or [(place._replace(cause_id=0), ns) for place, ns in sleeping]
        ready = [(place._replace(callee_id=0, cause_id=ready_id), ns) for place, ns in awake]
        kinds = [
            (places, unseen_ns)
            for places, unseen_ns in (
                (awake, calibration.cpu_ns - trace.cpu_ns),
                (ready, calibration.ready_ns - trace.ready_ns),
                (sleeping, calibration.asleep_ns - trace.asleep_ns),
            )
            if places and unseen_ns > 0
        ]
        share, unseen = min(1, lacking_ns / max(1, sum(ns for _, ns in kinds))), Counter[Position]()
        for places, unseen_ns in kinds:
            scale = share * unseen_ns / max(1, sum(ns for _, ns in places))
            for place, time_ns in places:
                unseen[place] += round(time_ns * scale)
        return +unseen

    def columns(self, node_ids: Numbers) -> Columns:
        """For slow_part. `node_ids` are by path."""
        keys = table([*self._rows], (0, 1)).repeat([*map(len, self._rows.values())] or 0, axis=0)
        rows = np.concatenate([table([], _ROW), *self._rows.values()])
        return {
            "function_id": keys[:, 0],
            "start_tick": keys[:, 1],
            "node_id": node_ids[rows[:, _ROW.path]],
            **{name: rows[:, getattr(_ROW, name)] for name in _Row._fields[1:]},
        }
