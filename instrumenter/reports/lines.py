"""`instrument lines`: the source, with hits and time beside each line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from instrumenter.errors import ProfileError
from instrumenter.profile import names
from instrumenter.profile.reader import Snapshot
from instrumenter.profile.rows import Function, Line, busy_ns
from instrumenter.reports import advice, caveats, units
from instrumenter.reports.page import (
    BLANK,
    Cell,
    Code,
    Column,
    Page,
    Question,
    Share,
    Styled,
    Table,
    heading,
    left_out,
    note,
)

_FUNCTIONS = 3
_ROWS = 30
_CONTEXT = 1
_LONGEST_GAP = 8
_HOT, _WARM = 0.2, 0.05
# Highlighting starts this far above the first line shown, so that a huge file costs no more than a small one.
_LEAD_IN = 200
_FIGURES: dict[str, Callable[[Line], int | None]] = {
    "self": lambda row: row.self_ns,
    "total": lambda row: row.total_ns,
    "hits": lambda row: row.hits,
}
SORTS = tuple(_FIGURES)


class _Listed(NamedTuple):
    number: int | None  # None stands for lines left out
    measured: Line | None = None


def rows(profile: Snapshot, question: Question) -> Sequence[Line]:
    lines, _ = _select(profile, question)
    return question.first(_ranked(lines, question) if question.sort or question.limit else lines)


def page(profile: Snapshot, question: Question) -> Page:
    lines, by_file = _select(profile, question)
    blocks: Page = [*caveats.status(profile)]
    shown: Sequence[Line] = lines
    if question.sort or question.limit:
        shown = question.first(_ranked(lines, question), _ROWS)
        blocks += [_ranking(profile, lines, shown), *left_out(len(shown), len(lines), "line"), BLANK]
    elif by_file:
        for file, group in _grouped(lines, lambda row: row.file):
            blocks += [heading(str(file)), *_listing(profile, group, None), BLANK]
    else:
        functions = {row.id: row for row in profile.functions(question.thread)}
        groups = [group for _, group in _grouped(lines, lambda row: row.function_id)]
        kept = groups if question.target else question.first(groups, _FUNCTIONS)
        for group in kept:
            blocks += _function_listing(profile, functions.get(group[0].function_id), group)
        shown = [row for group in kept for row in group]
        blocks += left_out(len(kept), len(groups), "function")
    blocks += caveats.legend(mark for row in shown for mark in caveats.line_marks(profile, row))
    return [*blocks, *caveats.waiting(profile, question.thread), *caveats.notices(profile)]


def _select(profile: Snapshot, question: Question) -> tuple[list[Line], bool]:
    """The lines asked for, and whether they were asked for by file."""
    lines = profile.lines(question.thread)
    if not lines:
        if profile.recording.options.lines:
            raise ProfileError(
                f"{profile.path} holds no lines; build the program with debug information (-g)"
            )
        rerun = advice.recording_command(profile, "--lines")
        raise ProfileError(f"{profile.path} holds no lines; record them with `{rerun}`")
    if question.target is None:
        return lines, False
    if files := names.match_files({row.file for row in lines}, question.target):
        return [row for row in lines if row.file in files], True
    ids = names.match_functions(profile.traits.values(), question.target)
    if not ids:
        known = {name for row in lines for name in (row.function, row.filename)}
        raise names.no_match(profile.database, "function or file", question.target, known)
    if chosen := [row for row in lines if row.function_id in ids]:
        return chosen, False
    raise ProfileError(
        f"no lines of {question.target} were measured: it was not selected, or has no line table"
    )


def _weight(row: Line) -> int:
    return (row.hits or 0) if row.self_ns is None else busy_ns(row)


def _ranked(lines: Sequence[Line], question: Question) -> list[Line]:
    figure = _FIGURES[question.sort] if question.sort else _weight
    return sorted(lines, key=lambda row: (-(figure(row) or 0), -(row.hits or 0)))


def _grouped(lines: Iterable[Line], key: Callable[[Line], object]) -> list[tuple[object, list[Line]]]:
    """The heaviest group first."""
    groups = defaultdict(list)
    for row in lines:
        groups[key(row)].append(row)
    return sorted(groups.items(), key=lambda item: -sum(map(_weight, item[1])))


def _ranking(profile: Snapshot, lines: Sequence[Line], shown: Sequence[Line]) -> Table[_Listed]:
    columns = _figures(profile, lines, _weight)
    columns += [
        Column("Line", _of_line(lambda row: units.place(row.filename, row.line)), "name"),
        Column("Function", _of_line(lambda row: row.function), "name", rank=3),
        Column("Source", _of_line(lambda row: (row.source or "").expandtabs(1).strip()), "prose"),
    ]
    return Table(columns, [_Listed(row.line, row) for row in shown])


def _function_listing(profile: Snapshot, function: Function | None, lines: Sequence[Line]) -> Page:
    blocks: Page = []
    marks = caveats.function_marks(profile, function) if function else []
    home = function.file if function else None
    for file in sorted({row.file for row in lines}, key=lambda file: (file != home, file)):
        name = function.signature if function else lines[0].function
        blocks.append(heading(f"{name}  {file}" if file == home else f"{name}, in {file}"))
        first = function.line if function and file == home else None
        blocks += _listing(profile, [row for row in lines if row.file == file], first, lines)
    lasting = [mark for mark in marks if mark in (caveats.Mark.INLINED, caveats.Mark.CUT)]
    return [*blocks, *caveats.legend(lasting), BLANK]


def _listing(profile: Snapshot, lines: Sequence[Line], first: int | None, whole: Sequence[Line] = ()) -> Page:
    """One file's lines. `first` is a line to show besides those measured; shares are of `whole`."""
    file, filename = lines[0].file, lines[0].filename
    source = profile.source(file)
    measured = _merged(lines)
    numbers = _around([*measured, *([first] if first else [])], len(source)) if source else sorted(measured)
    start = max(0, (numbers[0] or 0) - _LEAD_IN)
    excerpt = source[start : numbers[-1]]
    # Within a function, a line that calls something slow is as hot as one that is slow itself.
    weight = _inclusive_weight if whole else _weight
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


def _inclusive_weight(row: Line) -> int:
    return _weight(row) if row.total_ns is None else row.total_ns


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
