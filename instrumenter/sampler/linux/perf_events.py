"""The kernel's sampling timer: it copies a running thread's registers and stack without stopping it."""

import errno
import fcntl
import mmap
import os
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from instrumenter.architecture import ARCHITECTURES, Architecture, Registers
from instrumenter.hosts.linux.system_calls import system_call
from instrumenter.log import ignoring
from instrumenter.sampler.linux import rings
from instrumenter.sampler.linux.descriptors import may_keep
from instrumenter.sampler.linux.rings import RawRecord, Ring

_PERF_EVENT_OPEN, _CLOSE_ON_EXEC = 298, 8
_ENABLE, _DISABLE, _SET_OUTPUT, _GET_ID = 0x2400, 0x2401, 0x2405, 0x80082407
_FOR_EVER = 2**63 - 1
_SOFTWARE, _TASK_CLOCK, _DUMMY = 1, 1, 9
_STAMP_FIELDS = 1 << 1 | 1 << 2 | 1 << 6  # tid, time, id
_STACK_FIELDS = 1 << 12 | 1 << 13  # user registers, user stack
_EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR, _INHERIT_STAT = 1 << 5, 1 << 6, 1 << 11
_COMMON_FLAGS = 1 << 1 | 1 << 6 | 1 << 18 | 1 << 25  # inherit, exclude_hv, sample_id_all, use_clockid
_REPORT_CHANGES = sum(1 << bit for bit in (8, 9, 13, 23, 24))  # mmap, comm, task, mmap2, comm_exec
_REGISTER_MASK = 0xFF01FF
_REGISTER_NAMES = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", *(f"r{n}" for n in range(8, 16)))
_IN_DWARF_ORDER = {
    arch: itemgetter(*map(_REGISTER_NAMES.index, arch.dwarf_registers)) for arch in ARCHITECTURES
}
_COMM_EXEC = 1 << 13
_SAMPLE_START = struct.Struct("<II16xQ")  # pid, tid, register ABI
_SAMPLE_REGISTERS = struct.Struct("<17Q")
_STACK_AT = _SAMPLE_START.size + _SAMPLE_REGISTERS.size + 8
# Whatever their RLIMIT_MEMLOCK, a user may lock 516 KB for each CPU, in all of their processes together.
_RING_SIZES = (8 << 20, 4 << 20, 2 << 20, 1 << 20, 512 << 10, 256 << 10, 128 << 10)
_ALL_RINGS, _SMALLEST_FIRST_CHOICE = 64 << 20, 512 << 10
# The first counters' rings are this many times smaller than a CPU's. Later ones have a page.
_COUNTER_RING_RATIO = 16
_SMALLEST_FAST_RING, _MOST_FAST_TIMERS = 2 << 20, 128
_LARGE_COUNTER_RINGS, _MOST_COUNTER_RINGS = 32, 4096


class LockedMemoryError(OSError):
    """A ring does not fit in the memory that may be locked."""


class Tick(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    watched: int  # the thread that the timer was set on; threads and children inherit it
    period_ns: int
    registers: tuple[int, ...]
    stack: bytes

    def registers_of(self, arch: Architecture) -> Registers:
        return list(_IN_DWARF_ORDER[arch](self.registers))


class Mapped(NamedTuple):
    """Memory became executable."""

    time_ns: int
    pid: int
    tid: int
    start: int
    end: int
    offset: int
    inode: int
    path: str


class Named(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    name: str
    by_exec: bool


class Born(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    parent_pid: int
    parent_tid: int


class Died(NamedTuple):
    time_ns: int
    tid: int
    watched: int


class Counted(NamedTuple):
    """A thread's time on one CPU, told just after its end."""

    time_ns: int
    tid: int
    watched: int
    cpu_ns: int


Record = Tick | Mapped | Named | Born | Died | Counted


class PerfEvents:
    """For each watched thread and CPU, a timer and a counter of CPU time. New threads inherit both.

    The kernel does not lock a ring: two CPUs that write to one at once damage it, and may stall it for good.
    A timer writes only on its own CPU, so each CPU's timers share a ring. A counter writes on whichever CPU
    a thread ends, under a lock that is the counter's own, so each counter needs a ring to itself.

    A fast start adds second timers, which are later switched off: a new period would not reach inherited
    ones. Both kinds together tick once in the first period.
    """

    def __init__(self, tid: int, period_ns: int, first_period_ns: int = 0) -> None:
        """Watches a first thread. Raises OSError where perf events are not allowed, or a limit is too low."""
        self.sees_kernel = True
        self.lost = 0  # records that found no room in a CPU's ring
        # The kernel tells of a loss with the next record that finds room. These have had none since.
        self.overflowed: set[Ring] = set()
        self._period_ns, self._first_period_ns = period_ns, first_period_ns
        self._fast_timers: dict[int, int] = {}  # their descriptors, by event id
        self._fast_threads: set[int] = set()  # the watched ones that have them
        self._fast_ns = range(_FOR_EVER)  # the instants at which those count
        self._held = ExitStack()
        self._outputs: list[int] = []  # the timers that the CPUs' rings belong to
        self._timers: list[int] = []  # the usual ones of every watched thread
        self._cpu_rings: list[Ring] = []
        self._counter_rings: dict[int, list[Ring]] = {}  # by watched thread
        self._watched: dict[int, int] = {}  # by event id
        self._early: list[Record] = []
        self._anchors: dict[int, int] = {}  # descriptors, by thread
        self._cpus = cpus = _online_cpus()
        sizes = [size for size in _RING_SIZES if size <= max(_ALL_RINGS // len(cpus), _SMALLEST_FIRST_CHOICE)]
        for size in sizes:
            self.stack_size = 32 << 10 if size >= 2 << 20 else 16 << 10
            try:
                with self._all_or_nothing(tid) as held:
                    self._outputs = self._open_events(held, tid, size // _COUNTER_RING_RATIO)
                    self._cpu_rings = [self._map(held, output, size) for output in self._outputs]
                self._timers += self._outputs
                self._add_fast_timers(tid)
                return
            except LockedMemoryError:
                if size == sizes[-1]:
                    raise

    @property
    def damaged_bytes(self) -> int:
        return sum(ring.damaged_bytes for ring in self._cpu_rings)

    @property
    def is_fast(self) -> bool:
        return bool(self._fast_threads) and self._fast_ns.stop == _FOR_EVER

    @property
    def ring_ns(self) -> int:
        """How long a busy CPU takes to fill its ring."""
        period_ns = self._first_period_ns if self.is_fast else self._period_ns
        return self._cpu_rings[0].capacity // self.stack_size * period_ns

    def set_enabled(self, is_enabled: bool) -> None:
        """Of the usual timers. Without them, nothing tells of new threads and libraries either."""
        for descriptor in self._timers:
            fcntl.ioctl(descriptor, _ENABLE if is_enabled else _DISABLE, 0)

    def set_fast(self, is_fast: bool) -> None:
        if self._fast_threads and is_fast != self.is_fast:
            now_ns = time.monotonic_ns()
            self._fast_ns = range(now_ns, _FOR_EVER) if is_fast else range(self._fast_ns.start, now_ns)
            for descriptor in self._fast_timers.values():
                fcntl.ioctl(descriptor, _ENABLE if is_fast else _DISABLE, 0)

    def _add_fast_timers(self, tid: int) -> None:
        has_room = (
            self._cpu_rings[0].capacity >= _SMALLEST_FAST_RING and len(self._fast_timers) < _MOST_FAST_TIMERS
        )
        if not 0 < self._first_period_ns < self._period_ns or not has_room:
            return
        period_ns = round(1 / (1 / self._first_period_ns - 1 / self._period_ns))
        with ignoring(OSError, doing="opening fast timers"), ExitStack() as held:
            timers = [self._open(held, tid, cpu, 0, period_ns) for cpu in self._cpus]
            for timer, output in zip(timers, self._outputs, strict=True):
                fcntl.ioctl(timer, _SET_OUTPUT, output)
            self._fast_timers |= {_event_id(timer): timer for timer in timers}
            self._fast_threads.add(tid)
            self._held.push(held.pop_all())

    def watch(self, tid: int) -> None:
        """Raises OSError if it can have no timers. It does without counters if need be."""
        count = len(self._counter_rings) * len(self._cpus)
        sizes = [self._cpu_rings[0].capacity // _COUNTER_RING_RATIO] if count < _LARGE_COUNTER_RINGS else []
        for size in (*sizes, mmap.PAGESIZE) if count < _MOST_COUNTER_RINGS else ():
            with ignoring(LockedMemoryError, doing="mapping a ring of samples"):
                return self._watch(tid, size)
        return self._watch(tid, 0)

    def is_full(self) -> bool:
        """Whether some CPU's records are being lost."""
        return any(map(self._is_full, self._cpu_rings))

    def _is_full(self, ring: Ring) -> bool:
        return ring.free_bytes < 2 * self.stack_size

    def read(self, *, every_ring: bool = False) -> list[Record]:
        """The new records, in the order in which they happened.

        Counters may be thousands, so their rings are passed over unless one of their threads has ended.
        """
        began_ns = time.monotonic_ns()
        for ring in self._cpu_rings:
            if self._is_full(ring):
                self.overflowed.add(ring)
            elif ring.free_bytes < ring.capacity:
                self.overflowed.discard(ring)
        fresh = list(self._drain(self._cpu_rings))
        with_ends = {record.watched for record in fresh if type(record) is Died}
        for watched in self._counter_rings if every_ring else with_ends:
            fresh += self._drain(self._counter_rings.get(watched, []))
        # What happened during this read waits for the next: its cause may be in a ring that was read before.
        records = self._early + [record for record in fresh if record.time_ns <= began_ns]
        self._early = [record for record in fresh if record.time_ns > began_ns]
        records.sort(key=itemgetter(0))
        for record in records:
            if type(record) is Born:
                self._anchor(record.parent_tid)
            elif type(record) is Died and record.tid in self._anchors:
                os.close(self._anchors.pop(record.tid))
        return records

    def close(self) -> None:
        self._fast_threads.clear()
        while self._anchors:
            os.close(self._anchors.popitem()[1])
        self._held.close()

    def _anchor(self, tid: int) -> None:
        """Keeps a thread's timers from passing to the threads that it starts.

        When a CPU switches between two threads with the same events, the kernel just swaps their sets.
        A short thread then ends with its parent's running timer, and the parent is hardly ever sampled.
        One idle event that is not inherited makes the sets differ.
        """
        if tid in self._anchors:
            return
        attributes = struct.pack("<IIQ24xQ16x", _SOFTWARE, 64, _DUMMY, _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR)
        # It has ended, or descriptors have run out.
        with ignoring(OSError, doing="anchoring a thread's events"):
            descriptor = system_call(_PERF_EVENT_OPEN, attributes, tid, -1, -1, _CLOSE_ON_EXEC)
            if may_keep(descriptor):
                self._anchors[tid] = descriptor
            else:
                os.close(descriptor)

    @contextmanager
    def _all_or_nothing(self, tid: int) -> Iterator[ExitStack]:
        with ExitStack() as held:
            held.callback(self._counter_rings.pop, tid, None)
            yield held
            self._held.push(held.pop_all())

    def _watch(self, tid: int, counter_ring_size: int) -> None:
        with self._all_or_nothing(tid) as held:
            timers = self._open_events(held, tid, counter_ring_size)
            for timer, output in zip(timers, self._outputs, strict=True):
                fcntl.ioctl(timer, _SET_OUTPUT, output)
        self._timers += timers
        self._add_fast_timers(tid)

    def _open_events(self, held: ExitStack, tid: int, counter_ring_size: int) -> list[int]:
        """Returns the timers. A size of 0 leaves out the counters."""
        timers = []
        # CPU by CPU, as a new thread's are made: the kernel pairs two threads' events by their order.
        for cpu in self._cpus:
            timers.append(self._open(held, tid, cpu, _REPORT_CHANGES, self._period_ns))
            if counter_ring_size:
                with ExitStack() as opened:  # the mapping keeps the counter alive
                    ring = self._map(held, self._open(opened, tid, cpu, _INHERIT_STAT), counter_ring_size)
                self._counter_rings.setdefault(tid, []).append(ring)
        return timers

    def _map(self, held: ExitStack, descriptor: int, size: int) -> Ring:
        try:
            return Ring(held.enter_context(mmap.mmap(descriptor, mmap.PAGESIZE + size)), self._watched)
        except OSError as error:
            if error.errno in (errno.EPERM, errno.ENOMEM):
                raise LockedMemoryError(*error.args) from error
            raise

    def _open(self, held: ExitStack, tid: int, cpu: int, flags: int, period_ns: int = 0) -> int:
        attributes = struct.pack(
            "<IIQQQQQ32xQIi",
            *(_SOFTWARE, 96, _TASK_CLOCK, period_ns, _STAMP_FIELDS | (_STACK_FIELDS if period_ns else 0), 0),
            flags | _COMMON_FLAGS | (0 if self.sees_kernel else _EXCLUDE_KERNEL),
            *(_REGISTER_MASK, self.stack_size, time.CLOCK_MONOTONIC),
        )
        try:
            descriptor = system_call(_PERF_EVENT_OPEN, attributes, tid, cpu, -1, _CLOSE_ON_EXEC)
        except PermissionError:
            if not self.sees_kernel or self._watched:
                raise
            self.sees_kernel = False
            return self._open(held, tid, cpu, flags, period_ns)
        held.callback(os.close, descriptor)
        if not may_keep(descriptor):
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        self._watched[_event_id(descriptor)] = tid
        return descriptor

    def _drain(self, some_rings: list[Ring]) -> Iterator[Record]:
        for ring in some_rings:
            for raw in ring.drain():
                if raw.kind == rings.LOST and ring in self._cpu_rings:
                    self.lost += struct.unpack_from("<8xQ", raw.data, raw.start)[0]
                elif record := (self._tick(raw) if raw.kind == rings.SAMPLE else self._event(raw)):
                    yield record

    def _tick(self, raw: RawRecord) -> Tick | None:
        watched = self._watched[raw.event]
        is_fast = watched in self._fast_threads and raw.time_ns in self._fast_ns
        if raw.event in self._fast_timers and not is_fast:
            return None
        pid, tid, abi = _SAMPLE_START.unpack_from(raw.data, raw.start)
        stack_at, stack_end = raw.start + _STACK_AT, raw.end - 8
        if not abi or stack_at > raw.end:  # a thread that the kernel runs for the program has no registers
            return None
        registers = _SAMPLE_REGISTERS.unpack_from(raw.data, raw.start + _SAMPLE_START.size)
        copied = int.from_bytes(raw.data[stack_end : raw.end], "little")
        stack = raw.data[stack_at : min(stack_at + copied, stack_end)]
        return Tick(
            raw.time_ns,
            pid,
            tid,
            watched,
            self._first_period_ns if is_fast else self._period_ns,
            registers,
            stack,
        )

    def _event(self, raw: RawRecord) -> Record | None:
        kind, time_ns, body = raw.kind, raw.time_ns, raw.data[raw.start : raw.end]
        if kind == rings.MMAP2:
            pid, tid, start, size, offset, inode = struct.unpack_from("<IIQQQ8xQ", body)
            return Mapped(time_ns, pid, tid, start, start + size, offset, inode, _text(body[64:]))
        if kind == rings.COMM:
            pid, tid = struct.unpack_from("<II", body)
            return Named(time_ns, pid, tid, _text(body[8:]), bool(raw.flags & _COMM_EXEC))
        if kind == rings.FORK:
            pid, parent_pid, tid, parent_tid = struct.unpack_from("<IIII", body)
            return Born(time_ns, pid, tid, parent_pid, parent_tid)
        if kind == rings.EXIT:
            return Died(time_ns, struct.unpack_from("<8xI", body)[0], self._watched[raw.event])
        if kind == rings.READ:
            tid, cpu_ns = struct.unpack_from("<4xIQ", body)
            return Counted(time_ns, tid, self._watched[raw.event], cpu_ns)
        return None


def _event_id(descriptor: int) -> int:
    return int.from_bytes(fcntl.ioctl(descriptor, _GET_ID, bytes(8)), "little")


def _text(field: bytes) -> str:
    return os.fsdecode(field.partition(b"\0")[0])


def _online_cpus() -> list[int]:
    spans = [span.split("-") for span in Path("/sys/devices/system/cpu/online").read_text().split(",")]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]
