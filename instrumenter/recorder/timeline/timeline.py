"""Decides where the run's parts begin, and keeps their figures and the phases in the profile."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from instrumenter.arrays import Numbers
from instrumenter.chores import Chore
from instrumenter.hosts.waiting import WorkTimer
from instrumenter.recorder.ticks import UNENDED, Ticks
from instrumenter.recorder.timeline.meanwhile import Blur, RecentCalls
from instrumenter.recorder.timeline.phases import PhaseLog
from instrumenter.recorder.timeline.schedule import NO_PHASE, Part, Schedule
from instrumenter.recorder.timeline.slices import Slices, Tables
from instrumenter.store.call_tree import CallTree
from instrumenter.store.ledger import ALL_THREADS, Ledger

_SHORTEST_PART_NS = 50_000_000
_PARTS_AIMED_AT = 80  # in the run so far
_WORK_SHARE = 8  # the parts may take one part in this many of the profiler's time
_FIGURES_TO_COPY = 8  # how much longer a part's figures take than its copy, until that has been measured
# Threads may wait this long at the boundaries of one function's phases, and then for a fiftieth of the time.
_ALLOWANCE_S, _WAITING_SHARE = 0.1, 50
_ALLOWANCES = 3  # for all functions together
# A longer wait before the cut has met a flush, and must not cost the next calls their cuts.
_MOST_CHARGED_NS = 10_000_000


def _allowance(size: int) -> Chore:
    return Chore(_WAITING_SHARE // size, saved_s=size * _ALLOWANCE_S, longest_pause_s=float("inf"))


class Timeline:
    """Instants are by time.perf_counter_ns. A part ends with a *cut*, at which the collectors copy their
    counters, or with the last flush."""

    def __init__(
        self, ledger: Ledger, ticks: Ticks, copy: Callable[[Part], None], *, is_paused: bool
    ) -> None:
        """`copy` has the collectors do that. It is given the part that follows."""
        self._ledger, self._ticks, self._copy = ledger, ticks, copy
        self.catalog = ledger.writer.catalog
        self.schedule = Schedule(Part(0, is_collected=not is_paused))
        self.start_ns = self._start_tick = 0  # the run's
        self._since_ns = 0  # of the last resume or reset
        # Of the flush that is under way: its instant, and the part that began then.
        self.flushing_ns, self._after_flush = 0, self.part
        self._running: list[Numbers] = []
        self.is_whole = not is_paused  # nothing has been left out so far
        self._slices, self._phases = Slices(ledger.writer), PhaseLog()
        self._names: dict[int, int] = {}  # by the id of a function that makes phases
        self._uncut_calls = Counter[int]()  # by the name of their phases
        self._recent, self.blur = RecentCalls(), Blur()
        self._unfollowed: set[int] = set()  # the names of phases in which samples cannot find other threads
        self._thread_ids: set[int] = set()  # no more than two
        self._mark_since_ns = self._paused_at_ns = self._collected_ns = 0
        self._part_cost_ns = self._figures_ns = 0
        self._waiting = _allowance(_ALLOWANCES)
        self._waiting_by_name = defaultdict[int, Chore](lambda: _allowance(1))
        self.recent_calls = Counter[int]()  # that made phases since the last flush, by function id
        self.recent_cuts = 0  # at their boundaries
        ledger.writer.update(collected_ns=0 if is_paused else None)

    @property
    def part(self) -> Part:
        return self.schedule.current

    @property
    def is_paused(self) -> bool:
        return not self.part.is_collected

    def start(self, instant: int, tick: int) -> None:
        """The run's start may move, for as long as nothing is measured."""
        self.start_ns, self._start_tick = instant, tick

    def since_start(self, ticks: Numbers) -> Numbers:
        """In nanoseconds."""
        elapsed_ns = (ticks - self._start_tick) * (1e9 / self._ticks.instant_hz)
        return np.asarray(np.clip(elapsed_ns, 0, UNENDED).astype(np.int64))

    def tick_at(self, since_start_ns: int) -> int:
        return self._start_tick + since_start_ns * self._ticks.instant_hz // 10**9

    @property
    def since_tick(self) -> int:
        """Of the last resume or reset, or 0."""
        return self._since_ns and self.tick_of(self._since_ns)

    def tick_of(self, instant: int) -> int:
        return self.tick_at(instant - self.start_ns)

    def into_run(self, instant: int) -> int:
        return max(0, instant - self.start_ns)

    def extent_of(self, part: Part) -> tuple[int, int]:
        """From the run's start. It must not be stored yet."""
        end_ns = self.schedule.end_of(part)
        return self.into_run(part.start_ns), UNENDED if end_ns is None else self.into_run(end_ns)

    # Cuts

    def due_at(self) -> float:
        """The instant of the next cut that only time calls for."""
        if self.is_paused:
            return float("inf")
        began_ns = max(self.part.start_ns, self.start_ns)
        aimed_ns = (began_ns - self.start_ns) // _PARTS_AIMED_AT
        return began_ns + max(_SHORTEST_PART_NS, aimed_ns, _WORK_SHARE * self._part_cost_ns)

    def cut(self, **changes: Any) -> int:
        """Begins a part that differs from the current one in these fields. Returns the instant."""
        work, instant = WorkTimer(), time.perf_counter_ns()
        self._copy(following := replace(self.part, start_ns=instant, **changes))
        self._part_cost_ns = max(self._part_cost_ns, _FIGURES_TO_COPY * work.nanoseconds())
        self.schedule.begin(following)
        return instant

    def is_resumed_by(self, following: Part) -> bool:
        return self.is_paused and following.is_collected

    def note_cost(self, figures_ns: int) -> None:
        """Of working out some of the parts' figures."""
        self._figures_ns += figures_ns

    # Orders

    def pause(self) -> None:
        if not self.is_paused:
            self._paused_at_ns, self.is_whole = self.cut(is_collected=False), False
            self._log_mark(self.part.mark, self._paused_at_ns)

    def resume(self) -> None:
        if self.is_paused:
            self._since_ns = self._mark_since_ns = self.cut(is_collected=True)

    def reset(self) -> None:
        self._since_ns = self._mark_since_ns = self._paused_at_ns = self.cut()
        self.schedule.drop_all_but_current()
        self._slices, self._phases = Slices(self._ledger.writer), PhaseLog()
        self._uncut_calls = Counter({self.part.phase: -1})  # the running call has had its cut
        self.is_whole, self._collected_ns = False, 0

    def mark(self, name: str) -> None:
        ended = NO_PHASE if self.is_paused else self.part.mark
        self._log_mark(ended, self.cut(mark=self.catalog.phase_name_id(name)))

    def _log_mark(self, ended: int, instant: int) -> None:
        if ended:
            self._phases.add(np.array([[ended, self.into_run(self._mark_since_ns), self.into_run(instant)]]))
        self._mark_since_ns = instant

    # The phases of --phase

    def name_of(self, function_id: int) -> int:
        """Of the phases that the function's calls make."""
        if function_id not in self._names:
            self._names[function_id] = self.catalog.phase_name_id(self.catalog.name_of(function_id))
        return self._names[function_id]

    @property
    def has_phase_functions(self) -> bool:
        return bool(self._names)

    @property
    def wants_boundaries(self) -> bool:
        """Whether any thread should wait for a cut as it begins a phase."""
        return not self.is_paused and not self.part.phase and self._waiting.is_allowed

    def may_wait(self, function_id: int) -> bool:
        """Each has its own allowance, so that a frequent function does not cost a rare one its cuts."""
        return self._waiting_by_name[self.name_of(function_id)].is_allowed

    def cut_at_boundary(self, function_id: int, waiting_since_ns: int) -> None:
        """A call of the function begins, or with 0 has ended. Its thread waits."""
        name = self.name_of(function_id) if function_id else self.part.phase
        began = self.cut(phase=name if function_id else NO_PHASE)
        waited_ns = min(began - waiting_since_ns, _MOST_CHARGED_NS) + time.perf_counter_ns() - began
        for allowance in (self._waiting, self._waiting_by_name[name]):
            allowance.charge(waited_ns / 1e9)
        self._uncut_calls[self.part.phase] -= 1
        self.recent_cuts += 1

    def log_calls(self, thread_id: int, function_ids: Numbers, starts_ns: Numbers, ends_ns: Numbers) -> None:
        """Their times count from the run's start."""
        if len(function_ids):
            self._phases.add(rows := self._as_phases(function_ids, starts_ns, ends_ns))
            self._recent.add(thread_id, rows)
            self._uncut_calls.update(rows[:, 0].tolist())
            self.recent_calls.update(function_ids.tolist())

    def note_so_far(
        self, thread_id: int, function_ids: Numbers, starts_ns: Numbers, ends_ns: Numbers
    ) -> None:
        """Likewise for those that have not ended, before any thread's figures are added."""
        if len(function_ids):
            self._recent.add(thread_id, self._as_phases(function_ids, starts_ns, ends_ns))

    def note_unfollowed(self, function_ids: Iterable[int]) -> None:
        """No samples were taken, or not all calls of these were logged."""
        self._unfollowed.update(map(self.name_of, function_ids))

    def _mark_phases_lacking_threads(self) -> None:
        """With neither a cut nor samples of its time, a call's phase holds only its own thread."""
        if len(self._thread_ids) > 1:
            lacking = (name for name in self._unfollowed | self.blur.phases if self._uncut_calls[name] > 0)
            self.catalog.phases_lacking_threads.update(lacking)

    def note_unended(
        self, thread_id: int, function_ids: Numbers, starts_ns: Numbers, ends_ns: Numbers, *, is_final: bool
    ) -> None:
        """Those that are running as a thread's figures are written. `is_final`: they never will end."""
        if is_final:
            self.log_calls(thread_id, function_ids, starts_ns, ends_ns)
        elif len(function_ids):
            self._running.append(self._as_phases(function_ids, starts_ns, ends_ns))

    def _as_phases(self, function_ids: Numbers, starts_ns: Numbers, ends_ns: Numbers) -> Numbers:
        starts_ns = np.maximum(starts_ns, self.into_run(self._since_ns))
        ends_ns = np.minimum(ends_ns, self.into_run(self._paused_at_ns)) if self.is_paused else ends_ns
        names = [*map(self.name_of, function_ids.tolist())]
        return np.asarray(np.column_stack([names, starts_ns, ends_ns])[starts_ns < ends_ns])

    # Figures

    def begin_flush(self, instant: int) -> None:
        """It may take seconds, in which phases make further cuts. Their parts are for the next flush."""
        self.flushing_ns, self._after_flush = instant, self.part

    def is_being_stored(self, part: Part) -> bool:
        return part.start_ns < self._after_flush.start_ns

    def add(
        self,
        part: Part,
        usual: int,
        thread_id: int,
        tables: Tables,
        tree: CallTree | None,
        spans: Numbers | None = None,
    ) -> None:
        """One thread's figures in a part. Those of the tree are by its paths. They belong to the phase
        `usual`, but for what lies beneath another phase's function, or beside it by the thread's `spans`."""
        sampled = None
        if spans is not None and usual:
            sampled = self._recent.trim(thread_id, spans, usual, self.into_run(part.start_ns))
        elif spans is not None:
            sampled = self._recent.divide(thread_id, spans, self.blur.phases)
        if len(self._thread_ids) < 2:
            self._thread_ids.add(thread_id)
        ran = np.asarray(tables["function_total"]["function_id"]).tolist()
        if sampled is None and all(self._names[id] == usual for id in self._names.keys() & ran):
            return self._slices.add(part, usual, thread_id, tables)
        from instrumenter.recorder.timeline.phase_split import PhaseSplit

        split = PhaseSplit(tables, tree, self._names, usual, self.catalog, sampled)
        for phase, share in split.tables():
            self._slices.add(part, phase, thread_id, share)
        for function_id in split.nested():
            self._ledger.writer.notice(
                f"Calls of {self.catalog.name_of(function_id)} that lay within another function's phase "
                "belong to that phase. Give it alone to --phase to see them."
            )

    def store(self, *, is_last: bool) -> None:
        """After the collectors' flush."""
        instant, self.recent_cuts = self.flushing_ns, 0
        self.recent_calls.clear()
        self._recent.forget_before(self.into_run(instant))
        self._mark_phases_lacking_threads()
        if is_last:
            self.schedule.begin(replace(self.part, start_ns=instant))
        ended = self.schedule.take_before(self.part if is_last else self._after_flush)
        for part, end_ns in ended:
            start_ns, end_ns = self.into_run(part.start_ns), self.into_run(min(end_ns, instant))
            self._slices.store(part, min(start_ns, end_ns), end_ns)
            self._collected_ns += max(0, end_ns - start_ns) * part.is_collected
        self._part_cost_ns, self._figures_ns = self._figures_ns // len(ended), 0
        running, self._running = self._running, []
        if self.part.mark and not self.is_paused:
            since_ns = min(self._mark_since_ns, instant)
            running.append(np.array([[self.part.mark, self.into_run(since_ns), self.into_run(instant)]]))
        self._ledger.put(self, "slice", ALL_THREADS, self._slices.columns(self._collected_ns))
        self._ledger.put(self, "phase", ALL_THREADS, self._phases.columns(running))
        self._ledger.writer.update(collected_ns=None if self.is_whole else self._collected_ns)
