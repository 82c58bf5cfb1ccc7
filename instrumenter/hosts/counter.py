"""The processor's time-stamp counter, read from the profiler's own process."""

import ctypes
from collections.abc import Callable

from instrumenter.hosts.machine_code import address_of

# Both suit either system's calling convention.
_READ_COUNTER = bytes.fromhex("0f31 48c1e220 4809d0 c3")  # rdtsc; shl rdx, 32; or rax, rdx; ret
# push rbx; mov eax, 0x80000007; cpuid; mov eax, edx; pop rbx; ret
_READ_POWER_FEATURES = bytes.fromhex("53 b807000080 0fa2 89d0 5b c3")
_INVARIANT_COUNTER = 1 << 8


def _routine(code: bytes) -> Callable[[], int]:
    return ctypes.CFUNCTYPE(ctypes.c_uint64)(address_of(code))


def counter_reader() -> Callable[[], int]:
    return _routine(_READ_COUNTER)


def counter_is_steady() -> bool:
    """Whether the processor promises one rate, at any speed and in any sleep state."""
    return bool(_routine(_READ_POWER_FEATURES)() & _INVARIANT_COUNTER)
