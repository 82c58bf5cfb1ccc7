"""The longest single calls, which the probes keep whether or not their events were stored."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from instrumenter.profile.database import Database, query
from instrumenter.profile.rows import Run, SlowCall


class _StoredSlowCall(NamedTuple):
    thread: int
    function_id: int
    node_id: int
    start_ns: int | None
    duration_ns: int


class _Node(NamedTuple):
    id: int


def slow_calls(
    database: Database, function_ids: Collection[int] | None, thread: int | None
) -> Iterator[SlowCall]:
    started_at = database.row(Run, query("run")).started_at
    enclosing = (
        set() if function_ids else {node.id for node in database.rows(_Node, query("enclosing_nodes"))}
    )
    for call in database.rows(_StoredSlowCall, query("slow_calls"), {"thread": thread}):
        if call.node_id in enclosing or (function_ids and call.function_id not in function_ids):
            continue
        stack = tuple(database.texts(query("stack"), {"node": call.node_id}))
        (name,) = database.texts(query("function_name"), [call.function_id]) or ["?"]
        try:
            instant = _instant(started_at, call.start_ns)
        except (ValueError, OverflowError) as error:
            raise database.damaged("its start time cannot be read") from error
        yield SlowCall(call.thread, name, call.start_ns, call.duration_ns, instant, stack, call.function_id)


def _instant(started_at: str | None, offset_ns: int | None) -> str | None:
    if started_at is None or offset_ns is None:
        return None
    start = datetime.fromisoformat(started_at).replace(tzinfo=UTC)
    return (start + timedelta(microseconds=offset_ns // 1000)).isoformat(timespec="microseconds")
