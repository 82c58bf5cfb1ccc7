"""`instrument callers`: who calls a function from where, and what it calls."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Caller, Function
from instrumenter.reports import caveats, units
from instrumenter.reports.page import BLANK, Column, Page, Question, Share, Table, heading, left_out, note

_ROWS = 20
_FUNCTIONS = 10
SORTS = ("total", "calls")


def rows(profile: FrozenProfile, question: Question) -> Sequence[Caller]:
    """The calls to the function, then those from it."""
    ids, edges = _select(profile, question)
    return question.first(sorted(edges, key=lambda edge: edge.callee_id not in ids))


def page(profile: FrozenProfile, question: Question) -> Page:
    ids, edges = _select(profile, question)
    functions = {row.id: row for row in profile.functions(question.thread)}
    ordered = [*filter(ids.__contains__, functions), *sorted(ids - functions.keys())]
    shown = ordered if question.limit == 0 else ordered[:_FUNCTIONS]
    blocks: Page = [*caveats.status(profile)]
    for id in shown:
        function = functions.get(id)
        blocks += [heading(profile.traits[id].signature), note(_totals(profile, function)), BLANK]
        blocks += caveats.not_measured(profile, [id])
        incoming = [edge for edge in edges if edge.callee_id == id]
        outgoing = [edge for edge in edges if edge.caller_id == id]
        whole = function.total_ns if function else None
        table = partial(_table, profile, question, functions, whole)
        blocks += table("Called by", incoming, lambda edge: edge.caller)
        blocks += table("Calls to", outgoing, lambda edge: edge.callee)
        marks = caveats.function_marks(profile, function) if function else []
        blocks += caveats.legend(mark for mark in marks if mark != caveats.Mark.UNPROBED)
    return [*blocks, *left_out(len(shown), len(ordered), "function")]


def _select(profile: FrozenProfile, question: Question) -> tuple[set[int], list[Caller]]:
    ids = find_functions(profile.database, question.target or "")
    edges = profile.callers_of(ids, question.thread)
    edges.sort(key=lambda edge: (-(edge.total_ns or 0) * (question.sort != "calls"), -(edge.calls or 0)))
    return ids, edges


def _totals(profile: FrozenProfile, function: Function | None) -> str:
    if function is None:
        return "Not hooked: known only as a caller."
    total_error = profile.precision.of_total(function, function.total_ns, function.calls)
    self_error = profile.precision.of_self(function)
    facts = [
        units.place(function.filename, function.line),
        "" if function.calls is None else units.counted(function.calls, "call"),
        "" if function.total_ns is None else f"total {units.duration(function.total_ns, total_error)}",
        "" if function.self_ns is None else f"self {units.duration(function.self_ns, self_error)}",
    ]
    return ", ".join(filter(None, facts))


def _table(
    profile: FrozenProfile,
    question: Question,
    functions: Mapping[int, Function],
    total_ns: int | None,
    title: str,
    edges: Sequence[Caller],
    name: Callable[[Caller], str],
) -> Page:
    if not edges:
        return []
    whole = total_ns or sum(edge.total_ns or 0 for edge in edges)

    def error(edge: Caller) -> float:
        return profile.precision.of_total(functions.get(edge.callee_id), edge.total_ns, edge.calls)

    columns: list[Column[Caller]] = []
    if profile.recording.has_times:
        columns += [
            Column("Total", lambda edge: units.duration(edge.total_ns, error(edge))),
            Column(
                "", lambda edge: Share(units.share(edge.total_ns, whole), error(edge) / max(whole, 1)), rank=1
            ),
        ]
    if profile.recording.has_counts:
        columns.append(Column("Calls", lambda edge: units.count(edge.calls)))
    columns += [Column(title, name, "name"), Column("At", lambda e: units.place(e.filename, e.line), "name")]
    shown = question.first(edges, _ROWS)
    return [Table(columns, shown), *left_out(len(shown), len(edges), "call site"), BLANK]
