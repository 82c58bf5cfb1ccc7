"""Waiting for another process, but not for ever."""

import time
from collections.abc import Callable

_LONGEST_STEP_S = 0.5


class Stopwatch:
    """Leaves out the time for which the profiler was suspended, as by Ctrl-Z. Read it often."""

    def __init__(self) -> None:
        self._seconds, self._last = 0.0, time.monotonic()

    def seconds(self) -> float:
        now = time.monotonic()
        self._seconds, self._last = self._seconds + min(now - self._last, _LONGEST_STEP_S), now
        return self._seconds


def wait_until(condition: Callable[[], object], within_s: float, every_s: float = 0.001) -> bool:
    """Whether the condition came true in time."""
    stopwatch = Stopwatch()
    while not condition():
        if stopwatch.seconds() > within_s:
            return False
        time.sleep(every_s)
    return True
