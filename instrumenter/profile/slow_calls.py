"""The longest single calls, which the probes keep whether or not their events were stored."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from heapq import merge
from itertools import accumulate, chain
from statistics import median
from typing import NamedTuple

from instrumenter.profile.database import Database, query
from instrumenter.profile.rows import Run, SlowCall, Thread
from instrumenter.profile.threads import Threads, as_json

KEPT = 3  # of each function on each thread, as SLOWEST_CALLS in the agent
_ENCLOSING_SHARE, _ROOT_SHARE = 0.9, 0.6
_MANY_THREADS, _TIMES_USUAL_LIFE = 10, 3
_SLACK_NS = 1000  # a phase begins with its own call, and the two times are rounded apart


class _StoredSlowCall(NamedTuple):
    thread: int
    function_id: int
    node_id: int
    start_ns: int | None
    duration_ns: int
    stretches: int | None


class StretchCount(NamedTuple):
    thread: int
    function_id: int
    stretches: int


class _Id(NamedTuple):
    id: int


class _OnThread(NamedTuple):
    thread: int
    function_id: int


class Frame(NamedTuple):
    function_id: int
    name: str


def stack_of(database: Database, node_id: int | None) -> list[Frame]:
    """Outermost first."""
    return list(database.rows(Frame, query("stack"), {"node": node_id}))


def slow_calls(
    database: Database,
    function_ids: Collection[int] | None,
    thread: Threads,
    ranges: Sequence[tuple[int, int]] | None,
) -> Iterator[SlowCall]:
    """With `ranges`, those that began in one of them. Among timed calls, a stretch of many calls would pass
    for one slow call, so those are listed only by name, or where there is nothing else."""
    run, listed = database.row(Run, query("run")), partial(_listed, database, function_ids, thread, ranges)
    if not function_ids and run.clock not in ("sample", "sampled"):
        singles = listed(run, set(database.rows(_OnThread, query("spaced_functions"))))
        if first := next(singles, None):
            return chain([first], singles)
    return listed(run, None)


def _listed(
    database: Database,
    function_ids: Collection[int] | None,
    thread: Threads,
    ranges: Sequence[tuple[int, int]] | None,
    run: Run,
    with_stretches: Container[tuple[int, int]] | None,
) -> Iterator[SlowCall]:
    lives_ns = {row.id: row.wall_ns for row in database.rows(Thread, query("threads"))}
    stragglers = _stragglers(lives_ns, run)
    enclosing = (
        set()
        if function_ids or ranges
        else {node.id for node in database.rows(_Id, query("enclosing_nodes"), {"kept": KEPT})}
    )
    idle = set() if function_ids else {node.id for node in database.rows(_Id, query("idle_nodes"))}
    previous: object = None
    calls = database.rows(_StoredSlowCall, query("slow_calls"), {"threads": as_json(thread)})
    for call in calls if ranges is None else _within(ranges, calls, database, function_ids, thread):
        if function_ids and call.function_id not in function_ids:
            continue
        is_straggler = call.thread in stragglers
        if call.node_id in enclosing and not is_straggler:
            continue
        life_ns = (not is_straggler and lives_ns.get(call.thread)) or run.wall_ns or 0
        is_enclosing = (call.stretches or ranges) and call.duration_ns > _ENCLOSING_SHARE * life_ns
        is_many = call.stretches and with_stretches is not None and call[:2] not in with_stretches
        if not function_ids and (is_enclosing or is_many or (call.stretches and call.node_id in idle)):
            continue
        # A stretch's callers often have the very same one. The innermost comes first.
        before, previous = previous, (call.thread, call.start_ns, call.duration_ns)
        if call.stretches and not function_ids and before == previous:
            continue
        stack = tuple(frame.name for frame in stack_of(database, call.node_id))
        # The run's wall time includes the waits for the profiler, which main's duration leaves out.
        if ranges and not function_ids and len(stack) == 1 and call.duration_ns > _ROOT_SHARE * life_ns:
            continue
        (name,) = database.texts(query("function_name"), [call.function_id]) or ["?"]
        try:
            instant = _instant(run.started_at, call.start_ns)
        except (ValueError, OverflowError) as error:
            raise database.damaged("its start time cannot be read") from error
        yield SlowCall(
            call.thread,
            name,
            call.start_ns,
            call.duration_ns,
            instant,
            stack,
            call.function_id,
            bool(call.stretches),
            call.node_id or None,
        )


def _stragglers(lives_ns: Mapping[int, int | None], run: Run) -> set[int]:
    """The threads that took far longer than most, but not the whole run. Where each request has a thread, a
    slow one is a slow call."""
    known = {id: life_ns for id, life_ns in lives_ns.items() if life_ns}
    if len(known) < _MANY_THREADS:
        return set()
    least_ns, most_ns = _TIMES_USUAL_LIFE * median(known.values()), _ENCLOSING_SHARE * (run.wall_ns or 0)
    return {id for id, life_ns in known.items() if least_ns < life_ns < most_ns}


def without_gaps(calls: Iterator[SlowCall]) -> Iterator[SlowCall]:
    """Once a thread's kept calls of a function are used up, its next might be longer than any that remain."""
    taken, exhausted = Counter[tuple[int, int]](), set()
    for call in calls:
        if call.function_id not in exhausted:
            yield call
            taken[call.thread, call.function_id] += 1
            exhausted.update([call.function_id] * (taken[call.thread, call.function_id] == KEPT))


def _within(
    ranges: Sequence[tuple[int, int]],
    slowest: Iterator[_StoredSlowCall],
    database: Database,
    function_ids: Collection[int] | None,
    thread: Threads,
) -> Iterator[_StoredSlowCall]:
    """The run's slowest may all lie elsewhere, so the stored events take part too."""
    if not ranges:
        return
    starts, ends = (
        [start - _SLACK_NS for start, _ in sorted(ranges)],
        [*accumulate((end for _, end in sorted(ranges)), max)],
    )
    wanted = {
        "threads": as_json(thread),
        "functions": as_json(function_ids),
        "start": starts[0],
        "end": ends[-1],
    }
    events = database.rows(_StoredSlowCall, query("long_events"), wanted)
    # The same call is in both, and is longer among the events by the counters' cost.
    known = {(call.thread, call.function_id, call.start_ns): call for call in slowest}
    others = (call for call in events if (call.thread, call.function_id, call.start_ns) not in known)
    taken = Counter[tuple[int, int]]()
    for call in merge(known.values(), others, key=lambda call: -call.duration_ns):
        index = bisect_right(starts, start_ns := call.start_ns or 0) - 1
        if index < 0 or start_ns >= ends[index] or taken[call.thread, call.function_id] == KEPT:
            continue
        # After a pause all stretches begin anew, and so do those of the functions around the range.
        length_ns = ends[index] - starts[index]
        is_around = start_ns - starts[index] < length_ns / 10 and call.duration_ns > 1.5 * length_ns
        if function_ids or not (call.stretches and is_around):
            taken[call.thread, call.function_id] += 1
            yield call


def stretch_counts(database: Database) -> list[StretchCount]:
    """Only of the threads on which a function had a long one."""
    return list(database.rows(StretchCount, query("stretch_counts")))


def partly_timed_ids(database: Database) -> set[int]:
    return {row.id for row in database.rows(_Id, query("partly_timed_functions"))}


def _instant(started_at: str | None, offset_ns: int | None) -> str | None:
    if started_at is None or offset_ns is None:
        return None
    start = datetime.fromisoformat(started_at).replace(tzinfo=UTC)
    return (start + timedelta(microseconds=offset_ns // 1000)).isoformat(timespec="microseconds")
