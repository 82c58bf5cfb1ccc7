"""Samples a Linux process: running threads by the kernel's timer, waiting ones through /proc."""

import resource
import time
from contextlib import suppress

from instrumenter.sampler.linux.access import check_access, ended_error, without_perf_notice
from instrumenter.sampler.linux.family import Family
from instrumenter.sampler.linux.observer import Observer
from instrumenter.sampler.linux.perf_events import PerfEvents, Tick
from instrumenter.sampler.linux.tasks import Task
from instrumenter.sampler.samples import Batch, SampleSource
from instrumenter.unwinding.unwinder import Translate

_SECOND = 1_000_000_000
_VISIT_RATE = 250  # also the kernel's usual tick, by which a running thread's CPU time moves on
_SHORTEST_PERIOD_NS = 10_000  # the kernel's limit
# Visiting threads, and looking for new ones, may each take one part in this many of our time.
_VISIT_SHARE = 5
_SEARCH_SHARE = 50
# Ticks are skipped while unwinding them takes more than the first share of a CPU, until below the second.
_BUSY_SHARE, _IDLE_SHARE = 0.3, 0.1
_LOAD_WINDOW_NS = _SECOND // 4
_NOTABLE_SHARE = 0.05


class LinuxSource(SampleSource):
    def __init__(self, pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> None:
        self._pid = pid
        self._period_ns = max(_SECOND // rate, _SHORTEST_PERIOD_NS)
        self._visit_rate = min(rate, _VISIT_RATE)
        self._family = Family(pid, children, translate)
        self._observer = Observer()
        self._perf: PerfEvents | None = None
        self._perf_error: OSError | None = None
        self._unwatched: set[Task] = set()
        self._file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._visit_at = self._search_at = self._window_start = 0
        self._window_busy_ns = 0
        self._stride = 1  # every how many ticks of a thread one is unwound
        self._ticks = self._ticks_unwound = 0
        self._cpu_ns = self._queued_ns = 0  # of the threads that have ended
        self._stopped = False

    @property
    def ended(self) -> bool:
        return not self._family.live() and not self._family.discover()

    def start(self) -> None:
        check_access(self._pid)
        # There is a descriptor for each thread and CPU.
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._file_limits[1], self._file_limits[1]))
        # A thread that is born meanwhile may or may not have inherited a timer.
        for _ in range(4):
            if not self._family.discover(self._watch):
                break
        for task in self._family.live():
            self._family.spaces[task.thread.pid].refresh(task.thread.tid)
        binaries = [region.owner for region in self._family.spaces[self._pid].code_map.regions]
        if not binaries:
            self.close()
            raise ended_error(self._pid)
        # Under Wine the process has two programs, and the Windows one is meant.
        self.program = max(binaries, key=lambda each: (each.is_program, each.image.system == "windows")).path

    def poll(self) -> float:
        if self._stopped:
            return 1.0
        self._observer.stopper.poll()
        self._read_timers()
        if time.monotonic_ns() >= self._search_at:
            started = time.thread_time_ns()
            self._family.discover()
            pause = _SECOND // (2 if self._perf else 100)  # timers report births themselves
            self._search_at = time.monotonic_ns() + max(
                pause, _SEARCH_SHARE * (time.thread_time_ns() - started)
            )
        if (now := time.monotonic_ns()) >= self._visit_at:
            started = time.thread_time_ns()
            self._visit()
            busy_ns = min(time.thread_time_ns() - started, _SECOND // 50)
            self._visit_at = now + max(_SECOND // self._visit_rate, _VISIT_SHARE * busy_ns)
        due_ns = self._visit_at - time.monotonic_ns()
        return max(0, min(due_ns, self._perf.ring_ns // 4) if self._perf else due_ns) / _SECOND

    def take(self) -> Batch:
        self._read_timers()
        ended = self._family.retire()
        tasks = [*ended, *self._family.live()]
        for task in tasks:
            self._observer.record_wait(task)
            self._observer.settle(task, self._misses_no_kernel_time(task), task.thread.ended)
            if not task.thread.ended:
                with suppress(FileNotFoundError, ProcessLookupError):
                    task.thread.name = task.read_name()
        self._cpu_ns += sum(task.thread.cpu_ns for task in ended)
        self._queued_ns += sum(task.queued_ns for task in ended)
        self._unwatched.difference_update(ended)
        samples, self._observer.samples = self._observer.samples, []
        return Batch(
            samples, [task.thread for task in tasks], [task.thread for task in ended], self._notices()
        )

    def stop(self) -> None:
        if self._stopped:
            return
        self._observer.stopper.close()
        self._read_timers()
        self._stopped = True
        if self._perf:
            self._perf.close()
        for task in self._family.live():
            task.end(time.monotonic_ns())
        resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)

    def close(self) -> None:
        self.stop()
        self._family.files.close()

    def _watch(self, task: Task) -> None:
        try:
            if self._perf:
                self._perf.watch(task.thread.tid)
            elif self._perf_error is None:
                self._perf = PerfEvents(task.thread.tid, self._period_ns)
        except ProcessLookupError:
            pass
        except OSError as error:
            self._perf_error = error
            self._unwatched.add(task)

    def _misses_no_kernel_time(self, task: Task) -> bool:
        return self._perf is None or self._perf.sees_kernel or task in self._unwatched

    def _read_timers(self) -> None:
        if self._perf is None:
            return
        family, started = self._family, time.thread_time_ns()
        for record in self._perf.read():
            if not isinstance(record, Tick):
                family.apply(record)
            elif (task := family.tasks.get(record.tid)) and (space := family.spaces.get(record.pid)):
                # A thread born during the start can have two timers: its parent's, and its own.
                task.watched_through = task.watched_through or record.watched
                if task.watched_through != record.watched or task in self._unwatched:
                    continue
                self._ticks += 1
                task.sampled_ns += self._period_ns
                task.skipped_ns += self._period_ns
                if task.skipped_ns >= self._stride * self._period_ns:
                    self._observer.tick(task, space, record)
                    self._ticks_unwound += 1
        self._window_busy_ns += time.thread_time_ns() - started
        self._adjust_stride()

    def _adjust_stride(self) -> None:
        now = time.monotonic_ns()
        if now - self._window_start >= _LOAD_WINDOW_NS:
            share = self._window_busy_ns / (now - self._window_start)
            if share > _BUSY_SHARE:
                self._stride *= 2
            elif share < _IDLE_SHARE:
                self._stride = max(1, self._stride // 2)
            self._window_start, self._window_busy_ns = now, 0

    def _visit(self) -> None:
        observer, perf = self._observer, self._perf
        if perf is None:  # nothing reports a library that takes another's place
            for space in self._family.spaces.values():
                space.stale = True
        for task in self._family.live():
            space = self._family.spaces[task.thread.pid]
            try:
                if not observer.visit(task, space, time.monotonic_ns()):
                    continue
                if perf is None or task in self._unwatched:
                    observer.sample_by_stop(task, space)
                else:
                    observer.supplement(task, space, perf.stack_size, perf.sees_kernel)
                    observer.settle(task, perf.sees_kernel, last=False)
            except (FileNotFoundError, ProcessLookupError, PermissionError):
                # It has ended, or has started a set-user-ID program.
                task.end(time.monotonic_ns())

    def _notices(self) -> list[str]:
        notices = list(self._family.files.notices)
        if self._perf_error:
            notices.append(without_perf_notice(self._perf_error, self._visit_rate))
        if self._observer.stop_refused:
            notices.append(
                "Some samples needed ptrace, which was refused: detach any debugger from the program, "
                "and in a container add --cap-add SYS_PTRACE."
            )
        if not self._stopped:
            return notices
        if self._perf and self._perf.lost > _NOTABLE_SHARE * self._ticks:
            share = self._perf.lost / (self._perf.lost + self._ticks)
            notices.append(
                f"{share:.0%} of the samples were lost because the profiler fell behind, and their time is "
                "missing. Lower --rate, or raise the limit on locked memory (ulimit -l)."
            )
        if self._ticks_unwound < self._ticks / 2:
            notices.append(
                f"To keep up, only {self._ticks_unwound:,} of {self._ticks:,} samples were unwound; "
                "each stands for those skipped before it."
            )
        if self._queued_ns > max(_SECOND // 10, self._cpu_ns // 4):
            notices.append(
                f"Threads spent {self._queued_ns / _SECOND:.1f} s ready to run with no CPU free. "
                "That time is in no function."
            )
        return notices
