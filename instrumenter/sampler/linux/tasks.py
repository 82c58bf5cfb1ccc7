"""One thread, as /proc shows it without disturbing it."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from instrumenter.architecture import Architecture, Registers
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.ptrace.stops import ARGUMENT_REGISTERS
from instrumenter.sampler.linux.delays import MOST_LAG_NS, Delays
from instrumenter.sampler.linux.descriptors import may_keep
from instrumenter.sampler.linux.long_stacks import LongStack, Unfinished
from instrumenter.sampler.linux.usage import Usage
from instrumenter.sampler.linux.waits import Waits
from instrumenter.sampler.samples import Sample, SampledThread

_KERNEL_TIME, _START_TIME, _PROCESSOR = 12, 19, 36  # among `procfs.stat_fields`
_MOST_SAVED_TICKS = 4
_CLOCK_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")


class Wait(NamedTuple):
    call: int  # the system call's number; -1 in a page fault or a stop
    arguments: tuple[int, ...]
    sp: int
    pc: int

    def registers_of(self, arch: Architecture) -> Registers:
        names = ARGUMENT_REGISTERS[arch]
        return arch.registers(sp=self.sp, ip=self.pc, **dict(zip(names, self.arguments, strict=False)))


class Halt(NamedTuple):
    """The registers that were read by stopping a waiting thread."""

    wait: Wait
    turns: int
    registers: Registers


class Task:
    # Tens of thousands may end between two flushes, and a dict of this size would take 1.5 KB for each.
    __slots__ = (
        "__weakref__",
        "_before",
        "_excess_ns",
        "_folder",
        "_schedstat",
        "_taken_kernel_ns",
        "_watched_through",
        "careful_stops",
        "counted_ns",
        "delays",
        "halt",
        "has_vanished",
        "is_inherited",
        "kernel_ns_at_stop",
        "last_running",
        "last_stop",
        "last_tick",
        "last_wait_sites",
        "long_stack",
        "outer_slot",
        "outlived_sampling",
        "run_at_refusal_ns",
        "run_at_stop_ns",
        "sampled_ns",
        "seen_ns",
        "skipped_ns",
        "sleeps",
        "stops",
        "thread",
        "unfinished",
        "usage",
        "waits",
        "was_missing",
    )  # fmt: skip

    def __init__(self, thread: SampledThread, now_ns: int) -> None:
        """A thread that was born just now. See `join_late` for the others."""
        self.thread = thread
        thread.began_ns = now_ns
        self.usage = Usage(0, 0, 0)
        self.sampled_ns = 0  # CPU time that samples have accounted for
        self._excess_ns = 0  # how far that is known to be above the scheduler's account
        self.counted_ns = 0  # CPU time as its counters told it at its end
        self.skipped_ns = 0  # timer ticks that the next sample stands for too
        self.last_tick: Sample | None = None  # stands for them if there is no next
        self.last_running: Sample | None = None  # by a tick or a stop
        self.last_stop: Sample | None = None  # in its own code, if that is the last that was seen of it
        self.last_wait_sites: tuple[int, ...] = ()
        self.outer_slot = 0  # an address near the far end of its stack
        self.careful_stops = 0  # how many more must keep clear of its system calls
        self.run_at_stop_ns = 0
        self.kernel_ns_at_stop = 0
        self.run_at_refusal_ns: int | None = None  # at the first of the stops that were refused in a row
        self.unfinished: list[Unfinished] = []
        self.long_stack: LongStack | None = None  # the latest
        self.waits = Waits(now_ns, now_ns)
        self.delays = Delays(thread)
        self.sleeps = 0  # as last read
        self.stops = 0  # ours, each of which the scheduler counts as a sleep
        self.halt: Halt | None = None
        self.is_inherited = False  # it was born with its parent's timers and counters
        self.seen_ns = now_ns  # the last instant at which it is known to have lived
        self.was_missing = False  # /proc no longer has it, and the record of its end is awaited
        self.has_vanished = self.outlived_sampling = False
        self._folder = f"/proc/{thread.pid}/task/{thread.tid}"
        self._watched_through = self._taken_kernel_ns = 0
        self._schedstat: int | None = None
        self._before = self.usage

    def join_late(self, count_earlier_work: bool) -> None:
        self.usage = self.read_usage()
        self.forget_sleep()
        if not count_earlier_work:
            self._before, self.thread.began_ns = self.usage, self.seen_ns

    def forget_sleep(self) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            usage, now_ns = self.read_usage(), time.monotonic_ns()
            self.waits, self.seen_ns = Waits(self.asleep_ns(usage, now_ns), now_ns), now_ns

    @property
    def run_ns(self) -> int:
        return self.usage.run_ns - self._before.run_ns

    def read_usage(self) -> Usage:
        """Raises FileNotFoundError or ProcessLookupError once the thread is gone, whoever has its id."""
        # An open file stays with its thread, while a path leads to whichever has the id now.
        descriptor = self._schedstat
        if descriptor is None:
            descriptor = os.open(f"{self._folder}/schedstat", os.O_RDONLY)
        try:
            usage = Usage(*map(int, os.pread(descriptor, 128, 0).split()))
            if self._schedstat is None:
                self._check_identity()
                if not self.thread.ended and may_keep(descriptor):
                    self._schedstat = descriptor
            return usage
        finally:
            if self._schedstat is None:
                os.close(descriptor)

    def read_wait(self) -> Wait | None:
        """None if it runs or is about to. Raises ProcessLookupError if it has left only a zombie."""
        fields = self._read("syscall").split()
        if len(fields) < 3:
            return None
        call, *arguments, sp, pc = (int(field, 0) for field in fields)
        if not sp:
            raise ProcessLookupError
        # Until its processor takes it up, a woken thread still shows where it stood, also after our own stop.
        if self._read_stat()[procfs.STATE] == b"R":
            return None
        return Wait(call, tuple(arguments), sp, pc)

    def read_sleeps(self) -> int:
        """How often it has gone to sleep, other than in our stops."""
        with open(f"{self._folder}/status", "rb", buffering=0) as status:
            return int(status.read().rpartition(b"\nvoluntary_ctxt_switches:")[2].split()[0]) - self.stops

    def read_name(self) -> str:
        return os.fsdecode(self._read("comm")).removesuffix("\n")

    def read_processor(self) -> int:
        return int(self._read_stat()[_PROCESSOR])

    def take_kernel_ns(self, wanted_ns: int) -> int:
        """As much as the kernel has counted, by its own ticks, and has not been taken before."""
        counted_ns = (int(self._read_stat()[_KERNEL_TIME]) + 1) * _CLOCK_TICK_NS
        # Page faults are kernel time too, and must not be saved up for a later stretch of system calls.
        self._taken_kernel_ns = max(self._taken_kernel_ns, counted_ns - _MOST_SAVED_TICKS * _CLOCK_TICK_NS)
        taken_ns = max(0, min(wanted_ns, counted_ns - self._taken_kernel_ns))
        self._taken_kernel_ns += taken_ns
        return taken_ns

    def is_alive(self) -> bool:
        try:
            self.read_usage()
        except (FileNotFoundError, ProcessLookupError):
            return False
        return procfs.is_alive(self.thread.tid)

    def is_stopped_by_tracer(self) -> bool:
        return self._read_stat()[procfs.STATE] == b"t"

    def note_usage(self, usage: Usage) -> None:
        """The thread has had a turn, so whatever wait it was in is over."""
        now_ns, has_run = time.monotonic_ns(), usage.run_ns != self.usage.run_ns
        self.usage = usage
        if has_run:
            self._excess_ns = max(0, self.sampled_ns - self.run_ns - MOST_LAG_NS)
        self.waits.end_current(self.asleep_ns(usage, now_ns), now_ns)

    def without_theft(self, period_ns: int) -> int:
        """What a tick stands for. Timers run on while a virtual machine's host has the processor, and the
        scheduler's account does not. Ticks that have got ahead of it count for less, until it has caught
        up."""
        returned_ns = min(self._excess_ns, period_ns // 2)
        self._excess_ns -= returned_ns
        return period_ns - returned_ns

    def note_tick(self, time_ns: int) -> None:
        if not self.thread.ended:
            self.seen_ns = max(self.seen_ns, time_ns)
            self.waits.note_tick(time_ns)
            self.delays.note_tick(time_ns)

    def asleep_ns(self, usage: Usage, now_ns: int) -> int:
        """Counts from no particular instant."""
        return now_ns - usage.run_ns - usage.queued_ns - self.delays.stolen_ns(usage)

    def visit(self, now_ns: int) -> None:
        self._note(now_ns)
        self.waits.visit(self.asleep_ns(self.usage, now_ns), now_ns)

    def count(self, cpu_ns: int) -> None:
        self.counted_ns += cpu_ns
        self._note(self.seen_ns)

    def is_timed_through(self, watched: int) -> bool:
        """A thread born during the start can have its parent's timers and its own. One set counts."""
        self._watched_through = self._watched_through or watched
        return self._watched_through == watched

    def end(self, now_ns: int) -> None:
        if self.thread.ended:
            return
        self._note(now_ns)
        # Since `usage` was read it has run at least for as long as its ticks say.
        self.waits.visit(self.asleep_ns(self.usage, now_ns) - max(0, self.sampled_ns - self.run_ns), now_ns)
        self.waits.settle()
        self.thread.ended = True
        self.close()

    def close(self) -> None:
        if self._schedstat is not None:
            os.close(self._schedstat)
            self._schedstat = None

    def vanish(self) -> None:
        """It ended unseen. That may be long ago, so its time stops where it was last seen."""
        if not self.thread.ended:
            self.has_vanished = True
            self.thread.margin_ns = max(self.thread.margin_ns, time.monotonic_ns() - self.seen_ns)
            self.end(self.seen_ns)

    def _note(self, now_ns: int) -> None:
        thread, self.seen_ns = self.thread, now_ns
        stolen_ns = self.delays.stolen_ns(self.usage)
        measured_ns = max(self.run_ns, self.counted_ns - stolen_ns)  # the counters go on during a theft
        thread.wall_ns = max(now_ns - thread.began_ns, measured_ns)
        # Timers may pass from thread to thread, so one tick can stand for more than its thread's whole life.
        thread.cpu_ns = max(measured_ns, 0 if self.counted_ns else min(self.sampled_ns, thread.wall_ns))
        thread.ready_ns = self.usage.queued_ns - self._before.queued_ns + stolen_ns

    def _check_identity(self) -> None:
        """Raises ProcessLookupError if the thread that has the id now began after this one did."""
        now_ns = time.monotonic_ns()
        if now_ns - self.seen_ns > _CLOCK_TICK_NS:
            started_ns = int(self._read_stat()[_START_TIME]) * _CLOCK_TICK_NS
            age_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - started_ns
            if age_ns < now_ns - self.thread.began_ns - _CLOCK_TICK_NS:
                raise ProcessLookupError

    def _read_stat(self) -> list[bytes]:
        return procfs.stat_fields(self._read("stat"))

    def _read(self, name: str) -> bytes:
        descriptor = os.open(f"{self._folder}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 1024)
        finally:
            os.close(descriptor)
