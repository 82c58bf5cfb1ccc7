"""`instrument tree`: the call tree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from instrumenter.errors import ProfileError
from instrumenter.profile import figures
from instrumenter.profile.branches import Branch, Forest
from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, TreeNode
from instrumenter.reports import advice, caveats, inlined, units
from instrumenter.reports.functions import column_title
from instrumenter.reports.page import BLANK, Column, Page, Paragraph, Question, Table, note
from instrumenter.reports.shares import share_column

_ROWS = 50
_NOTHING = "No such call was seen to run."
_DEEPEST_INDENT = 8
# Otherwise the hottest function's way up to main would take all the rows.
_BOTTOM_UP_LEVELS = 4


class CallerRow(NamedTuple):
    """Of the bottom-up tree. Its figures are those of the function at depth 0, when called along this
    path."""

    depth: int
    function: str
    calls: int | None
    self_ns: int
    total_ns: int
    self_cpu_ns: int
    total_cpu_ns: int
    function_id: int


def rows(
    profile: FrozenProfile, question: Question, depth: int | None, bottom_up: bool
) -> Sequence[TreeNode | CallerRow]:
    """Depth first. From the top down, each thread is apart, as in the view."""
    branches, _ = _grow(profile, question, question.limit or 0, depth, bottom_up, merge=False)
    if not bottom_up:
        return [row.nodes[0] for row in branches]
    return [
        CallerRow(row.depth, row.nodes[0].function, *(getattr(row, name) for name in CallerRow._fields[2:]))
        for row in branches
    ]


def page(profile: FrozenProfile, question: Question, depth: int | None, bottom_up: bool) -> Page:
    limit = _ROWS if question.limit is None else question.limit
    branches, hidden = _grow(profile, question, limit, depth, bottom_up, merge=True)
    if has_trunk := bool(limit and not bottom_up and question.target is None and not depth):
        grown, branches = len(branches), _without_start_up(profile, branches)
        has_trunk = len(branches) < grown
    functions = {row.id: row for row in profile.functions(question.thread)}
    title = "Function, then its callers" if bottom_up else "Function"
    columns = [
        *_columns(profile, branches, functions, bottom_up),
        Column(title, partial(_label, profile), "name"),
    ]
    blocks: Page = [*caveats.status(profile), Table(columns, branches) if branches else Paragraph(_NOTHING)]
    notes = caveats.waiting(profile, question.thread)
    if question.target is not None:
        ids = find_functions(profile.database, question.target)
        notes += caveats.not_measured(profile, ids) + ([] if branches else caveats.not_selected(profile, ids))
    notes += inlined.doubts(functions.get(row.counted_id) for row in branches if row.calls is not None)
    notes += [note("The runtime's start-up functions are left out; --limit 0 shows them.")] * has_trunk
    if bottom_up and branches:
        notes.append(
            note("A caller's figures are those of the function at the top, when called by that path.")
        )
    if hidden or any(branch.hidden for branch in branches):
        notes.append(note("(+N): branches that are left out. Name a function, or use --depth or --limit 0."))
    if (threads := len({node.thread for row in branches for node in row.nodes})) > 1:
        notes.append(note(f"{threads:,} threads are summed; --thread shows one."))
    return [*blocks, BLANK, *notes] if notes else blocks


def _without_start_up(profile: FrozenProfile, branches: Sequence[Branch]) -> list[Branch]:
    """Samples see the frames that every thread begins with. They only pass the time on."""
    kept, skipped = [], 0
    for row in branches:
        skipped *= bool(row.depth)
        traits = profile.traits[row.function_id]
        is_start_up = row.depth == skipped and len(row.children) == 1 and not row.self_ns and not row.calls
        if is_start_up and not (traits.own and traits.file):
            skipped += 1
        else:
            kept.append(replace(row, depth=row.depth - skipped))
    return kept


def _columns(
    profile: FrozenProfile, branches: Sequence[Branch], functions: Mapping[int, Function], bottom_up: bool
) -> list[Column[Branch]]:
    precision, main = profile.precision, figures.main_figure(profile.recording)
    whole = figures.whole(functions.values(), main)

    def total_error(row: Branch, ns: int) -> float:
        return precision.of_total(functions.get(row.counted_id), ns, row.calls)

    def own_error(row: Branch) -> float:
        return precision.of_part(functions.get(row.counted_id), row.self_cpu_ns, row.calls)

    def off_cpu(row: Branch) -> str:
        return units.duration(ns := max(0, row.total_ns - row.total_cpu_ns), precision.of_wait(ns))

    def calls(row: Branch) -> str:
        function = functions.get(row.counted_id)
        return units.count(row.calls, function and function.inlined_calls_in_doubt)

    total: list[Column[Branch]] = [
        Column(
            "Total CPU" if main == "cpu" else "Total",
            lambda row: units.duration(row.total_cpu_ns, total_error(row, row.total_cpu_ns)),
        ),
        share_column(
            main, whole, lambda row: row.total_cpu_ns, lambda row: total_error(row, row.total_cpu_ns)
        ),
    ]
    own = Column[Branch](column_title(main), lambda row: units.duration(row.self_cpu_ns, own_error(row)))
    columns = [*total, own]
    if bottom_up:
        columns = [
            own,
            share_column(main, whole, lambda row: row.self_cpu_ns, own_error),
            total[0],
            replace(total[1], rank=4),
        ]
    tops = [row for row in branches if not row.depth]
    if figures.is_notable(
        sum(row.total_ns - row.total_cpu_ns for row in tops), sum(row.total_ns for row in tops)
    ):
        columns.append(Column("Off CPU", off_cpu, rank=2))
    if any(row.calls is not None for row in branches):
        columns.append(Column("Calls", calls))
    return columns


def _grow(
    profile: FrozenProfile, question: Question, limit: int, depth: int | None, bottom_up: bool, *, merge: bool
) -> tuple[list[Branch], int]:
    if not profile.recording.has_times:
        raise ProfileError(
            "--clock none records counts alone, without stacks or times; "
            f"record those with `{advice.recording_command(profile, '--clock', 'auto')}`"
        )
    forest = Forest(profile.call_tree(question.thread))
    ids = None if question.target is None else find_functions(profile.database, question.target)
    if not bottom_up:
        return forest.top_down(ids, limit, depth, merge=merge)
    counted = [] if profile.recording.from_samples else profile.functions(question.thread)
    depth = depth or (None if ids or not limit else _BOTTOM_UP_LEVELS)
    return forest.bottom_up(ids, limit, depth, {row.id: row.all_calls for row in counted})


def _label(profile: FrozenProfile, branch: Branch) -> str:
    """Beyond the deepest indent, each level has its number."""
    indent = "  " * min(branch.depth, _DEEPEST_INDENT)
    level = f"[{branch.depth}] " if branch.depth > _DEEPEST_INDENT else ""
    name = inlined.labelled(profile.label(branch.function_id), all(node.inlined for node in branch.nodes))
    return f"{indent}{level}{name}" + (f" (+{branch.hidden})" if branch.hidden else "")
