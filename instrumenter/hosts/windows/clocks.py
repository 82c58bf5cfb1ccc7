"""What turns Windows' counters into the nanoseconds of `time.perf_counter_ns`."""

import time
from functools import cache

from instrumenter.hosts.windows.system import WindowsSystem, number

ONE_NANOSECOND = 1 << 32  # the agent's factors have 32 binary places
_CURRENT_THREAD = -2
_READINGS = 8
_SPIN_NS = 1_000_000


def _read(system: WindowsSystem, function: str, *handle: int) -> int:
    value = bytearray(8)
    system.call(function, *handle, value)
    return number(value)


def counter_scale(system: WindowsSystem) -> tuple[int, int]:
    """The performance counter's factor and offset. Wine's counter has another origin than Python's."""
    factor = 10**9 * ONE_NANOSECOND // _read(system, "QueryPerformanceFrequency")
    readings = [
        (time.perf_counter_ns(), _read(system, "QueryPerformanceCounter"), time.perf_counter_ns())
        for _ in range(_READINGS)
    ]
    before, count, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return factor, (before + after) // 2 - count * factor // ONE_NANOSECOND


@cache
def cycle_scale(system: WindowsSystem) -> int:
    """The factor of a thread's cycles, which Windows does not tell: from the least disturbed spin."""
    factors = []
    for _ in range(_READINGS):
        start, first = time.perf_counter_ns(), _read(system, "QueryThreadCycleTime", _CURRENT_THREAD)
        while (elapsed := time.perf_counter_ns() - start) < _SPIN_NS:
            pass
        cycles = _read(system, "QueryThreadCycleTime", _CURRENT_THREAD) - first
        factors.append(elapsed * ONE_NANOSECOND // max(cycles, 1))
    return min(factors)
