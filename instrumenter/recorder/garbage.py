"""Frees what an ended program leaves in the profiler: its arena and open files hang in reference cycles."""

import gc

from instrumenter.chores import Chore

_SHARE = 20
_MOST_PROGRAMS = 8  # however much time it takes, or a loop of brief programs would use up the open files


class Garbage:
    def __init__(self) -> None:
        self._programs, self._looking = 0, Chore(_SHARE, saved_s=0)

    def expect(self) -> None:
        self._programs += 1

    def collect_if_due(self) -> None:
        if self._programs >= _MOST_PROGRAMS or (self._programs and self._looking.is_allowed):
            with self._looking.doing():
                gc.collect()
            self._programs = 0
