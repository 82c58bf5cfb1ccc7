"""Frees what an ended program leaves in the profiler: its arena and open files hang in reference cycles."""

import gc

from instrumenter.chores import Chore

_SHARE = 20
_ROUNDS = 4  # the ledger lets go of a thread a few flushes late


class Garbage:
    def __init__(self) -> None:
        self._rounds_left, self._looking = 0, Chore(_SHARE, saved_s=0)

    def expect(self) -> None:
        self._rounds_left = _ROUNDS

    def collect_if_due(self) -> None:
        if self._rounds_left and self._looking.is_allowed:
            with self._looking.doing():
                gc.collect()
            self._rounds_left -= 1
