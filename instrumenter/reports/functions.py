"""`instrument report`: functions, by their own time."""

from collections.abc import Sequence
from functools import partial

from instrumenter.errors import ProfileError
from instrumenter.profile import figures
from instrumenter.profile.figures import OF_FUNCTIONS, asleep_ns, busy_ns, is_notable, main_figure
from instrumenter.profile.own_time import charged_to_own_code
from instrumenter.profile.precision import is_partly_timed
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function
from instrumenter.reports import advice, caveats, inlined, libraries, units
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
)
from instrumenter.reports.shares import share_column
from instrumenter.store.history import History

_ROWS = 30
_WAITERS = 5
SORTS = (*OF_FUNCTIONS, "name")


def rows(profile: FrozenProfile, question: Question, own: bool = False) -> Sequence[Function]:
    return question.first(ranked(profile, question, own))


def page(profile: FrozenProfile, question: Question, own: bool = False) -> Page:
    functions = ranked(profile, question, own)
    ran = [row for row in functions if row.has_run]
    is_all = question.sort or question.limit == 0
    shown = question.first(ran if is_all else worth_a_row(profile, ran), _ROWS)
    blocks: Page = [title(profile), *caveats.status(profile), BLANK]
    blocks += tables(profile, functions, shown, question.sort)
    blocks += libraries.behind_hot_functions(profile, functions, question.thread)
    blocks += left_out(len(shown), len(ran), "function")
    if idle := sum(row.calls == 0 and not row.has_run for row in functions):
        when = "Not called in this part" if profile.period or question.thread else "Never called"
        blocks.append(note(f"{when}: {units.counted(idle, 'hooked function')}."))
    if profile.unprobed:
        why = advice.command(profile, "skipped")
        blocks.append(
            note(f"Not measured: {units.counted(len(profile.unprobed), 'function')}; `{why}` says why.")
        )
    if not ran and profile.run.status == "interrupted" and History(profile.path).earlier():
        blocks.append(note(f"`{advice.command(profile, 'runs')}` lists the profiles from before this run."))
    if own:
        blocks.append(
            note("Time in libraries and runtimes is charged to the nearest caller in your own code.")
        )
    blocks += [*caveats.waiting(profile, question.thread), *caveats.notices(profile)]
    if profile.recording.clock == "sample":
        blocks += advice.next_step(profile, functions)
    return blocks


def ranked(profile: FrozenProfile, question: Question, own: bool = False) -> list[Function]:
    functions = charged_to_own_code(profile, question.thread) if own else profile.functions(question.thread)
    if question.sort == "name":
        return sorted(functions, key=lambda row: row.name.lower())
    figure = question.sort or main_figure(profile.recording)
    if question.sort and any(row.has_run for row in functions) and not _is_measured(figure, functions):
        remedy = "record with --lines" if figure == "instructions" else "choose another --sort"
        clock = profile.recording.clock
        raise ProfileError(f"cannot sort by {figure}: this run (clock {clock}) did not measure it; {remedy}")
    return figures.ranked(functions, figure)


def _is_measured(figure: str, functions: Sequence[Function]) -> bool:
    return any(OF_FUNCTIONS[figure](row) is not None for row in functions)


def worth_a_row(profile: FrozenProfile, functions: Sequence[Function]) -> list[Function]:
    """Less the library functions that samples have only seen further up the stack, such as _start."""
    return [
        row
        for row in functions
        if row.all_calls or row.self_ns or (row.has_run and profile.traits[row.id].own)
    ]


def title(profile: FrozenProfile) -> Paragraph:
    run = profile.run
    facts = [
        run.label,
        units.duration(run.wall_ns) if run.wall_ns else None,
        "sampled" if run.clock == "sample" else f"clock {run.clock}",
        f"exit status {run.exit_code}" if run.exit_code else None,
    ]
    return heading(f"{run.command}  ({', '.join(filter(None, facts))})")


def tables(
    profile: FrozenProfile, functions: Sequence[Function], shown: Sequence[Function], sort: str | None = None
) -> Page:
    """The rows in `shown`, as shares of all the functions, with what their marks mean."""
    if functions and not shown and all(row.id in profile.unprobed for row in functions):
        return [Paragraph("None of the selected functions was measured.")]
    if not shown:
        counted = profile.recording.has_counts
        return [Paragraph("None of the hooked functions was called." if counted else "No sample was taken.")]
    main = main_figure(profile.recording)
    marks = {row.id: caveats.function_marks(profile, row) for row in shown}
    identity: list[Column[Function]] = [
        Column("Function", lambda row: profile.label(row.id) if row.id else row.name, "name"),
        Column("Source", lambda row: Styled(_place(profile, row), "dim"), "name", rank=2),
    ]
    columns = _with_share(profile, main, functions)
    columns.insert(1, Column("", lambda row: Styled(caveats.symbols(marks[row.id]), "yellow")))
    whole_ns = sum(map(busy_ns, functions))
    # A moment's wait in a brief function is not worth a column.
    waiters = [row for row in functions if is_notable(asleep_ns(row), max(row.self_ns or 0, whole_ns // 5))]
    lacking = caveats.lacking_processors(functions)
    ranks = {"wait": 1} if {row.id for row in waiters} & {row.id for row in shown} else {}
    ranks |= {"ready": 1} if lacking else {}
    ranks |= {"total": 0, "calls": 0, "instructions": 5, "p50": 6, "max": 4, sort or main: 0}
    columns += [
        _column(profile, name, rank)
        for name, rank in ranks.items()
        if name in OF_FUNCTIONS and name != main and _is_measured(name, shown)
    ]
    if not profile.period and any(row.calls and is_partly_timed(row) for row in shown):
        meaning = "Of calls: those that were timed, and so lie behind Median and Max."
        columns.append(Column("Of calls", _timed_calls, rank=5, meaning=meaning))
    blocks: Page = [Table([*columns, *identity], shown)]
    if main == "cpu" and waiters and sort is None:
        waiters.sort(key=lambda row: -(asleep_ns(row) or 0))
        blocks += [BLANK, Table([*_with_share(profile, "wait", functions), *identity], waiters[:_WAITERS])]
    legend = caveats.legend(profile, (mark for row_marks in marks.values() for mark in row_marks))
    return [
        *blocks,
        BLANK,
        *legend,
        *inlined.doubts(shown),
        *caveats.divided_calls(profile) * any(row.max_ns for row in shown),
        *lacking,
        *caveats.idleness(profile, functions),
        *caveats.few_samples(profile, sum(row.self_ns or 0 for row in functions)),
    ]


def _timed_calls(row: Function) -> Styled:
    """Those that lie behind the median and the maximum."""
    if row.inlined_calls and not row.calls:
        return Styled(units.count(None), "dim")
    return Styled(units.count(row.timed_calls) if is_partly_timed(row) else "all", "dim")


def _error_ns(profile: FrozenProfile, name: str, row: Function) -> float:
    precision = profile.precision
    if name in ("self", "cpu"):
        return precision.of_self(row)
    if name == "total":
        return precision.of_total(row, row.total_ns, row.all_calls)
    if name in ("wait", "ready", "idle"):
        return precision.of_wait(OF_FUNCTIONS[name](row))
    return precision.of_one_call if name in ("min", "p50", "p99", "max") else 0


def column_title(figure: str) -> str:
    return {"cpu": "CPU", "p50": "Median", "p99": "p99", "wait": "Waiting"}.get(figure, figure.capitalize())


def _column(profile: FrozenProfile, name: str, rank: int = 0) -> Column[Function]:
    title = column_title(name)
    if name == "calls":
        return Column(title, lambda row: units.count(row.all_calls, row.inlined_calls_in_doubt), rank=rank)
    if name == "instructions":
        return Column(
            title, lambda row: units.count(row.instructions, row.id in profile.estimated), rank=rank
        )

    def cell(row: Function) -> str:
        text = units.duration(OF_FUNCTIONS[name](row), _error_ns(profile, name, row))
        if (
            name in ("p50", "p99", "max")
            and row.max_ns
            and caveats.Mark.CUT in caveats.lasting_marks(profile, row)
        ):
            return f">={text}"
        return (
            f">={units.duration(row.max_ns)}"
            if name == "max" and row.max_ns and is_partly_timed(row)
            else text
        )

    return Column(title, cell, rank=rank)


def _with_share(profile: FrozenProfile, name: str, functions: Sequence[Function]) -> list[Column[Function]]:
    whole, error_ns = figures.whole(functions, name), partial(_error_ns, profile, name)
    return [_column(profile, name), share_column(name, whole, OF_FUNCTIONS[name], error_ns)]


def _place(profile: FrozenProfile, row: Function) -> str:
    return profile.labels.place(row.file, row.line) or row.module or ""
