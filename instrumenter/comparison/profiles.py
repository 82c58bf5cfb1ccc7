"""Compares two profiles, function by function and line by line."""

from collections.abc import Iterator, Sequence

from instrumenter.comparison import conditions
from instrumenter.comparison.judging import Judge
from instrumenter.comparison.matching import pair_functions
from instrumenter.comparison.measurements import Measurements
from instrumenter.comparison.model import Comparison, FunctionChange, LineChange, Verdict
from instrumenter.errors import ProfileError
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function
from instrumenter.profile.short_names import ShortNames

_ORDER: dict[Verdict, int] = {"unclear": 1, "same": 2, "not measured": 3}
_MOST_NAMED = 3


def compare_profiles(
    before: FrozenProfile, after: FrozenProfile, *, lines: bool = False, force: bool = False
) -> Comparison:
    obstacles = conditions.obstacles(before, after)
    if obstacles and not force:
        raise ProfileError(
            f"the times in {before.path} and {after.path} cannot be compared, since they differ in "
            f"{'; '.join(obstacles)}. {conditions.remedy(before, after)}, or use --force"
        )
    warnings = [f"Forced, although the runs differ in {obstacle}." for obstacle in obstacles]
    old, new = Measurements(before, lines), Measurements(after, lines)
    pairs = pair_functions(old.functions, new.functions, (old.closure_texts(), new.closure_texts()))
    judge = Judge(old, new, pairs)
    functions = [judge.function(*pair) for pair in pairs if any(row and _may_have_run(row) for row in pair)]
    line_changes = [line for pair in pairs for line in judge.lines(*pair)] if old.lines and new.lines else []
    functions.sort(key=_rank)
    line_changes.sort(key=_rank)
    has_instructions = before.recording.has_instructions and after.recording.has_instructions
    return Comparison(
        old.side,
        new.side,
        judge.total(functions) if judge.is_timed else None,
        tuple(functions),
        tuple(line_changes),
        (*warnings, *conditions.warnings(before, after), *judge.warnings(), *_measured_once(functions)),
        judge.figure,
        (_instructions(old), _instructions(new)) if has_instructions else None,
    )


def _may_have_run(row: Function) -> bool:
    return row.has_run or (row.calls is None and row.total_ns is None)


def _measured_once(functions: Sequence[FunctionChange]) -> Iterator[str]:
    short = ShortNames(row.name for row in functions)
    names = [
        short(row.name)
        for row in functions
        if row.verdict == "not measured" and (row.calls_before or row.calls_after)
    ]
    if names:
        rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        yield (
            f"Only one of the runs measured {', '.join(names[:_MOST_NAMED])}{rest}. "
            "In the other, that time may count as the callers'."
        )


def _instructions(side: Measurements) -> int:
    return sum(row.instructions or 0 for row in side.functions)


def _rank(row: FunctionChange | LineChange) -> tuple[int, bool, int, int]:
    is_plain = row.verdict == "same" and row.work in ("same", None)
    return _ORDER.get(row.verdict, 0), is_plain, -abs((row.after or 0) - (row.before or 0)), -(row.after or 0)
