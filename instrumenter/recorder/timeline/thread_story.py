"""What samples tell of one thread beyond its sums: its waits, its states over time, and its slow calls."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from instrumenter.agent.layout import CONSTANTS
from instrumenter.arrays import NULL, Numbers, table
from instrumenter.recorder.ticks import UNENDED
from instrumenter.recorder.timeline.explanations import SHORTEST_NS, Calibration, Explanations, LongCall
from instrumenter.recorder.timeline.stretches import Stretch, Stretches
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.recorder.timeline.trace import Position, Trace
from instrumenter.sampler.samples import Sample
from instrumenter.store.call_tree import CallTree
from instrumenter.store.ledger import Ledger
from instrumenter.store.rows import Columns

_LATEST_SAMPLE_NS = 50_000_000  # after its time
_TIMED_PLACES = CONSTANTS["SLOWEST_CALLS"]  # a function may have both timed calls and stretches
_CALL_COLUMNS = ("function_id", "place", "node_id", "start_tick", "duration_ns", "end_tick", "stretches")


class ThreadStory:
    def __init__(
        self,
        thread_id: int,
        tree: CallTree,
        timeline: Timeline,
        ledger: Ledger,
        function_id: Callable[[int], int],
        is_followed: Callable[[int], bool],
        is_phase: Callable[[int], bool],
        *,
        has_probes: bool,
    ) -> None:
        """`function_id` gives the profile's id for a function of the tree. The others say of a path whether
        samples must stand in for its calls, and whether those make phases."""
        self._thread_id, self._tree, self._timeline, self._ledger = thread_id, tree, timeline, ledger
        self._function_id, self._is_phase = function_id, is_phase
        self.trace = Trace(tree, Stretches(tree, is_followed, is_phase, has_probes=has_probes))
        self.explanations = Explanations(
            self.trace, tree, function_id, partial(timeline.catalog.cause_id, "cpu")
        )

    def add(self, placed: Iterable[tuple[Sample, Position]]) -> list[Stretch]:
        """Takes the new samples. Returns the phases that have ended with them, or go on."""
        self.trace.add(placed := list(placed), self._timeline.start_ns)
        self._note_blur(placed)
        if self._timeline.is_paused:
            self.trace.stretches.interrupt()
        ended = self._phases_among(self.trace.stretches.take_ended())
        running = self._phases_among(self.trace.stretches.running())
        self._timeline.log_calls(self._thread_id, *self._as_calls(ended))
        self._timeline.note_so_far(self._thread_id, *self._as_calls(running))
        return [*ended, *running]

    def _note_blur(self, placed: list[tuple[Sample, Position]]) -> None:
        timeline, phases_on = self._timeline, self._tree.outermost(self._is_phase)
        for sample, position in placed if timeline.has_phase_functions else ():
            for function in phases_on(position.path):
                timeline.blur.add(timeline.name_of(self._function_id(function)), sample)

    def _as_calls(self, stretches: list[Stretch]) -> Numbers:
        """Their functions' ids, their starts and their ends."""
        rows = [(self._function_id(each.function), each.start_ns, each.end_ns) for each in stretches]
        return table(rows, (0, 1, 2)).T

    def _phases_among(self, stretches: list[Stretch]) -> list[Stretch]:
        """The outermost ones."""
        tree, is_phase = self._tree, self._is_phase
        return [
            each
            for each in stretches
            if is_phase(each.path) and sum(map(is_phase, tree.ancestry(each.path))) == 1
        ]

    def wait_columns(self, waits: Numbers) -> dict[str, Numbers]:
        """For wait_total, from rows of Wait."""
        paths, site_ids, cause_ids, wait_ns = waits.T
        functions = map(self._tree.function, paths.tolist())
        return {
            "function_id": np.fromiter(map(self._function_id, functions), np.int64),
            "node_id": self._tree.ids(self._ledger.node_ids)[paths],
            "site_id": site_ids,
            "cause_id": cause_ids,
            "wait_ns": wait_ns,
        }

    def tables(
        self, timed: Mapping[str, Numbers] | None, calibration: Calibration, *, is_final: bool
    ) -> dict[str, Columns]:
        """`timed` are the slowest calls that probes have timed, as for slow_call, each with its
        `end_tick`."""
        self.trace.note_probe_shares(calibration.probe_share)
        running = self._as_calls(self._phases_among(self.trace.stretches.running()))
        self._timeline.note_unended(self._thread_id, *running, is_final=is_final)
        node_ids = self._tree.ids(self._ledger.node_ids)
        calls = self._with_stretches(timed, node_ids)
        starts_ns, ends_ns = (self._timeline.since_start(calls[name]) for name in ("start_tick", "end_tick"))
        columns = (calls[name] for name in ("function_id", "start_tick", "duration_ns"))
        long_calls = np.column_stack([*columns, starts_ns, ends_ns])[calls["duration_ns"] >= SHORTEST_NS]
        self.explanations.update(
            map(LongCall._make, long_calls.tolist()),
            float("inf")
            if is_final
            else self._timeline.into_run(self._timeline.flushing_ns) - _LATEST_SAMPLE_NS,
            calibration,
        )
        self.trace.thin(starts_ns[calls.pop("end_tick") == UNENDED].tolist())
        return {
            "slow_call": calls,
            "slow_part": self.explanations.columns(node_ids),
            "site_total": dict(
                zip(("site_id", "callee_id", "cpu_ns"), self.trace.site_times().T, strict=True)
            ),
            "activity": self.trace.activity.columns(),
        }

    def _was_timed(self, stretch: Stretch, timed: Mapping[str, Numbers], node_ids: Numbers) -> bool:
        """Whether it is a wait that a timed call of its function, or of a callee, shows better."""
        if self._tree.is_inlined(stretch.path):
            return False
        middle = self._timeline.tick_at((stretch.start_ns + stretch.end_ns) // 2)
        around = timed["node_id"][(timed["start_tick"] <= middle) & (middle <= timed["end_tick"])]
        return not np.isin(around, node_ids[[*self._tree.ancestry(stretch.path)][1:]]).all()

    def _with_stretches(self, timed: Mapping[str, Numbers] | None, node_ids: Numbers) -> dict[str, Numbers]:
        stretches, tick_at = self.trace.stretches, self._timeline.tick_at
        running = set(stretches.running())
        rows = [
            (
                *(
                    self._function_id(each.function),
                    _TIMED_PLACES + place,
                    node_ids[each.path],
                    tick_at(each.start_ns),
                ),
                each.duration_ns,
                UNENDED if each in running else tick_at(each.end_ns),
                stretches.counts[each.function],
            )
            for place, each in stretches.longest()
            if timed is None or not self._was_timed(each, timed, node_ids)
        ]
        found = table(rows, tuple(range(len(_CALL_COLUMNS))))
        if timed is not None:
            given = [timed.get(name, np.full(len(timed["place"]), NULL)) for name in _CALL_COLUMNS]
            found = np.concatenate([np.column_stack(given), found])
        return dict(zip(_CALL_COLUMNS, found.T, strict=True))
