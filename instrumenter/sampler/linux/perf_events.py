"""The kernel's sampling timer: it copies a running thread's registers and stack without stopping it."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct
import time
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from instrumenter.unwinding.machine import MACHINES, Machine, Registers

_PERF_EVENT_OPEN, _CLOSE_ON_EXEC = 298, 8
_SET_OUTPUT, _GET_ID = 0x2405, 0x80082407
_SOFTWARE, _TASK_CLOCK = 1, 1
_SAMPLE_FIELDS = 1 << 1 | 1 << 2 | 1 << 6 | 1 << 12 | 1 << 13  # tid, time, id, user registers, user stack
# inherit, exclude_hv, mmap, comm, inherit_stat, task, sample_id_all, mmap2, comm_exec, use_clockid
_FLAGS = sum(1 << bit for bit in (1, 6, 8, 9, 11, 13, 18, 23, 24, 25))
_EXCLUDE_KERNEL = 1 << 5
_REGISTER_MASK = 0xFF01FF
_REGISTER_NAMES = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", *(f"r{n}" for n in range(8, 16)))
_IN_DWARF_ORDER = {
    size: itemgetter(*map(_REGISTER_NAMES.index, each.names)) for size, each in MACHINES.items()
}
_LOST, _COMM, _EXIT, _FORK, _READ, _SAMPLE, _MMAP2 = 2, 3, 4, 7, 8, 9, 10
_COMM_EXEC = 1 << 13
_HEADER = struct.Struct("<IHH")
_SAMPLE_START = struct.Struct("<IIQQQ")  # pid, tid, time, id, register ABI
_SAMPLE_REGISTERS = struct.Struct("<17Q")
_STACK_AT = _HEADER.size + _SAMPLE_START.size + _SAMPLE_REGISTERS.size + 8
_HEAD, _TAIL = 128, 129  # words of the ring's first page
# The smallest ring is what every user may lock, whatever their RLIMIT_MEMLOCK.
_RING_SIZES = (8 << 20, 4 << 20, 2 << 20, 1 << 20, 512 << 10)
_ALL_RINGS = 64 << 20


class Tick(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    watched: int  # the thread that the timer was set on; threads and children inherit it
    registers: tuple[int, ...]
    stack: bytes

    def registers_of(self, machine: Machine) -> Registers:
        return list(_IN_DWARF_ORDER[machine.word_size](self.registers))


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


class Counted(NamedTuple):
    """A thread's time on one CPU, told at its end."""

    time_ns: int
    tid: int
    watched: int
    cpu_ns: int


Record = Tick | Mapped | Named | Born | Died | Counted


class PerfEvents:
    """One timer for each watched thread and CPU, and one ring for each CPU.

    The kernel cannot share one ring between CPUs for timers that new threads inherit.
    """

    def __init__(self, tid: int, period_ns: int) -> None:
        """Watches a first thread. Raises OSError where perf events are not allowed."""
        self.sees_kernel = True
        self.lost = 0
        self._period_ns = period_ns
        self._descriptors: list[int] = []
        self._rings: dict[int, tuple[int, mmap.mmap]] = {}
        self._watched: dict[int, int] = {}
        cpus = _online_cpus()
        sizes = [size for size in _RING_SIZES if size * len(cpus) <= _ALL_RINGS] or [_RING_SIZES[-1]]
        for size in sizes:
            self.stack_size = 32 << 10 if size >= 2 << 20 else 16 << 10
            self.ring_ns = size // self.stack_size * period_ns  # how long a busy CPU takes to fill its ring
            try:
                for cpu in cpus:
                    descriptor = self._open(tid, cpu)
                    self._rings[cpu] = descriptor, mmap.mmap(descriptor, size + mmap.PAGESIZE)
            except OSError as error:
                opened = bool(self._descriptors)
                self.close()
                if not opened or size == sizes[-1] or error.errno not in (errno.EPERM, errno.ENOMEM):
                    raise
            else:
                return

    def watch(self, tid: int) -> None:
        for cpu, (output, _) in self._rings.items():
            fcntl.ioctl(self._open(tid, cpu), _SET_OUTPUT, output)

    def is_full(self) -> bool:
        """Whether some CPU's records are being lost."""
        for _, ring in self._rings.values():
            head, tail = struct.unpack_from("<QQ", ring, 8 * _HEAD)
            if head - tail > len(ring) - mmap.PAGESIZE - 2 * self.stack_size:
                return True
        return False

    def read(self) -> list[Record]:
        """The new records of all CPUs, in the order in which they happened."""
        records = [record for _, ring in self._rings.values() for record in self._drain(ring)]
        records.sort(key=itemgetter(0))
        return records

    def close(self) -> None:
        while self._rings:
            self._rings.popitem()[1][1].close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _open(self, tid: int, cpu: int) -> int:
        attributes = struct.pack(
            "<IIQQQQQ32xQIi",
            *(_SOFTWARE, 96, _TASK_CLOCK, self._period_ns, _SAMPLE_FIELDS, 0),
            _FLAGS | (0 if self.sees_kernel else _EXCLUDE_KERNEL),
            *(_REGISTER_MASK, self.stack_size, time.CLOCK_MONOTONIC),
        )
        numbers = map(ctypes.c_long, (tid, cpu, -1, _CLOSE_ON_EXEC))
        descriptor: int = _libc.syscall(ctypes.c_long(_PERF_EVENT_OPEN), attributes, *numbers)
        if descriptor < 0:
            number = ctypes.get_errno()
            if number in (errno.EACCES, errno.EPERM) and self.sees_kernel and not self._descriptors:
                self.sees_kernel = False
                return self._open(tid, cpu)
            raise OSError(number, os.strerror(number))
        self._descriptors.append(descriptor)
        self._watched[int.from_bytes(fcntl.ioctl(descriptor, _GET_ID, bytes(8)), "little")] = tid
        return descriptor

    def _drain(self, ring: mmap.mmap) -> Iterator[Record]:
        # Through a view of whole words, so that the kernel never sees half of a store.
        with memoryview(ring) as view, view.cast("Q") as words:
            head, tail = words[_HEAD], words[_TAIL]
            capacity = len(ring) - mmap.PAGESIZE
            while tail < head:
                at = mmap.PAGESIZE + tail % capacity
                kind, flags, size = _HEADER.unpack_from(ring, at)
                data: mmap.mmap | bytes = ring
                if at + size > len(ring):
                    data, at = ring[at:] + ring[mmap.PAGESIZE : at + size - capacity], 0
                if kind == _SAMPLE:
                    record = self._tick(data, at, size)
                else:
                    record = self._event(kind, flags, data[at + _HEADER.size : at + size])
                if record:
                    yield record
                tail += size
            words[_TAIL] = tail

    def _tick(self, data: mmap.mmap | bytes, at: int, size: int) -> Record | None:
        pid, tid, time_ns, timer, abi = _SAMPLE_START.unpack_from(data, at + _HEADER.size)
        if not abi:  # a thread that the kernel runs for the program
            return None
        registers = _SAMPLE_REGISTERS.unpack_from(data, at + _HEADER.size + _SAMPLE_START.size)
        copied = int.from_bytes(data[at + size - 8 : at + size], "little")
        stack = data[at + _STACK_AT : at + _STACK_AT + copied]
        return Tick(time_ns, pid, tid, self._watched[timer], registers, stack)

    def _event(self, kind: int, flags: int, body: bytes) -> Record | None:
        time_ns = int.from_bytes(body[-16:-8], "little")
        if kind == _MMAP2:
            pid, tid, start, size, offset, inode = struct.unpack_from("<IIQQQ8xQ", body)
            return Mapped(time_ns, pid, tid, start, start + size, offset, inode, _text(body[64:]))
        if kind == _COMM:
            pid, tid = struct.unpack_from("<II", body)
            return Named(time_ns, pid, tid, _text(body[8:]), bool(flags & _COMM_EXEC))
        if kind in (_FORK, _EXIT):
            pid, parent_pid, tid, parent_tid = struct.unpack_from("<IIII", body)
            return Born(time_ns, pid, tid, parent_pid, parent_tid) if kind == _FORK else Died(time_ns, tid)
        if kind == _READ:
            tid, cpu_ns = struct.unpack_from("<4xIQ", body)
            return Counted(time_ns, tid, self._watched[int.from_bytes(body[-8:], "little")], cpu_ns)
        if kind == _LOST:
            self.lost += int.from_bytes(body[8:16], "little")
        return None


_libc = ctypes.CDLL(None, use_errno=True)


def _text(field: bytes) -> str:
    return os.fsdecode(field.partition(b"\0")[0])


def _online_cpus() -> list[int]:
    spans = [span.split("-") for span in Path("/sys/devices/system/cpu/online").read_text().split(",")]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]
