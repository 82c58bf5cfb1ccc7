"""Whether a function did the same work in two runs. Counts and code say so, whatever the machine's speed."""

from collections import defaultdict
from collections.abc import Sequence

from instrumenter.comparison.matching import Pair
from instrumenter.comparison.measurements import Measurements
from instrumenter.comparison.model import Work
from instrumenter.profile.figures import busy_ns
from instrumenter.profile.rows import Function

# Random seeds and addresses change counts by about this much.
_TOLERANCE = 0.02


class WorkDone:
    def __init__(self, old: Measurements, new: Measurements, pairs: Sequence[Pair[Function]]) -> None:
        self._old, self._new = old, new
        self._edited = {other.id for one, other in pairs if one and other and self._is_edited(one, other)}
        added = {other.id for one, other in pairs if other and other.has_run and not one}
        self._given_other_work = _with_callees(new, self._edited | added)
        before, after = old.profile, new.profile
        is_same_build = old.build_ids == new.build_ids
        self._is_one_build = is_same_build and bool(new.build_ids) and all(new.build_ids)
        self._has_same_input = (
            before.period == after.period
            and before.recording.argv[1:] == after.recording.argv[1:]
            and not before.recording.attached
        )
        # Where builds differ and no function does, their data may.
        self._may_have_other_data = not (is_same_build or self._edited or added)
        # One build was run twice, with the same arguments, and nothing that was counted differs.
        self.is_rerun = (
            self._is_one_build
            and self._has_same_input
            and all(_has_same_counts(*pair) for pair in pairs if any(row and row.has_run for row in pair))
        )

    def of(self, one: Function, other: Function) -> Work | None:
        """None where there is no telling."""
        if (counted := _of_growth(self.growth(one, other))) in ("more", "less"):
            return counted
        if other.id in self._edited:
            return "edited"
        if _instructions_tell(one, other):
            return "same"
        return "same" if self.runs_same_code(one, other) and not self._may_have_other_data else None

    def runs_same_code(self, one: Function, other: Function) -> bool:
        """Its own and its callers', with the same arguments."""
        traits = self._old.profile.traits[one.id], self._new.profile.traits[other.id]
        is_same_code = self._is_one_build or all(row.fingerprint or row.only_inlined for row in traits)
        return is_same_code and self._has_same_input and other.id not in self._given_other_work

    def growth(self, one: Function, other: Function) -> float | None:
        """Of the count that tells most, as a fraction of the smaller one: its instructions, or its calls of
        the library function that takes most of its time, or else its own calls."""
        if _instructions_tell(one, other):
            return growth(one.instructions, other.instructions)
        old, new = self._old.library_calls[one.id], self._new.library_calls[other.id]
        for name in old.keys() & new.keys():
            calls = (one, old[name]), (other, new[name])
            if all(call.calls and 2 * (call.self_ns or 0) > (row.self_ns or 0) for row, call in calls):
                return growth(old[name].calls, new[name].calls)
        is_in_doubt = one.inlined_calls_in_doubt or other.inlined_calls_in_doubt
        return None if is_in_doubt else growth(one.all_calls, other.all_calls)

    def _is_edited(self, one: Function, other: Function) -> bool:
        old, new = (
            self._old.profile.traits[one.id].fingerprint,
            self._new.profile.traits[other.id].fingerprint,
        )
        return None not in (old, new) and old != new


def growth(before: int | None, after: int | None) -> float | None:
    return None if before is None or after is None else (after - before) / max(1, min(before, after))


def of_line(before: int | None, after: int | None) -> Work | None:
    """Given its instructions."""
    return _of_growth(growth(before, after))


def _of_growth(change: float | None) -> Work | None:
    if change is None:
        return None
    return "same" if abs(change) <= _TOLERANCE else "more" if change > 0 else "less"


def _has_same_counts(one: Function | None, other: Function | None) -> bool:
    if one is None or other is None:
        return False
    by_calls = _of_growth(growth(one.all_calls, other.all_calls))
    by_instructions = _of_growth(growth(one.instructions, other.instructions))
    return by_calls == "same" and by_instructions in ("same", None)


def _instructions_tell(*rows: Function) -> bool:
    """A library's instructions are not counted."""
    return all(row.instructions is not None and 2 * (row.library_ns or 0) <= busy_ns(row) for row in rows)


def _with_callees(side: Measurements, ids: set[int]) -> set[int]:
    callees = defaultdict(set)
    for edge in side.profile.callers() if ids else ():
        callees[side.ids.get(edge.caller_id, edge.caller_id)].add(
            side.ids.get(edge.callee_id, edge.callee_id)
        )
    reached, pending = set(ids), [*ids]
    while pending:
        pending += (found := callees[pending.pop()] - reached)
        reached |= found
    return reached
