"""One thread's totals by function and by line, from a snapshot."""

from dataclasses import dataclass

import numpy as np

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES, LINE_SLOTS, NODE, RECORD, SLOW_CALL
from instrumenter.recorder.calibration import ProbeCosts
from instrumenter.recorder.durations import Durations
from instrumenter.recorder.grouping import NULL, apportion, columns, sums
from instrumenter.recorder.hooks import Hooks
from instrumenter.recorder.snapshot import BlockCopy
from instrumenter.recorder.ticks import Ticks
from instrumenter.rewriter.plan import Numbers

_SLOWEST = CONSTANTS["SLOWEST_CALLS"]
CALLS, SELF, TOTAL, OVERHEAD = range(4)


@dataclass(frozen=True)
class FunctionTotals:
    figures: Numbers  # a row for each function id, with the columns above
    durations: Durations
    costs: ProbeCosts

    @classmethod
    def merge(cls, *parts: "FunctionTotals") -> "FunctionTotals":
        figures = np.zeros((max((len(part.figures) for part in parts), default=0), 4), np.int64)
        for part in parts:
            figures[: len(part.figures)] += part.figures
        durations = Durations.merge(Durations.none(), *(part.durations for part in parts))
        return cls(figures, durations, ProbeCosts.merge(*(part.costs for part in parts)))

    def rows(self, thread_id: int, ticks: Ticks | None) -> Numbers:
        """For function_total; without ticks, the counts alone."""
        ids = np.flatnonzero(self.figures.any(axis=1))
        calls, self_ns, total_ns, overhead_ns = self.figures[ids].T
        if ticks is None:
            return columns(thread_id, ids, calls, *[NULL] * 8)
        statistics = self.durations.statistics(ids, ticks).T
        return columns(thread_id, ids, calls, self_ns, total_ns, NULL, overhead_ns, *statistics)


class BlockTotals:
    def __init__(self, snapshot: BlockCopy, hooks: Hooks, ticks: Ticks) -> None:
        self._snapshot, self._hooks, self._ticks = snapshot, hooks, ticks
        nodes = snapshot.nodes
        self.node_function_ids = hooks.id_of_slot[nodes[:, NODE["function"]] // FIELD_BYTES]
        inclusive = nodes[:, NODE["inclusive"]]
        self.node_self_ticks = (
            sums(nodes[:, NODE["context_index"]], inclusive, len(nodes))
            - sums(nodes[:, NODE["parent_index"]], inclusive, len(nodes))
            + nodes[:, NODE["adjustment"]]
        )
        self._record_ids = hooks.id_of_slot[snapshot.record_slots]
        self._counted = snapshot.open_calls.marks & CONSTANTS["MARK_UNCOUNTED"] == 0
        self.functions = self._function_totals()

    def _line_sums(self, field: str, own_only: bool) -> Numbers:
        terms = self._hooks.time_terms
        terms = terms[terms[:, 2] == 1] if own_only else terms
        values = self._snapshot.slots[terms[:, 1] + LINE_SLOTS[field]]
        return sums(terms[:, 0], values, len(self._hooks.function_of_line))

    def _function_totals(self) -> FunctionTotals:
        snapshot, hooks, costs, ids = (
            self._snapshot,
            self._hooks,
            self._snapshot.costs,
            self.node_function_ids,
        )
        count = int(hooks.functions[:, 1].max(initial=0)) + 1
        nodes, node_calls = snapshot.nodes, snapshot.nodes[:, NODE["calls"]]
        calls = sums(hooks.functions[:, 1], snapshot.slots[hooks.functions[:, 0]], count)
        made = sums(ids[nodes[:, NODE["parent_index"]]], node_calls, count)
        overhead = sums(ids, node_calls, count) * costs.mean("enter") + made * costs.mean("exit")
        overhead += sums(ids, nodes[:, NODE["detour"]], count)
        # Entries, and returns from callees, begin an interval without a line probe.
        intervals = sums(hooks.function_of_line, self._line_sums("intervals", own_only=True), count)
        overhead += np.maximum(intervals - calls - made, 0) * costs.mean("line")
        self_ns = self._ticks.nanoseconds(sums(ids, self.node_self_ticks, count))
        total_ns = self._ticks.nanoseconds(
            sums(self._record_ids, snapshot.records[:, RECORD["total"]], count)
        )
        figures = columns(calls, self_ns, np.maximum(total_ns, self_ns), self._ticks.nanoseconds(overhead))
        figures[0] = 0  # the root's
        running = snapshot.open_calls
        durations = Durations.merge(
            Durations.of_records(self._record_ids, snapshot.records),
            Durations.of_calls(ids[running.nodes[self._counted]], running.elapsed[self._counted]),
        )
        return FunctionTotals(figures, durations, costs)

    def line_hits(self) -> Numbers:
        terms = self._hooks.hit_terms
        counts = self._snapshot.slots[terms[:, 1]] * terms[:, 2]
        # A running thread may be between two counters, one of which is taken from the other.
        return np.maximum(sums(terms[:, 0], counts, len(self._hooks.function_of_line)), 0)

    def line_rows(self, thread_id: int, *, timed: bool) -> Numbers:
        hits, owners, figures = self.line_hits(), self._hooks.function_of_line, self.functions.figures
        if not timed:
            ids = np.flatnonzero(hits)
            return columns(thread_id, ids, hits[ids], *[NULL] * 4)
        own_ticks = self._line_sums("ticks", own_only=True)
        beneath = (
            self._line_sums("ticks", own_only=False) - own_ticks + self._line_sums("called", own_only=False)
        )
        self_ns = apportion(figures[:, SELF], owners, own_ticks)
        total_ns = np.minimum(self_ns + self._ticks.nanoseconds(beneath), figures[owners, TOTAL])
        overhead_ns = apportion(figures[:, OVERHEAD], owners, self._line_sums("intervals", own_only=True))
        rows = columns(thread_id, np.arange(len(hits)), hits, self_ns, total_ns, NULL, overhead_ns)
        return rows.compress((hits | total_ns | overhead_ns) != 0, 0)

    def line_probe_count(self) -> int:
        intervals = int(self._line_sums("intervals", own_only=True).sum())
        return max(0, intervals - 2 * int(self.functions.figures[:, CALLS].sum()))

    def cut_function_ids(self) -> Numbers:
        return self._record_ids.compress(self._snapshot.records[:, RECORD["cut"]] != 0)

    def slowest_calls(self) -> Numbers:
        """Function id, place, node, the tick of its entry, nanoseconds. Running calls take part."""
        snapshot, running = self._snapshot, self._snapshot.open_calls
        kept = snapshot.records[:, RECORD["slowest"] :][:, : _SLOWEST * SLOW_CALL.words].reshape(
            -1, SLOW_CALL.words
        )
        nodes = kept[:, SLOW_CALL["node_index"]]  # one may be newer than the copy of the tree
        kept = kept[(kept[:, SLOW_CALL["entered"]] > 0) & (nodes >= 0) & (nodes < len(snapshot.nodes))]
        kept = kept[:, [SLOW_CALL[field] for field in ("node_index", "entered", "duration")]]
        calls = np.concatenate(
            [kept, columns(running.nodes, running.entered, running.elapsed)[self._counted]]
        )
        calls = calls[calls[:, 0] != 0]
        calls = calls[np.lexsort((-calls[:, 2], self.node_function_ids[calls[:, 0]]))]
        ids = self.node_function_ids[calls[:, 0]]
        places = np.arange(len(ids)) - np.searchsorted(ids, ids)
        rows = columns(ids, places, calls[:, 0], calls[:, 1], self._ticks.nanoseconds(calls[:, 2]))
        return rows.compress(places < _SLOWEST, 0)
