"""Inlined code, whose extent and lines each inline site encodes as a program of binary annotations."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum

from instrumenter.symbols.inlining import HOST, Inlining
from instrumenter.symbols.model import Definition, InlinedCopy, LineSpan, Range, SourceLine
from instrumenter.symbols.pdb.lines import HIDDEN_LINES, CompilandLines, Row
from instrumenter.symbols.pdb.records import InlineSite

_MAX_DEPTH = 256


class _Op(IntEnum):
    END = 0
    SET_OFFSET = 1
    SELECT_PART = 2
    ADVANCE = 3
    CLOSE = 4
    SET_FILE = 5
    CHANGE_LINE = 6
    ADVANCE_AND_CHANGE_LINE = 11
    ADVANCE_WITH_LENGTH = 12


class InlinedCode:
    """One procedure's inline sites. `rows` are its own lines; `parts` is its code, then its cold parts."""

    def __init__(
        self,
        rows: Iterable[Row],
        sites: Iterable[InlineSite],
        parts: Sequence[Range],
        lines: CompilandLines,
        definition_of: Callable[[int], Definition | None],
    ) -> None:
        self.copies: list[InlinedCopy] = []
        self._rows = {HOST: sorted(row for row in rows if row.start < row.end)}  # by a copy's position
        enclosing = [HOST]  # by depth
        for site in (site for site in sites if site.depth < _MAX_DEPTH):
            del enclosing[site.depth :]
            position = parent = enclosing[-1]
            if definition := definition_of(site.inlinee):  # what has no name passes for a part of its caller
                position = len(self.copies)
                self._rows[position] = sorted(_site_rows(site, parts, lines))
                ranges = _joined(Range(row.start, row.end) for row in self._rows[position])
                self.copies.append(InlinedCopy(definition, parent, self._call(parent, ranges), ranges, None))
            enclosing.append(position)

    def line_spans(self) -> list[LineSpan]:
        spans: list[LineSpan] = []
        for span in sorted(self._spans_by_row()):
            if spans and spans[-1].end == span.start and spans[-1].chain == span.chain:
                span = span._replace(start=spans.pop().start)
            spans.append(span)
        return spans

    def _spans_by_row(self) -> Iterator[LineSpan]:
        inlining = Inlining(self.copies)
        for position, rows in self._rows.items():
            if position != HOST and self.copies[inlining.nesting(position)[0]].call is None:
                continue  # a chain begins with a line of the procedure's own
            calls = inlining.calls(position)
            for row in rows:
                chain = calls if row.source.line in HIDDEN_LINES else (*calls, row.source)
                for start, end, innermost in inlining.split(row.start, row.end):
                    if innermost == position:
                        yield LineSpan(start, end, chain)

    def _call(self, parent: int, ranges: Sequence[Range]) -> SourceLine | None:
        """A site records no calling line. That is the line which the enclosing code has at its addresses.

        clang gives a procedure no rows for the inlined code that it opens or closes with. So a copy's first
        line counts for all of it, and one that lies ahead of all rows takes the first of them.
        """
        rows = self._rows[parent]
        if parent == HOST and rows and ranges and ranges[-1].end <= rows[0].start:
            return rows[0].source
        return next(filter(None, (_first_line(rows, code) for code in ranges)), None)


def _first_line(rows: Sequence[Row], code: Range) -> SourceLine | None:
    index = bisect_right(rows, code.start, key=lambda row: row.end)
    while index < len(rows) and rows[index].start < code.end:
        if rows[index].source.line not in HIDDEN_LINES:
            return rows[index].source
        index += 1
    return None


def _joined(ordered: Iterable[Range]) -> tuple[Range, ...]:
    ranges: list[Range] = []
    for code in ordered:
        if ranges and code.start <= ranges[-1].end:
            ranges[-1] = Range(ranges[-1].start, max(ranges[-1].end, code.end))
        else:
            ranges.append(code)
    return tuple(ranges)


def _site_rows(site: InlineSite, parts: Sequence[Range], lines: CompilandLines) -> list[Row]:
    file, line = lines.inlinees[site.inlinee]
    part = parts[0]
    address = part.start
    rows: list[Row] = []
    is_open = False  # the last row runs up to the next one, or to the end of the part
    numbers = _numbers(site.annotations)
    for op in numbers:
        if op == _Op.END:
            break
        operand = next(numbers, 0)
        if op == _Op.SET_OFFSET:
            address = part.start + operand
        elif op == _Op.SELECT_PART:
            if operand >= len(parts):
                break
            part, address, is_open = parts[operand], parts[operand].start, False
        elif op == _Op.SET_FILE:
            file = lines.file(operand)
        elif op == _Op.CHANGE_LINE:
            line += _signed(operand)
        elif op == _Op.CLOSE:
            address += operand
            if is_open:
                rows[-1], is_open = rows[-1]._replace(end=min(address, part.end)), False
        elif op in (_Op.ADVANCE, _Op.ADVANCE_AND_CHANGE_LINE, _Op.ADVANCE_WITH_LENGTH):
            end = part.end
            if op == _Op.ADVANCE:
                address += operand
            elif op == _Op.ADVANCE_AND_CHANGE_LINE:
                address += operand & 15
                line += _signed(operand >> 4)
            else:
                # Unlike CLOSE, this length does not move the address.
                address += next(numbers, 0)
                end = min(address + operand, end)
            if is_open:
                rows[-1] = rows[-1]._replace(end=min(address, part.end))
            rows.append(Row(address, end, SourceLine(file, line)))
            is_open = op != _Op.ADVANCE_WITH_LENGTH
    return [row for row in rows if row.start < row.end]


def _numbers(data: bytes) -> Iterator[int]:
    position = 0
    while position < len(data):
        first = data[position]
        size, mask = (1, 0x7F) if first < 0x80 else (2, 0x3FFF) if first < 0xC0 else (4, 0x1FFFFFFF)
        yield int.from_bytes(data[position : position + size], "big") & mask
        position += size


def _signed(number: int) -> int:
    return -(number >> 1) if number & 1 else number >> 1
