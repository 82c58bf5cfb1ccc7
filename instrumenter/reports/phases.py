"""`instrument phases`: the run's phases, by name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from instrumenter.profile.database import query
from instrumenter.profile.precision import is_partly_timed
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Phase
from instrumenter.reports import advice, caveats, inlined, units
from instrumenter.reports.page import BLANK, Column, Page, Paragraph, Question, Table, left_out, note

_ROWS = 30
_NEVER_SAMPLED = (
    "No sample had the function of --phase on its stack. It may not have run, or be brief, or leave by a "
    "tail call; the default clock sees all of its calls."
)
_MAY_SHARE_ROWS = 750  # as the recorder leaves them


class _Work(NamedTuple):
    phase: str
    busy_ns: int | None
    function_id: int  # that of most time, or else of most calls


class _Length(NamedTuple):
    phase: str
    total_ns: int | None


def rows(profile: FrozenProfile, question: Question) -> Sequence[Phase]:
    return question.first(profile.phases())


def page(profile: FrozenProfile, question: Question) -> Page:
    if blocks := overview(profile, question, _ROWS):
        return [*caveats.status(profile), *blocks]
    if profile.recording.options.phase and profile.recording.from_samples:
        return [Paragraph(f"This run has no phases. {_NEVER_SAMPLED}")]
    how = "Make some with `instrument mark NAME` while it records, or record with --phase FUNCTION."
    return [Paragraph(f"This run has no phases. {how}")]


def overview(profile: FrozenProfile, question: Question, most: int) -> Page:
    """Nothing if there are none."""
    work = {row.phase: row for row in profile.database.rows(_Work, query("phase_work"))}
    phases = defaultdict[str, list[Phase]](list)
    for row in profile.phases():
        phases[row.name].append(row)
    if not (names := [*{**phases, **work}]):
        return []

    shown, recording, short = question.first(names, most), profile.recording, profile.labels.short
    functions = [row for row in profile.functions() if row.name in shown]
    sampled = {row.name for row in functions if recording.from_samples or inlined.ran_inlined(profile, row)}
    untimed = sampled | {row.name for row in functions if is_partly_timed(row)}
    totals_ns = dict(profile.database.rows(_Length, query("phase_totals")))
    at_least = ">=" * (sum(map(len, phases.values())) >= _MAY_SHARE_ROWS)

    def length_ns(name: str) -> int | None:
        """Stretches and a resting timer miss brief calls, which the function's total holds. A sampled
        run's total lacks the waits for a processor."""
        logged_ns = sum(row.end_ns - row.start_ns for row in phases[name]) if phases[name] else None
        if logged_ns and recording.clock == "sample" and not at_least:
            return max(logged_ns, totals_ns.get(name) or 0)
        return (name in untimed and totals_ns.get(name)) or logged_ns

    def rough(name: str) -> str:
        return "~" * (name in sampled and bool(phases[name]))

    columns: list[Column[str]] = [
        Column("From", lambda name: units.duration(phases[name][0].start_ns if phases[name] else None)),
        Column(
            "Length",
            lambda name: rough(name) + units.duration(length_ns(name)),
        ),
    ]
    if recording.has_times:
        title = "CPU" if recording.has_waits else "Self"
        columns.append(Column(title, lambda name: units.duration(work[name].busy_ns if name in work else 0)))
    if any(len(phases[name]) > 1 for name in shown):
        columns.append(
            Column("Times", lambda name: f"{at_least or rough(name)}{len(phases[name]):,}", rank=2)
        )
    columns += [
        Column("Phase", short, "name"),
        Column(
            "Hottest function",
            lambda name: profile.label(work[name].function_id) if name in work else "",
            "name",
            rank=1,
        ),
    ]
    busiest = max(names, key=lambda name: (work[name].busy_ns or 0) if name in work else -1)
    closer = note(f"One phase alone: {advice.command(profile, 'report', '--phase', busiest)}")
    stretches = [note("~ by samples, which miss brief calls and join those that lie close.")]
    return [
        Table(columns, shown),
        BLANK,
        *stretches * any(map(rough, shown)),
        *caveats.lacking_threads(profile, shown),
        *left_out(len(shown), len(names), "phase"),
        closer,
    ]
