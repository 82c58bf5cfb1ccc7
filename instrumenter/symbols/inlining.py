"""Where the compiler has put copies of functions into another, their host."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

from instrumenter.symbols.model import InlinedCopy

HOST = -1  # in place of a copy's position


class Inlining:
    """One host's copies. Each comes after the one that it lies in."""

    def __init__(self, copies: Sequence[InlinedCopy]) -> None:
        self.copies = copies

    @cached_property
    def _map(self) -> tuple[list[int], list[int]]:
        starts, innermost = [-1], [HOST]
        for position, copy in enumerate(self.copies):
            for code in copy.ranges:
                first, last = bisect_left(starts, code.start), bisect_right(starts, code.end)
                innermost[first:last] = position, innermost[last - 1]
                starts[first:last] = code
        return starts, innermost

    def innermost(self, address: int) -> int:
        starts, innermost = self._map
        return innermost[bisect_right(starts, address) - 1]

    def stretches(self) -> Iterator[tuple[int, int]]:
        """Each address from which another copy is the innermost, with that copy."""
        starts, innermost = self._map
        return zip(starts[1:], innermost[1:], strict=True)

    def nesting(self, position: int) -> list[int]:
        """The copy, after those that it lies in."""
        found = []
        while position != HOST:
            found.append(position)
            position = self.copies[position].parent
        return found[::-1]
