"""Lays out measured lines beside their source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import repeat
from typing import NamedTuple

from instrumenter.profile import figures
from instrumenter.profile.figures import busy_ns, is_notable, line_weight
from instrumenter.profile.own_time import charged_to_own_lines
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, LibraryCall, Line, added
from instrumenter.profile.sources import source_lines
from instrumenter.profile.threads import Threads
from instrumenter.reports import caveats, inlined, libraries, units
from instrumenter.reports.page import (
    BLANK,
    Cell,
    CodeLine,
    Column,
    Page,
    Paragraph,
    Question,
    Styled,
    Table,
    heading,
    note,
)
from instrumenter.reports.shares import share_column

_CONTEXT = 1
_LONGEST_GAP = 8
_LIBRARY_CALLS = 4  # beneath one line
_HOT, _WARM = 0.1, 0.02  # shares of the whole run
# Highlighting starts this far above each stretch that is shown, to see a comment that is open there.
_LEAD_IN = 30
UNHIT = (
    f"{units.IN_DOUBT}0: code of the line ran, but no hit was counted. An optimiser moves and merges lines."
)
_OFF_CPU = "The time in a library call includes any that was off the CPU."


class _Listed(NamedTuple):
    number: int | None  # None stands for lines left out
    measured: Line | None = None
    heat: float = 0
    remark: str = ""  # on the line above; it stands in place of a line of source


def whole_of(profile: FrozenProfile, thread: Threads) -> int:
    """What every line's share is of, whichever lines are shown."""
    if (main := figures.main_figure(profile.recording)) == "calls":
        return sum(map(line_weight, profile.lines(thread)))
    return figures.whole(profile.functions(thread), main)


def hottest(profile: FrozenProfile, thread: Threads = None) -> list[Paragraph]:
    """A line answers for its library calls. Only under --sample is their time not in its own already."""
    is_sampled = profile.recording.clock == "sample"
    lines = profile.lines(thread) if is_sampled else profile.hottest_line(thread)
    charged = charged_to_own_lines(profile, thread) if is_sampled else Counter()

    def in_libraries(rows: Sequence[Line]) -> int:
        return sum(charged[row.function_id, row.filename, row.line] for row in rows)

    def weight(rows: Sequence[Line]) -> int:
        return sum(map(line_weight, rows)) + in_libraries(rows)

    rows = max(by_place(lines).values(), key=weight, default=[])
    if not weight(rows):
        return []
    place, whole = profile.labels.place(rows[0].file, rows[0].line), whole_of(profile, thread)
    share, own = (f"{units.share(ns, whole):.0%}" for ns in (weight(rows), weight(rows) - in_libraries(rows)))
    without = f" ({own} without its library calls)" * (own != share)
    return [heading(f"Hottest line: {place}, with {share}{without}, in {_functions(profile, rows)}.")]


def by_place(lines: Iterable[Line]) -> dict[tuple[str, int], list[Line]]:
    """Templates, lambdas and inlining give one line of source a row for each function."""
    shared = defaultdict(list)
    for row in lines:
        shared[row.file, row.line].append(row)
    return shared


def _functions(profile: FrozenProfile, rows: Sequence[Line], mark: bool = False) -> str:
    """The one that has most of a line, and how many others have any."""
    id, others = max(rows, key=line_weight).function_id, sum(line_weight(row) > 0 for row in rows) - 1
    label = inlined.labelled(profile.label(id), mark and id in profile.only_inlined)
    return label + f" (+{others})" * (others > 0)


def ranking(
    profile: FrozenProfile, shown: Sequence[Line], parts: Sequence[Line], question: Question, whole: int
) -> Table[_Listed]:
    """`shown` are sums of some of the `parts`."""
    places = by_place(parts)
    library_calls = libraries.by_line(
        profile, [part for row in shown for part in places[row.file, row.line]], question.thread
    )

    def longest_call(row: Line) -> str:
        """Only where the line's time is mostly a library's."""
        calls = library_calls.get((row.file, row.line))
        is_most = calls and 2 * (row.library_ns or 0) > (row.self_ns or 0)
        longest = calls and is_most and max(calls, key=lambda call: call.self_ns or 0)
        return profile.label(longest.callee_id) if longest else ""

    def function(row: Line) -> str:
        return _functions(profile, places[row.file, row.line], mark=True)

    columns = _figures(profile, shown, whole, question.sort)
    columns += [
        Column("Line", _of_line(lambda row: profile.labels.place(row.file, row.line)), "name"),
        Column("Function", _of_line(function), "name", rank=2),
        *[Column("Library call", _of_line(longest_call), "name", rank=3)] * any(map(longest_call, shown)),
        Column("Source", _of_line(lambda row: (row.source or "").expandtabs(1).strip()), "prose"),
    ]
    return Table(columns, [_Listed(row.line, row) for row in shown])


def of_function(
    profile: FrozenProfile, function: Function, lines: Sequence[Line], thread: Threads, whole: int
) -> Page:
    """Its own file first, then those of the code inlined into it."""
    blocks: Page = []
    title = inlined.labelled(profile.title(function.id), function.id in profile.only_inlined)
    for file in sorted({row.file for row in lines}, key=lambda file: (file != function.file, file)):
        home = file == function.file
        blocks.append(heading(f"{title}  {file}" if home else f"Inlined from {file}"))
        first = function.line if home else None
        blocks += of_file(profile, [row for row in lines if row.file == file], thread, whole, first)
    return [
        *blocks,
        *caveats.of_one_function(profile, function, (caveats.Mark.INLINED, caveats.Mark.CUT)),
        BLANK,
    ]


def of_file(
    profile: FrozenProfile,
    lines: Sequence[Line],
    thread: Threads,
    whole: int,
    first: int | None = None,
) -> Page:
    """One file's lines. `first` is a line to show besides those measured."""
    file, filename = lines[0].file, lines[0].filename
    measured = {row.line: row for row in merged(profile, lines)}
    library_calls = libraries.by_line(profile, lines, thread)
    anchors = sorted({*measured, first or lines[0].line})
    source = source_lines(profile.database, file, anchors, _LEAD_IN + _CONTEXT)
    numbers = _around(anchors, source) if source else sorted(measured)
    excerpts = _excerpts(source, numbers)

    def listed(number: int | None) -> Iterator[_Listed]:
        row = measured.get(number or 0)
        yield _Listed(number, row, units.share(line_weight(row), whole) if row else 0)
        if row and (calls := library_calls.get((file, number))):
            yield from (_Listed(None, remark=text) for text in _remarks(profile, row, calls))

    def number(row: _Listed) -> Cell:
        if row.remark:
            return ""
        if row.heat >= _HOT:
            return Styled(f"> {row.number}", "bold red reverse")
        return Styled(str(row.number or "..."), "bold yellow" if row.heat >= _WARM else "dim")

    def code(row: _Listed) -> Cell:
        if row.number not in excerpts:
            return Styled(row.remark, "cyan")
        return CodeLine(filename, *excerpts[row.number], is_notable=row.heat >= _WARM)

    off_cpu_ns = sum(row.wait_ns or 0 for row in lines if (file, row.line) in library_calls)
    meaning = _OFF_CPU * is_notable(off_cpu_ns, sum(row.self_ns or 0 for row in lines))
    columns = [
        *_figures(profile, lines, whole),
        Column("Line", number),
        Column("", code, "prose", meaning=meaning),
    ]
    table = Table(columns, [row for number in numbers for row in listed(number)])
    if source or profile.source(file):
        return [table]
    return [table, note(f"{filename} was not found during the run; record again with --source-dir DIR.")]


def _remarks(profile: FrozenProfile, row: Line, calls: Sequence[LibraryCall]) -> list[str]:
    """A line's library calls, set in a little further than its text."""
    texts = [libraries.in_words(profile, call) for call in calls]
    if len(texts) > _LIBRARY_CALLS:
        texts[_LIBRARY_CALLS - 1 :] = [
            f"{len(texts) - _LIBRARY_CALLS + 1} more, which `instrument callers` lists"
        ]
    text = (row.source or "").expandtabs(4)
    return [f"{' ' * (len(text) - len(text.lstrip()))}  -> {each}" for each in texts]


def _excerpts(
    source: Mapping[int, str], numbers: Iterable[int | None]
) -> dict[int | None, tuple[list[str], int]]:
    """For each line, the stretch of the file that it is highlighted with, and its place there."""
    places: dict[int | None, tuple[list[str], int]] = {}
    excerpt: list[str] = []
    end = 0
    for number in numbers:
        if number and number in source:
            if number - end > _LEAD_IN:
                excerpt, end = [], number - _LEAD_IN
            excerpt += map(source.get, range(end + 1, number + 1), repeat(""))
            places[number], end = (excerpt, len(excerpt) - 1), number
    return places


def merged(profile: FrozenProfile, lines: Iterable[Line]) -> list[Line]:
    """One row for each line of source."""
    return [rows[0] if len(rows) == 1 else _sum(profile, rows) for rows in by_place(lines).values()]


def _sum(profile: FrozenProfile, rows: Sequence[Line]) -> Line:
    names = ("hits", "instructions", "self_ns", "total_ns", "overhead_ns", "wait_ns", "error_ns")
    summed = reduce(lambda row, other: added(row, other, *names, "library_ns"), rows)
    if summed.total_ns is None or not profile.recording.follows_source:
        return summed
    # The instances of a template add up. A lambda begins on another line, or has a name of more levels, and
    # its time is already in the total of the line that passes it on.
    totals: Counter[tuple[int | None, int]] = Counter()
    for row in rows:
        totals[profile.traits[row.function_id].line, row.function.count("::{")] += row.total_ns or 0
    return summed._replace(total_ns=max(summed.self_ns or 0, *totals.values()))


def _around(anchors: Iterable[int], source: Mapping[int, str]) -> Sequence[int | None]:
    """The anchors, the lines near them, and None for each long gap."""
    wanted = {*anchors}
    near = {number + step for step in range(-_CONTEXT, _CONTEXT + 1) for number in wanted}
    wanted.update(filter(source.__contains__, near))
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


@cache
def _marks_cell(*marks: caveats.Mark) -> Cell:
    return Styled(caveats.symbols(marks), "yellow")


def _ran_unhit(row: Line) -> bool:
    return row.hits == 0 and bool(row.instructions or row.total_ns)


def _figures(
    profile: FrozenProfile, lines: Sequence[Line], whole: int, sort: str | None = None
) -> list[Column[_Listed]]:
    recording, precision = profile.recording, profile.precision
    columns, own_ns = [], sum(row.self_ns or 0 for row in lines)
    share: Column[_Listed] = share_column(
        "self" if recording.has_times else "hits",
        whole,
        lambda row: (row.measured and line_weight(row.measured)) or None,
        lambda row: precision.of_line(row.measured) if row.measured and recording.has_times else 0,
    )
    if recording.options.lines and recording.has_counts:
        hits = _of_line(
            lambda row: units.count(row.hits, row.function_id in profile.estimated or _ran_unhit(row))
        )
        columns.append(Column("Hits", hits, meaning=UNHIT * any(map(_ran_unhit, merged(profile, lines)))))
    if recording.has_instructions:
        rank = 4 if recording.has_times and sort != "instructions" else 0
        cell = _of_line(lambda row: units.count(row.instructions, row.function_id in profile.estimated))
        columns.append(Column("Instructions", cell, rank=rank))
    if not recording.has_times:
        return [*columns, share]
    marks = _of_line(lambda row: _marks_cell(*caveats.line_marks(profile, row)))
    own = _of_line(lambda row: units.duration(row.self_ns and busy_ns(row), precision.of_line(row)))
    columns += [Column("CPU" if recording.has_waits else "Self", own), Column("", marks), share]
    if sort == "total" or is_notable(sum(row.total_ns or 0 for row in lines) - own_ns, own_ns):
        total = _of_line(lambda row: units.duration(row.total_ns, precision.of_line_total(row)))
        columns.append(Column("Total", total, rank=int(sort != "total")))
    if is_notable(sum(row.wait_ns or 0 for row in lines), own_ns):
        waiting = _of_line(lambda row: units.duration(row.wait_ns, precision.of_wait(row.wait_ns)))
        columns.append(Column("Off CPU", waiting, rank=2))
    return columns
