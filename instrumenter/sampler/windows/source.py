"""Samples Windows processes, by suspending each thread for a moment."""

import sys
import time
from contextlib import suppress
from typing import NamedTuple

from instrumenter.chores import Chore
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import ProcessNews
from instrumenter.hosts.windows import native, running
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.threads import TO_INSPECT, new_threads
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.sampler.samples import Batch, SampledThread, SampleSource, unsampled_notices
from instrumenter.sampler.windows.address_spaces import AddressSpace, Binaries
from instrumenter.sampler.windows.observer import Observer
from instrumenter.unwinding.unwinder import Translate

assert sys.platform == "win32"

_SECOND = 1_000_000_000
_HIGHEST_RATE = 1000  # Windows' finest timers move in steps of half a millisecond
_CURRENT_THREAD, _PRIORITY_NORMAL, _PRIORITY_HIGHEST = -2, 0, 2
# Looking for new threads, and for new processes, may each take one part in this many of our time.
_SEARCH_SHARE = 20
_THREAD_SEARCH_S, _CHILD_SEARCH_S = 0.01, 0.1
# A long wait can swallow this much of the next one, but looking at many idle threads slows the sampling.
_TRUST_NS_PER_THREAD, _LEAST_TRUST_NS, _MOST_TRUST_NS = _SECOND // 500, _SECOND // 100, _SECOND // 10


class _Member(NamedTuple):
    process: WindowsProcess
    space: AddressSpace


class WindowsSource(SampleSource):
    def __init__(self, pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> None:
        self._system, self._pid, self._rate, self._translate = native.native_system(), pid, rate, translate
        self._period_ns = _SECOND // min(rate, _HIGHEST_RATE)
        self._follows_children = children
        self._binaries = Binaries()
        self._members: dict[int, _Member] = {}
        self._observers: list[Observer] = []
        self._visit_at = 0
        self._thread_search, self._child_search = (
            Chore(_SEARCH_SHARE, saved_s=0, every_s=every_s, longest_pause_s=0.25)
            for every_s in (_THREAD_SEARCH_S, _CHILD_SEARCH_S)
        )
        self._began_ns = self._visits = self._cpu_ns = self._unsampled_ns = 0
        self._stopped_ns = 0
        self._is_paused = False
        self._system.start_guardian()

    @property
    def ended(self) -> bool:
        return all(member.process.has_ended(0) for member in self._members.values())

    def start(self) -> None:
        self._admit(self._pid)
        self.program = running.executable_of(self._members[self._pid].process)
        self._members[self._pid].space.prepare(self.program)
        self._system.call("SetThreadPriority", _CURRENT_THREAD, _PRIORITY_HIGHEST)
        self._began_ns = time.perf_counter_ns()
        self._find_children()
        self._find_threads(are_new=False)

    def set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused

    def poll(self) -> float:
        if self._child_search.is_allowed:
            with self._child_search.doing():
                self._find_children()
        if self._thread_search.is_allowed:
            with self._thread_search.doing():
                self._find_threads(are_new=True)
        if (now := time.perf_counter_ns()) >= self._visit_at:
            live = self._live()
            trust_ns = min(max(len(live) * _TRUST_NS_PER_THREAD, _LEAST_TRUST_NS), _MOST_TRUST_NS)
            for observer in live:
                with suppress(ProcessLookupError):  # the thread has ended
                    observer.pass_over() if self._is_paused else observer.visit(trust_ns)
            by_id = {observer.thread.tid: observer for observer in live}
            for observer in live:
                observer.note_holder(by_id)
            self._visits += 1
            # However many threads there are, half of the time is left to the program.
            self._visit_at = now + max(self._period_ns, 2 * (time.perf_counter_ns() - now))
        return max(0, self._visit_at - time.perf_counter_ns()) / _SECOND

    def threads(self) -> list[SampledThread]:
        return [observer.thread for observer in self._live()]

    def take(self) -> Batch:
        observers, self._observers = self._observers, self._live()
        samples = [sample for observer in observers for sample in observer.take()]
        ended = [observer for observer in observers if observer.thread.ended]
        self._cpu_ns += sum(observer.thread.cpu_ns for observer in ended)
        self._unsampled_ns += sum(observer.unsampled_ns for observer in ended)
        threads = [observer.thread for observer in observers]
        return Batch(samples, threads, [observer.thread for observer in ended], self._notices())

    def binaries(self) -> list[Binary | None]:
        return [*self._binaries.values()]

    def stop(self) -> None:
        if self._stopped_ns or not self._began_ns:
            return
        self._stopped_ns = time.perf_counter_ns()
        for observer in self._live():
            observer.end()
        self._system.call("SetThreadPriority", _CURRENT_THREAD, _PRIORITY_NORMAL)

    def close(self) -> None:
        self.stop()
        while self._members:
            self._system.call("CloseHandle", self._members.popitem()[1].process.handle)

    def _live(self) -> list[Observer]:
        return [observer for observer in self._observers if not observer.thread.ended]

    def _admit(self, pid: int) -> None:
        process = running.open_process(self._system, pid, running.TO_READ)
        self._members[pid] = _Member(process, AddressSpace(process, self._binaries, self._translate))

    def _find_children(self) -> None:
        """And forgets those that have ended, of which a build may leave thousands."""
        for pid in self._members.keys() - {self._pid, *(observer.thread.pid for observer in self._live())}:
            if self._members[pid].process.has_ended(0):
                self._system.call("CloseHandle", self._members.pop(pid).process.handle)
        for pid in running.descendants(self._system, self._pid) if self._follows_children else ():
            if pid not in self._members:
                with ignoring(InstrumenterError, doing="starting to sample a child"):
                    self._admit(pid)

    def _find_threads(self, are_new: bool) -> None:
        known = {observer.thread.tid for observer in self._live()}
        for process, space in self._members.values():
            for thread in new_threads(process, TO_INSPECT, known):
                self._observers.append(observer := Observer(process, thread, space, are_new))
                if process.pid != self._pid and not self._translate:
                    with suppress(ProcessLookupError, InstrumenterError):  # it has ended
                        command = running.shown_command(process)
                        observer.thread.process = ProcessNews(process.pid, process.parent_pid(), command)

    def _notices(self) -> list[str]:
        if not self._stopped_ns:
            return []
        notices = []
        rate = self._visits * _SECOND // max(self._stopped_ns - self._began_ns, 1)
        if rate < self._rate // 2:
            notices.append(
                f"Threads were sampled {rate} times a second, not {self._rate}: each has to be suspended in "
                "turn, which takes longer with many threads or a busy machine."
            )
        reason = "its threads were never found running."
        return notices + unsampled_notices(self._unsampled_ns, self._cpu_ns, reason)
