"""What the page knows of a profile."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from instrumenter.comparison.model import Comparison
from instrumenter.exports import spans, stacks
from instrumenter.exports.html.changes import changes
from instrumenter.exports.html.columns import Json, columns
from instrumenter.exports.html.periods import periods
from instrumenter.exports.stored import Edge, read
from instrumenter.exports.symbols import ExportedFunction, thread_title
from instrumenter.profile.database import query
from instrumenter.profile.figures import main_figure
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, Skipped, ThreadFunction
from instrumenter.profile.short_names import ShortNames, briefer, last_scope
from instrumenter.profile.slow_calls import KEPT
from instrumenter.profile.threads import FIGURES
from instrumenter.reports import advice, caveats, inlined, listing
from instrumenter.reports.text import printable, printable_lines

# As many as a run stores by default.
MOST_SPANS = 500_000
_LONGEST_IN_ROWS = 32


class _File(NamedTuple):
    id: int
    path: str


class _Line(NamedTuple):
    """On one thread, or with thread 0 on all."""

    thread: int
    function_id: int
    file_id: int
    line: int
    hits: int | None
    instructions: int | None
    self_ns: int | None
    total_ns: int | None
    wait_ns: int | None
    overhead_ns: int | None
    error_ns: int | None


class _Bucket(NamedTuple):
    function_id: int
    low_ns: int
    high_ns: int
    calls: int


class _SlowCall(NamedTuple):
    thread: int
    function_id: int
    start_ns: int | None
    duration_ns: int
    is_stretch: int


def contents(profile: FrozenProfile, comparison: Comparison | None) -> Json:
    functions, threads = profile.functions(), profile.threads()
    files = list(read(profile, _File, "files"))
    file_ids = {file.path: file.id for file in files}
    # Thread 0 stands for all, whose figures are the views'.
    figures = [
        ThreadFunction._make([0, row.id, *(getattr(row, name) for name in FIGURES)]) for row in functions
    ]
    lines = [
        _Line._make(
            [0, row.function_id, file_ids[row.file], *(getattr(row, name) for name in _Line._fields[3:])]
        )
        for row in profile.lines()
    ]
    if len(threads) > 1:
        figures += profile.database.rows(ThreadFunction, query("thread_functions"), {"threads": None})
        lines += read(profile, _Line, "thread_lines")
    nodes = stacks.nodes(profile, None)
    places: dict[int | None, int] = {id: place for place, id in enumerate(nodes)}
    stored_calls = list(spans.spans(profile, most=MOST_SPANS))
    tables = {
        "figures": columns(ThreadFunction, figures),
        "nodes": _tree(nodes.values(), places),
        "edges": columns(Edge, read(profile, Edge, "edges"), without=["file"]),
        "library_edges": columns(Edge, read(profile, Edge, "library_edges"), without=["file"]),
        "lines": columns(_Line, lines),
        "buckets": columns(_Bucket, read(profile, _Bucket, "buckets")),
        "slowest": _slowest(profile, stored_calls),
        "spans": _timeline(stored_calls),
    }
    for table in tables.values():
        for column in table.keys() & {"function_id", "caller_id", "callee_id"}:
            table[column] = [profile.traits[id].id for id in table[column]]  # fails here, not in the browser
    return {
        **tables,
        **periods(profile, places),
        "run": _run(profile, functions),
        "threads": [{"id": row.id, "title": thread_title(row)} for row in threads],
        "files": [_file(profile, row) for row in files],
        "functions": _functions(profile, functions),
        "skipped": _skipped(profile),
        "changes": comparison and changes(comparison, file_ids),
    }


def _functions(profile: FrozenProfile, measured: Sequence[Function]) -> Json:
    """Rows show a long label more briefly, and in two parts, so that a narrow column can cut the scope."""
    rows = list(read(profile, ExportedFunction, "symbols"))
    table = columns(ExportedFunction, rows, without=["file", "filename"])
    labels = [printable(profile.label(row.id)) for row in rows]
    briefs = {label: briefer(label)[-1] if len(label) > _LONGEST_IN_ROWS else label for label in labels}
    uses = Counter(briefs.values())
    shown = [briefs[label] if uses[briefs[label]] == 1 else label for label in labels]
    marks = {row.id: caveats.symbols(caveats.lasting_marks(profile, row)) for row in measured}
    return {
        "whole_name": table.pop("name"),
        **table,
        "name": labels,
        "scope": [label[: last_scope(label)] for label in shown],
        "last": [label[last_scope(label) :] for label in shown],
        "marks": [marks.get(row.id, "") for row in rows],
    }


def _skipped(profile: FrozenProfile) -> Json:
    table = columns(Skipped, profile.skipped())
    return {**table, "label": [*map(ShortNames(table["name"]), table["name"])]}


def _slowest(profile: FrozenProfile, stored_calls: Sequence[spans.Span]) -> Json:
    calls = list(read(profile, _SlowCall, "slowest"))
    starts = {call.start_ns for call in calls}
    ends: dict[tuple[int, int, int | None], int] = {
        (span.thread, span.function_id, span.start_ns): span.end_ns
        for span in stored_calls
        if span.start_ns in starts
    }
    stored_ends = [ends.get((call.thread, call.function_id, call.start_ns)) for call in calls]
    return {
        **columns(_SlowCall, calls),
        "is_stored": [end_ns is not None for end_ns in stored_ends],
        # A duration is less than the time between a call's ends, by the probes' cost.
        "end_ns": [
            end_ns or (call.start_ns or 0) + call.duration_ns
            for call, end_ns in zip(calls, stored_ends, strict=True)
        ],
    }


def _run(profile: FrozenProfile, functions: Sequence[Function]) -> Json:
    run, recording = profile.run, profile.recording
    warnings = [
        *caveats.status(profile),
        *caveats.few_samples(profile, sum(row.self_ns or 0 for row in functions)),
        *caveats.lacking_processors(functions),
        *caveats.waiting(profile),
        *caveats.lacking_threads(profile, {row.name for row in profile.phases()}),
        *caveats.notices(profile),
    ]
    return {
        **run._asdict(),
        "command": printable(run.command),
        "label": run.label and printable(run.label),
        "has_counts": recording.has_counts,
        # Samples give the tree no counts, even where functions and callers have theirs.
        "has_path_counts": not recording.from_samples,
        "has_hits": recording.has_counts and recording.options.lines,
        "has_instructions": recording.has_instructions,
        "main_figure": main_figure(recording),
        "call_cost_ns": recording.call_cost_ns,
        "line_cost_ns": recording.line_cost_ns,
        "kept_calls": KEPT,
        "one_hit_error_ns": profile.precision.of_one_hit,
        "has_times": recording.has_times,
        "has_waits": recording.has_waits,
        "sample_period_ns": recording.sample_period_ns or 0,
        "one_call_error_ns": profile.precision.of_one_call,
        "warnings": [printable(paragraph.text) for paragraph in warnings],
        "marks": {mark.value: caveats.legend(profile, [mark])[0].text for mark in caveats.Mark},
        "follows_source": recording.follows_source,
        "doubt": inlined.DOUBT,
        "unhit": listing.UNHIT,
        "stored_calls": spans.count(profile),
        "why_no_calls": spans.why_none(profile),
        "lines_command": printable(advice.recording_command(profile, "--lines")),
    }


def _file(profile: FrozenProfile, file: _File) -> Json:
    lines = profile.source(file.path)
    # A form feed is a page break, not something to spell out.
    text = printable_lines("\n".join(lines).replace("\f", "")) if lines else None
    return {
        "id": file.id,
        "path": printable(file.path),
        "name": printable(profile.labels.file(file.path)),
        "text": text,
    }


def _tree(nodes: Collection[stacks.Node], places: dict[int | None, int]) -> Json:
    table = columns(stacks.Node, nodes, without=["id", "parent_id"])
    return {**table, "parent": [places.get(node.parent_id, -1) for node in nodes]}


def _timeline(stored_calls: Sequence[spans.Span]) -> Json:
    table = columns(spans.Span, stored_calls)
    starts, ends = table.pop("start_ns"), table.pop("end_ns")
    # Differences have a third of the digits.
    table["step_ns"] = [start - earlier for earlier, start in pairwise([0, *starts])]
    table["length_ns"] = [end - start for start, end in zip(starts, ends, strict=True)]
    return table
