"""`instrument slowest`: the longest single calls, with thread, stack and time of day."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import groupby, takewhile

from instrumenter.errors import ProfileError
from instrumenter.profile.explanation import can_explain
from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, SlowCall
from instrumenter.profile.slow_calls import KEPT, stack_of, stretch_counts
from instrumenter.reports import advice, caveats, inlined, units
from instrumenter.reports.page import BLANK, Column, Page, Paragraph, Question, Table, note

_ROWS = 10
_FRAMES = 24
_STRETCH = "~"
_EXPLAINED_NS = 1_000_000


def rows(profile: FrozenProfile, question: Question) -> Sequence[SlowCall]:
    return select(profile, question, question.limit or None)


def page(profile: FrozenProfile, question: Question) -> Page:
    calls = select(profile, question, _ROWS if question.limit is None else question.limit or None)
    thread_titles = {id: thread_title(profile, id) for id in {call.thread for call in calls}}
    is_mixed = len({call.is_stretch for call in calls}) > 1

    def duration(call: SlowCall) -> str:
        precision = profile.precision
        error_ns = precision.of_wait(1) if call.is_stretch else precision.of_one_call
        return _STRETCH * (call.is_stretch and is_mixed) + units.duration(call.duration_ns, error_ns)

    columns: list[Column[SlowCall]] = [
        Column("Stretch" if calls and all(call.is_stretch for call in calls) else "Duration", duration),
        Column("Began (local time)", _time_of_day, rank=1),
        Column("Into run", lambda call: units.duration(call.start_ns), rank=2),
        Column("Thread", lambda call: thread_titles[call.thread], "name"),
        Column("Function", lambda call: profile.label(call.function_id), "name"),
    ]
    blocks: Page = [*caveats.status(profile, of_single_calls=True)]
    blocks.append(
        Table(columns, calls, partial(callers, profile)) if calls else Paragraph(_none_found(profile))
    )
    blocks.append(BLANK)
    has_main = any(len(call.stack) == 1 or call.function.endswith("::main") for call in calls)
    if question.target is None and not has_main:
        blocks += [note("A call that spans its whole thread, such as main, is shown only when named.")]
    if max(Counter((call.thread, call.function_id) for call in calls).values(), default=0) >= KEPT:
        blocks.append(note(f"Only a function's {KEPT} longest calls on each thread are sure to be kept."))
    blocks += about_stretches(calls)
    if not calls or not all(call.is_stretch for call in calls):
        blocks += why_missing(profile, question, calls)
    if profile.period and not profile.recording.from_samples:
        blocks.append(note("In a part of the run, a call of under a millisecond may be missing."))
    blocks += kept_stretches(profile)
    if calls and calls[0].duration_ns >= _EXPLAINED_NS and can_explain(profile, calls[0]):
        words = [profile.label(calls[0].function_id), "--explain"]
        words += ["--thread", str(calls[0].thread)] * bool(question.thread)
        blocks.append(Paragraph(f"Next: {advice.command(profile, 'slowest', *words)}", "bold", wrap=False))
    return blocks


def _none_found(profile: FrozenProfile) -> str:
    if not profile.recording.from_samples:
        return "No finished call was recorded."
    if profile.period:
        return "No stretch of samples was kept from this part of the run."
    return "No function was on the stack long enough for a stretch of samples."


def kept_stretches(profile: FrozenProfile) -> list[Paragraph]:
    text = f"Of a function's stretches, only the whole run's {KEPT} longest and a few unusual ones are kept."
    return [note(text)] * bool(profile.period and stretch_counts(profile.database))


def thread_title(profile: FrozenProfile, id: int) -> str:
    name = next((thread.name for thread in profile.threads() if thread.id == id), None)
    return f"{id} {name or ''}".strip()


def about_stretches(calls: Sequence[SlowCall]) -> list[Paragraph]:
    are_all = all(call.is_stretch for call in calls)
    text = "No probe timed these calls." if are_all else f"{_STRETCH} marks a stretch that no probe timed."
    text += (
        " A stretch is a time in which every sample had the function on its stack, and may be several calls "
        "in a row."
    )
    return [note(text)] * any(call.is_stretch for call in calls)


def why_missing(profile: FrozenProfile, question: Question, calls: Sequence[SlowCall]) -> list[Paragraph]:
    """What may keep a slow call from being known. `calls` are the longest that are."""
    functions, reasons = profile.functions(question.thread), []
    if question.target is not None:
        ids = find_functions(profile.database, question.target)
        functions = [row for row in functions if row.id in ids]
        reasons += [*caveats.not_measured(profile, ids), *caveats.not_selected(profile, ids)]
        reasons += _untimed_copies(profile, functions)
        reasons += _longer_callee(profile, question, functions, calls)
    return [*reasons, *caveats.partly_timed(profile, functions), *caveats.divided_calls(profile)]


def _longer_callee(
    profile: FrozenProfile, question: Question, named: Sequence[Function], known: Sequence[SlowCall]
) -> list[Paragraph]:
    """A stall in a call that was not timed still shows, if a timed callee held it."""
    names = {row.name for row in named if (row.timed_calls or 0) < (row.calls or 0)}
    calls = profile.slowest(thread=question.thread, limit=None) if names else []
    longest_ns = max((call.duration_ns for call in known if not call.is_stretch), default=0)
    stalls = {(call.thread, call.start_ns) for call in known if call.is_stretch}
    calls = [call for call in calls if (call.thread, call.start_ns) not in stalls]
    longer = takewhile(lambda call: call.duration_ns > longest_ns, calls)
    if not (call := next((call for call in longer if names.intersection(call.stack[:-1])), None)):
        return []
    callee = profile.label(call.function_id)
    words = ["--explain"] * can_explain(profile, call)
    return [
        Paragraph(
            f"A call that was not timed spent {units.duration(call.duration_ns)} in "
            f"{callee}, {units.duration(call.start_ns)} into the run. "
            f"`{advice.command(profile, 'slowest', callee, *words)}` opens that."
        )
    ]


def _untimed_copies(profile: FrozenProfile, named: Sequence[Function]) -> list[Paragraph]:
    row = next((row for row in named if inlined.ran_inlined(profile, row)), None)
    if row is None:
        return []
    where = "in places" if row.calls else "wherever it ran"
    name = profile.label(row.id)
    return [
        note(
            f"{name} was inlined {where}. Inlined copies have no timed calls, only stretches of samples if "
            f"they run for milliseconds. Try a caller: `{advice.command(profile, 'callers', name)}`."
        )
    ]


def select(profile: FrozenProfile, question: Question, limit: int | None) -> list[SlowCall]:
    recording = profile.recording
    if not recording.has_times or (recording.from_samples and not profile.has_slices):
        raise ProfileError(
            f"this run (clock {recording.clock}) timed no single calls; "
            f"record them with `{advice.recording_command(profile, '--clock', 'auto')}`"
        )
    return profile.slowest(question.target, thread=question.thread, limit=limit)


def _time_of_day(call: SlowCall) -> str:
    if call.started_at is None:
        return "-"
    local = datetime.fromisoformat(call.started_at).astimezone().replace(tzinfo=None)
    return local.isoformat(" ", "milliseconds")


def callers(profile: FrozenProfile, call: SlowCall) -> str:
    """Several library functions in a row are only counted, and those that start a thread are left out."""
    own, frames = {id for id, row in profile.traits.items() if row.own}, list[str]()
    stack = [frame.function_id for frame in stack_of(profile.database, call.node_id)]
    runs = [(is_own, [*run]) for is_own, run in groupby(stack[-2::-1], own.__contains__)]
    if runs and not runs[-1][0] and not own.isdisjoint(stack):
        del runs[-1]
    for is_own, run in runs:
        is_between = not is_own and len(run) > 1 and (frames or call.function_id in own)
        frames += [f"({len(run)} library functions)"] if is_between else map(profile.label, run)
    if len(frames) > _FRAMES:
        frames[_FRAMES - 1 : -1] = [f"({len(frames) - _FRAMES} more)"]
    return f"from {' < '.join(frames)}" if frames else ""
