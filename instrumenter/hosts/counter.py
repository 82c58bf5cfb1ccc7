"""The processor's time-stamp counter, read from the profiler's own process."""

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache

from instrumenter.errors import InstrumenterError

# Both suit either system's calling convention.
_READ_COUNTER = bytes.fromhex("0f31 48c1e220 4809d0 c3")  # rdtsc; shl rdx, 32; or rax, rdx; ret
# push rbx; mov eax, 0x80000007; cpuid; mov eax, edx; pop rbx; ret
_READ_POWER_FEATURES = bytes.fromhex("53 b807000080 0fa2 89d0 5b c3")
_INVARIANT_COUNTER = 1 << 8
_COMMIT_AND_RESERVE, _EXECUTE_READ_WRITE = 0x3000, 0x40


if sys.platform == "win32":

    def _load(code: bytes) -> int:
        allocate = ctypes.WinDLL("kernel32", use_last_error=True).VirtualAlloc
        allocate.restype = ctypes.c_void_p
        if not (address := allocate(None, mmap.PAGESIZE, _COMMIT_AND_RESERVE, _EXECUTE_READ_WRITE)):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.memmove(address, code, len(code))
        return int(address)

else:
    from instrumenter.hosts.linux.system_calls import map_code, memfd_create

    def _load(code: bytes) -> int:
        """From a file, since hardened systems let no memory run that is writable, or ever was."""
        with open(memfd_create("counter"), "wb", buffering=0) as file:
            file.write(code)
            return map_code(file.fileno(), len(code))


@cache
def _routine(code: bytes) -> Callable[[], int]:
    try:
        return ctypes.CFUNCTYPE(ctypes.c_uint64)(_load(code))
    except PermissionError as error:
        raise InstrumenterError(
            "the system forbids the profiler to load the code that reads the processor's counter. "
            "Run it outside the sandbox or security policy that does."
        ) from error


def counter_reader() -> Callable[[], int]:
    return _routine(_READ_COUNTER)


def counter_is_steady() -> bool:
    """Whether the processor promises one rate, at any speed and in any sleep state."""
    return bool(_routine(_READ_POWER_FEATURES)() & _INVARIANT_COUNTER)
