"""Keeps the C library's heap from growing for as long as a recording runs."""

import ctypes
import sys


def return_free_memory() -> None:
    """Each flush makes and frees many large arrays. Lasting objects settle between them, so glibc would keep
    the gaps, and take new memory for the next arrays."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
