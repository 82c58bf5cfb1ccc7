"""`instrument slowest`: the longest single calls, with thread, stack and time of day."""

from collections.abc import Sequence
from datetime import datetime

from instrumenter.errors import ProfileError
from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, SlowCall
from instrumenter.reports import advice, caveats, inlined, units
from instrumenter.reports.page import BLANK, Column, Page, Paragraph, Question, Table, note

_ROWS = 10
_FRAMES = 24


def rows(profile: FrozenProfile, question: Question) -> Sequence[SlowCall]:
    return _select(profile, question, question.limit or None)


def page(profile: FrozenProfile, question: Question) -> Page:
    calls = _select(profile, question, _ROWS if question.limit is None else question.limit or None)
    names = {thread.id: thread.name for thread in profile.threads()}
    columns: list[Column[SlowCall]] = [
        Column("Duration", lambda call: units.duration(call.duration_ns, profile.precision.of_one_call)),
        Column("Began (local time)", _time_of_day),
        Column("Into run", lambda call: units.duration(call.start_ns), rank=1),
        Column("Thread", lambda call: f"{call.thread} {names.get(call.thread) or ''}".strip(), "name"),
        Column("Function", lambda call: call.function, "name"),
    ]
    blocks: Page = [*caveats.status(profile)]
    blocks.append(Table(columns, calls, _callers) if calls else Paragraph("No finished call was recorded."))
    functions = profile.functions(question.thread)
    if question.target is not None:
        ids = find_functions(profile.database, question.target)
        functions = [row for row in functions if row.id in ids]
        blocks += [*caveats.not_measured(profile, ids), *caveats.not_selected(profile, ids)]
        blocks += _untimed_copies(profile, functions)
    else:
        blocks += [BLANK, note("A call that spans its whole thread, such as main, is shown only when named.")]
    return [*blocks, *caveats.partly_timed(functions)]


def _untimed_copies(profile: FrozenProfile, named: Sequence[Function]) -> list[Paragraph]:
    row = next((row for row in named if inlined.ran_inlined(profile, row)), None)
    if row is None:
        return []
    where = "in places" if row.calls else "wherever it ran"
    return [
        note(
            f"{row.name} was inlined {where}, and inlined copies have no timed calls. "
            f"Name one of its callers, which `{advice.command(profile, 'callers', row.name)}` lists."
        )
    ]


def _select(profile: FrozenProfile, question: Question, limit: int | None) -> list[SlowCall]:
    recording = profile.recording
    if not recording.has_times or recording.from_samples:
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


def _callers(call: SlowCall) -> str:
    frames = list(call.stack[-2::-1])
    if len(frames) > _FRAMES:
        frames[_FRAMES - 1 : -1] = [f"({len(frames) - _FRAMES} more)"]
    return f"from {' < '.join(frames)}" if frames else ""
