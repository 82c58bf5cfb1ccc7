"""Writes the threads' figures from the arena into the profile, again and again while the program runs."""

from functools import partial

from instrumenter.agent.layout import FIELD_BYTES, NODE, THREAD
from instrumenter.arrays import Numbers
from instrumenter.options import Options
from instrumenter.recorder.arena import Arena, Fields, impossible
from instrumenter.recorder.readout.block_copy import copy_block, copy_nodes
from instrumenter.recorder.readout.call_sites import CallSites
from instrumenter.recorder.readout.events import EventDrain
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.threads import ProbedThread, Threads
from instrumenter.recorder.readout.totals import BlockTotals, FunctionTotals
from instrumenter.recorder.readout.tree import ProbedTree
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.ledger import Ledger


def _check_identity(thread: ProbedThread) -> None:
    block = thread.block
    times = thread.seen, thread.cpu_ns or 0, block["started"], block["started_cpu"]
    if min(times) < 0 or not all(
        0 <= block[field] < 2**32 for field in ("pid", "tid", "host_tid", "threads_served")
    ):
        raise impossible("threads")


class ArenaReader:
    """For each thread: block_copy.py copies it, totals.py and tree.py sum it up, and the ledger stores it."""

    def __init__(
        self,
        arena: Arena,
        slots: Slots,
        threads: Threads,
        sites: CallSites,
        ticks: Ticks,
        ledger: Ledger,
        options: Options,
    ) -> None:
        self._arena, self._slots, self._threads, self._sites = arena, slots, threads, sites
        self._ticks, self._ledger, self._writer = ticks, ledger, ledger.writer
        self._clock, self._is_timed = options.clock, options.is_timed
        self._drain = EventDrain(arena, slots, ticks, ledger)
        self._trees: dict[int, ProbedTree] = {}
        self._open: dict[int, FunctionTotals] = {}
        self._finished = FunctionTotals.merge()
        self._open_events: dict[int, int] = {}
        self._line_probes: dict[int, int] = {}
        self._overflow: ProbedThread | None = None

    def drain_events(self) -> int:
        count = 0
        with self._arena.noting_damage():
            self._threads.discover()
            count = sum(self._drain.drain(thread.block, thread.id) for thread in self._threads.open)
        return count

    def write(self, tick: int, *, is_last: bool = False) -> FunctionTotals:
        """Returns the totals of all the threads. One whose block is damaged keeps the rows that it had."""
        noting_damage = self._arena.noting_damage
        with noting_damage():
            self._threads.observe(tick, is_last=is_last)
        for thread in self._threads.open:
            with noting_damage():
                self._drain.drain(thread.block, thread.id)
            with noting_damage():
                _check_identity(thread)
                totals = self._totals(thread)
                self._check_growth(thread, totals)
                self._threads.store(thread)
                self._write_thread(thread, totals)
            if thread.id not in self._open:
                self._writer.put_thread(thread.id, name="[overwritten by the program]")
        with noting_damage():
            self._write_overflow()
        done = self._threads.finished()
        ended = [self._open.pop(thread.id) for thread in done if thread.id in self._open]
        self._finished = FunctionTotals.merge(self._finished, *ended)
        for thread in done:
            self._trees.pop(thread.id, None)
        return FunctionTotals.merge(self._finished, *self._open.values())

    def _check_growth(self, thread: ProbedThread, totals: BlockTotals) -> None:
        """Counts never fall."""
        calls = totals.functions.calls
        earlier = self._open[thread.id].calls if thread.id in self._open else calls[:0]
        if calls.min() < 0 or (calls[: len(earlier)] < earlier).any():
            raise impossible("counts of calls")

    def events_dropped(self, totals: FunctionTotals, *, lines_too: bool) -> int:
        stored = self._drain.calls + sum(self._open_events.values())
        calls = max(0, int(totals.calls.sum()) - stored)
        return 2 * calls + lines_too * max(0, sum(self._line_probes.values()) - self._drain.lines)

    def _totals(self, thread: ProbedThread) -> BlockTotals:
        reading = (thread.cpu_ns or 0) if self._clock == "cpu" else thread.seen
        copy = copy_block(self._arena, thread.block, self._slots, reading)
        if thread.id in self._trees and len(copy.nodes) < len(self._trees[thread.id]):
            raise impossible("sizes of call trees")
        return BlockTotals(copy, self._slots, self._ticks)

    def _write_overflow(self) -> None:
        """Calls that had no block of their own to be counted in."""
        thread = self._overflow or ProbedThread(
            0, Fields(self._arena, THREAD, self._arena.shared["overflow"])
        )
        totals = self._totals(thread)
        if len(totals.functions.measured_ids):
            self._overflow = self._overflow or self._threads.new_thread(thread.block)
            self._writer.put_thread(self._overflow.id, name="[calls counted without a thread]")
            self._write_thread(self._overflow, totals)

    def _write_thread(self, thread: ProbedThread, totals: BlockTotals) -> None:
        functions, nodes, is_timed = totals.functions, totals.copy.nodes, self._is_timed
        put = partial(self._ledger.put, self)
        self._open[thread.id] = functions
        put("function_total", thread.id, functions.columns(self._ticks, is_timed=is_timed))
        if self._slots.probing.lines:
            put("line_total", thread.id, totals.lines(is_timed=is_timed))
        if not is_timed:
            return
        tree, node_total_ns = (
            self._grown_tree(thread, nodes),
            self._ticks.nanoseconds(nodes[:, NODE["total"]]),
        )
        open_calls = totals.open_calls(self._arena.shared["long_event_ticks"])
        put("tree_node", thread.id, tree.paths(nodes, totals.node_self_ticks, functions.self_ns))
        put("call_total", thread.id, tree.calls(nodes, node_total_ns, functions.total_ns))
        put("slow_call", thread.id, totals.slowest_calls(tree.node_ids()))
        put("open_call", thread.id, open_calls)
        self._writer.mark_cut_at_tail_call(totals.cut_function_ids())
        self._open_events[thread.id] = len(open_calls["depth"])
        self._line_probes[thread.id] = totals.line_probe_count()

    def place_call_sites(self) -> None:
        with self._arena.noting_damage():
            self._threads.discover()
            for thread in self._threads.open if self._is_timed else ():
                if thread.id not in self._trees or len(self._trees[thread.id]) < thread.block["node_count"]:
                    self._grown_tree(thread, copy_nodes(self._arena, thread.block, self._slots))

    def _grown_tree(self, thread: ProbedThread, nodes: Numbers) -> ProbedTree:
        if thread.id not in self._trees:
            merged_marker = partial(self._writer.catalog.named_function_id, "[merged paths]", measured=False)
            self._trees[thread.id] = ProbedTree(self._ledger.node_ids, merged_marker)
        function_ids = self._slots.id_of_slot[nodes[:, NODE["function"]] // FIELD_BYTES]
        self._trees[thread.id].place_new_nodes(nodes, function_ids, partial(self._sites.site_id, thread.pid))
        return self._trees[thread.id]
