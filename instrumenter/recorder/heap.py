"""Keeps the profiler's heap from growing for as long as a recording runs.

Each flush makes and frees many large arrays. Lasting objects settle between them, so glibc would keep the
gaps, and take new memory for the next arrays.
"""

import ctypes
import gc
import sys

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None

_M_MMAP_THRESHOLD = -3  # the size from which malloc gives a block pages of its own
_SMALL_BLOCK, _LARGE_BLOCK = 16 << 10, 2 << 20


def prepare_for_flush(*, is_brief: bool) -> None:
    """An array with pages of its own leaves no gap. For small ones that makes a flush a quarter longer,
    which slows the program too, and so a run is spared it while it is brief."""
    if not is_brief:
        _drop_spare_objects()
    if _libc:
        _libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK if is_brief else _SMALL_BLOCK)
        _libc.malloc_trim(0)


def end_flushes() -> None:
    """Small blocks are quicker to take from the heap, for the summary and for a caller of the Python API."""
    if _libc:
        _libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)


def _drop_spare_objects() -> None:
    """Python keeps freed tuples of each size for reuse, which come to megabytes within a minute. Only a full
    collection drops them, and that is quick while the older objects are hidden from it."""
    gc.collect(1)
    if not gc.get_freeze_count():  # or the caller of the Python API has hidden some for good
        gc.freeze()
        gc.collect()
        gc.unfreeze()
