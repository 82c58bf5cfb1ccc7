"""Lays out measured lines beside their source."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from instrumenter.profile.reader import Snapshot
from instrumenter.profile.rows import Function, Line, busy_ns
from instrumenter.reports import caveats, units
from instrumenter.reports.page import BLANK, Cell, Code, Column, Page, Share, Styled, Table, heading, note

_CONTEXT = 1
_LONGEST_GAP = 8
_HOT, _WARM = 0.2, 0.05
# Highlighting starts this far above the first line shown, so that a huge file costs no more than a small one.
_LEAD_IN = 200


class _Listed(NamedTuple):
    number: int | None  # None stands for lines left out
    measured: Line | None = None


def self_weight(row: Line) -> int:
    return (row.hits or 0) if row.self_ns is None else busy_ns(row)


def ranking(profile: Snapshot, lines: Sequence[Line], shown: Sequence[Line]) -> Table[_Listed]:
    columns = _figures(profile, lines, self_weight)
    columns += [
        Column("Line", _of_line(lambda row: units.place(row.filename, row.line)), "name"),
        Column("Function", _of_line(lambda row: row.function), "name", rank=3),
        Column("Source", _of_line(lambda row: (row.source or "").expandtabs(1).strip()), "prose"),
    ]
    return Table(columns, [_Listed(row.line, row) for row in shown])


def of_function(profile: Snapshot, function: Function, lines: Sequence[Line]) -> Page:
    """Its own file first, then those of the code inlined into it."""
    blocks: Page = []
    for file in sorted({row.file for row in lines}, key=lambda file: (file != function.file, file)):
        home = file == function.file
        blocks.append(heading(f"{function.signature}  {file}" if home else f"Inlined from {file}"))
        first = function.line if home else None
        blocks += of_file(profile, [row for row in lines if row.file == file], first, lines)
    marks = caveats.function_marks(profile, function)
    lasting = [mark for mark in marks if mark in (caveats.Mark.INLINED, caveats.Mark.CUT)]
    return [*blocks, *caveats.legend(lasting), BLANK]


def of_file(profile: Snapshot, lines: Sequence[Line], first: int | None, whole: Sequence[Line] = ()) -> Page:
    """One file's lines. `first` is a line to show besides those measured; shares are of `whole`."""
    file, filename = lines[0].file, lines[0].filename
    source = profile.source(file)
    measured = _merged(lines)
    numbers = _around([*measured, *([first] if first else [])], len(source)) if source else sorted(measured)
    start = max(0, (numbers[0] or 0) - _LEAD_IN)
    excerpt = source[start : numbers[-1]]
    # Within a function, a line that calls something slow is as hot as one that is slow itself.
    weight = _inclusive if whole else self_weight
    everything = sum(map(weight, whole or lines))

    def heat(row: _Listed) -> float:
        return units.share(weight(row.measured), everything) if row.measured else 0

    def number(row: _Listed) -> Cell:
        style = "bold red reverse" if heat(row) >= _HOT else "bold yellow" if heat(row) >= _WARM else "dim"
        return Styled(f"{'> ' * (heat(row) >= _HOT)}{row.number or '...'}", style)

    def code(row: _Listed) -> Cell:
        if row.number is None or not 0 < row.number <= len(source):
            return ""
        return Code(filename, excerpt, row.number - 1 - start, "bold" if heat(row) >= _WARM else "")

    columns = [*_figures(profile, whole or lines, weight), Column("Line", number), Column("", code, "prose")]
    table = Table(columns, [_Listed(number, measured.get(number or 0)) for number in numbers])
    if source:
        return [table]
    return [table, note(f"{filename} was not found during the run; record again with --source-dir DIR.")]


def _inclusive(row: Line) -> int:
    return self_weight(row) if row.total_ns is None else row.total_ns


def _merged(lines: Iterable[Line]) -> dict[int, Line]:
    """Sums the rows that templates and inlining give one line."""
    merged: dict[int, Line] = {}
    for row in lines:
        if other := merged.get(row.line):
            sums = {
                name: getattr(row, name) + (getattr(other, name) or 0)
                for name in ("hits", "self_ns", "total_ns", "overhead_ns", "wait_ns")
                if getattr(row, name) is not None
            }
            row = row._replace(**sums)
        merged[row.line] = row
    return merged


def _around(anchors: Iterable[int], last: int) -> Sequence[int | None]:
    """The anchors, the lines near them, and None for each long gap."""
    wanted = {*anchors}
    wanted |= {near for n in wanted for near in range(n - _CONTEXT, n + _CONTEXT + 1) if 0 < near <= last}
    numbers: list[int | None] = []
    previous = None
    for number in sorted(wanted):
        if previous is not None:
            numbers += range(previous + 1, number) if number - previous <= _LONGEST_GAP else [None]
        numbers.append(number)
        previous = number
    return numbers


def _of_line(cell: Callable[[Line], Cell]) -> Callable[[_Listed], Cell]:
    return lambda row: cell(row.measured) if row.measured else ""


def _figures(
    profile: Snapshot, lines: Sequence[Line], weight: Callable[[Line], int]
) -> list[Column[_Listed]]:
    recording = profile.recording
    whole = sum(map(weight, lines))
    columns = []
    if recording.has_counts:
        columns.append(Column("Hits", _of_line(lambda row: units.count(row.hits))))
    if recording.has_times:
        calls_out = any(row.total_ns != row.self_ns for row in lines)
        marks = _of_line(lambda row: Styled(caveats.symbols(caveats.line_marks(profile, row)), "yellow"))
        columns += [Column("Self", _of_line(lambda row: units.duration(row.self_ns))), Column("", marks)]
        columns += [Column("Total", _of_line(lambda row: units.duration(row.total_ns)), rank=1)] * calls_out
    if any(row.wait_ns for row in lines):
        columns.append(Column("Waiting", _of_line(lambda row: units.duration(row.wait_ns)), rank=1))
    bar = _of_line(lambda row: Share(units.share(weight(row), whole)) if weight(row) else "")
    return [*columns, Column("", bar, rank=2)]
