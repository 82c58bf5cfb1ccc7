"""Which of the measured functions each instruction and line of a host belongs to."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from instrumenter.symbols.inlining import HOST, Inlining
from instrumenter.symbols.model import Definition, Function, SourceLine


class CodeLine(NamedTuple):
    function: int  # its position among the selection's sources
    source: SourceLine
    is_inside: bool = False  # it lies in a copy of a function that --inside names


# A line, after the lines that it was inlined into. Unselected files are left out.
Chain = tuple[CodeLine, ...]


class Ownership:
    """Code that was inlined from an unselected function belongs to the nearest selected one around it."""

    def __init__(
        self,
        host: Function,
        position: int,
        inlining: Inlining,
        positions: Mapping[Definition, int],
        inside: frozenset[Definition],
        counts_lines_of: Callable[[str], bool],
    ) -> None:
        """`positions` are those of the measured definitions, and `position` is the host's."""
        self.host, self.position, self.inlining = host, position, inlining
        self.counts_lines_of = counts_lines_of
        self.measured: dict[int, int] = {}  # each such copy's function
        self.owner = {HOST: HOST}  # for each copy: itself if it is measured, or the nearest such around it
        self.is_inside = {HOST: False}
        for number, copy in enumerate(inlining.copies):
            if copy.definition in positions and not inlining.is_rejoined_part(number, host):
                self.measured[number] = positions[copy.definition]
            self.owner[number] = number if number in self.measured else self.owner[copy.parent]
            self.is_inside[number] = self.is_inside[copy.parent] or copy.definition in inside

    def owner_at(self, address: int) -> int:
        return self.owner[self.inlining.innermost(address)]

    def line_of(self, copy: int, source: SourceLine) -> CodeLine:
        return CodeLine(self.measured.get(self.owner[copy], self.position), source, self.is_inside[copy])

    def calling_line(self, copy: int) -> SourceLine | None:
        """The line of the function around a copy that leads to it."""
        copies = self.inlining.copies
        while (parent := copies[copy].parent) != self.owner[parent]:
            if (call := copies[copy].call) and self.counts_lines_of(call.file):
                break
            copy = parent
        return copies[copy].call

    def chain(self, address: int, lines: tuple[SourceLine, ...]) -> Chain:
        """For a LineSpan's chain at that address."""
        nesting = self.inlining.nesting(self.inlining.innermost(address))
        if not nesting:
            levels = [(HOST, line) for line in lines]
        else:
            calls = (
                lines[:-1] if len(lines) > len(nesting) else [self.inlining.copies[n].call for n in nesting]
            )
            pairs = zip((HOST, *nesting), (*calls[: len(nesting)], lines[-1]), strict=True)
            levels = [(copy, line) for copy, line in pairs if line]
        return tuple(
            self.line_of(copy, line)
            for depth, (copy, line) in enumerate(levels)
            if not depth or self.counts_lines_of(line.file)
        )
