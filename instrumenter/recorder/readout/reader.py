"""Writes the threads' figures from the arena into the profile, again and again while the program runs."""

import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from instrumenter.agent.layout import FUNCTION_SLOTS, NODE, RECORD, THREAD
from instrumenter.arrays import Numbers
from instrumenter.progress import Progress
from instrumenter.recorder.arena import MOST, Arena, Fields, impossible
from instrumenter.recorder.readout.block_copy import BlockCopy, copy_block
from instrumenter.recorder.readout.events import EventDrain
from instrumenter.recorder.readout.function_totals import FunctionTotals, PackedTotals
from instrumenter.recorder.readout.thread_figures import Readout, ThreadFigures
from instrumenter.recorder.readout.threads import ProbedThread, Threads
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.readout.waking import RestingTimers
from instrumenter.recorder.sharing.stacks import Clocks
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.sampler.samples import Sample


def _check_identity(thread: ProbedThread) -> None:
    block = thread.block
    times = thread.seen, thread.cpu_ns or 0, block["started"], block["started_cpu"], block["first_started"]
    earlier = block["earlier_ticks"], block["earlier_cpu"], block["unclocked_ticks"]
    if (
        min(*times, *earlier) < 0
        or max(earlier) > MOST
        or not all(
            0 <= block[field] < 2**32 for field in ("pid", "tid", "host_tid", "parent_pid", "threads_served")
        )
    ):
        raise impossible("threads")


class ArenaReader:
    """For each thread: block_copy.py copies it, and thread_figures.py makes its rows of that and its
    samples."""

    def __init__(self, arena: Arena, threads: Threads, readout: Readout, clock: str) -> None:
        self._arena, self._threads, self._readout, self._clock = arena, threads, readout, clock
        self._slots, self._pool, self._timeline = readout.slots, readout.pool, readout.timeline
        self._writer = readout.ledger.writer
        self.events = EventDrain(
            arena, readout.slots, readout.ticks, readout.ledger, readout.timeline, self._note_tenants
        )
        self._figures: dict[int, ThreadFigures] = {}
        self._open: dict[int, PackedTotals] = {}
        self._resting: defaultdict[int, RestingTimers] = defaultdict(RestingTimers)  # by thread
        self._finished = FunctionTotals.merge()
        self._open_events: dict[int, int] = {}
        self._counts: dict[int, tuple[Numbers, Numbers, int]] = {}  # as `_check_growth` last saw them
        self._line_probes: dict[int, int] = {}
        # Of the threads that a cut has found ended. Their figures stay as they are, so the copy can wait.
        self._last_parts: dict[int, Part] = {}
        self._overflow: ProbedThread | None = None

    def drain_events(self) -> int:
        count = 0
        with self._arena.noting_damage():
            self._threads.discover()
            count = sum(self.events.drain(thread.block, thread.id) for thread in self._threads.open)
        return count

    def cut(self, tick: int, following: Part) -> None:
        """Ends the current part for every thread."""
        part, since_tick = self._timeline.part, self._timeline.since_tick
        with self._arena.noting_damage():
            self._threads.observe(tick, is_last=False)
            self._find_sampled_threads()
        is_pause = part.is_collected and not following.is_collected
        self._last_parts = dict.fromkeys(self._threads.finished(is_last=False), part) | self._last_parts
        for thread in (*self._threads.open, *filter(None, [self._overflow])):
            if thread.id in self._last_parts and not is_pause:
                continue
            with self._arena.noting_damage():
                _check_identity(thread)
                parts = self._figures_of(thread).parts
                parts.end(
                    self._last_parts.get(thread.id, part), copy := self._copy(thread), self._clocks(thread)
                )
                if is_pause:
                    parts.pause(copy, since_tick, tick)

    def _find_sampled_threads(self) -> None:
        """A part needs the sampler's clocks, also before any sample of its thread has been dealt."""
        unknown = {
            (seat.pid, seat.tid): stacks
            for thread, seat in zip(self._threads.open, self._threads.seats(), strict=True)
            if thread.is_running
            and not seat.is_shared
            and not (stacks := self._figures_of(thread).stacks).has_thread
        }
        for sampled in self._pool.live_threads() if self._pool and unknown else ():
            if (ids := (sampled.pid, sampled.tid)) in unknown:
                unknown[ids].note_threads({sampled})

    def forget_durations(self, tick: int) -> None:
        """Has the agent look for each function's shortest and longest calls anew, among those from now on."""
        arena, slots = self._arena, self._slots
        arena.shared["collecting_since"] = tick
        for thread in self._threads.open if slots.probing.frames else ():
            with arena.noting_damage():
                start = arena.index(thread.block.address, len(slots.id_of_slot))
                records = arena.words[start + slots.function_slots + FUNCTION_SLOTS["record"]]
                arena.words[arena.indexes(records[records != 0], RECORD) + RECORD["span"]] = 0

    def reset(self) -> None:
        """Just after a cut."""
        self.drain_events()
        self.events.reset()
        self._close(self._threads.finished(is_last=False))
        self._finished = FunctionTotals.merge()
        for each in (self._open, self._open_events, self._line_probes):
            each.clear()
        for figures in self._figures.values():
            figures.reset()

    def digest(self, tick: int) -> None:
        """Takes in the pool's samples between two writes."""
        self._deal_samples(tick, is_last=False)
        self._place_samples(tuple)

    def _place_samples(self, meanwhile: Callable[[], object]) -> None:
        for thread in list(self._threads.open):
            meanwhile()
            if samples := self._samples_of(thread):
                with self._arena.noting_damage():
                    _check_identity(thread)
                    (figures := self._figures_of(thread)).take_in(totals := self._totals(thread))
                    figures.add_samples(samples)
                    self._timeline.note_so_far(thread.id, *self._running_phases(thread, totals))

    def _deal_samples(self, tick: int, *, is_last: bool) -> None:
        for function_id in self._slots.phase_ids:  # the timeline must know of it before its samples come
            self._timeline.name_of(function_id)
        with self._arena.noting_damage():
            self._threads.observe(tick, is_last=is_last)
            if self._pool:
                seats = self._threads.seats()
                self.drain_events()  # after that, or a block's last thread could be in neither
                self._pool.deal(seats)

    def _note_tenants(self, thread_id: int, tids: Numbers, lives: Numbers) -> None:
        if self._pool and not self._pool.is_blind:
            self._pool.note_tenants(thread_id, tids.tolist())
        if self._slots.phase_ids:
            thread = next(each for each in self._threads.open if each.id == thread_id)
            self._figures_of(thread).add_lives(lives)

    def _samples_of(self, thread: ProbedThread) -> list[Sample]:
        samples = self._pool.take(thread.id) if self._pool else []
        self._figures_of(thread).stacks.note_threads({sample.thread for sample in samples})
        return samples

    def write(
        self, tick: int, *, is_last: bool = False, meanwhile: Callable[[], object] = tuple
    ) -> FunctionTotals:
        """Returns the totals of all the threads. One whose block is damaged keeps the rows that it had.

        Many threads take seconds, so `meanwhile` is called before each. It may make a cut.
        """
        noting_damage = self._arena.noting_damage
        self._deal_samples(tick, is_last=is_last)
        threads, done = list(self._threads.open), self._threads.finished(is_last=is_last)
        if self._slots.phase_ids:  # each thread's figures depend on when the others were in a phase
            self._place_samples(meanwhile)
            self.drain_events()
        for thread in Progress("adding up", len(threads), "threads").through(threads):
            meanwhile()
            with noting_damage():
                self.events.drain(thread.block, thread.id)
            with noting_damage():
                _check_identity(thread)
                totals = self._totals(thread)
                self._check_growth(thread, totals)
                self._threads.store(thread)
                self._write_thread(thread, totals, is_final=is_last or thread.id in done)
            if thread.id not in self._open:
                self._writer.put_thread(thread.id, name="[overwritten by the program]")
        with noting_damage():
            self._write_overflow(is_last)
        ended = [self._open.pop(id) for id in done if id in self._open]
        self._finished = FunctionTotals.merge(self._finished, PackedTotals.sum(ended))
        self._close(done)
        return FunctionTotals.merge(self._finished, PackedTotals.sum(self._open.values()))

    def _close(self, threads: dict[int, ProbedThread]) -> None:
        self._threads.close(threads)
        for id in threads:
            for each in (self._figures, self._counts, self._resting, self._last_parts):
                each.pop(id, None)

    def _check_growth(self, thread: ProbedThread, totals: BlockTotals) -> None:
        """Counts never fall."""
        calls, nodes = totals.functions.calls, totals.copy.nodes
        ids, timed = np.flatnonzero(calls), int(nodes[:, NODE["calls"]].sum())
        earlier_ids, earlier_calls, earlier_timed = self._counts.get(thread.id, (ids, 0, 0))
        if calls.min() < 0 or (calls[earlier_ids] < earlier_calls).any() or timed < earlier_timed:
            raise impossible("counts of calls")
        self._counts[thread.id] = ids, calls[ids], timed

    def events_dropped(self, totals: FunctionTotals, *, lines_too: bool) -> int:
        stored = self.events.calls + sum(self._open_events.values())
        calls = max(0, int(totals.calls.sum()) - stored)
        return 2 * calls + lines_too * max(0, sum(self._line_probes.values()) - self.events.lines)

    def _copy(self, thread: ProbedThread) -> BlockCopy:
        reading = (thread.cpu_ns or 0) if self._clock == "cpu" else thread.seen
        copy = copy_block(self._arena, thread.block, self._slots, reading)
        if (figures := self._figures.get(thread.id)) and len(copy.nodes) < max(
            len(figures.edges.of_node), figures.parts.node_count
        ):
            raise impossible("sizes of call trees")
        return copy

    def _totals(self, thread: ProbedThread) -> BlockTotals:
        return BlockTotals(self._copy(thread), self._slots, self._readout.ticks)

    def _clocks(self, thread: ProbedThread) -> Clocks:
        wall_ns, cpu_ns = self._threads.times(thread)
        left_out_ns = self._readout.ticks.between(0, thread.block["overhead"])
        return self._figures_of(thread).stacks.clocks(wall_ns or 0, cpu_ns or 0, left_out_ns)

    def _figures_of(self, thread: ProbedThread) -> ThreadFigures:
        if thread.id not in self._figures:
            self._figures[thread.id] = ThreadFigures(thread, self._readout)
        return self._figures[thread.id]

    def _write_overflow(self, is_last: bool) -> None:
        """Calls that had no block of their own to be counted in."""
        thread = self._overflow or ProbedThread(
            0, Fields(self._arena, THREAD, self._arena.shared["overflow"])
        )
        totals = self._totals(thread)
        if len(totals.functions.measured_ids):
            self._overflow = self._overflow or self._threads.new_thread(thread.block)
            self._writer.put_thread(self._overflow.id, name="[calls counted without a thread]")
            self._write_thread(self._overflow, totals, is_final=is_last)

    def _write_thread(self, thread: ProbedThread, totals: BlockTotals, *, is_final: bool) -> None:
        figures, timeline = self._figures_of(thread), self._timeline
        samples = self._samples_of(thread)
        part = self._last_parts.get(thread.id, timeline.part)
        figures.parts.end(part, totals.copy, clocks := self._clocks(thread))
        timeline.note_unended(thread.id, *self._running_phases(thread, totals), is_final=is_final)
        if phase_ids := self._slots.phase_ids:
            is_sampled = self._pool and not self._pool.is_blind
            timeline.note_unfollowed(phase_ids & totals.rested_ids() if is_sampled else phase_ids)
        if thread.id in self._open and not figures.parts.has_pending and not is_final:
            figures.forget_ended_lives()
            return  # the pause goes on
        figures.take_in(totals)
        if self._pool:
            self._resting[thread.id].note(totals.copy, self._slots)
        figures.story.explanations.add(self.events.take_longest(thread.id))
        figures.add_samples(samples)
        del samples  # they are many, and the figures need their room
        collected, functions = figures.write(totals, clocks, is_final=is_final)
        self._open[thread.id] = PackedTotals(functions)
        if self._readout.is_timed:
            open_calls = collected.open_calls(self._arena.shared["long_event_ticks"])
            self._readout.ledger.put(self._readout.name, "open_call", thread.id, open_calls)
            self._writer.mark_cut_at_tail_call(totals.cut_function_ids())
            self._open_events[thread.id] = len(open_calls["depth"])
            self._line_probes[thread.id] = collected.line_probe_count()

    def _running_phases(self, thread: ProbedThread, totals: BlockTotals) -> tuple[Numbers, Numbers, Numbers]:
        """Their functions' ids, their starts, and their ends so far."""
        since_start, (ids, start_ticks) = self._timeline.since_start, totals.running_phases()
        return ids, since_start(start_ticks), since_start(np.full(len(ids), thread.seen))

    def place_call_sites(self) -> None:
        with self._arena.noting_damage():
            self._threads.discover()
            for thread in self._threads.open:
                self._figures_of(thread).take_in(self._totals(thread))

    def wake_timers(self, *, if_due: bool = False) -> None:
        run_ns = self._timeline.into_run(time.perf_counter_ns())
        with self._arena.noting_damage():
            for thread in self._threads.open:
                if (timers := self._resting.get(thread.id)) and (not if_due or timers.are_due(run_ns)):
                    timers.wake(self._arena, thread.block, self._slots, run_ns)
