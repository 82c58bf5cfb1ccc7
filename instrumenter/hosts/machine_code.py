"""Loads a few instructions into the profiler's own process."""

import ctypes
import mmap
import sys
from functools import cache

from instrumenter.errors import InstrumenterError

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
def address_of(code: bytes) -> int:
    try:
        return _load(code)
    except PermissionError as error:
        raise InstrumenterError(
            "the system forbids the profiler to load its own machine code. "
            "Run it outside the sandbox or security policy that does."
        ) from error
