"""A thread's stack, as far as it can be seen."""

from collections.abc import Callable

WINDOW = 1 << 16  # the bytes that are fetched at a time


class UnreadableError(Exception):
    """The unwind needs memory that was not copied, or is not mapped."""


class StackMemory:
    """A copy of the stack from `start` up.

    While the thread stands still, `fetch(address, size)` reads more of it; it may return fewer bytes.
    """

    def __init__(self, start: int, data: bytes, fetch: Callable[[int, int], bytes] | None = None) -> None:
        self.start = start
        self.data = data
        self._fetch = fetch

    def read(self, address: int, size: int) -> int:
        offset = address - self.start
        if not 0 <= offset <= len(self.data) - size:
            data = self._fetch(address, WINDOW) if self._fetch and 0 < address < 1 << 62 else b""
            if len(data) < size:
                raise UnreadableError
            self.start, self.data, offset = address, data, 0
        return int.from_bytes(self.data[offset : offset + size], "little")
