"""`instrument diff`: what is slower or faster."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from instrumenter.comparison.model import Comparison, FunctionChange, LineChange, Side, TotalChange
from instrumenter.profile.labels import Labels
from instrumenter.reports import inlined, units
from instrumenter.reports.page import (
    BLANK,
    Column,
    Page,
    Paragraph,
    Question,
    Styled,
    Table,
    heading,
    left_out,
    note,
    warning,
)

Change = TypeVar("Change", bound=FunctionChange | LineChange)

_ROWS = 20
_SMALLEST_SHARE = 0.005
_WITHIN_NOISE = "within noise"
_STYLES = {
    "slower": "bold red",
    "faster": "bold green",
    "more calls": "red",
    "fewer calls": "green",
    "more work": "red",
    "less work": "green",
    "unclear": "yellow",
    "same": "dim",
    "not measured": "dim",
}


def page(comparison: Comparison, question: Question) -> Page:
    shown = _shown(comparison, comparison.functions, question)
    rest = left_out(len(shown), len(comparison.functions), "function")
    table = Table(function_columns(comparison, shown), shown)
    return [*preamble(comparison), BLANK, table, *rest, BLANK, *conclusion(comparison, lines=False)]


def line_page(comparison: Comparison, question: Question) -> Page:
    shown = _shown(comparison, comparison.lines, question)
    table, rest = (
        Table(line_columns(comparison, shown), shown),
        left_out(len(shown), len(comparison.lines), "line"),
    )
    return [*preamble(comparison), BLANK, table, *rest, BLANK, *conclusion(comparison, lines=True)]


def _shown(comparison: Comparison, rows: Sequence[Change], question: Question) -> Sequence[Change]:
    """By default without the rows that have next to no time and nothing to tell."""
    telling = [row for row in rows if row.work not in ("same", None) or not _is_tiny(comparison, row)]
    return question.first(telling if telling and question.limit is None else rows, _ROWS)


def _is_tiny(comparison: Comparison, row: FunctionChange | LineChange) -> bool:
    least_ns = _SMALLEST_SHARE * comparison.total.before if comparison.total else 0
    return row.verdict == "same" and max(row.before or 0, row.after or 0) < least_ns


def function_columns(comparison: Comparison, shown: Sequence[FunctionChange]) -> list[Column[FunctionChange]]:
    labels = Labels(comparison.functions)
    columns: list[Column[FunctionChange]] = _figures(comparison)
    if comparison.total:
        columns.append(Column("Noise", lambda row: Styled(units.duration(row.noise_ns), "dim"), rank=3))
        columns.append(Column("Work", _work))
    if any(row.calls_before or row.calls_after for row in comparison.functions):
        in_doubt = any(row.calls_in_doubt_before or row.calls_in_doubt_after for row in shown)
        rank = 2 * (comparison.figure != "calls")
        columns.append(Column("Calls", _calls, rank=rank, meaning=inlined.DOUBT * in_doubt))
    return [*columns, Column("Function", labels.function, "name")]


def line_columns(comparison: Comparison, shown: Sequence[LineChange]) -> list[Column[LineChange]]:
    labels = Labels(comparison.functions, [row.file for row in comparison.lines])

    def place(row: LineChange) -> str:
        has_moved = row.line_after and row.line_before not in (None, row.line_after)
        return labels.place(row.file, row.line_after or row.line_before) + f" (was {row.line_before})" * bool(
            has_moved
        )

    def hits(row: LineChange) -> str:
        return _counts(units.count(row.hits_before), units.count(row.hits_after))

    are_distinct = len({*map(place, shown)}) == len(shown)
    columns: list[Column[LineChange]] = _figures(comparison)
    if comparison.total:
        columns.append(Column("Work", _work, rank=1))
    if any(row.hits_before or row.hits_after for row in comparison.lines):
        columns.append(Column("Hits", hits, rank=3 * (comparison.figure != "calls")))
    return [
        *columns,
        Column("Line", place, "name"),
        Column(
            "Function", lambda row: labels.short(row.function), "name", rank=int(are_distinct), comfortable=20
        ),
        Column(
            "Source",
            lambda row: (row.source_after or row.source_before or "").expandtabs(1).strip(),
            "prose",
            rank=2,
        ),
    ]


def _figures(comparison: Comparison) -> list[Column[Change]]:
    columns: list[Column[Change]] = [Column("Verdict", _verdict, "path")]
    if comparison.figure == "calls":
        return columns
    title = {"cpu": "CPU before", "self": "Self before"}.get(comparison.figure, "Instructions")
    spelled = units.duration if comparison.total else units.count

    def change(row: Change) -> str:
        """The ratio of two tiny times says nothing."""
        return "" if _is_tiny(comparison, row) else _change(row.before, row.after)

    return [
        *columns,
        Column("Change", change),
        Column(title, lambda row: spelled(row.before)),
        Column("After", lambda row: spelled(row.after)),
    ]


def preamble(comparison: Comparison) -> list[Paragraph]:
    return [
        _side("Before", comparison.before),
        _side("After ", comparison.after),
        *map(warning, comparison.warnings),
    ]


def conclusion(comparison: Comparison, *, lines: bool) -> list[Paragraph]:
    rows, noun = (comparison.lines, "line") if lines else (comparison.functions, "function")
    verdicts = Counter(row.verdict for row in rows if row.verdict != "same")
    blocks = []
    if unknown := verdicts.pop("not measured", 0):
        blocks.append(note(f"Not measured in one run or both: {units.counted(unknown, noun)}."))
    findings = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    findings = findings.replace("calls", "hits") if lines else findings
    nothing = f"No {noun} changed beyond the noise." if comparison.total else f"No {noun}'s count changed."
    blocks.append(heading(f"{noun.capitalize()}s: {findings}." if findings else nothing))
    if comparison.total:
        blocks.append(_total(comparison.total))
    if comparison.instructions:
        before, after = comparison.instructions
        change = f" ({_change(before, after)})" * bool(before and after and before != after)
        blocks.append(heading(f"Instructions: {_counts(units.count(before), units.count(after))}{change}."))
        blocks.append(
            note("Instructions are those of the selected code. They see no library code, and no cache miss.")
        )
    return blocks + (_advice(comparison, "unclear" in verdicts) if comparison.total else [])


def _side(title: str, side: Side) -> Paragraph:
    run = side.run
    facts = [
        run.label,
        run.command,
        not side.phase and run.wall_ns and f"wall {units.duration(run.wall_ns)}",
        units.counted(side.runs, "run"),
    ]
    phase = f", phase {side.phase}" * bool(side.phase)
    return Paragraph(f"{title}  {side.path}{phase}: {', '.join(str(fact) for fact in facts if fact)}")


def _total(total: TotalChange) -> Paragraph:
    times = f"{units.duration(total.before)} -> {units.duration(total.after)}"
    change = f" ({_change(total.before, total.after)})" * bool(total.before and total.after)
    style = "bold" if total.verdict == "same" else _STYLES[total.verdict]
    return Paragraph(
        f"In total: {times}{change}, {_WITHIN_NOISE if total.verdict == 'same' else total.verdict}.", style
    )


def _advice(comparison: Comparison, unclear: bool) -> list[Paragraph]:
    notes = []
    if any(row.figure == "waiting" for row in comparison.functions):
        notes.append(
            note("(wait): the figures are the function's waiting, which changed more than its CPU time.")
        )
    if unclear:
        more = "more runs" if comparison.instructions else "--lines, which counts instructions, or more runs"
        notes.append(note(f"Unclear: a busy machine would explain it too. Record with {more}."))
    if min(comparison.before.runs, comparison.after.runs) == 1:
        notes.append(note("The noise of a single run is a guess; record both with --repeat 5 to measure it."))
    return notes


def _change(before: int | None, after: int | None) -> str:
    if not before or not after or before == after:
        return ""
    if after >= 2 * before:
        return f"{after / before:,.1f}x more"
    return f"{before / after:,.1f}x less" if before >= 2 * after else f"{after / before - 1:+.1%}"


def _verdict(row: FunctionChange | LineChange) -> Styled:
    """Only counts are ever exactly the same."""
    is_timed = row.self_ns_before is not None or row.self_ns_after is not None
    words = _WITHIN_NOISE if row.verdict == "same" and is_timed else row.verdict
    words = words if isinstance(row, FunctionChange) else words.replace("calls", "hits")
    is_wait = isinstance(row, FunctionChange) and row.figure == "waiting"
    return Styled(words + " (wait)" * is_wait, _STYLES.get(row.verdict, ""))


def _work(row: FunctionChange | LineChange) -> Styled:
    """By how much the count changed that tells of it."""
    if row.work not in ("more", "less"):
        return Styled(row.work or "", "dim" if row.work == "same" else "")
    counts = [(row.instructions_before or 0, row.instructions_after or 0)]
    counts += [(row.calls_before or 0, row.calls_after or 0)] if isinstance(row, FunctionChange) else []
    for (before, after), unit in zip(counts, ("", " calls"), strict=False):
        if before and after and before != after and (after > before) == (row.work == "more"):
            return Styled(_change(before, after) + unit, "")
    return Styled(row.work, "")


def _calls(row: FunctionChange) -> str:
    return _counts(
        units.count(row.calls_before, row.calls_in_doubt_before),
        units.count(row.calls_after, row.calls_in_doubt_after),
    )


def _counts(before: str, after: str) -> str:
    return after if before == after else f"{before} -> {after}"
