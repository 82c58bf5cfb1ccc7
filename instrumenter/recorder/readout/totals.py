"""From the copy of a thread's block to its figures by function and by line, in nanoseconds."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import (
    CONSTANTS,
    FIELD_BYTES,
    FUNCTION_SLOTS,
    LINE_SLOTS,
    NODE,
    RECORD,
    SLOW_CALL,
)
from instrumenter.arrays import Numbers, apportion, sums
from instrumenter.recorder.readout.block_copy import BlockCopy
from instrumenter.recorder.readout.durations import Durations
from instrumenter.recorder.readout.function_totals import FunctionTotals
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.ticks import UNENDED, Ticks
from instrumenter.rewriter.plan import HIT_TERM, SCOPE, TIME_TERM
from instrumenter.store.rows import Columns, where

_SLOWEST = CONSTANTS["SLOWEST_CALLS"]


class BlockTotals:
    def __init__(self, copy: BlockCopy, slots: Slots, ticks: Ticks) -> None:
        self.copy, self._slots, self._ticks = copy, slots, ticks
        nodes = copy.nodes
        self.node_function_ids = slots.id_of_slot[nodes[:, NODE["function"]] // FIELD_BYTES]
        # A node's time includes its callees'. A recursive call's time goes to the outer call, its context.
        inclusive = nodes[:, NODE["inclusive"]]
        self.node_self_ticks = (
            sums(nodes[:, NODE["context_index"]], inclusive, len(nodes))
            - sums(nodes[:, NODE["parent_index"]], inclusive, len(nodes))
            + nodes[:, NODE["adjustment"]]
        )
        # Past the tree's limit, new calls hang under nodes that have no parent.
        self.is_merged = nodes[:, NODE["parent"]] == 0
        self.is_merged[0] = False
        self._record_ids = slots.id_of_slot[copy.record_slots]
        self.scope_runs = self._tally(slots.run_terms, len(slots.scopes))
        self._line_instructions = self._tally(slots.instruction_terms, len(slots.function_of_line))
        self._timers = slots.time_terms[slots.time_terms[:, TIME_TERM.is_own] == 1]
        self.functions = self._function_totals()
        self.call_cost_ns = (copy.costs.mean("enter") + copy.costs.mean("exit")) * 1e9 / ticks.duration_hz

    def passes(self, terms: Numbers) -> Numbers:
        """What each HitTerm's counter has counted."""
        words, discarded, slots = self.copy.words, self.copy.discarded, terms[:, HIT_TERM.slot]
        return np.asarray(
            words[slots] + (0 if discarded is None else discarded[slots] * terms[:, HIT_TERM.is_inside])
        )

    def _tally(self, terms: Numbers, count: int) -> Numbers:
        """By row, for a table of HitTerm."""
        # A running thread may be between two counters, one of which is taken from the other.
        return np.maximum(
            sums(terms[:, HIT_TERM.row], self.passes(terms) * terms[:, HIT_TERM.factor], count), 0
        )

    def _timer_field(self, field: str) -> Numbers:
        return np.asarray(self.copy.words[self._timers[:, TIME_TERM.slot] + LINE_SLOTS[field]])

    def _function_totals(self) -> FunctionTotals:
        copy, slots, costs, ids = self.copy, self._slots, self.copy.costs, self.node_function_ids
        function_ids = slots.id_of_slot[slots.function_slots]
        count = slots.function_count
        nodes, node_calls = copy.nodes, copy.nodes[:, NODE["calls"]]
        calls = sums(function_ids, copy.words[slots.function_slots], count)
        made = sums(ids[nodes[:, NODE["parent_index"]]], node_calls, count)
        overhead = sums(ids, node_calls, count) * costs.mean("enter") + made * costs.mean("exit")
        overhead += sums(ids, nodes[:, NODE["slow_ticks"]], count)
        # Entries, and returns from callees, begin an interval without a line probe.
        intervals = sums(self._timers[:, TIME_TERM.host], self._timer_field("intervals"), count)
        overhead += np.maximum(intervals - sums(ids, node_calls, count) - made, 0) * costs.mean("line")
        nanoseconds = self._ticks.nanoseconds
        self_ns, overhead_ns = nanoseconds(sums(ids, self.node_self_ticks, count)), nanoseconds(overhead)
        total_ns = nanoseconds(sums(self._record_ids, copy.records[:, RECORD["total"]], count))
        for figures in (calls, self_ns, total_ns, overhead_ns):
            figures[0] = 0  # no function has that id: it is the tree's root
        running = copy.open_calls.counted()
        durations = Durations.merge(
            Durations.of_records(self._record_ids, copy.records, copy.buckets),
            Durations.of_calls(ids[running.nodes], running.elapsed),
        )
        inlined = slots.scopes[:, SCOPE.function]
        runs = sums(inlined, self.scope_runs, count)
        doubts = sums(inlined, self._tally(slots.doubt_terms, len(inlined)), count)
        doubts[[*slots.partly_counted]] += 1
        instructions = sums(slots.function_of_line, self._line_instructions, count)
        total_ns = np.maximum(total_ns, self_ns)
        return FunctionTotals(
            durations, costs, calls, self_ns, total_ns, overhead_ns, runs, doubts, instructions
        )

    def flags(self, field: str) -> NDArray[np.bool_]:
        """Whether that field of each function's slots is set, by function id."""
        flags, slots = np.zeros(len(self.functions.calls), bool), self._slots.function_slots
        if self._slots.probing.throttles:
            flags[self._slots.id_of_slot[slots[self.copy.words[FUNCTION_SLOTS[field] :][slots] != 0]]] = True
        flags[0] = False
        return flags

    def rested(self) -> NDArray[np.bool_]:
        """By function id: whether samples must stand in for its timer. That is so too where the timer has
        stopped at a tail call."""
        flags = self.flags("has_rested")
        flags[self.cut_function_ids()] |= self._slots.probing.throttles
        flags[0] = False
        return flags

    def rested_ids(self) -> set[int]:
        return set(np.flatnonzero(self.rested()).tolist())

    def line_hits(self) -> Numbers:
        return self._tally(self._slots.hit_terms, len(self._slots.function_of_line))

    def _by_timer(self, amounts: Numbers, field: str) -> Numbers:
        """Shares each host's amount among its line timers. The result is by slot."""
        shares = apportion(amounts, self._timers[:, TIME_TERM.host], self._timer_field(field))
        return sums(self._timers[:, TIME_TERM.slot], shares, len(self.copy.words))

    @cached_property
    def timer_self_ns(self) -> Numbers:
        return self._by_timer(self.functions.self_ns, "ticks")

    @cached_property
    def timer_total_ns(self) -> Numbers:
        called_ns = self._ticks.nanoseconds(self._timer_field("called"))
        return self.timer_self_ns + sums(self._timers[:, TIME_TERM.slot], called_ns, len(self.copy.words))

    def by_line(self, values: Numbers, *, own_only: bool) -> Numbers:
        """For values by a timer's slot. Unless `own_only`, a line has those of the code inlined into it
        too."""
        terms = self._timers if own_only else self._slots.time_terms
        return sums(
            terms[:, TIME_TERM.line], values[terms[:, TIME_TERM.slot]], len(self._slots.function_of_line)
        )

    def line_times(self) -> dict[str, Numbers]:
        """By line id."""
        total_ns = self.by_line(self.timer_total_ns, own_only=False)
        return {
            "self_ns": self.by_line(self.timer_self_ns, own_only=True),
            "total_ns": np.minimum(total_ns, self.functions.total_ns[self._slots.function_of_line]),
            "overhead_ns": self.by_line(
                self._by_timer(self.functions.overhead_ns, "intervals"), own_only=True
            ),
        }

    def lines(self, times: dict[str, Numbers]) -> Columns:
        """For line_total, with these figures by line id."""
        hits, instructions = self.line_hits(), self._line_instructions
        has_run = (hits | instructions | times.get("total_ns", 0) | times.get("overhead_ns", 0)) != 0
        return where(has_run, line_id=np.arange(len(hits)), hits=hits, instructions=instructions, **times)

    def line_probe_count(self) -> int:
        intervals = int(self._timer_field("intervals").sum())
        return max(0, intervals - 2 * int(self.copy.nodes[:, NODE["calls"]].sum()))

    def cut_function_ids(self) -> Numbers:
        return self._record_ids.compress(self.copy.records[:, RECORD["cut"]] != 0)

    def slowest_calls(self, node_ids: Numbers, functions: FunctionTotals) -> dict[str, Numbers]:
        """For slow_call, with their ends. Running calls take part. `node_ids` are the profile's, by the
        agent's nodes."""
        running = self.copy.open_calls.counted()
        first = RECORD["slowest"]
        kept = self.copy.records[:, first : first + _SLOWEST * SLOW_CALL.words].reshape(-1, SLOW_CALL.words)
        kept = kept[kept[:, SLOW_CALL["entered"]] > 0]
        nodes = np.concatenate([kept[:, SLOW_CALL["node_index"]], running.nodes])
        entered = np.concatenate([kept[:, SLOW_CALL["entered"]], running.entered])
        left = np.append(kept[:, SLOW_CALL["left"]], np.full(len(running.nodes), UNENDED))
        durations = np.concatenate([kept[:, SLOW_CALL["duration"]], running.elapsed])
        # A kept call may be newer than the copy of the tree.
        order = np.flatnonzero((nodes > 0) & (nodes < len(self.copy.nodes)))
        order = order[np.lexsort((-durations[order], self.node_function_ids[nodes[order]]))]
        ids = self.node_function_ids[nodes[order]]
        ranks = np.arange(len(ids)) - np.searchsorted(ids, ids)
        return where(
            ranks < _SLOWEST,
            function_id=ids,
            place=ranks,
            node_id=node_ids[nodes[order]],
            start_tick=entered[order],
            end_tick=left[order],
            duration_ns=functions.without_counting(ids, self._ticks.nanoseconds(durations[order])),
        )

    def running_phases(self) -> tuple[Numbers, Numbers]:
        """The functions' ids and the starts of the running calls that are phases."""
        calls = self.copy.open_calls
        phases = calls.where(calls.marks & CONSTANTS["MARK_PHASE"] != 0)
        return self.node_function_ids[phases.nodes], phases.entered

    def open_calls(self, long_ticks: int) -> dict[str, Numbers]:
        """For open_call: the running calls whose entry was stored, or that have lasted this long."""
        running = self.copy.open_calls
        is_stored = running.marks & CONSTANTS["MARK_EVENT"] != 0
        is_counted = running.marks & CONSTANTS["MARK_UNCOUNTED"] == 0
        return where(
            is_stored | (is_counted & (running.elapsed >= long_ticks)),
            depth=running.depths,
            function_id=self.node_function_ids[running.nodes],
            start_tick=running.entered,
            duration_ns=self._ticks.nanoseconds(running.elapsed),
        )
