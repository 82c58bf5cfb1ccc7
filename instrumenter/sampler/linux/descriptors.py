"""Shares out a low limit on open files: the profile comes first, then binaries, then threads.

Linux gives the lowest free number, so a descriptor that was just opened tells how many are in use.
"""

from instrumenter.ulimits import OPEN_FILES

_MOST_KEPT_FROM_THREADS = 512
_KEPT_FROM_BINARIES = 8


def may_keep(descriptor: int) -> bool:
    """For a thread."""
    limit = OPEN_FILES.value
    return limit is None or descriptor < limit - min(limit // 2, _MOST_KEPT_FROM_THREADS)


def may_hold_binary(descriptor: int) -> bool:
    """Its symbols take further descriptors, once it is found running."""
    limit = OPEN_FILES.value
    return limit is None or descriptor < limit - max(limit // 4, _KEPT_FROM_BINARIES)
