"""One thread, as /proc shows it without disturbing it."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.stops import ARGUMENT_REGISTERS
from instrumenter.sampler.linux.long_stacks import LongStack, Unfinished
from instrumenter.sampler.linux.waits import Waits
from instrumenter.sampler.samples import Sample, Thread
from instrumenter.unwinding.machine import Machine, Registers


class Usage(NamedTuple):
    """The scheduler's account. It lags by a tick while the thread runs, and is exact while it waits."""

    run_ns: int
    queued_ns: int  # ready to run, with no CPU free
    turns: int

    def asleep_ns(self, now_ns: int) -> int:
        """Counts from no particular instant."""
        return now_ns - self.run_ns - self.queued_ns


class Wait(NamedTuple):
    call: int  # the system call's number; -1 in a page fault or a stop
    arguments: tuple[int, ...]
    sp: int
    pc: int

    def registers_of(self, machine: Machine) -> Registers:
        names = ARGUMENT_REGISTERS[machine.word_size]
        return machine.registers(sp=self.sp, ip=self.pc, **dict(zip(names, self.arguments, strict=False)))


class Halt(NamedTuple):
    """The registers that were read by stopping a waiting thread."""

    wait: Wait
    turns: int
    registers: Registers


class Task:
    def __init__(self, thread: Thread, now_ns: int) -> None:
        """A thread that was born just now. See `join_late` for the others."""
        self.thread = thread
        self.usage = Usage(0, 0, 0)
        self.queued_ns = 0
        self.sampled_ns = 0  # CPU time that samples have accounted for
        self.counted_ns = 0  # CPU time as its timers told it at its end
        self.skipped_ns = 0  # timer ticks that the next sample stands for too
        self.last_tick: Sample | None = None  # stands for them if there is no next
        self.run_at_stop_ns = 0
        self.kernel_ns_at_stop = 0
        self.unfinished: list[Unfinished] = []
        self.long_stack: LongStack | None = None  # the latest
        self.waits = Waits(now_ns, now_ns)
        self.halt: Halt | None = None
        self._folder = Path(f"/proc/{thread.pid}/task/{thread.tid}")
        self._watched_through = 0
        self._schedstat: int | None = None
        self._before = self.usage
        self.born_ns = now_ns

    def join_late(self, count_earlier_work: bool) -> None:
        self.usage = self.read_usage()
        self.forget_sleep()
        if not count_earlier_work:
            self._before = self.usage

    def forget_sleep(self) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):
            usage, now_ns = self.read_usage(), time.monotonic_ns()
            self.waits = Waits(usage.asleep_ns(now_ns), now_ns)

    @property
    def run_ns(self) -> int:
        return self.usage.run_ns - self._before.run_ns

    def read_usage(self) -> Usage:
        if self._schedstat is None:
            self._schedstat = os.open(self._folder / "schedstat", os.O_RDONLY)
        return Usage(*map(int, os.pread(self._schedstat, 128, 0).split()))

    def read_wait(self) -> Wait | None:
        """None while it runs. Raises ProcessLookupError for a thread that has left only a zombie."""
        descriptor = os.open(f"{self._folder}/syscall", os.O_RDONLY)
        try:
            fields = os.read(descriptor, 256).split()
        finally:
            os.close(descriptor)
        if len(fields) < 3:
            return None
        call, *arguments, sp, pc = (int(field, 0) for field in fields)
        if not sp:
            raise ProcessLookupError
        return Wait(call, tuple(arguments), sp, pc)

    def read_name(self) -> str:
        return os.fsdecode((self._folder / "comm").read_bytes()).removesuffix("\n")

    def is_alive(self) -> bool:
        try:
            return "VmSize" in procfs.status(self.thread.tid)  # an ending thread gives up its memory first
        except (FileNotFoundError, ProcessLookupError):
            return False

    def is_stopped_by_tracer(self) -> bool:
        return procfs.status(self.thread.tid)["State"].startswith("t")

    def note_usage(self, usage: Usage) -> None:
        """The thread has had a turn, so whatever wait it was in is over."""
        now_ns = time.monotonic_ns()
        self.usage = usage
        self.waits.end_current(usage.asleep_ns(now_ns), now_ns)

    def visit(self, now_ns: int) -> None:
        self._note(now_ns)
        self.waits.visit(self.usage.asleep_ns(now_ns), now_ns)

    def count(self, cpu_ns: int) -> None:
        self.counted_ns += cpu_ns
        self.thread.cpu_ns = max(self.thread.cpu_ns, self.counted_ns)

    def is_timed_through(self, watched: int) -> bool:
        """A thread born during the start can have its parent's timers and its own. One set counts."""
        self._watched_through = self._watched_through or watched
        return self._watched_through == watched

    def end(self, now_ns: int) -> None:
        if self.thread.ended:
            return
        self._note(now_ns)
        # Since `usage` was read it has run at least for as long as its ticks say.
        self.waits.visit(self.usage.asleep_ns(now_ns) - max(0, self.sampled_ns - self.run_ns), now_ns)
        self.thread.ended = True
        if self._schedstat is not None:
            os.close(self._schedstat)
            self._schedstat = None

    def _note(self, now_ns: int) -> None:
        self.thread.wall_ns = max(0, now_ns - self.born_ns)
        self.thread.cpu_ns = max(self.run_ns, self.sampled_ns, self.counted_ns)
        self.queued_ns = self.usage.queued_ns - self._before.queued_ns
