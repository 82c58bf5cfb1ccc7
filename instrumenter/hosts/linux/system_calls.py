"""System calls by number. Python has a call only if the headers that it was built with did, and portable
builds, such as conda-forge's, use old ones."""

import ctypes
import mmap
import os

_MMAP, _MEMFD_CREATE, _PIDFD_OPEN = 9, 319, 434
_MFD_CLOEXEC = 1

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def system_call(number: int, *arguments: int | bytes) -> int:
    """Raises OSError if it fails."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    if (result := _syscall(*words)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def map_code(descriptor: int, size: int) -> int:
    """Returns the address, which Python's mmap tells only of writable memory."""
    return system_call(_MMAP, 0, size, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE, descriptor, 0)


def memfd_create(name: str) -> int:
    return system_call(_MEMFD_CREATE, name.encode(), _MFD_CLOEXEC)


def pidfd_open(pid: int) -> int:
    return system_call(_PIDFD_OPEN, pid, 0)
