"""Reads a running process's memory.

Unlike /proc/PID/mem this needs no descriptor, follows an exec, and stops at a stack's guard page.
"""

import ctypes

_libc = ctypes.CDLL(None)
_Vector = ctypes.c_size_t * 2
_libc.process_vm_readv.restype = ctypes.c_ssize_t
_libc.process_vm_readv.argtypes = [ctypes.c_int, _Vector, ctypes.c_ulong, _Vector, *[ctypes.c_ulong] * 2]


def read_memory(tid: int, address: int, size: int) -> bytes:
    """As many of the bytes as can be read."""
    buffer = ctypes.create_string_buffer(size)
    count = _libc.process_vm_readv(
        tid, _Vector(ctypes.addressof(buffer), size), 1, _Vector(address, size), 1, 0
    )
    return ctypes.string_at(buffer, max(count, 0))
