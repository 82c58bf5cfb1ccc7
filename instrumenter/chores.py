"""Keeps recurring work, such as reading a process's map, to a share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from instrumenter.hosts.waiting import WorkTimer

# The CPU time that may be saved up. Work that is usually quick now and then takes milliseconds, and a long
# pause after that would hide what the program does meanwhile.
_MOST_SAVED_S = 0.02


class Chore:
    def __init__(
        self, share: int, *, saved_s: float = _MOST_SAVED_S, every_s: float = 0, longest_pause_s: float = 10
    ) -> None:
        """It may take one part in `share` of the time, and a turn at most once in `every_s`."""
        self._share, self._saved_s = share, saved_s
        self.every_s, self._longest_pause_s = every_s, longest_pause_s
        self._allowed_from = self._last_turn = float("-inf")

    @property
    def is_allowed(self) -> bool:
        return time.perf_counter() >= max(self._allowed_from, self._last_turn + self.every_s)

    @contextmanager
    def doing(self) -> Iterator[None]:
        work = WorkTimer()
        try:
            yield
        finally:
            self.charge(work.nanoseconds() / 1e9)

    def charge(self, seconds: float) -> None:
        now = self._last_turn = time.perf_counter()
        earned_from = max(self._allowed_from, now - self._share * self._saved_s)
        self._allowed_from = min(earned_from + self._share * seconds, now + self._longest_pause_s)
