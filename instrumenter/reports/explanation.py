"""`instrument slowest --explain`: where the longest call's time went, beside a usual call's."""

from collections import Counter
from collections.abc import Callable, Sequence

from instrumenter.errors import ProfileError
from instrumenter.profile.explanation import Explanation, explain
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import CallPart
from instrumenter.reports import advice, caveats, slowest, units
from instrumenter.reports.page import (
    BLANK,
    Column,
    Page,
    Paragraph,
    Question,
    Share,
    Styled,
    Table,
    heading,
    note,
)

_CALLEES, _ROWS = 20, 8
_SMALLEST_SHARE, _NOTABLE_SHARE = 0.01, 0.05
_DEEPEST_INDENT = 12
_CAUSE_SHARE = 0.5  # of the extra time


def rows(profile: FrozenProfile, question: Question) -> Sequence[CallPart]:
    found = _explained(profile, question, lambda function_id: profile.traits[function_id].name)
    return [*found.callees, *found.lines, *found.waits]


def page(profile: FrozenProfile, question: Question) -> Page:
    found = _explained(profile, question, profile.label)
    call, noun = found.call, "call" if found.is_one_call else "stretch"
    callers = slowest.callers(profile, call)
    thread, length = slowest.thread_title(profile, call.thread), units.duration(call.duration_ns)
    blocks: Page = [
        *caveats.status(profile, of_single_calls=True),
        heading(f"{profile.label(call.function_id)}: {length}, {units.duration(call.start_ns)} into the run"),
        note(f"On thread {thread}{', ' * bool(callers)}{callers}."),
        Paragraph(f"{_usual(profile, found, noun)} {_verdict(found)}"),
    ]
    least_ns = 0 if question.limit == 0 else _SMALLEST_SHARE * call.duration_ns
    figures = _figures(profile, found, noun)
    place = [Column[CallPart]("Line", lambda row: units.place(row.filename, row.line), "name")]
    place *= any(row.line for row in found.lines)
    function = Column[CallPart]("Function", lambda row: row.function, "name", rank=2)
    tables = (
        (found.callees, _CALLEES, [Column[CallPart]("Function, with all that it calls", _indented, "name")]),
        (found.lines, _ROWS, [*place, Column[CallPart]("Function", _with_callee, "name")]),
        (found.waits, _ROWS, [Column[CallPart]("Waited for", _cause, "name"), *place, function]),
    )
    for parts, most, columns in tables:
        notable = [row for row in parts if row.time_ns >= least_ns]
        kept = {*map(id, question.first(_by_claim(notable), most))}
        if shown := [row for row in notable if id(row) in kept]:
            blocks += [BLANK, Table([*figures, *columns], shown)]
    return [
        *blocks,
        BLANK,
        *(
            [*slowest.about_stretches([call]), *caveats.divided_calls(profile)]
            if call.is_stretch
            else slowest.why_missing(profile, question, [call])
        ),
        *_rare_lines(found),
        *_basis(profile, found),
    ]


def _usual(profile: FrozenProfile, found: Explanation, noun: str) -> str:
    if profile.period and not found.is_one_call:
        return "A usual stretch is known only for the whole run."
    if found.usual_ns is None:
        return f"There was no other {noun}."
    length = units.duration(found.usual_ns) if found.usual_ns else "too little time to tell"
    return (
        f"The other calls there take {length} on average."
        if profile.period
        else f"A usual {noun} takes {length}."
    )


def _by_claim(parts: Sequence[CallPart]) -> list[CallPart]:
    """The longest first, but a recursion's rows count for less at each turn. A caller's claim is at least its
    callees', so the first rows still make a tree."""
    path, claims = list[str](), []
    for row in parts:
        path[row.depth :] = [row.function]
        claims.append((-row.time_ns / (1 + len(path) - len(set(path))) ** 2, row.depth))
    return [parts[index] for index in sorted(range(len(parts)), key=claims.__getitem__)]


def _explained(profile: FrozenProfile, question: Question, name_of: Callable[[int], str]) -> Explanation:
    calls = slowest.select(profile, question, 1)
    recording = profile.recording
    if not recording.sample_period_ns or not profile.has_slices:
        again = advice.recording_command(profile, "--clock", "auto")
        raise ProfileError(
            f"explaining a call takes samples, and this profile has kept none; record with `{again}`"
        )
    if calls and (found := explain(profile, calls[0], name_of)):
        return found
    call = f"call of {question.target}" if question.target else "call"
    problem = f"no {call} was {'kept' if profile.period else 'recorded'}."
    if calls:
        problem = (
            f"no sample was kept of the longest call of {profile.label(calls[0].function_id)}, which took "
            f"{units.duration(calls[0].duration_ns)}. Either none fell in it, or it had not ended, or other "
            "calls of its thread were longer."
        )
    reasons = [*slowest.why_missing(profile, question, calls), *slowest.kept_stretches(profile)]
    raise ProfileError(" ".join([problem, *(each.text for each in reasons)]))


def _verdict(found: Explanation) -> str:
    """Names the innermost callee that holds most of the extra time, and the wait that does."""
    extra_ns, top = found.extra_ns, found.callees[0]
    if extra_ns < 0.2 * found.call.duration_ns:
        return "This one was much the same."
    whole = f"the extra {units.duration(extra_ns)}" if found.usual_ns is not None else "its time"
    if found.waits and (wait := found.waits[0]).extra_ns >= _CAUSE_SHARE * extra_ns:
        share = units.share(wait.extra_ns, extra_ns)
        return f"{share:.0%} of {whole} is a wait in {wait.function}: {_cause(wait)}."
    # A recursion divides a function's time among many rows of the tree, but not its lines'.
    own = Counter[str]()
    for row in found.lines:
        own[row.function] += row.extra_ns
    large = [row for row in found.callees if row.extra_ns >= _CAUSE_SHARE * extra_ns]
    outermost = {row.function: row.extra_ns for row in reversed(large) if row.function != top.function}
    causes = [
        *((name, max(ns, outermost.get(name, 0))) for name, ns in own.most_common(1)),
        *outermost.items(),
    ]
    for name, ns in causes:
        if ns >= _CAUSE_SHARE * extra_ns:
            share = units.share(ns, extra_ns)
            called_ns = sum(row.extra_ns for row in found.lines if row.function == name and row.callee)
            where = " itself" * (name == top.function)
            where = " and the unmeasured code that it calls" if called_ns > _CAUSE_SHARE * ns else where
            return f"{share:.0%} of {whole} is in {name}{where}."
    return f"No one callee holds most of {whole}."


def _unplaced_ns(found: Explanation) -> int:
    return found.callees[0].time_ns - sum(row.time_ns for row in found.lines)


def _rare_lines(found: Explanation) -> list[Paragraph]:
    share = units.share(_unplaced_ns(found), found.call.duration_ns)
    text = (
        f"{share:.0%} is spread over lines and callees too small to keep, and counts only for their callers."
    )
    return [note(text)] * (share >= _NOTABLE_SHARE)


def _figures(profile: FrozenProfile, found: Explanation, noun: str) -> list[Column[CallPart]]:
    whole_ns = found.call.duration_ns

    def error_ns(row: CallPart) -> float:
        """The timer has the whole, so a part that is nearly all of it is known well."""
        if row.kind:
            return profile.precision.of_wait(row.time_ns)
        return profile.precision.of_sampled(min(row.time_ns, max(0, whole_ns - row.time_ns))) * (
            row.time_ns < whole_ns
        )

    def share(row: CallPart) -> Share:
        return Share(units.share(row.extra_ns, found.extra_ns), error_ns(row) / max(1, found.extra_ns))

    columns = [Column[CallPart](f"This {noun}", lambda row: units.duration(row.time_ns, error_ns(row)))]
    if found.usual_ns is None:
        return [*columns, Column("Of it", share, "share", rank=1)]

    def usual_text(row: CallPart) -> Styled:
        """The other calls' parts are what is left of the run's, and have the error of this call's."""
        error = max((found.usual_ns or 0) / 100, error_ns(row) * found.usual_scale)
        return Styled(units.duration(row.usual_ns, error * bool(row.usual_ns)), "dim")

    return [
        *columns,
        Column("Usual", usual_text),
        *[Column("Of the extra", share, "share", rank=1)] * (found.extra_ns >= 0.2 * whole_ns),
    ]


def _indented(row: CallPart) -> str:
    return "  " * min(row.depth, _DEEPEST_INDENT) + row.function


def _with_callee(row: CallPart) -> str:
    return f"{row.function} > {row.callee}" if row.callee else row.function


def _cause(row: CallPart) -> str:
    return units.wait_cause(row.kind or "", row.object, row.holder)


def _basis(profile: FrozenProfile, found: Explanation) -> list[Paragraph]:
    computing_ns = found.call.duration_ns - sum(row.time_ns for row in found.waits)
    samples = round(computing_ns / (profile.recording.sample_period_ns or 1))
    if samples >= 20 or computing_ns < found.call.duration_ns / 2:
        return []
    return [
        note(f"This rests on about {units.counted(max(1, samples), 'sample')}; a higher --rate gives more.")
    ]
