"""Remembers answers for as long as they are asked for. A long run's samples keep finding new addresses."""

import time
from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    """An answer is dropped once it has gone unused for one or two periods, as new ones come."""

    def __init__(self, find: Callable[[Key], Value], period_s: float = 2) -> None:
        self._find, self._period_s = find, period_s
        self._older: dict[Key, Value] = {}
        self._ages_at = time.monotonic() + period_s

    def __missing__(self, key: Key) -> Value:
        if (now := time.monotonic()) >= self._ages_at:
            self._older, self._ages_at = self.copy(), now + self._period_s
            self.clear()
        older = self._older
        value = self[key] = older[key] if key in older else self._find(key)
        return value
