"""Keeps the profiler's heap from growing for as long as a recording runs."""

import ctypes
import gc
import sys

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def return_free_memory() -> None:
    """Each flush makes and frees many large arrays. Lasting objects settle between them, so glibc would keep
    the gaps, and take new memory for the next arrays."""
    _drop_spare_objects()
    if _libc:
        _libc.malloc_trim(0)


def _drop_spare_objects() -> None:
    """Python keeps freed tuples of each size for reuse, which come to megabytes within a minute. Only a full
    collection drops them, and that is quick while the older objects are hidden from it."""
    gc.collect(1)
    if not gc.get_freeze_count():  # or the caller of the Python API has hidden some for good
        gc.freeze()
        gc.collect()
        gc.unfreeze()
