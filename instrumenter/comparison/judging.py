"""Gives each function, each line and the total their verdicts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from instrumenter.comparison import contention, noise, work
from instrumenter.comparison.matching import Pair, pair_lines
from instrumenter.comparison.measurements import Measurements, Time
from instrumenter.comparison.model import Figure, FunctionChange, LineChange, TotalChange, Verdict, Work
from instrumenter.comparison.noise import Evidence, NoiseModel, Timing
from instrumenter.profile.figures import busy_ns
from instrumenter.profile.rows import Function, Line

# The functions by which the machine's speed is judged.
_REFERENCE_SHARE = 0.01
_REFERENCES = 15
_NEARLY_ALL = 0.9


class _Finding(NamedTuple):
    verdict: Verdict
    figure: Figure
    before: int | None
    after: int | None
    noise_ns: int | None = None


class Judge:
    def __init__(self, old: Measurements, new: Measurements, pairs: Sequence[Pair[Function]]):
        self._old, self._new, self._work = old, new, work.WorkDone(old, new, pairs)
        before, after = old.profile.recording, new.profile.recording
        self.is_timed = before.has_times and after.has_times
        self._times: tuple[Time, ...] = (
            ("cpu", "waiting") if before.has_waits and after.has_waits else ("self",)
        )
        counted: Figure = "instructions" if before.has_instructions and after.has_instructions else "calls"
        self.figure: Figure = self._times[0] if self.is_timed else counted
        # Where only one side follows the source, these have no counterpart that means the same.
        alike = before.follows_source == after.follows_source
        self._unlike = [
            side.touched_by_inlining() if side.profile.recording.follows_source and not alike else set()
            for side in (old, new)
        ]
        # A phase has these only in part, so they may seem changed or the same by chance.
        is_lacking = old.phases_lacking_threads or new.phases_lacking_threads
        self._partial = [side.beside_phases() if is_lacking else set() for side in (old, new)]
        total = min(old.total(self._times[0]).best, new.total(self._times[0]).best)
        sample_period_ns = max(old.sample_period_ns, new.sample_period_ns)
        self._model = NoiseModel(total, sample_period_ns, old.was_busy or new.was_busy, self._work.is_rerun)
        references = [
            (one, other)
            for one, other in pairs
            if one and other and min(busy_ns(one), busy_ns(other)) > _REFERENCE_SHARE * total
        ]
        references.sort(key=lambda pair: -busy_ns(pair[0]))
        self._growths = {
            one.id: noise.growth(*self._timings(one, other, self._times[0]))
            for one, other in references[:_REFERENCES]
        }

    def warnings(self) -> Iterator[str]:
        if lacking := dict.fromkeys(self._old.phases_lacking_threads + self._new.phases_lacking_threads):
            yield (
                f"Some calls of {' and '.join(lacking)} hold only the calling thread. So the other threads' "
                "figures are too low, and a change in them is unclear."
            )
        if self.is_timed and self._model.is_busy and self._model.is_rerun:
            yield (
                "Both runs are of one build, with the same arguments and counts, and the machine was busy. "
                f"So a change in CPU time of up to {noise.WORST_FOR_SAME_WORK}x is taken for noise."
            )

    def function(self, one: Function | None, other: Function | None) -> FunctionChange:
        named = other or one
        assert named
        done = self._work.of(one, other) if one and other else None
        found = self._by_time(one, other, done) if self.is_timed else self._by_counts(one, other)
        if self._lacks_figure(one) or self._lacks_figure(other) or self._is_unseen_in_other(one, other):
            found, done = found._replace(verdict="not measured", noise_ns=None), None
        elif one is None or other is None:
            # Samples miss a brief function by chance, which does not make it new.
            if named.calls is not None or found.verdict != "same":
                found = found._replace(verdict="added" if other else "removed")
        elif any(
            row.id in partial or (row.id in unlike and found.verdict != "same")
            for row, partial, unlike in zip((one, other), self._partial, self._unlike, strict=True)
        ):
            found = found._replace(verdict="unclear")
        before, after = self._timings(one, other, "self")
        return FunctionChange(
            named.name,
            named.signature,
            named.filename,
            named.line,
            found.verdict,
            one and one.all_calls,
            other and other.all_calls,
            before.best if one and one.self_ns is not None else None,
            after.best if other and other.self_ns is not None else None,
            one and one.total_ns,
            other and other.total_ns,
            found.noise_ns,
            one and one.id,
            other and other.id,
            bool(one and one.inlined_calls_in_doubt),
            bool(other and other.inlined_calls_in_doubt),
            one and one.instructions,
            other and other.instructions,
            found.figure,
            found.before,
            found.after,
            done,
            named.file,
        )

    def _timings(self, one: Function | None, other: Function | None, time: Time) -> tuple[Timing, Timing]:
        return self._old.timing(one, time), self._new.timing(other, time)

    def _by_time(self, one: Function | None, other: Function | None, done: Work | None) -> _Finding:
        """Computing and waiting are judged apart. The larger change beyond the noise decides."""
        findings = []
        for time in self._times:
            before, after = self._timings(one, other, time)
            evidence = (
                Evidence(is_waiting=True) if time == "waiting" else Evidence(done, drift=self._drift(one))
            )
            if one and other and time != "waiting":
                evidence = evidence._replace(
                    count_growth=self._work.growth(one, other),
                    has_steady_calls=contention.has_steady_calls(one, other),
                )
            noise_ns = self._model.noise(before, after, evidence)
            verdict = noise.verdict(before, after, noise_ns)
            if one and other and verdict != "same":
                readings = (
                    contention.Reading(one, self._old, time),
                    contention.Reading(other, self._new, time),
                )
                likely = done or ("same" if self._work.runs_same_code(one, other) else None)
                verdict = "unclear" if contention.may_explain(*readings, likely, noise_ns) else verdict
            known = (row is not None and row.self_ns is not None for row in (one, other))
            old, new = (
                each.best if is_known else None for each, is_known in zip((before, after), known, strict=True)
            )
            findings.append(_Finding(verdict, time, old, new, noise_ns))
        changed = (each for each in findings if each.verdict != "same")
        return max(changed, key=lambda each: abs((each.after or 0) - (each.before or 0)), default=findings[0])

    def _by_counts(self, one: Function | None, other: Function | None) -> _Finding:
        calls = one and one.all_calls, other and other.all_calls
        instructions = one and one.instructions, other and other.instructions
        verdict = _count_verdict(calls, instructions)
        if verdict != "same" and any(row and row.inlined_calls_in_doubt for row in (one, other)):
            verdict = "unclear" if self.figure == "calls" else _count_verdict((None, None), instructions)
        return _Finding(verdict, self.figure, *(calls if self.figure == "calls" else instructions))

    def lines(self, one: Function | None, other: Function | None) -> Iterator[LineChange]:
        old_lines = self._old.lines.get(one.id, []) if one else []
        new_lines = self._new.lines.get(other.id, []) if other else []
        whole = self.function(one, other) if old_lines and new_lines else None
        drift, is_unseen = self._drift(one), self._is_unseen_in_other(one, other)
        for old, new in pair_lines(old_lines, new_lines):
            named = new or old
            if named is None or not any(
                row and (row.hits or row.self_ns or row.instructions) for row in (old, new)
            ):
                continue
            amounts = self._amount(old), self._amount(new)
            instructions = old and old.instructions, new and new.instructions
            done = self._work_of_line(old, new, whole) if old and new and whole else None
            if self._lacks_figure(old) or self._lacks_figure(new) or is_unseen:
                verdict: Verdict = "not measured"
            elif old is None or new is None:
                verdict = "added" if new else "removed"
            elif self.is_timed:
                before, after = (
                    Timing([self._amount(row) or 0], row.overhead_ns or 0, row.error_ns or 0)
                    for row in (old, new)
                )
                evidence = Evidence(done, work.growth(*instructions), drift)
                verdict = noise.verdict(before, after, self._model.noise(before, after, evidence))
                if verdict != "same" and whole and whole.verdict == "unclear":
                    verdict = "unclear"
            else:
                verdict = _count_verdict((old.hits, new.hits), instructions)
            yield LineChange(
                named.function,
                named.filename,
                old and old.line,
                new and new.line,
                verdict,
                old and old.hits,
                new and new.hits,
                old and old.self_ns,
                new and new.self_ns,
                old and old.source,
                new and new.source,
                *instructions,
                *amounts,
                done,
                named.file,
                other and other.id,
            )

    def _amount(self, row: Line | None) -> int | None:
        if row is None or not self.is_timed:
            return row and (row.hits if self.figure == "calls" else row.instructions)
        return busy_ns(row) if self.figure == "cpu" and row.self_ns is not None else row.self_ns

    @staticmethod
    def _work_of_line(old: Line, new: Line, function: FunctionChange) -> Work | None:
        if function.work == "same" or old.source != new.source:
            return "same" if function.work == "same" else "edited"
        is_library = any(2 * (row.library_ns or 0) > busy_ns(row) for row in (old, new))
        return None if is_library else work.of_line(old.instructions, new.instructions)

    def total(self, functions: Sequence[FunctionChange]) -> TotalChange:
        before, after = self._old.total(*self._times), self._new.total(*self._times)
        same_ns = sum(row.self_ns_after or 0 for row in functions if row.work == "same")
        is_same = same_ns >= _NEARLY_ALL * max(1, sum(row.self_ns_after or 0 for row in functions))
        noise_ns = self._model.noise(
            before, after, Evidence("same" if is_same else None, drift=self._drift(None))
        )
        verdict = noise.verdict(before, after, noise_ns)
        causes = (verdict, "added" if verdict == "slower" else "removed")
        # Where no function accounts for the change, only a change too large for any machine's mood counts.
        unexplained = verdict != "same" and not any(row.verdict in causes for row in functions)
        if unexplained and abs(noise.growth(before, after)) < contention.WORST_CONTENTION - 1:
            verdict = "unclear"
        self_ns = self._old.total("self").best, self._new.total("self").best
        return TotalChange(verdict, *self_ns, noise_ns, before.best, after.best)

    def _is_unseen_in_other(self, one: Function | None, other: Function | None) -> bool:
        """Whether it exists only inlined, and is missing from a side that could not have measured it so."""
        old, new = self._old.profile, self._new.profile
        if one and not other:
            return one.id in old.only_inlined and not new.recording.follows_source
        if other and not one:
            return other.id in new.only_inlined and not old.recording.follows_source
        return False

    def _lacks_figure(self, row: Function | Line | None) -> bool:
        """Whether the row is there, but without the figure that the verdict goes by."""
        if row is None or row.self_ns is not None:
            return False
        return self.is_timed or (row.calls if isinstance(row, Function) else row.hits) is None

    def _drift(self, row: Function | None) -> float:
        return noise.common_drift([growth for id, growth in self._growths.items() if not row or id != row.id])


def _count_verdict(passes: Pair[int], instructions: Pair[int]) -> Verdict:
    """`passes` are calls or hits. Where the two disagree, the instructions decide."""
    change, more_work = work.growth(*passes) or 0, work.growth(*instructions) or 0
    if change and change * more_work >= 0:
        return "more calls" if change > 0 else "fewer calls"
    return "same" if not more_work else "more work" if more_work > 0 else "less work"
