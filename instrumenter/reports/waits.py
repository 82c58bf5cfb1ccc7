"""`instrument waits`: what the threads waited for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from instrumenter.errors import ProfileError
from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Wait
from instrumenter.reports import advice, caveats, units
from instrumenter.reports.page import (
    BLANK,
    Column,
    Page,
    Paragraph,
    Question,
    Styled,
    Table,
    left_out,
    note,
    warning,
)
from instrumenter.reports.shares import share_column

_ROWS = 20
_SMALLEST_SHARE = 0.002
_NOTABLE_NS = 20_000_000
_ANYWHERE: dict[str, Any] = {"function": "(any)", "function_id": 0, "filename": None, "line": None}

_Group = list[Wait]  # one wait's rows, for each thread


def rows(profile: FrozenProfile, question: Question, idle: bool = False) -> Sequence[Wait]:
    """As in the view, which has the idle ones last."""
    return question.first([row for row in _read(profile, question) if row.kind == "idle" or not idle])


def page(profile: FrozenProfile, question: Question, idle: bool = False) -> Page:
    waits = _read(profile, question)
    groups = defaultdict[Wait, _Group](list)
    for row in waits:
        if (row.kind == "idle") == idle:
            # The lack of a processor is nothing that one function does.
            row = row._replace(**_ANYWHERE) if row.kind == "cpu" and question.target is None else row
            groups[row._replace(thread=0, wait_ns=0)].append(row)
    ranked = sorted(groups.values(), key=lambda group: -_time_ns(group))
    whole_ns = sum(map(_time_ns, ranked))
    notable = [
        group
        for group in ranked
        if question.limit is not None or _time_ns(group) >= _SMALLEST_SHARE * whole_ns
    ]
    shown = question.first(notable, _ROWS)
    blocks: Page = [*caveats.status(profile)]
    if shown:
        blocks += [
            Table(_columns(profile, shown, whole_ns), shown),
            BLANK,
            *left_out(len(shown), len(ranked), "wait"),
        ]
    else:
        blocks.append(
            Paragraph(
                "No thread was seen to be idle."
                if idle
                else "No thread was seen to wait, other than for work."
            )
        )
    kinds = {group[0].kind for group in shown}
    blocks += [note("cpu: ready to run, with no processor free.")] * ("cpu" in kinds)
    blocks += [note("other: of no known kind, or too brief for a sample to have seen it.")] * (
        "other" in kinds
    )
    if not idle and (aside := [row for row in waits if row.kind == "idle"]):
        threads = units.counted(len({row.thread for row in aside}), "thread")
        how = advice.command(profile, "waits", "--idle")
        blocks.append(
            note(
                f"Set aside: {threads} waited {units.duration(_time_ns(aside))} for work; `{how}` shows that."
            )
        )
    return [*blocks, *_left_out_by_selection(profile, question, waits)]


def _left_out_by_selection(
    profile: FrozenProfile, question: Question, waits: Sequence[Wait]
) -> list[Paragraph]:
    options = profile.recording.options
    if question.target is not None or not (options.has_patterns or options.inside):
        return []
    text = "Only waits beneath the selected functions are listed."
    listed_ns = _time_ns([row for row in waits if row.kind not in ("idle", "cpu")])
    outside_ns = 0 if profile.period else profile.time_held_up_ns(question.thread) - listed_ns
    if outside_ns < max(_NOTABLE_NS, listed_ns // 4):
        return [note(text)]
    outside = units.duration(outside_ns, outside_ns / 20)
    return [warning(f"{text} Threads were held up for about {outside} elsewhere; select more to see where.")]


def _read(profile: FrozenProfile, question: Question) -> list[Wait]:
    if not profile.recording.has_waits or not profile.has_slices:
        raise ProfileError(
            f"this run (clock {profile.recording.clock}) did not look at what threads waited for; "
            f"record that with `{advice.recording_command(profile, '--clock', 'auto')}`"
        )
    if question.target is None:
        return profile.waits(question.thread)
    return profile.waits_beneath(find_functions(profile.database, question.target), question.thread)


def _time_ns(waits: Sequence[Wait]) -> int:
    return sum(row.wait_ns for row in waits)


def _columns(profile: FrozenProfile, shown: Sequence[_Group], whole_ns: int) -> list[Column[_Group]]:
    names = {thread.id: thread.name for thread in profile.threads()}

    def label(function_id: int | None, otherwise: str = "") -> str:
        return profile.label(function_id) if function_id else otherwise

    def source(group: _Group) -> Styled:
        row = group[0]
        return Styled(units.place(profile.filename(row.function_id, row.filename), row.line), "dim")

    def threads(group: _Group) -> Styled:
        name, *others = {names.get(row.thread) or "" for row in group}
        if (count := len({row.thread for row in group})) == 1:
            return Styled(f"{group[0].thread} {name}".strip(), "dim")
        return Styled(f"{count:,} x {name}" if name and not others else f"{count:,} threads", "dim")

    columns: list[Column[_Group]] = [
        Column(
            "Waiting",
            lambda group: units.duration(_time_ns(group), profile.precision.of_wait(_time_ns(group))),
        ),
        share_column("wait", whole_ns, _time_ns, rank=2),
        Column("Kind", lambda group: group[0].kind, "name"),
        Column("Function", lambda group: label(group[0].function_id, group[0].function), "name"),
    ]
    if any(group[0].object for group in shown):
        columns.append(Column("Object", lambda group: group[0].object or "", "name", comfortable=16))
    if any(group[0].holder for group in shown):
        columns.append(Column("Held by", lambda group: label(group[0].holder_id), "name"))
    if any(group[0].filename for group in shown):
        columns.append(Column("Source", source, "name", rank=1))
    return [*columns, *[Column("Threads", threads, "name", rank=3)] * (len(names) > 1)]
