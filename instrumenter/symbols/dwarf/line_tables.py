"""Joins the rows of the line program with the tree of inlined calls."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from instrumenter.symbols.dwarf.codes import At, Tag
from instrumenter.symbols.dwarf.line_program import Rows
from instrumenter.symbols.dwarf.reader import Reader
from instrumenter.symbols.dwarf.subprograms import Subprogram, marks_statements
from instrumenter.symbols.dwarf.units import Unit
from instrumenter.symbols.model import LineSpan, LineTable, Range, SourceLine, Statement

_FUNCTIONS = frozenset({Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE})
Chain = tuple[SourceLine, ...]


class _CallSites:
    """For each address, the lines that called the code inlined there, outermost first."""

    def __init__(self) -> None:
        self._starts = [-1]
        self._chains: list[Chain] = [()]

    def paint(self, code: Range, chain: Chain) -> None:
        first, last = bisect_left(self._starts, code.start), bisect_right(self._starts, code.end)
        self._chains[first:last] = chain, self._chains[last - 1]
        self._starts[first:last] = code

    def split(self, start: int, end: int) -> Iterator[tuple[int, int, Chain]]:
        index = bisect_right(self._starts, start)
        while index < len(self._starts) and self._starts[index] < end:
            yield start, self._starts[index], self._chains[index - 1]
            start = self._starts[index]
            index += 1
        yield start, end, self._chains[index - 1]


class LineTables:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._tables: dict[Subprogram, LineTable] = {}
        self._call_sites: dict[tuple[int, int], _CallSites] = {}

    def of(self, body: Subprogram) -> LineTable:
        if body not in self._tables:
            self._tables[body] = _read_table(self._reader, body, self._call_sites_of(body))
        return self._tables[body]

    def chain_at(self, body: Subprogram, address: int) -> Chain:
        """As in the table, which need not be made for it."""
        for start, end, source, _ in _rows(self._reader, body, Range(address, address + 1)):
            if start < end:
                return (*next(self._call_sites_of(body).split(start, end))[2], source)
        return ()

    def _call_sites_of(self, body: Subprogram) -> _CallSites:
        key = body.unit, body.entry
        if key not in self._call_sites:
            unit = self._reader.full_unit(body.unit) if body.entry else None
            self._call_sites[key] = _read_call_sites(self._reader, unit, body.entry) if unit else _CallSites()
        return self._call_sites[key]


def _read_table(reader: Reader, body: Subprogram, call_sites: _CallSites) -> LineTable:
    unit = reader.full_unit(body.unit)
    spans: list[LineSpan] = []
    statements = []
    for code in sorted(body.ranges):
        for start, end, source, is_statement in _rows(reader, body, code):
            if is_statement:
                statements.append(Statement(start, source))
            if start >= end:
                continue
            for low, high, callers in call_sites.split(start, end):
                chain = (*callers, source)
                if low > code.start and spans and spans[-1].end == low and spans[-1].chain == chain:
                    low = spans.pop().start
                spans.append(LineSpan(low, high, chain))
    return LineTable(tuple(spans), tuple(statements) if unit and marks_statements(unit) else None)


def _rows(reader: Reader, body: Subprogram, code: Range) -> Iterator[tuple[int, int, SourceLine, bool]]:
    position = code.start
    sequences = reader.sequences_in(body.unit, code)
    for rows in sorted(sequences, key=lambda rows: (rows.addresses[0], _distance(reader, body, rows))):
        addresses, stop = rows.addresses, min(rows.end, code.end)
        if stop <= position:
            continue
        first = bisect_left(addresses, position)
        if first and position not in addresses[first : first + 1]:
            first -= 1
        for row in range(first, bisect_left(addresses, stop)):
            if source := reader.source_line(body.unit, rows.files[row], rows.lines[row]):
                end = min(addresses[row + 1], stop) if row + 1 < len(addresses) else stop
                begins_here = addresses[row] >= position
                yield max(addresses[row], position), end, source, begins_here and bool(rows.statements[row])
        position = stop


def _distance(reader: Reader, body: Subprogram, rows: Rows) -> tuple[bool, int]:
    """How far a sequence starts from the definition: functions that were folded each keep their own."""
    source = reader.source_line(body.unit, rows.files[0], rows.lines[0])
    elsewhere = source is None or source.file != body.declaration.file
    return elsewhere, abs(rows.lines[0] - (body.declaration.line or 0))


def _read_call_sites(reader: Reader, unit: Unit, offset: int) -> _CallSites:
    call_sites = _CallSites()
    chains: dict[int, Chain] = {offset: ()}
    for child, _, parent in unit.walk(offset, _FUNCTIONS):
        entry = unit.entry(child)
        if parent not in chains or entry.tag == Tag.SUBPROGRAM:  # a nested function's code is not ours
            continue
        file, line = reader.declarations.file(entry, At.CALL_FILE), entry.number(At.CALL_LINE)
        chains[child] = chain = (*chains[parent], SourceLine(file, line)) if file and line else chains[parent]
        for code in reader.code.ranges(entry):
            call_sites.paint(code, chain)
    return call_sites
