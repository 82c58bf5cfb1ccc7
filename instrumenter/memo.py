"""Remembers answers for as long as they are asked for. A long run's samples keep finding new addresses."""

import time
from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_PERIOD_S = 2


class Memo(dict[Key, Value]):
    """An answer is dropped once it has gone unused for one or two periods, as new ones come."""

    def __init__(self, find: Callable[[Key], Value]) -> None:
        self._find = find
        self._older: dict[Key, Value] = {}
        self._ages_at = time.monotonic() + _PERIOD_S

    def __missing__(self, key: Key) -> Value:
        if (now := time.monotonic()) >= self._ages_at:
            self._older, self._ages_at = self.copy(), now + _PERIOD_S
            self.clear()
        older = self._older
        value = self[key] = older[key] if key in older else self._find(key)
        return value
