"""Compares two profiles, function by function and line by line."""

from collections.abc import Iterator, Sequence

from instrumenter.comparison import conditions, noise
from instrumenter.comparison.contention import WORST_CONTENTION, Reading, may_be_contention
from instrumenter.comparison.matching import Pair, pair_functions, pair_lines
from instrumenter.comparison.measurements import Measurements
from instrumenter.comparison.model import Comparison, FunctionChange, LineChange, TotalChange, Verdict
from instrumenter.comparison.noise import NoiseModel, Timing
from instrumenter.errors import ProfileError
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, Line

# The functions by which the machine's speed is judged.
_REFERENCE_SHARE = 0.01
_REFERENCES = 15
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
    timed = before.recording.has_times and after.recording.has_times
    old, new = Measurements(before, lines), Measurements(after, lines)
    pairs = pair_functions(old.functions, new.functions)
    judge = _Judge(old, new, pairs, timed)
    functions = [judge.function(*pair) for pair in pairs if any(row and _may_have_run(row) for row in pair)]
    line_changes = [line for pair in pairs for line in judge.lines(*pair)] if old.lines and new.lines else []
    functions.sort(key=lambda row: _rank(row, row.calls_before, row.calls_after))
    line_changes.sort(key=lambda row: _rank(row, row.hits_before, row.hits_after))
    return Comparison(
        old.side,
        new.side,
        judge.total(functions) if timed else None,
        tuple(functions),
        tuple(line_changes),
        (*warnings, *conditions.warnings(before, after), *_measured_once(functions)),
    )


class _Judge:
    def __init__(self, old: Measurements, new: Measurements, pairs: Sequence[Pair[Function]], timed: bool):
        self._old, self._new, self._timed = old, new, timed
        # Where only one side follows the source, these have no counterpart that means the same.
        alike = old.follows_source == new.follows_source
        self._unlike = [
            side.touched_by_inlining() if side.follows_source and not alike else set() for side in (old, new)
        ]
        total = min(old.total.best, new.total.best)
        self._model = NoiseModel(total, max(old.sample_period_ns, new.sample_period_ns))
        references = [
            (one, other)
            for one, other in pairs
            if one and other and min(one.self_ns or 0, other.self_ns or 0) > _REFERENCE_SHARE * total
        ]
        references.sort(key=lambda pair: -(pair[0].self_ns or 0))
        self._growths = {
            one.id: noise.growth(old.timing(one), new.timing(other))
            for one, other in references[:_REFERENCES]
        }

    def function(self, one: Function | None, other: Function | None) -> FunctionChange:
        named = other or one
        assert named
        before, after = self._old.timing(one), self._new.timing(other)
        noise_ns = self._model.noise(before, after, self._drift(one)) if self._timed else None
        doubts = bool(one and one.inlined_calls_in_doubt), bool(other and other.inlined_calls_in_doubt)
        verdict: Verdict
        if self._lacks_figure(one) or self._lacks_figure(other) or self._is_unseen_in_other(one, other):
            verdict, noise_ns = "not measured", None
        elif one is None or other is None:
            # Samples miss a brief function by chance, which does not make it new.
            by_chance = named.calls is None and noise.verdict(before, after, noise_ns or 0) == "same"
            verdict = "same" if by_chance else "added" if other else "removed"
        elif noise_ns is None:
            verdict = _count_verdict(one.all_calls, other.all_calls)
            if verdict != "same" and (any(doubts) or self._is_unlike(one, other)):
                verdict = "unclear"
        else:
            verdict = noise.verdict(before, after, noise_ns)
            readings = Reading(one, self._old), Reading(other, self._new)
            if verdict != "same" and (self._is_unlike(one, other) or may_be_contention(*readings, noise_ns)):
                verdict = "unclear"
        return FunctionChange(
            named.name,
            named.signature,
            named.filename,
            named.line,
            verdict,
            one.all_calls if one else None,
            other.all_calls if other else None,
            before.best if one and one.self_ns is not None else None,
            after.best if other and other.self_ns is not None else None,
            one.total_ns if one else None,
            other.total_ns if other else None,
            noise_ns,
            one.id if one else None,
            other.id if other else None,
            *doubts,
        )

    def lines(self, one: Function | None, other: Function | None) -> Iterator[LineChange]:
        old_lines = self._old.lines.get(one.id, []) if one else []
        new_lines = self._new.lines.get(other.id, []) if other else []
        drift = self._drift(one)
        is_unclear = bool(old_lines and new_lines) and self.function(one, other).verdict == "unclear"
        is_unseen = self._is_unseen_in_other(one, other)
        for old, new in pair_lines(old_lines, new_lines):
            named = new or old
            if named is None or not any(row and (row.hits or row.self_ns) for row in (old, new)):
                continue
            if self._lacks_figure(old) or self._lacks_figure(new) or is_unseen:
                verdict: Verdict = "not measured"
            elif old is None or new is None:
                verdict = "added" if new else "removed"
            elif self._timed:
                before, after = (
                    Timing([row.self_ns or 0], row.overhead_ns or 0, row.error_ns or 0) for row in (old, new)
                )
                verdict = noise.verdict(before, after, self._model.noise(before, after, drift))
                if is_unclear and verdict != "same":
                    verdict = "unclear"
            else:
                verdict = _count_verdict(old.hits, new.hits)
            yield LineChange(
                named.function,
                named.filename,
                old.line if old else None,
                new.line if new else None,
                verdict,
                old.hits if old else None,
                new.hits if new else None,
                old.self_ns if old else None,
                new.self_ns if new else None,
                old.source if old else None,
                new.source if new else None,
            )

    def total(self, functions: Sequence[FunctionChange]) -> TotalChange:
        before, after = self._old.total, self._new.total
        noise_ns = self._model.noise(before, after, self._drift(None))
        verdict = noise.verdict(before, after, noise_ns)
        causes = (verdict, "added" if verdict == "slower" else "removed")
        # Where no function accounts for the change, only a change too large for any machine's mood counts.
        unexplained = verdict != "same" and not any(row.verdict in causes for row in functions)
        if unexplained and abs(noise.growth(before, after)) < WORST_CONTENTION - 1:
            verdict = "unclear"
        return TotalChange(verdict, before.best, after.best, noise_ns)

    def _is_unlike(self, one: Function, other: Function) -> bool:
        return one.id in self._unlike[0] or other.id in self._unlike[1]

    def _is_unseen_in_other(self, one: Function | None, other: Function | None) -> bool:
        """Whether it exists only inlined, and is missing from a side that could not have measured it so."""
        if one and not other:
            return one.id in self._old.only_inlined and not self._new.follows_source
        if other and not one:
            return other.id in self._new.only_inlined and not self._old.follows_source
        return False

    def _lacks_figure(self, row: Function | Line | None) -> bool:
        """Whether the row is there, but without the figure that the verdict goes by."""
        if row is None or row.self_ns is not None:
            return False
        return self._timed or (row.calls if isinstance(row, Function) else row.hits) is None

    def _drift(self, row: Function | None) -> float:
        return noise.common_drift([growth for id, growth in self._growths.items() if not row or id != row.id])


def _may_have_run(row: Function) -> bool:
    return row.has_run or (row.calls is None and row.total_ns is None)


def _measured_once(functions: Sequence[FunctionChange]) -> Iterator[str]:
    names = [
        row.name
        for row in functions
        if row.verdict == "not measured" and (row.calls_before or row.calls_after)
    ]
    if names:
        rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        yield (
            f"Only one of the runs measured {', '.join(names[:_MOST_NAMED])}{rest}. "
            "In the other, that time may count as the callers'."
        )


def _count_verdict(before: int | None, after: int | None) -> Verdict:
    if before is None or after is None or before == after:
        return "same"
    return "more calls" if after > before else "fewer calls"


def _rank(row: FunctionChange | LineChange, before: int | None, after: int | None) -> tuple[int, int, int]:
    time = abs((row.self_ns_after or 0) - (row.self_ns_before or 0))
    return _ORDER.get(row.verdict, 0), -time, -abs((after or 0) - (before or 0))
