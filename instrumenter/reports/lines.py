"""`instrument lines`: the source, with hits and time beside each line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from instrumenter.errors import ProfileError
from instrumenter.profile import names
from instrumenter.profile.database import query
from instrumenter.profile.figures import line_weight
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Line
from instrumenter.reports import advice, caveats, functions, inlined, listing
from instrumenter.reports.page import BLANK, Page, Question, heading, left_out, note
from instrumenter.selection.patterns import coroutine_of, pascal_unit_of

Key = TypeVar("Key")

_FUNCTIONS, _NAMED_FUNCTIONS = 3, 10
_ROWS = 30
_FIGURES: dict[str, Callable[[Line], int | None]] = {
    "self": lambda row: row.self_ns,
    "total": lambda row: row.total_ns,
    "hits": lambda row: row.hits,
    "instructions": lambda row: row.instructions,
}
SORTS = tuple(_FIGURES)


class _Home(NamedTuple):
    """A file in which a function has measured lines."""

    function_id: int
    file: str
    filename: str


class _Scope(NamedTuple):
    function_ids: set[int]
    files: set[str]  # empty unless the user named files


def rows(profile: FrozenProfile, question: Question) -> Sequence[Line]:
    lines = _read(profile, _scope(profile, question.target), question)
    return question.first(_ranked(lines, question) if question.sort or question.limit else lines)


def page(profile: FrozenProfile, question: Question) -> Page:
    scope = _scope(profile, question.target)
    blocks: Page = [*caveats.status(profile)]
    shown: Sequence[Line]
    whole = listing.whole_of(profile, question.thread)
    if question.sort or question.limit:
        lines = listing.merged(profile, parts := _read(profile, scope, question))
        shown = question.first(_ranked(lines, question), _ROWS)
        table = listing.ranking(profile, shown, parts, question, whole)
        blocks += [table, *left_out(len(shown), len(lines), "line"), BLANK]
    elif scope.files:
        shown = _read(profile, scope, question)
        for file, group in _grouped(shown, lambda row: row.file).items():
            blocks += [heading(file), *listing.of_file(profile, group, question.thread, whole), BLANK]
    else:
        ranked = [row for row in functions.ranked(profile, question) if row.id in scope.function_ids]
        ranked = [row for row in ranked if row.has_run] or ranked
        kept = question.first(ranked, _NAMED_FUNCTIONS if question.target else _FUNCTIONS)
        shown = profile.lines_of([row.id for row in kept], question.thread)
        groups = _grouped(shown, lambda row: row.function_id)
        for function in kept:
            blocks += listing.of_function(profile, function, groups[function.id], question.thread, whole)
        blocks += [] if question.target else listing.hottest(profile, question.thread)
        blocks += left_out(len(kept), len(ranked), "function")
    blocks += caveats.legend(profile, (mark for row in shown for mark in caveats.line_marks(profile, row)))
    blocks += [note(inlined.DOUBT)] * any(row.function_id in profile.estimated for row in shown)
    blocks += caveats.not_measured(profile, (row.function_id for row in shown))
    return [*blocks, *caveats.waiting(profile, question.thread), *caveats.notices(profile)]


def _scope(profile: FrozenProfile, target: str | None) -> _Scope:
    homes = list(profile.database.rows(_Home, query("line_homes")))
    with_lines = {home.function_id for home in homes}
    if not homes and profile.recording.options.lines and profile.unprobed:
        raise ProfileError(f"{profile.path} holds no lines; `{advice.command(profile, 'skipped')}` says why")
    if not homes and (profile.recording.options.lines or not profile.recording.has_counts):
        raise ProfileError(f"{profile.path} holds no lines; build the program with debug information (-g)")
    if not homes:
        rerun = advice.recording_command(profile, "--lines")
        raise ProfileError(f"{profile.path} holds no lines; record them with `{rerun}`")
    if target is None:
        return _Scope(with_lines, set())
    known_files = {home.file for home in homes}
    # As a function, a Pascal unit's name would find only its initialization section.
    units = {file for file in known_files if pascal_unit_of(file.lower()) == target.lower()}
    if files := names.match_files(known_files, target) or units:
        return _Scope({home.function_id for home in homes if home.file in files}, files)
    ids = names.match_target(profile.traits.values(), target) or _functions_at(profile, homes, target)
    if not ids:
        known = [row.name for row in profile.traits.values() if row.id in with_lines]
        raise names.no_match(
            profile.database, "function or file", target, known + [h.filename for h in homes]
        )
    named = {profile.traits[id].name for id in ids}
    ids |= {row.id for row in profile.traits.values() if coroutine_of(row.name) in named}
    if not ids & with_lines:
        if reasons := caveats.not_measured(profile, ids) + caveats.not_selected(profile, ids):
            raise ProfileError(reasons[0].text)
        raise ProfileError(f"no lines of {target} were measured: it has no line table")
    return _Scope(ids & with_lines, set())


def _functions_at(profile: FrozenProfile, homes: Sequence[_Home], place: str) -> set[int]:
    """Those with code at FILE:LINE."""
    name, _, number = place.rpartition(":")
    files = names.match_files({home.file for home in homes}, name) if name and number.isdecimal() else set()
    lines = profile.lines_of({home.function_id for home in homes if home.file in files})
    ids = {row.function_id for row in lines if row.file in files and str(row.line) == number}
    if files and not ids:
        raise ProfileError(
            f"no code was measured at {place}; `{advice.command(profile, 'lines', name)}` shows the file"
        )
    return ids


def _read(profile: FrozenProfile, scope: _Scope, question: Question) -> list[Line]:
    lines = profile.lines_of(scope.function_ids, question.thread)
    return [row for row in lines if not scope.files or row.file in scope.files]


def _ranked(lines: Sequence[Line], question: Question) -> list[Line]:
    figure = _FIGURES[question.sort] if question.sort else line_weight
    return sorted(lines, key=lambda row: (-(figure(row) or 0), -(row.hits or 0)))


def _grouped(lines: Iterable[Line], key: Callable[[Line], Key]) -> dict[Key, list[Line]]:
    groups = defaultdict(list)
    for row in lines:
        groups[key(row)].append(row)
    return groups
