"""Writes the threads' totals into the profile, again and again while the program runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES, NODE, THREAD
from instrumenter.options import Options
from instrumenter.recorder.arena import DamagedArenaError, Fields
from instrumenter.recorder.call_sites import CallSites
from instrumenter.recorder.call_tree import CallTree
from instrumenter.recorder.deployment import Deployment
from instrumenter.recorder.events import EventDrain
from instrumenter.recorder.grouping import columns
from instrumenter.recorder.measures import is_timed
from instrumenter.recorder.plausibility import impossible
from instrumenter.recorder.snapshot import BlockCopy, copy_nodes, take_snapshot
from instrumenter.recorder.threads import ProbedThread, Threads
from instrumenter.recorder.ticks import Ticks
from instrumenter.recorder.totals import CALLS, SELF, TOTAL, BlockTotals, FunctionTotals
from instrumenter.rewriter.plan import Numbers
from instrumenter.store.ledger import Ledger


def _check_identity(thread: ProbedThread) -> None:
    block = thread.block
    times = thread.seen, thread.cpu_ns or 0, block["started"], block["started_cpu"]
    if min(times) < 0 or not all(
        0 <= block[field] < 2**32 for field in ("pid", "tid", "host_tid", "tenants")
    ):
        raise impossible("threads")


class Harvest:
    def __init__(
        self,
        deployment: Deployment,
        threads: Threads,
        sites: CallSites,
        ticks: Ticks,
        ledger: Ledger,
        options: Options,
    ) -> None:
        self._arena, self._hooks = deployment.arena, deployment.hooks
        self._threads, self._sites, self._ticks = threads, sites, ticks
        self._ledger, self._writer = ledger, ledger.writer
        self._clock, self._is_timed = options.clock, is_timed(options)
        self._drain = EventDrain(self._arena, self._hooks, ticks, ledger.writer)
        self._trees: dict[int, CallTree] = {}
        self._open: dict[int, FunctionTotals] = {}
        self._finished = FunctionTotals.merge()
        self._open_events: dict[int, int] = {}
        self._line_probes: dict[int, int] = {}
        self._overflow: ProbedThread | None = None
        self.damage: DamagedArenaError | None = None  # the first that was found

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        try:
            yield
        except DamagedArenaError as error:
            self.damage = self.damage or error

    def drain_events(self) -> int:
        count = 0
        with self.noting_damage():
            self._threads.discover()
            count = sum(self._drain.drain(thread.block, thread.id) for thread in self._threads.open)
        return count

    def write(self, tick: int, *, is_last: bool = False) -> FunctionTotals:
        """Returns the totals of all the threads. One whose block is damaged keeps the rows that it had."""
        with self.noting_damage():
            self._threads.observe(tick, is_last=is_last)
        for thread in self._threads.open:
            with self.noting_damage():
                self._drain.drain(thread.block, thread.id)
            with self.noting_damage():
                _check_identity(thread)
                snapshot, totals = self._totals(thread)
                self._check_growth(thread, totals)
                self._threads.store(thread)
                self._write_thread(thread, (snapshot, totals))
            if thread.id not in self._open:
                self._writer.put_thread(thread.id, None, None, "[overwritten by the program]", None, None)
        with self.noting_damage():
            self._write_overflow()
        done = self._threads.finished()
        ended = [self._open.pop(thread.id) for thread in done if thread.id in self._open]
        self._finished = FunctionTotals.merge(self._finished, *ended)
        for thread in done:
            self._trees.pop(thread.id, None)
        return FunctionTotals.merge(self._finished, *self._open.values())

    def _check_growth(self, thread: ProbedThread, totals: BlockTotals) -> None:
        """Counts never fall."""
        calls = totals.functions.figures[:, CALLS]
        earlier = self._open[thread.id].figures[:, CALLS] if thread.id in self._open else calls[:0]
        if calls.min() < 0 or (calls[: len(earlier)] < earlier).any():
            raise impossible("counts of calls")

    def events_dropped(self, totals: FunctionTotals, *, lines_too: bool) -> int:
        stored = self._drain.calls + sum(self._open_events.values())
        calls = max(0, int(totals.figures[:, CALLS].sum()) - stored)
        return 2 * calls + lines_too * max(0, sum(self._line_probes.values()) - self._drain.lines)

    def _totals(self, thread: ProbedThread) -> tuple[BlockCopy, BlockTotals]:
        reading = (thread.cpu_ns or 0) if self._clock == "cpu" else thread.seen
        snapshot = take_snapshot(self._arena, thread.block, self._hooks, reading)
        if thread.id in self._trees and len(snapshot.nodes) < len(self._trees[thread.id]):
            raise impossible("sizes of call trees")
        return snapshot, BlockTotals(snapshot, self._hooks, self._ticks)

    def _write_overflow(self) -> None:
        """Calls that had no block of their own to be counted in."""
        thread = self._overflow or ProbedThread(
            0, Fields(self._arena, THREAD, self._arena.shared["overflow"])
        )
        taken = self._totals(thread)
        if taken[1].functions.figures.any():
            self._overflow = self._overflow or self._threads.new_thread(thread.block)
            self._writer.put_thread(
                self._overflow.id, None, None, "[calls counted without a thread]", None, None
            )
            self._write_thread(self._overflow, taken)

    def _write_thread(self, thread: ProbedThread, taken: tuple[BlockCopy, BlockTotals]) -> None:
        snapshot, totals = taken
        self._open[thread.id] = totals.functions
        rows = totals.functions.rows(thread.id, self._ticks if self._is_timed else None)
        self._ledger.put(self, "function_total", thread.id, rows)
        if self._hooks.probing.lines:
            self._ledger.put(self, "line_total", thread.id, totals.line_rows(thread.id, timed=self._is_timed))
        if self._is_timed:
            self._write_calls(thread, snapshot, totals)

    def place_call_sites(self) -> None:
        with self.noting_damage():
            self._threads.discover()
            for thread in self._threads.open if self._is_timed else ():
                if thread.id not in self._trees or len(self._trees[thread.id]) < thread.block["node_count"]:
                    self._grown_tree(thread, copy_nodes(self._arena, thread.block, self._hooks))

    def _grown_tree(self, thread: ProbedThread, nodes: Numbers) -> CallTree:
        catalog, pid = self._writer.catalog, thread.pid
        if thread.id not in self._trees:
            self._trees[thread.id] = CallTree(
                thread.id,
                self._ledger.node_ids,
                lambda: catalog.named_function_id("[merged paths]", measured=False),
            )
        function_ids = self._hooks.id_of_slot[nodes[:, NODE["function"]] // FIELD_BYTES]
        self._trees[thread.id].place_new_nodes(
            nodes, function_ids, lambda site: self._sites.site_id(catalog, pid, site)
        )
        return self._trees[thread.id]

    def _write_calls(self, thread: ProbedThread, snapshot: BlockCopy, totals: BlockTotals) -> None:
        writer, nodes, figures = self._writer, snapshot.nodes, totals.functions.figures
        tree = self._grown_tree(thread, nodes)
        writer.put("tree_node", thread.id, tree.tree_rows(nodes, totals.node_self_ticks, figures[:, SELF]))
        node_totals = self._ticks.nanoseconds(nodes[:, NODE["total"]])
        writer.put("call_total", thread.id, tree.call_rows(nodes, node_totals, figures[:, TOTAL]))
        slowest = totals.slowest_calls()
        slowest[:, 2] = tree.node_ids(slowest[:, 2])
        writer.put("slow_call", thread.id, columns(thread.id, *slowest.T))
        writer.mark_cut_at_tail_call(totals.cut_function_ids())

        running, shared = snapshot.open_calls, self._arena.shared
        is_long = (running.elapsed >= shared["long_event_ticks"]) & (
            running.marks & CONSTANTS["MARK_UNCOUNTED"] == 0
        )
        depths = np.flatnonzero(is_long | (running.marks & CONSTANTS["MARK_EVENT"] != 0))
        ids, durations = totals.node_function_ids[running.nodes], self._ticks.nanoseconds(running.elapsed)
        writer.put(
            "open_call",
            thread.id,
            columns(thread.id, depths, ids[depths], running.entered[depths], durations[depths]),
        )
        self._open_events[thread.id] = len(depths)
        self._line_probes[thread.id] = totals.line_probe_count()
