"""What is printed when a recording ends."""

import sys
from collections.abc import Sequence
from pathlib import Path

from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function
from instrumenter.reports import advice, caveats, functions, libraries, listing, phases, units
from instrumenter.reports.page import BLANK, Page, Paragraph, Question, filled, note
from instrumenter.reports.terminal import show

_ROWS = 10


def print_summary(path: Path) -> None:
    with FrozenProfile(path) as profile:
        summary = filled(page(profile))
    show(summary, sys.stderr)


def page(profile: FrozenProfile) -> Page:
    ranked = functions.ranked(profile, Question())
    ran = [row for row in ranked if row.has_run]
    shown = functions.worth_a_row(profile, ran)[:_ROWS]
    return [
        BLANK,
        functions.title(profile),
        Paragraph(f"{_coverage(profile, ranked)} Saved in {profile.path}."),
        *caveats.status(profile),
        *caveats.notices(profile),
        BLANK,
        *functions.tables(profile, ranked, shown),
        *libraries.behind_hot_functions(profile, ranked),
        *_probe_cost(profile, ran),
        *caveats.waiting(profile),
        *_more(profile, len(ran) - len(shown)),
        *_phases(profile),
        *(listing.hottest(profile) if profile.recording.options.lines else ()),
        *advice.next_step(profile, ranked),
    ]


def _coverage(profile: FrozenProfile, selected: Sequence[Function]) -> str:
    probed = [row for row in selected if row.id not in profile.unprobed]
    if not profile.recording.has_counts:
        ran = sum(row.has_run for row in probed)
        return (
            f"Sampled {units.counted(len(profile.threads()), 'thread')} in {units.counted(ran, 'function')}."
        )
    probed = [row for row in probed if not row.name.startswith("[")]  # such as [cut stack]
    hooked, ran, skipped = len(probed), sum(row.has_run for row in probed), len(profile.skipped())
    why = f" (`{advice.command(profile, 'skipped')}` says why)" if skipped else ""
    inlined = sum(row.id in profile.only_inlined for row in probed)
    kinds = f" ({inlined:,} inlined)" if inlined else ""
    return (
        f"Hooked {units.counted(hooked, 'function')}{kinds}, of which {ran:,} ran; skipped {skipped:,}{why}."
    )


def _probe_cost(profile: FrozenProfile, ran: Sequence[Function]) -> list[Paragraph]:
    recording = profile.recording
    if not ran or ran[0].overhead_ns is None:
        return []
    overhead = sum(row.overhead_ns or 0 for row in ran)
    costs = [(recording.call_cost_ns, "call"), (recording.options.lines and recording.line_cost_ns, "line")]
    timed = "timed " * (recording.clock == "auto")
    each = ", ".join(f"{units.duration(cost)} a {timed}{what}" for cost, what in costs if cost)
    return [note(f"Probe cost, taken off these times: {units.duration(overhead)}{each and f' ({each})'}.")]


def _phases(profile: FrozenProfile) -> Page:
    overview = phases.overview(profile, Question(), _ROWS)
    return [BLANK, *overview] if overview else []


def _more(profile: FrozenProfile, rest: int) -> list[Paragraph]:
    if rest <= 0:
        return []
    return [note(f"{units.counted(rest, 'more function')}: {advice.command(profile, 'report')}")]
