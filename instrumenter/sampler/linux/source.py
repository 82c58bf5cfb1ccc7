"""Samples a Linux process: running threads by the kernel's timer, waiting ones through /proc."""

import errno
import resource
import time
from collections import deque
from contextlib import suppress
from heapq import nlargest

from instrumenter.chores import Chore
from instrumenter.hosts.linux.access import check_access, ended_error, without_perf_notice
from instrumenter.log import log
from instrumenter.places.binaries import Binary
from instrumenter.sampler.linux.family import Family
from instrumenter.sampler.linux.gaps import Gaps
from instrumenter.sampler.linux.holders import Holders
from instrumenter.sampler.linux.observer import Observer
from instrumenter.sampler.linux.perf_events import LockedMemoryError, PerfEvents
from instrumenter.sampler.linux.tasks import Task
from instrumenter.sampler.linux.timers import Timers
from instrumenter.sampler.linux.waits import VISIT_INTERVAL_NS
from instrumenter.sampler.samples import Batch, SampledThread, SampleSource
from instrumenter.ulimits import OPEN_FILES, Limit
from instrumenter.unwinding.unwinder import Translate

_SECOND = 1_000_000_000
_VISIT_RATE = _SECOND // VISIT_INTERVAL_NS
_SHORTEST_PERIOD_NS = 10_000  # the kernel's limit
# A run with probes may be short, so its first samples come faster: at a rate that is in step with nothing
# round.
_FIRST_SPEED = 4.7
_MOST_STOPS_BESIDE_PROBES = 1000  # a second
# Visiting threads, and looking for new ones, may each take one part in this many of our time.
_VISIT_SHARE = 5
_SEARCH_SHARE = 50
# Waking up is most of a visit's cost. While no thread begins a wait, visits are fewer.
_CALM_AFTER_NS = _SECOND // 4
_CALM_INTERVAL_NS = 5 * VISIT_INTERVAL_NS
# Of thousands of idle threads, a batch has only those whose waits are longest overdue.
_MOST_WAITS_TAKEN = 100
# A backlog is this many samples, and these for each thread, whose counters must be read to take them in.
_BACKLOG, _BACKLOG_PER_THREAD = 1000, 100
# A round of visits can take many seconds. It is made in parts, so that requests are answered in between.
_LONGEST_PART_NS = _SECOND // 10
_LOCKED_MEMORY = Limit("locked memory", "-l", "RLIMIT_MEMLOCK", 1 << 10, ample=8192)


class LinuxSource(SampleSource):
    def __init__(self, pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> None:
        self._pid = pid
        self._period_ns = max(_SECOND // rate, _SHORTEST_PERIOD_NS)
        self._visit_rate = min(rate, _VISIT_RATE)
        self._stop_rate = min(rate, _MOST_STOPS_BESIDE_PROBES) if translate else self._visit_rate
        self._first_period_ns = (
            max(round(self._period_ns / _FIRST_SPEED), _SHORTEST_PERIOD_NS) if translate else 0
        )
        self._family = Family(pid, children, translate)
        self._observer = Observer()
        self._holders = Holders(self._family)
        self._timers: Timers | None = None
        self._perf_error: OSError | None = None
        self._file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._visit_at = 0
        self._search = Chore(_SEARCH_SHARE, longest_pause_s=0.25)
        self._unvisited: deque[Task] = deque()  # in this round
        self._round_began_ns = self._round_busy_ns = 0
        self._gaps = Gaps()
        self._stopped = self._closed_to_us = False

    @property
    def ended(self) -> bool:
        return not self._family.live() and not self._family.discover(self._admit, are_new=True)

    def start(self) -> None:
        check_access(self._pid)
        # There is a descriptor for each thread and CPU.
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._file_limits[1], self._file_limits[1]))
        # A thread that is born meanwhile may or may not have inherited a timer.
        for _ in range(4):
            if not self._family.discover(self._watch, are_new=False):
                break
        for task in self._family.live():
            self._family.spaces[task.thread.pid].refresh(task.thread.tid)
        self._family.leave_other_programs()
        self.stops_threads = self._timers is None
        binaries = [region.owner for region in self._family.spaces[self._pid].code_map.regions]
        if not binaries:
            self.close()
            raise ended_error(self._pid)
        # Under Wine the process has two programs, and the Windows one is meant.
        self.program = max(binaries, key=lambda each: (each.is_program, each.image.system == "windows")).path

    def set_paused(self, is_paused: bool) -> None:
        if self._stopped or is_paused == self._observer.is_paused:
            return
        self._observer.is_paused = is_paused
        if self._timers:
            self._timers.set_paused(is_paused)
        if not is_paused:
            self._catch_up()

    def _catch_up(self) -> None:
        """With what the timers would have told during a pause."""
        self._family.discover(self._admit, are_new=True)
        self._distrust_maps()
        for task in self._family.live():
            try:
                task.note_usage(task.read_usage())
                task.sampled_ns, task.last_stop = max(task.sampled_ns, task.run_ns), None
            except (FileNotFoundError, ProcessLookupError):
                task.vanish()
        self._observer.busy_at_ns = self._visit_at = time.monotonic_ns()

    def _distrust_maps(self) -> None:
        self._family.leave_other_programs()
        for space in self._family.spaces.values():
            space.stale = True

    def poll(self) -> float:
        if not self._round_began_ns:  # until now the recorder may have held the program
            for task in self._family.live():
                task.forget_sleep()
            self._observer.busy_at_ns = time.monotonic_ns()  # no calm has been seen yet
        self._observer.stopper.poll()
        self._read_timers()
        if self._search.is_allowed:
            with self._search.doing():
                self._family.discover(self._admit, are_new=True)
            # Timers report births themselves, unless their ring was full.
            self._search.every_s = 0.01 if self._perf_error else 0.5
        if time.monotonic_ns() >= self._visit_at:
            self._go_on_with_round()
        due_ns = self._visit_at - time.monotonic_ns()
        return max(0, min(due_ns, self._timers.perf.ring_ns // 4) if self._timers else due_ns) / _SECOND

    @property
    def has_backlog(self) -> bool:
        return len(self._observer.samples) > _BACKLOG + _BACKLOG_PER_THREAD * len(self._family.tasks)

    def threads(self) -> list[SampledThread]:
        return [task.thread for task in self._family.live()]

    def take(self) -> Batch:
        self._read_timers(every_ring=True)
        ended, live = self._family.retire(), self._family.live()
        due = {*ended, *nlargest(_MOST_WAITS_TAKEN, live, key=lambda task: task.waits.unrecorded_ns)}
        for task in (*ended, *live):
            self._observer.samples += task.waits.take(with_current=task in due)
        for task in live:
            with suppress(FileNotFoundError, ProcessLookupError):  # it keeps its last name
                task.thread.name = task.read_name()
        for task in ended:
            timers = self._timers_of(task)
            self._observer.settle(task, timers.kernel_ns(task) if timers else 0, last=True)
            self._gaps.add(task)
        samples, self._observer.samples = self._observer.samples, []
        threads = [task.thread for task in sorted([*ended, *live], key=lambda task: task.thread.began_ns)]
        return Batch(samples, threads, [task.thread for task in ended], self._notices())

    def binaries(self) -> list[Binary | None]:
        return self._family.files.all()

    def obstacle(self) -> str | None:
        space = self._family.spaces.get(self._pid)
        if self._timers or not self._perf_error:
            return None
        if user := (space and space.ptrace_user) or self._observer.ptrace_user:
            return f"there are no perf events, and {user.path.name} may need ptrace for itself."
        return "there are no perf events, and ptrace was refused." if self._observer.stop_refused else None

    def stop(self) -> None:
        if self._stopped:
            return
        self._observer.stopper.close()
        self._read_timers(every_ring=True)
        self._stopped = True
        if self._timers:
            self._timers.perf.close()
        now_ns = time.monotonic_ns()
        for task in self._family.live():
            task.outlived_sampling = task.is_alive()
            if task.outlived_sampling:
                task.end(now_ns)
            else:
                task.vanish()

    def close(self) -> None:
        self.stop()
        self._family.files.close()
        resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)

    def _watch(self, task: Task) -> None:
        try:
            if self._timers:
                self._timers.perf.watch(task.thread.tid)
            elif self._perf_error is None:
                perf = PerfEvents(task.thread.tid, self._period_ns, self._first_period_ns)
                self._timers = Timers(perf, self._family, self._observer)
        except ProcessLookupError:
            pass  # the thread has ended
        except OSError as error:
            log.debug("no perf events for thread %d: %s", task.thread.tid, str(error))
            self._perf_error = error
            if self._timers:
                self._timers.unwatched.add(task)

    def _admit(self, task: Task) -> None:
        """A thread that no record has told of may be the child of one without timers."""
        if self._timers and self._perf_error:
            self._timers.unwatched.add(task)

    def _timers_of(self, task: Task) -> Timers | None:
        return None if self._timers and task in self._timers.unwatched else self._timers

    def _read_timers(self, *, every_ring: bool = False) -> None:
        if self._timers and not self._stopped:
            self._timers.read(every_ring=every_ring)

    def _go_on_with_round(self) -> None:
        began_ns, started = time.monotonic_ns(), time.thread_time_ns()
        if not self._unvisited:
            self._unvisited.extend(self._family.live())
            self._round_began_ns, self._round_busy_ns = began_ns, 0
            if self._perf_error:  # nothing reports a library that takes another's place
                self._distrust_maps()
        while self._unvisited and time.monotonic_ns() - began_ns < _LONGEST_PART_NS:
            if self._timers and time.monotonic_ns() - self._timers.read_at_ns > VISIT_INTERVAL_NS:
                self._timers.read()
            if not (task := self._unvisited.popleft()).thread.ended:
                self._visit(task)
        self._round_busy_ns = min(self._round_busy_ns + time.thread_time_ns() - started, _SECOND // 50)
        if not self._unvisited:
            self._read_timers()
            for task in self._family.live():
                with suppress(OSError):  # the thread has ended
                    self._holders.note(task)
            any_ran = self._observer.busy_at_ns >= self._round_began_ns
            calm = not self._perf_error and began_ns - self._observer.busy_at_ns > _CALM_AFTER_NS
            calm |= self._observer.is_paused
            rate = self._stop_rate if self._perf_error and any_ran else self._visit_rate
            pause = max(_SECOND // rate, _CALM_INTERVAL_NS if calm else 0)
            self._visit_at = self._round_began_ns + max(pause, _VISIT_SHARE * self._round_busy_ns)

    def _visit(self, task: Task) -> None:
        observer, space, timers = self._observer, self._family.spaces[task.thread.pid], self._timers_of(task)
        try:
            if not observer.visit(task, space, time.monotonic_ns()):
                return
            if observer.is_paused:
                task.sampled_ns = max(task.sampled_ns, task.run_ns)
            elif timers:
                observer.supplement(task, space, timers.perf.stack_size, timers.kernel_ns(task))
                observer.settle(task, timers.kernel_ns(task), last=False)
            else:
                observer.sample_by_stop(task, space)
        # A refusal is also the answer for a thread that is ending.
        except (FileNotFoundError, ProcessLookupError, PermissionError) as error:
            if isinstance(error, PermissionError) and task.is_alive():
                self._closed_to_us = True
            elif timers and not task.was_missing:
                task.was_missing = True
            else:
                task.vanish()

    def _why_stopped(self, error: OSError) -> str:
        if not isinstance(error, LockedMemoryError) and error.errno != errno.EMFILE:
            return without_perf_notice(error, self._stop_rate)
        limit = OPEN_FILES if error.errno == errno.EMFILE else _LOCKED_MEMORY
        cause = limit.too_low("the kernel's timers")
        return f"Threads were stopped to sample them, at up to {self._stop_rate} Hz, because {cause}"

    def _notices(self) -> list[str]:
        notices = list(self._family.files.notices)
        if self._perf_error and not self.obstacle():
            notices.append(self._why_stopped(self._perf_error))
        if self._observer.stop_refused:
            notices.append(
                "Some samples needed ptrace, which was refused: detach any debugger from the program, "
                "and in a container add --cap-add SYS_PTRACE."
            )
        if self._closed_to_us:
            notices.append(
                "A process changed its user or made itself undumpable, so some of its time is missing. "
                "Run the profiler as root."
            )
        if not self._stopped:
            return notices
        if self._timers:
            notices += self._timers.notices()
        return notices + self._gaps.notices(self.obstacle())
