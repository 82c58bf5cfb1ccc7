"""Where the compiler has put copies of functions into another, their host."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from instrumenter.symbols.model import Function, InlinedCopy, SourceLine

HOST = -1  # in place of a copy's position


def concatenated(parts: Iterable[Sequence[InlinedCopy]]) -> list[InlinedCopy]:
    """One list for a host whose pieces are described apart."""
    copies: list[InlinedCopy] = []
    for part in parts:
        first = len(copies)
        copies += (
            copy._replace(parent=first + copy.parent) if first and copy.parent != HOST else copy
            for copy in part
        )
    return copies


def own_line(copy: InlinedCopy) -> SourceLine:
    return SourceLine(copy.definition.file or "", copy.definition.line or 0)


class Inlining:
    """One host's copies. Each comes after the one that it lies in."""

    def __init__(self, copies: Sequence[InlinedCopy]) -> None:
        self.copies = copies
        self._calls: dict[int, tuple[SourceLine, ...]] = {}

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

    def split(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """The stretches of some code, each with its innermost copy."""
        starts, innermost = self._map
        index = bisect_right(starts, start)
        while index < len(starts) and starts[index] < end:
            yield start, starts[index], innermost[index - 1]
            start = starts[index]
            index += 1
        yield start, end, innermost[index - 1]

    def calls(self, position: int) -> tuple[SourceLine, ...]:
        """The known lines that lead to a copy, from the host's inward."""
        if position not in self._calls:
            self._calls[position] = tuple(filter(None, (self.copies[i].call for i in self.nesting(position))))
        return self._calls[position]

    def is_rejoined_part(self, position: int, host: Function) -> bool:
        """gcc splits a function into a head and a part, and may then inline the part into the head again."""
        copy = self.copies[position]
        return copy.is_called_at_name and self._is_copy_of(copy.parent, copy, host)

    def is_recursive(self, position: int, host: Function) -> bool:
        """Whether the copy lies within its own function, which has called it."""
        copy = self.copies[position]
        around = (HOST, *self.nesting(copy.parent))
        return not copy.is_called_at_name and any(self._is_copy_of(each, copy, host) for each in around)

    def _is_copy_of(self, position: int, copy: InlinedCopy, host: Function) -> bool:
        if position != HOST:
            return self.copies[position].definition == copy.definition
        is_named_alike = (copy.definition.name, *own_line(copy)) == (host.name, host.file, host.line)
        return is_named_alike or copy.definition == host.inlined_as

    def nesting(self, position: int) -> list[int]:
        """The copy, after those that it lies in."""
        found = []
        while position != HOST:
            found.append(position)
            position = self.copies[position].parent
        return found[::-1]
