"""Where one slow call's time went, beside a usual call's.

The slow call's parts come from the samples that fell in it. A usual call is the average of the others, scaled
to the median's length. Within a function, its time is divided among the lines as in the whole run.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from instrumenter.profile.database import query
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import CallPart, SlowCall
from instrumenter.profile.slow_calls import stretch_counts

Key = TypeVar("Key")
_Path = tuple[int, ...]  # function ids, from the call's own down


class Place(NamedTuple):
    """A line, with what it called and what that waited for."""

    function_id: int
    filename: str | None
    line: int | None
    callee_id: int | None
    kind: str | None
    object: str | None
    holder_id: int | None


class _Stored(NamedTuple):
    """Some time, of one call or of the whole run, and then the fields of its Place."""

    thread: int
    start_ns: int | None
    node_id: int
    time_ns: int
    function_id: int | None
    filename: str | None
    line: int | None
    callee_id: int | None
    kind: str | None
    object: str | None
    holder_id: int | None

    @property
    def place(self) -> Place:
        return Place._make((self.function_id or 0, *self[-len(Place._fields) + 1 :]))


@dataclass(frozen=True)
class Explanation:
    call: SlowCall
    usual_ns: int | None  # None if there was no other call, or if it is not known
    callees: list[CallPart]  # a tree, depth first; each with all beneath it
    lines: list[CallPart]
    waits: list[CallPart]
    usual_scale: float  # from the other calls' sum to a usual call
    is_one_call: bool  # a stretch is too, if it is a wait in a function whose timer rested

    @property
    def extra_ns(self) -> int:
        return self.call.duration_ns - (self.usual_ns or 0)


def can_explain(profile: FrozenProfile, call: SlowCall) -> bool:
    return bool(_of_call(call, _slow_parts(profile, call.function_id)))


def explain(profile: FrozenProfile, call: SlowCall, name_of: Callable[[int], str]) -> Explanation | None:
    """None if no sample of the call was kept. `name_of` is given a function's id."""
    own = _of_call(call, stored := _slow_parts(profile, call.function_id))
    return _Explainer(profile, call, own, stored, name_of).explanation() if own else None


def _slow_parts(profile: FrozenProfile, function_id: int) -> list[_Stored]:
    return list(profile.database.rows(_Stored, query("slow_parts"), {"function": function_id}))


def _of_call(call: SlowCall, parts: list[_Stored]) -> list[_Stored]:
    return [row for row in parts if (row.thread, row.start_ns) == (call.thread, call.start_ns)]


class _Explainer:
    def __init__(
        self,
        profile: FrozenProfile,
        call: SlowCall,
        own: list[_Stored],
        slow: list[_Stored],
        name_of: Callable[[int], str],
    ) -> None:
        """`own` are the call's parts, and `slow` those of all the function's calls that were explained."""
        self._profile, self._call, self._own, self._name = profile, call, own, name_of
        self._everywhere = list(profile.database.rows(_Stored, query("sampled_places")))
        self._nodes = profile.call_tree()
        self._paths = self._paths_beneath({row.function_id for row in self._everywhere})
        function = next(row for row in profile.functions() if row.id == call.function_id)
        calls = function.all_calls or 0
        self._is_one_call = is_one_call = not call.is_stretch or bool(
            function.timed_calls and not function.inlined_calls
        )
        if not is_one_call:
            counts = {
                row.thread: row.stretches
                for row in stretch_counts(profile.database)
                if row.function_id == function.id
            }
            function = next(row for row in profile.functions(counts.keys()) if row.id == call.function_id)
            calls = sum(counts.values()) + (function.timed_calls or 0)
        # The function's other stalls are not usual either, if there are calls enough without them.
        listed = {(each.thread, each.start_ns) for each in profile.slowest(call.function, limit=None)}
        slow = [row for row in slow if (row.thread, row.start_ns) in listed]
        count = len({(row.thread, row.start_ns) for row in slow})
        self._left_out, count = (slow, count) if calls > 2 * count else (own, 1)
        # A sampled run's totals lack the waits for a processor.
        has_ready = not profile.recording.from_samples
        self._out_of_totals = [row for row in self._left_out if has_ready or row.kind != "cpu"]
        others_ns = (function.total_ns or 0) - sum(row.time_ns for row in self._out_of_totals)
        self._usual_ns = max(0, others_ns // (calls - count)) if calls > count else None
        if calls > 2 and function.p50_ns is not None and is_one_call:
            self._usual_ns = function.p50_ns
        if not is_one_call and profile.period:  # stretches are counted only for the whole run
            self._usual_ns = None

    def _paths_beneath(self, with_places: set[int | None]) -> dict[int | None, _Path]:
        """By node. A library's function that has a node counts as its caller's, as it does in a Place."""
        paths: dict[int | None, _Path] = {}
        for node in self._nodes:
            if (above := paths.get(node.parent_id)) is not None:
                is_shown = node.function_id in with_places or self._profile.traits[node.function_id].own
                paths[node.id] = (*above, node.function_id) if is_shown else above
            elif node.function_id == self._call.function_id:
                paths[node.id] = (node.function_id,)
        return paths

    def _path_of(self, row: _Stored) -> _Path:
        return self._paths.get(row.node_id, (self._call.function_id,))

    def _by_path(self, rows: Iterable[_Stored]) -> Counter[_Path]:
        return _summed((self._path_of(row), row.time_ns) for row in rows)

    def _of_other_calls(self) -> dict[_Path, float]:
        """Their self times. A row that stands for rare paths is taken from all that lies beneath its own."""
        beneath = (node for node in self._nodes if node.id in self._paths)
        times = _summed((self._paths[node.id], node.self_ns or 0) for node in beneath)
        left_out = self._out_of_totals
        times -= self._by_path(row for row in left_out if row.function_id == self._path_of(row)[-1])
        rare = self._by_path(row for row in left_out if row.function_id != self._path_of(row)[-1])
        above = {
            path: next((path[:end] for end in range(len(path), 0, -1) if path[:end] in rare), ())
            for path in times
        }
        room = _summed((above[path], ns) for path, ns in times.items())
        return {path: ns * max(0, 1 - rare[above[path]] / room[above[path]]) for path, ns in times.items()}

    def explanation(self) -> Explanation:
        others = self._of_other_calls()
        scale = (self._usual_ns or 0) / max(1, sum(others.values()))
        usual = {path: time_ns * scale for path, time_ns in others.items()}
        waits = self._places(row for row in self._everywhere if row.kind and row.node_id in self._paths)
        usual_waits = _within(usual, waits - self._places(self._left_out), scale)
        own = self._places(self._own)
        return Explanation(
            self._call,
            self._usual_ns,
            self._tree(self._by_path(self._own), usual),
            self._parts("line", _by_line(own), _by_line(self._usual_places(usual, usual_waits))),
            self._parts("wait", {place: ns for place, ns in own.items() if place.kind}, usual_waits),
            scale,
            self._is_one_call,
        )

    @staticmethod
    def _places(rows: Iterable[_Stored]) -> Counter[Place]:
        return _summed(
            (row.place._replace(callee_id=0) if row.kind else row.place, row.time_ns) for row in rows
        )

    def _usual_places(self, usual: Mapping[_Path, float], waits: Mapping[Place, float]) -> dict[Place, float]:
        computing = defaultdict[int, float](float)
        for path, time_ns in usual.items():
            computing[path[-1]] += time_ns
        for place, time_ns in waits.items():
            computing[place.function_id] -= time_ns
        seen = self._places(row for row in self._everywhere if not row.kind) - self._places(self._left_out)
        whole = _summed((place.function_id, time_ns) for place, time_ns in seen.items())
        shared = {
            place: max(0, computing[place.function_id]) * ns / whole[place.function_id]
            for place, ns in seen.items()
        }
        return {**shared, **waits}

    def _usual(self, time_ns: float) -> int | None:
        return None if self._usual_ns is None else round(time_ns)

    def _tree(self, own: Mapping[_Path, float], usual: Mapping[_Path, float]) -> list[CallPart]:
        own, usual = _rolled_up(own), _rolled_up(usual)

        def order(path: _Path) -> list[tuple[float, int]]:
            steps = (path[: length + 1] for length in range(len(path)))
            return [(usual.get(step, 0) - own[step], step[-1]) for step in steps]

        return [
            CallPart(
                "callee",
                self._name(path[-1]),
                round(own[path]),
                self._usual(usual.get(path, 0)),
                len(path) - 1,
            )
            for path in sorted(own, key=order)
        ]

    def _parts(self, part: str, own: Mapping[Place, float], usual: Mapping[Place, float]) -> list[CallPart]:
        rows = [
            CallPart(
                part,
                self._name(place.function_id),
                round(ns),
                self._usual(usual.get(place, 0)),
                0,
                place.filename,
                place.line,
                self._name(place.callee_id) if place.callee_id else None,
                place.kind,
                place.object,
                self._name(place.holder_id) if place.holder_id else None,
            )
            for place, ns in own.items()
            if place.function_id
        ]
        return sorted(rows, key=lambda row: -row.extra_ns)


def _summed(amounts: Iterable[tuple[Key, int]]) -> Counter[Key]:
    sums = Counter[Key]()
    for key, amount in amounts:
        sums[key] += amount
    return sums


def _within(usual: Mapping[_Path, float], waits: Counter[Place], scale: float) -> dict[Place, float]:
    """Scales the waits, so that no function's exceed the time that it has in a usual call."""
    room = defaultdict[int, float](float)
    for path, time_ns in usual.items():
        room[path[-1]] += time_ns
    wanted = _summed((place.function_id, ns) for place, ns in waits.items())
    return {
        place: ns * min(scale, room[place.function_id] / wanted[place.function_id])
        for place, ns in waits.items()
    }


def _by_line(times: Mapping[Place, float]) -> dict[Place, float]:
    lines = defaultdict[Place, float](float)
    for place, time_ns in times.items():
        lines[place._replace(kind=None, object=None, holder_id=None)] += time_ns
    return lines


def _rolled_up(self_ns: Mapping[_Path, float]) -> dict[_Path, float]:
    totals = defaultdict[_Path, float](float)
    for path, time_ns in self_ns.items():
        for length in range(len(path)):
            totals[path[: length + 1]] += time_ns
    return totals
