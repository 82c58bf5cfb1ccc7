"""The agent's clocks, as seen from the profiler."""

import ctypes
import mmap
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from instrumenter.rewriter.plan import Numbers

_READ_TSC = b"\x0f\x31\x48\xc1\xe2\x20\x48\x09\xd0\xc3"  # rdtsc; shl rdx, 32; or rax, rdx; ret
_SHORTEST_BASELINE_NS = 20_000_000
_NANOSECOND_HZ = 10**9
_COMMIT_AND_RESERVE, _EXECUTE_READ_WRITE = 0x3000, 0x40


@cache
def _tsc_reader() -> Callable[[], int]:
    if sys.platform == "win32":
        allocate = ctypes.WinDLL("kernel32").VirtualAlloc
        allocate.restype = ctypes.c_void_p
        address = allocate(None, mmap.PAGESIZE, _COMMIT_AND_RESERVE, _EXECUTE_READ_WRITE)
    else:
        allocate = ctypes.CDLL(None).mmap
        allocate.restype = ctypes.c_void_p
        protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        address = allocate(None, mmap.PAGESIZE, protection, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, None)
    ctypes.memmove(address, _READ_TSC, len(_READ_TSC))
    return ctypes.CFUNCTYPE(ctypes.c_uint64)(address)


def _pair() -> tuple[int, int]:
    """The counter and the system's clock at one moment, from the least disturbed of a few readings."""
    read = _tsc_reader()
    readings = [(read(), time.perf_counter_ns(), read()) for _ in range(8)]
    before, instant, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return (before + after) // 2, instant


def counter_is_steady() -> bool:
    """False only where the system says that the counter stops or changes its rate."""
    cpuinfo = Path("/proc/cpuinfo")
    return not cpuinfo.exists() or {"constant_tsc", "nonstop_tsc"} <= set(cpuinfo.read_text().split())


class Ticks:
    """Instants are ticks of the counter, except under --clock monotonic. Durations are too, except under
    --clock cpu. The others count nanoseconds."""

    def __init__(self, clock: str) -> None:
        self._counts_instants = clock != "monotonic"
        self._counts_durations = clock not in ("monotonic", "cpu")
        self._first = _pair()
        self._counter_hz = 0

    def calibrate(self) -> None:
        time.sleep(max(0, self._first[1] + _SHORTEST_BASELINE_NS - time.perf_counter_ns()) / 1e9)
        tick, instant = _pair()
        self._counter_hz = (tick - self._first[0]) * _NANOSECOND_HZ // (instant - self._first[1])

    @property
    def instant_hz(self) -> int:
        return self._counter_hz if self._counts_instants else _NANOSECOND_HZ

    @property
    def duration_hz(self) -> int:
        return self._counter_hz if self._counts_durations else _NANOSECOND_HZ

    def at(self, instant: int) -> int:
        if not self._counts_instants:
            return instant
        tick, now = _pair()
        return tick + (instant - now) * self._counter_hz // _NANOSECOND_HZ

    def between(self, earlier: int, later: int) -> int:
        """The nanoseconds between two instants' ticks."""
        return max(0, (later - earlier) * _NANOSECOND_HZ // self.instant_hz)

    def nanoseconds(self, durations: Numbers) -> Numbers:
        """Never negative: the probe cost that was taken off may exceed what a short call really took."""
        return np.rint(np.maximum(durations, 0) * (_NANOSECOND_HZ / self.duration_hz)).astype(np.int64)
