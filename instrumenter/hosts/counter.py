"""The processor's time-stamp counter, read from the profiler's own process."""

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache

# Both suit either system's calling convention.
_READ_COUNTER = bytes.fromhex("0f31 48c1e220 4809d0 c3")  # rdtsc; shl rdx, 32; or rax, rdx; ret
# push rbx; mov eax, 0x80000007; cpuid; mov eax, edx; pop rbx; ret
_READ_POWER_FEATURES = bytes.fromhex("53 b807000080 0fa2 89d0 5b c3")
_INVARIANT_COUNTER = 1 << 8
_COMMIT_AND_RESERVE, _EXECUTE_READ_WRITE = 0x3000, 0x40


@cache
def _routine(code: bytes) -> Callable[[], int]:
    if sys.platform == "win32":
        allocate = ctypes.WinDLL("kernel32").VirtualAlloc
        allocate.restype = ctypes.c_void_p
        address = allocate(None, mmap.PAGESIZE, _COMMIT_AND_RESERVE, _EXECUTE_READ_WRITE)
    else:
        allocate = ctypes.CDLL(None).mmap
        allocate.restype = ctypes.c_void_p
        protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        address = allocate(None, mmap.PAGESIZE, protection, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, None)
    ctypes.memmove(address, code, len(code))
    return ctypes.CFUNCTYPE(ctypes.c_uint64)(address)


def counter_reader() -> Callable[[], int]:
    return _routine(_READ_COUNTER)


def counter_is_steady() -> bool:
    """Whether the processor promises one rate, at any speed and in any sleep state."""
    return bool(_routine(_READ_POWER_FEATURES)() & _INVARIANT_COUNTER)
