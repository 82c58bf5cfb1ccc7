"""What the reader must know before trusting a figure."""

from collections.abc import Container, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from instrumenter.profile.database import query
from instrumenter.profile.figures import asleep_ns, busy_ns
from instrumenter.profile.period import Period
from instrumenter.profile.precision import TIMER_SCATTER
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, Line
from instrumenter.profile.slow_calls import partly_timed_ids
from instrumenter.reports import advice, inlined, units
from instrumenter.reports.page import Paragraph, note, warning

# A shorter wait is more likely the scheduler's doing than the program's.
_NOTABLE_WAIT_NS = 20_000_000
_FEW_SAMPLES = 100
_MOST_NAMED = 5


class Mark(Enum):
    UNRESOLVED = "?"
    DROWNED = "~"
    INLINED = "i"
    CUT = "t"
    UNPROBED = "n"


_MEANINGS = {
    Mark.UNRESOLVED: "below the probes' resolution: the count is exact, but the time is too short to tell. "
    "Use --clock auto.",
    Mark.DROWNED: "the probe cost that was taken off exceeds the time left, so that time is rough. "
    "Use --clock auto, or hook less with --exclude-function.",
    Mark.INLINED: "inlined, everywhere or in places: the figures cover all its copies.",
    Mark.CUT: "time stops at a tail call, a jump to code that is not hooked. "
    "Select that code too, or build with -fno-optimize-sibling-calls.",
    Mark.UNPROBED: "not measured by probes, so it may have run any number of times. "
    "The list of skipped functions says why.",
}
_MEANINGS_WITHOUT_INLINED_FUNCTIONS = _MEANINGS | {
    Mark.INLINED: "also inlined: those copies count as part of their callers. "
    "Record with --clock auto to count them here."
}
_CUT_BESIDE_SAMPLES = (
    "the time of single calls stops at a tail call, a jump to code that is not hooked. "
    "The sums go on by samples."
)
_STATUSES = {
    "running": "The program is still running: these are its figures so far.",
    "interrupted": "The run was interrupted: these are its figures up to then.",
    "crashed": "The program crashed or was killed: these are its figures up to then.",
}


class Hotspot(NamedTuple):
    thread: int
    function_id: int
    self_ns: int


def function_marks(profile: FrozenProfile, row: Function) -> list[Mark]:
    return _probe_marks(profile, row, row.calls, profile.recording.call_cost_ns) + lasting_marks(profile, row)


def lasting_marks(profile: FrozenProfile, row: Function) -> list[Mark]:
    """Those that do not depend on its times."""
    marks = []
    if traits := profile.traits.get(row.id):
        is_followed = profile.recording.follows_source
        marks += [Mark.INLINED] * bool(
            inlined.ran_inlined(profile, row) if is_followed else traits.also_inlined
        )
        marks += [Mark.CUT] * bool(traits.cut_at_tail_call and profile.recording.has_times)
        marks += [Mark.UNPROBED] * bool(traits.unprobed)
    return marks


def line_marks(profile: FrozenProfile, row: Line) -> list[Mark]:
    return _probe_marks(profile, row, row.hits, profile.recording.line_cost_ns)


def _probe_marks(
    profile: FrozenProfile, row: Function | Line, passes: int | None, cost_ns: float | None
) -> list[Mark]:
    """Under --clock auto the digits say how sure a time is."""
    if row.self_ns is None or not row.overhead_ns or not passes or profile.recording.clock == "auto":
        return []
    if cost_ns and row.self_ns / passes < cost_ns * TIMER_SCATTER:
        return [Mark.UNRESOLVED]
    return [Mark.DROWNED] if row.overhead_ns > row.self_ns else []


def symbols(marks: Iterable[Mark]) -> str:
    return "".join(mark.value for mark in marks)


def legend(profile: FrozenProfile, marks: Iterable[Mark]) -> list[Paragraph]:
    used = set(marks)
    meanings = _MEANINGS if profile.recording.follows_source else _MEANINGS_WITHOUT_INLINED_FUNCTIONS
    meanings = meanings | {Mark.CUT: _CUT_BESIDE_SAMPLES} if profile.recording.options.throttles else meanings
    return [note(f"{mark.value} {meanings[mark]}") for mark in Mark if mark in used]


def of_one_function(
    profile: FrozenProfile, row: Function, among: Container[Mark] = tuple(Mark)
) -> list[Paragraph]:
    """What its marks mean, less what a report on one function says in words of its own."""
    said = {Mark.UNPROBED, *[Mark.INLINED] * profile.recording.follows_source}
    return legend(
        profile, (mark for mark in function_marks(profile, row) if mark in among and mark not in said)
    )


def status(profile: FrozenProfile, *, of_single_calls: bool = False) -> list[Paragraph]:
    text = _STATUSES.get(profile.run.status)
    thread = [note(f"Only thread {profile.thread_asked}.")] * (profile.thread_asked is not None)
    return [*([warning(text)] if text else []), *coverage(profile, of_single_calls=of_single_calls), *thread]


def coverage(profile: FrozenProfile, *, of_single_calls: bool = False) -> list[Paragraph]:
    """Says which part of the run the figures are of, unless that is all of it. Single calls are not kept in
    slices, so their range is the one that was asked for."""
    if covered := profile.coverage:
        phases = f"phase {', '.join(covered.phases)}, " * bool(covered.phases)
        asked = profile.period if of_single_calls else Period()
        start = units.instant(covered.start_ns if asked.from_ns is None else asked.from_ns)
        end = units.instant(covered.end_ns if asked.to_ns is None else asked.to_ns)
        return [
            note(f"Only {phases}from {start} to {end} of the run."),
            *lacking_threads(profile, covered.phases),
        ]
    if (collected_ns := profile.recording.collected_ns) is None:
        return []
    if not collected_ns:
        return [warning("Nothing has been collected, since it was paused. `instrument resume` ends a pause.")]
    return [note(f"Collected for {units.duration(collected_ns)} of the run; the rest was paused or reset.")]


def lacking_threads(profile: FrozenProfile, phases: Container[str]) -> list[Paragraph]:
    return [
        warning(
            f"The calls of {name} were too many or too brief to tell what other threads did meanwhile, so "
            "most of its phases hold only the calling thread."
        )
        for name in profile.database.texts(query("phases_lacking_threads"))
        if name in phases
    ]


def divided_calls(profile: FrozenProfile) -> list[Paragraph]:
    """For the durations of single calls."""
    text = "A call's duration ends at a pause, and one that began before a resume or a reset has none."
    return [note(text)] * bool(profile.recording.collected_ns and not profile.recording.from_samples)


def idleness(profile: FrozenProfile, rows: Sequence[Function]) -> list[Paragraph]:
    """Points to what the threads waited for, if they did."""
    idle_ns, held_up_ns = sum(row.idle_ns or 0 for row in rows), sum(asleep_ns(row) or 0 for row in rows)
    least_ns = max(_NOTABLE_WAIT_NS, sum(map(busy_ns, rows)) // 10)
    if max(idle_ns, held_up_ns) < least_ns or all(row.idle_ns is None for row in rows):
        return []
    aside = f"Threads were idle for {units.duration(idle_ns)}, which is set aside. " * (idle_ns >= least_ns)
    how = advice.command(profile, "waits", *["--idle"] * bool(aside))
    return [note(f"{aside}`{how}` shows what threads waited for.")]


def notices(profile: FrozenProfile) -> list[Paragraph]:
    return [warning(line) for text in profile.notices() for line in text.splitlines()]


def not_measured(profile: FrozenProfile, function_ids: Iterable[int]) -> list[Paragraph]:
    """Names those of the functions that probes did not measure, each with its reason."""
    names = sorted({profile.traits[id].name for id in profile.unprobed.intersection(function_ids)})
    reasons = {row.name: row.reason for row in profile.skipped()} if names else {}
    texts = [
        f"{profile.labels.short(name)} was not measured: {reasons.get(name, 'it could run without probes')}"
        for name in names
    ]
    if len(texts) > _MOST_NAMED:
        texts[_MOST_NAMED:] = [
            f"Not measured either: {units.counted(len(texts) - _MOST_NAMED, 'more function')}."
        ]
    return list(map(warning, texts))


def not_selected(profile: FrozenProfile, function_ids: Iterable[int]) -> list[Paragraph]:
    """For a question about functions of which the profile knows only the calls."""
    traits = [profile.traits[id] for id in sorted(function_ids)]
    if any(row.measured for row in traits):
        return []
    name = profile.label(traits[0].id)
    return [
        warning(f"{name} was not selected; `{advice.command(profile, 'callers', name)}` shows its calls.")
    ]


def few_samples(profile: FrozenProfile, self_ns: int) -> list[Paragraph]:
    recording = profile.recording
    samples = round(self_ns / (recording.sample_period_ns or 1e9 / recording.options.rate))
    if not recording.from_samples or samples >= _FEW_SAMPLES:
        return []
    return [
        warning(f"These times rest on about {units.counted(samples, 'sample')}; run longer, or raise --rate.")
    ]


def lacking_processors(rows: Sequence[Function]) -> list[Paragraph]:
    ready_ns = sum(row.ready_ns or 0 for row in rows)
    if ready_ns < max(_NOTABLE_WAIT_NS, sum(map(busy_ns, rows)) // 10):
        return []
    return [
        note(
            f"Threads were ready to run for {units.duration(ready_ns)} with no processor free. That is not "
            "in their CPU time, but it is in totals and in single calls."
        )
    ]


def partly_timed(profile: FrozenProfile, rows: Iterable[Function]) -> list[Paragraph]:
    """For a list of single calls."""
    partly = [row for row in rows if row.timed_calls is not None and row.timed_calls < (row.calls or 0)]
    if profile.period:
        ids = partly_timed_ids(profile.database)
        partly = [row for row in partly if row.id in ids]
    partly.sort(key=lambda row: -(row.total_ns or 0))
    named = [
        f"{profile.label(row.id)} ({row.timed_calls:,} of {row.calls:,})" for row in partly[:_MOST_NAMED]
    ]
    rest = f" and {len(partly) - _MOST_NAMED:,} more" if len(partly) > _MOST_NAMED else ""
    text = f"Called too often to time every call, so a slow one may be missing: {', '.join(named)}{rest}."
    return [note(f"{text} --clock tsc times them all.")] if partly else []


def hotspots(profile: FrozenProfile) -> dict[int, Hotspot]:
    """The function of most self time, less waiting, on each thread."""
    return {row.thread: row for row in profile.database.rows(Hotspot, query("thread_hotspots"))}


def waiting(profile: FrozenProfile, thread: Container[int] | None = None) -> list[Paragraph]:
    """Points out a thread whose times are mostly waits, where the clock cannot tell them from work."""
    recording = profile.recording
    if recording.has_waits or not recording.has_times or recording.clock == "cpu":
        return []
    waits = [
        (row.wall_ns - row.cpu_ns, row.wall_ns, row.id, row.name)
        for row in profile.threads()
        if (thread is None or row.id in thread)
        and row.wall_ns
        and row.cpu_ns is not None
        and row.cpu_ns < row.wall_ns / 2
    ]
    waits = [wait for wait in waits if wait[0] >= _NOTABLE_WAIT_NS]
    if not waits:
        return []
    waited, wall, id, name = max(waits)
    others = f", and {units.counted(len(waits) - 1, 'other thread')} mostly waited too" if waits[1:] else ""
    called = f" ({name})" if name else ""
    return [
        warning(
            f"Thread {id}{called} spent {waited / wall:.0%} of its {units.duration(wall)} "
            f"waiting, for an event or a free CPU{others}. Times include waits; --clock cpu leaves them out."
        )
    ]
