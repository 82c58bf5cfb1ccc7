"""Frees the code caches of unloaded libraries, once no thread can still be reading one.

A cache begins with its module's entry in the agent's list, which threads walk without a lock.
"""

from collections import deque
from typing import NamedTuple

from instrumenter.agent.layout import MODULE
from instrumenter.hosts.model import Process
from instrumenter.hosts.waiting import Stopwatch
from instrumenter.log import ignoring
from instrumenter.recorder.patching.install import Installed

_GRACE_S = 2  # a walk takes nanoseconds
_MOST_KEPT = 2000  # those of a process that loads nothing more are never asked for


class _Retired(NamedTuple):
    pid: int
    installed: Installed
    head: bytes
    since_s: float


class RetiredCaches:
    def __init__(self) -> None:
        self._retired = deque[_Retired](maxlen=_MOST_KEPT)
        self._clock = Stopwatch()  # so that a stop of the program and the profiler does not count

    def add(self, process: Process, unlisted: Installed) -> None:
        head = process.read(unlisted.cache, MODULE.size)
        self._retired.append(_Retired(process.pid, unlisted, head, self._clock.seconds()))

    def free_old(self, process: Process, listed: list[Installed]) -> None:
        """The id may be another forked child's by now, which has something else at that address."""
        until_s = self._clock.seconds() - _GRACE_S
        for old in [each for each in self._retired if each.pid == process.pid and each.since_s < until_s]:
            self._retired.remove(old)
            with ignoring(OSError, doing="freeing an unloaded library's clones"):
                if old.installed not in listed and process.read(old.installed.cache, MODULE.size) == old.head:
                    process.free(old.installed.cache, old.installed.cache_size)
