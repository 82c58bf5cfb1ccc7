"""System calls by number. Python has a call only if the headers that it was built with did, and portable
builds, such as conda-forge's, use old ones."""

import ctypes
import errno
import mmap
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

RESOLVE_NO_MAGICLINKS, RESOLVE_BENEATH, RESOLVE_IN_ROOT = 0x02, 0x08, 0x10
_MMAP, _SETGROUPS, _SETFSUID, _SETFSGID, _CAPSET = 9, 116, 122, 123, 126
_MEMFD_CREATE, _PIDFD_OPEN, _OPENAT2 = 319, 434, 437
_CAPABILITY_VERSION_3 = 0x20080522
_MOST_LOOKUPS = 16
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


def openat2(folder: int, path: Path, flags: int, resolve: int) -> int:
    if b"\0" in (name := os.fsencode(path)):
        raise ValueError("embedded null byte")
    how = struct.pack("3Q", flags, 0, resolve)
    for _ in range(_MOST_LOOKUPS):  # the kernel gives up at ".." if anything was renamed meanwhile
        with suppress(BlockingIOError):  # that is its way to ask for another try
            return system_call(_OPENAT2, folder, name, how, len(how))
    raise OSError(errno.EAGAIN, "its folders keep changing")


def use_files_as(uid: int, gid: int, groups: Sequence[int]) -> None:
    """For good, and in the calling thread alone, where the C library would change every thread."""
    system_call(_SETGROUPS, len(groups), struct.pack(f"{len(groups)}I", *groups))
    for call, id in ((_SETFSGID, gid), (_SETFSUID, uid)):
        system_call(call, id)
        if system_call(call, -1) != id:  # these report no failure
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
    system_call(_CAPSET, struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
