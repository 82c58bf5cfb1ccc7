"""Takes in what the kernel's timers have recorded, and keeps up with them at any load."""

import os
import time
from collections import Counter
from contextlib import suppress
from weakref import WeakSet

from instrumenter.sampler.linux.family import Family
from instrumenter.sampler.linux.observer import Observer
from instrumenter.sampler.linux.perf_events import Counted, PerfEvents, Record, Tick
from instrumenter.sampler.linux.tasks import Task

# Ticks are skipped while unwinding them takes more than the first share of a CPU, until below the second.
_BUSY_SHARE, _IDLE_SHARE = 0.3, 0.1
_FULL_SHARE = 0.8
_LOAD_WINDOW_NS = 250_000_000
_NOTABLE_SHARE = 0.05
_FIRST_TICKS = 25_000  # after these, a fast start is over


class Timers:
    def __init__(self, perf: PerfEvents, family: Family, observer: Observer) -> None:
        self.perf = perf
        self.unwatched: WeakSet[Task] = WeakSet()  # threads for which no timers could be had
        self.read_at_ns = 0
        self._family = family
        self._observer = observer
        self._stride = 1  # every how many ticks of a thread one is unwound
        self._window_start = self._window_busy_ns = 0
        self._sampled_ns = self._sampled_before_ns = 0  # of all threads: by now, and at the window's start
        self._ticks = self._ticks_unwound = 0
        self._is_past_fast_start = False

    def read(self, *, every_ring: bool = False) -> None:
        family, started, damaged = self._family, time.thread_time_ns(), self.perf.damaged_bytes
        if losing := self.perf.is_full():
            self._note_usage()
        self.read_at_ns = time.monotonic_ns()
        records = self.perf.read(every_ring=every_ring)
        if not losing and (losing := self.perf.damaged_bytes > damaged):
            self._note_usage()
        weights = self._make_up_for_losses(records) if losing else {}
        for record in records:
            if not isinstance(record, Tick | Counted):
                family.apply(record)
                continue
            task = family.tasks.get(record.tid)
            if task is None or task in self.unwatched or not task.is_timed_through(record.watched):
                continue
            if isinstance(record, Counted):
                if record.time_ns >= task.thread.began_ns:
                    task.count(record.cpu_ns)
            elif space := family.spaces.get(record.pid):
                self._ticks += 1
                task.note_tick(record.time_ns)
                worth_ns = task.without_theft(record.period_ns)
                weight_ns = max(weights.get(task, 0), worth_ns)
                self._sampled_ns += weight_ns
                task.sampled_ns += weight_ns
                task.skipped_ns += weight_ns
                if task.skipped_ns >= self._stride * worth_ns:
                    self._observer.tick(task, space, record)
                    self._ticks_unwound += 1
        if losing:
            self._end_the_missing()
        if self._ticks >= _FIRST_TICKS:
            self._end_fast_start()
        self._adjust_stride(time.thread_time_ns() - started)

    def set_paused(self, is_paused: bool) -> None:
        self.perf.set_enabled(not is_paused)
        self.perf.set_fast(not is_paused and not self._is_past_fast_start)

    def _end_fast_start(self) -> None:
        self._is_past_fast_start = True
        self.perf.set_fast(False)

    def kernel_ns(self, task: Task) -> int:
        """CPU time that no tick stands for, where timers are silent in the kernel. Unread ticks may."""
        unread_ns = 0 if task.thread.ended else time.monotonic_ns() - self.read_at_ns
        return 0 if self.perf.sees_kernel else task.run_ns - task.sampled_ns - unread_ns

    def notices(self) -> list[str]:
        notices, ticks = [], self._ticks + self.perf.lost
        if self.perf.overflowed:
            notices.append(
                "The kernel's sample buffer was full at the end, so an unknown number of samples and short "
                "threads were missed. Leave the profiler a free CPU, or lower --rate."
            )
        elif self._ticks_unwound < ticks * (1 - _NOTABLE_SHARE if self.perf.lost else 0.5):
            notices.append(
                f"The profiler could keep up with only {self._ticks_unwound:,} of about {ticks:,} samples, "
                "so each also stands for those missed around it. Leave it a free CPU, or lower --rate."
            )
        if damaged := self.perf.damaged_bytes:
            notices.append(
                f"{damaged:,} bytes of the kernel's sample buffer were damaged, and were skipped. Samples "
                "around them stand for their time, but short threads may be missing."
            )
        return notices

    def _note_usage(self) -> None:
        for task in self._family.live():
            with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
                task.note_usage(task.read_usage())

    def _end_the_missing(self) -> None:
        """The record of a thread's end may be lost, and the next one for its id would be another thread's."""
        for task in self._family.live():
            try:
                task.read_usage()
            except (FileNotFoundError, ProcessLookupError):
                task.vanish()

    def _make_up_for_losses(self, records: list[Record]) -> dict[Task, int]:
        """The ticks that found room share each thread's CPU time, as the scheduler knows it."""
        counts = Counter(record.tid for record in records if isinstance(record, Tick))
        weights = {}
        for space in self._family.spaces.values():
            space.stale = True
        for task in self._family.tasks.values():
            missing_ns = task.run_ns - task.sampled_ns
            if count := counts[task.thread.tid]:
                weights[task] = missing_ns // count
            elif missing_ns > 0 and task not in self.unwatched:
                task.sampled_ns += missing_ns
                task.skipped_ns += missing_ns
        return weights

    def _adjust_stride(self, busy_ns: int) -> None:
        self._window_busy_ns += busy_ns
        now = time.monotonic_ns()
        if now - self._window_start >= _LOAD_WINDOW_NS:
            share = self._window_busy_ns / (now - self._window_start)
            if self.perf.is_fast:
                self._end_fast_start_if_costly(share, now - self._window_start)
            elif share > _BUSY_SHARE:
                self._stride *= 2
            elif share < _IDLE_SHARE:
                self._stride = max(1, self._stride // 2)
            self._window_start, self._window_busy_ns = now, 0

    def _end_fast_start_if_costly(self, share: float, window_ns: int) -> None:
        """It may take most of a processor that the program does not want."""
        before_ns, self._sampled_before_ns = self._sampled_before_ns, self._sampled_ns
        busy_processors = (self._sampled_ns - before_ns) / window_ns + share
        if busy_processors > _FULL_SHARE * len(os.sched_getaffinity(0)) or share > _FULL_SHARE:
            self._end_fast_start()
