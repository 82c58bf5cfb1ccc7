"""Finds the function that a statement mark of the line table belongs to."""

from bisect import bisect_right
from collections import Counter, defaultdict
from functools import cached_property

from instrumenter.selection.ownership import CodeLine, Ownership
from instrumenter.symbols.inlining import HOST
from instrumenter.symbols.model import LineTable, SourceLine

_VOTE_OF_A_CALL = 1 << 32


class StatementOwners:
    """gcc's statement marks do not say which copy they are of, and often lie outside its ranges."""

    def __init__(self, ownership: Ownership, table: LineTable) -> None:
        self._ownership, self._table, self._copies = ownership, table, ownership.inlining.copies
        self._definitions: dict[SourceLine, SourceLine | None] = {}

    def _defined_at(self, copy: int) -> SourceLine:
        function = self._ownership.host if copy == HOST else self._copies[copy].definition
        return SourceLine(function.file or "", function.line or 0)

    @cached_property
    def _starts(self) -> dict[SourceLine, list[tuple[int, int]]]:
        """By the place of a definition: where its copies' code begins or goes on, each with the copy."""
        starts = defaultdict(list, {self._defined_at(HOST): [(self._ownership.host.address, HOST)]})
        for number, copy in enumerate(self._copies):
            addresses = {code.start for code in copy.ranges} | ({copy.entry} if copy.entry else set())
            starts[self._defined_at(number)] += ((address, number) for address in addresses)
        return {place: sorted(each) for place, each in starts.items() if each}

    @cached_property
    def _votes(self) -> dict[SourceLine, Counter[SourceLine]]:
        """For each line, its bytes of code by the definition that they lie in."""
        votes: defaultdict[SourceLine, Counter[SourceLine]] = defaultdict(Counter)
        for start, end, chain in self._table.spans:
            votes[chain[-1]][self._defined_at(self._ownership.inlining.innermost(start))] += end - start
        for copy in self._copies:
            if copy.call:
                votes[copy.call][self._defined_at(copy.parent)] += _VOTE_OF_A_CALL
        return votes

    def _definition(self, source: SourceLine) -> SourceLine | None:
        """The nearest above the line, unless its code says otherwise, as it does behind a lambda."""
        if source not in self._definitions:
            votes = self._votes.get(source, Counter())
            above = (place for place in self._starts if place.file == source.file and place <= source)
            self._definitions[source] = max(above, key=lambda place: (votes[place] > 0, place), default=None)
        return self._definitions[source]

    def line(self, address: int, source: SourceLine) -> CodeLine:
        ownership, inlining = self._ownership, self._ownership.inlining
        if not ownership.measured:
            return ownership.line_of(HOST, source)
        copy = inlining.innermost(address)
        if place := self._definition(source):
            nesting, votes = (*inlining.nesting(copy)[::-1], HOST), self._votes.get(source, Counter())
            # A lambda may share its line with the statement that passes it on.
            around = (
                each
                for each in nesting
                if (own := self._defined_at(each)) == place
                or (place == source and votes[own] >= _VOTE_OF_A_CALL)
            )
            starts = self._starts[place]
            index = bisect_right(starts, (address,))
            nearest = min(starts[max(index - 1, 0) : index + 1], key=lambda each: abs(each[0] - address))
            copy = nearest[1] if nearest[0] == address else next(around, nearest[1])
        return ownership.line_of(copy, source)
