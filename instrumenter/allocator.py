"""Tunes the C library's allocator for a profiler that may record for days."""

import ctypes
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's parameters of mallopt


def map_large_blocks() -> None:
    """glibc moves ever larger blocks to its heap once one has been freed. Each flush makes and frees many
    such arrays, between which lasting objects settle, so the heap would keep growing."""
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 128 << 10)
        mallopt(_TRIM_THRESHOLD, 4 << 20)  # or the heap would shrink and grow all the time
