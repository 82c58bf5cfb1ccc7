"""Inlined code, whose extent and lines each inline site encodes as a program of binary annotations."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum

from instrumenter.symbols.inlining import HOST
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


def line_spans(
    rows: Sequence[Row], sites: Iterable[InlineSite], parts: Sequence[Range], lines: CompilandLines
) -> list[LineSpan]:
    """Lays each site's lines over the procedure's own. `parts` is its code, then its cold parts."""
    layers = [(0, row) for row in rows]
    for site in sites:
        if site.inlinee in lines.inlinees and site.depth < _MAX_DEPTH:
            layers += [(site.depth, row) for row in _with_lines(_site_rows(site, parts, lines))]
    bounds = sorted({address for _, row in layers for address in (row.start, row.end)})
    chains: list[tuple[SourceLine, ...]] = [()] * len(bounds)
    for depth, row in layers:
        for index in range(bisect_left(bounds, row.start), bisect_left(bounds, row.end)):
            if min(depth, 1) <= len(chains[index]) <= depth:
                chains[index] += (row.source,)
    spans: list[LineSpan] = []
    for start, end, chain in zip(bounds, bounds[1:], chains, strict=False):
        if spans and spans[-1].end == start and spans[-1].chain == chain:
            spans[-1] = LineSpan(spans[-1].start, end, chain)
        elif chain:
            spans.append(LineSpan(start, end, chain))
    return spans


def inlined_copies(
    rows: Sequence[Row],
    sites: Iterable[InlineSite],
    parts: Sequence[Range],
    lines: CompilandLines,
    definition_of: Callable[[int], Definition | None],
) -> list[InlinedCopy]:
    """A site records no calling line. That is the line which the enclosing code has at its addresses."""
    copies: list[InlinedCopy] = []
    enclosing = [(HOST, sorted(row for row in rows if row.start < row.end))]  # by depth, each with its lines
    for site in sites:
        if site.depth >= _MAX_DEPTH:
            continue
        del enclosing[site.depth :]
        parent, outer_rows = enclosing[-1]
        if definition := definition_of(site.inlinee):
            own_rows = sorted(_site_rows(site, parts, lines))
            ranges = _joined(Range(row.start, row.end) for row in own_rows)
            call = next(filter(None, (_first_line(outer_rows, code) for code in ranges)), None)
            enclosing.append((len(copies), _with_lines(own_rows)))
            copies.append(InlinedCopy(definition, parent, call, ranges, None))
        else:  # what has no name passes for a part of its caller
            enclosing.append(enclosing[-1])
    return copies


def _first_line(rows: Sequence[Row], code: Range) -> SourceLine | None:
    index = bisect_right(rows, code.start, key=lambda row: row.end)
    return rows[index].source if index < len(rows) and rows[index].start < code.end else None


def _joined(ordered: Iterable[Range]) -> tuple[Range, ...]:
    ranges: list[Range] = []
    for code in ordered:
        if ranges and code.start <= ranges[-1].end:
            ranges[-1] = Range(ranges[-1].start, max(ranges[-1].end, code.end))
        else:
            ranges.append(code)
    return tuple(ranges)


def _with_lines(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.source.line not in HIDDEN_LINES]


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
