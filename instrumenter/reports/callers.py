"""`instrument callers`: who calls a function from where, and what it calls."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function
from instrumenter.reports import caveats, inlined, units
from instrumenter.reports.page import BLANK, Column, Page, Paragraph, Question, Table, heading, left_out, note
from instrumenter.reports.shares import share_column

_ROWS = 20
_NOTABLE_SHARE = 0.05
_FUNCTIONS = 10
SORTS = ("total", "calls")


class Edge(NamedTuple):
    """A row of the view `callers`, or of `library_calls`."""

    caller: str
    callee: str
    filename: str | None
    line: int | None
    calls: int | None
    total_ns: int | None
    caller_id: int
    callee_id: int
    library: int


def rows(profile: FrozenProfile, question: Question) -> Sequence[Edge]:
    """The calls to the function, then those from it."""
    ids, edges = _select(profile, question)
    return question.first(sorted(edges, key=lambda edge: edge.callee_id not in ids))


def page(profile: FrozenProfile, question: Question) -> Page:
    ids, edges = _select(profile, question)
    functions = {row.id: row for row in profile.functions(question.thread)}
    ordered = [*filter(ids.__contains__, functions), *sorted(ids - functions.keys())]
    shown = ordered if question.limit == 0 else ordered[:_FUNCTIONS]
    blocks: Page = [*caveats.status(profile)]
    counted = set(shown)  # the functions whose counts are on the page
    for id in shown:
        function = functions.get(id)
        incoming = [edge for edge in edges if edge.callee_id == id]
        outgoing = [edge for edge in edges if edge.caller_id == id]
        counted.update(edge.callee_id for edge in question.first(outgoing, _ROWS))
        title = inlined.labelled(profile.title(id), id in profile.only_inlined)
        totals = _totals(profile, function) if function else _unhooked_totals(profile, incoming)
        blocks += [heading(title), note(totals), BLANK, *caveats.not_measured(profile, [id])]
        whole = function.total_ns if function else None
        table = partial(_table, profile, question, functions, whole)
        blocks += table("Called by", incoming, partial(_caller, profile))
        blocks += table("Calls to", outgoing, partial(_callee, profile))
        if function:
            blocks += [*_about_callbacks(function, outgoing), *caveats.of_one_function(profile, function)]
    return [
        *blocks,
        *inlined.doubts(map(functions.get, counted)),
        *left_out(len(shown), len(ordered), "function"),
    ]


def _about_callbacks(function: Function, outgoing: Sequence[Edge]) -> list[Paragraph]:
    library_ns = sum(edge.total_ns or 0 for edge in outgoing if edge.library)
    is_notable = library_ns - (function.library_ns or 0) > _NOTABLE_SHARE * (function.total_ns or 0) > 0
    return [note("A library call's total includes your functions that ran within it.")] * is_notable


def _select(profile: FrozenProfile, question: Question) -> tuple[set[int], list[Edge]]:
    ids = find_functions(profile.database, question.target or "", measured_first=False)
    edges = [Edge(*row, library=0) for row in profile.callers_of(ids, question.thread)]
    edges += [
        Edge(
            row.caller,
            row.callee,
            row.filename,
            row.line,
            row.calls,
            row.total_ns,
            row.caller_id,
            row.callee_id,
            1,
        )
        for row in profile.library_calls_of(ids, question.thread)
    ]
    edges.sort(key=lambda edge: (-(edge.total_ns or 0) * (question.sort != "calls"), -(edge.calls or 0)))
    return ids, edges


def _caller(profile: FrozenProfile, edge: Edge) -> str:
    return inlined.labelled(profile.label(edge.caller_id), edge.caller_id in profile.only_inlined)


def _callee(profile: FrozenProfile, edge: Edge) -> str:
    if edge.library:
        return f"{profile.label(edge.callee_id)} (library)"
    return inlined.labelled(profile.label(edge.callee_id), edge.callee_id in profile.only_inlined)


def _unhooked_totals(profile: FrozenProfile, incoming: Sequence[Edge]) -> str:
    if not incoming:
        return "Not hooked: known only as a caller."
    calls, ns = sum(edge.calls or 0 for edge in incoming), sum(edge.total_ns or 0 for edge in incoming)
    facts = [units.counted(calls, "call")] * profile.recording.has_counts
    facts += [f"total {units.duration(ns, profile.precision.of_sampled(ns))}"] * profile.recording.has_times
    return f"Not hooked. From selected code: {', '.join(facts)}"


def _totals(profile: FrozenProfile, function: Function) -> str:
    total_error = profile.precision.of_total(function, function.total_ns, function.all_calls)
    self_error = profile.precision.of_self(function)
    facts = [
        units.place(profile.filename(function.id, function.filename), function.line),
        inlined.calls_in_words(function),
        "" if function.total_ns is None else f"total {units.duration(function.total_ns, total_error)}",
        "" if function.self_ns is None else f"self {units.duration(function.self_ns, self_error)}",
    ]
    if ns := function.library_ns:
        facts.append(f"of which {units.duration(ns, profile.precision.of_sampled(ns))} in library calls")
    if function.instructions:
        facts.append(units.counted(function.instructions, "instruction", function.id in profile.estimated))
    return ", ".join(filter(None, facts))


def _table(
    profile: FrozenProfile,
    question: Question,
    functions: Mapping[int, Function],
    total_ns: int | None,
    title: str,
    edges: Sequence[Edge],
    name: Callable[[Edge], str],
) -> Page:
    if not edges:
        return []
    whole = total_ns or sum(edge.total_ns or 0 for edge in edges)

    def calls(edge: Edge) -> str:
        callee = functions.get(edge.callee_id)
        return units.count(edge.calls, callee and callee.inlined_calls_in_doubt)

    def error(edge: Edge) -> float:
        if edge.library:
            return profile.precision.of_sampled(edge.total_ns)
        return profile.precision.of_total(functions.get(edge.callee_id), edge.total_ns, edge.calls)

    columns: list[Column[Edge]] = []
    if profile.recording.has_times:
        columns += [
            Column("Total", lambda edge: units.duration(edge.total_ns, error(edge))),
            # The time of a recursive call is already part of the call around it.
            share_column("total", whole, lambda e: None if e.caller_id == e.callee_id else e.total_ns, error),
        ]
    if profile.recording.has_counts:
        columns.append(Column("Calls", calls))
    at = Column[Edge]("At", lambda e: units.place(profile.filename(e.caller_id, e.filename), e.line), "name")
    columns += [Column(title, name, "name"), at]
    shown = question.first(edges, _ROWS)
    return [Table(columns, shown), *left_out(len(shown), len(edges), "call site"), BLANK]
