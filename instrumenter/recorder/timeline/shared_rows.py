"""Keeps a profile small when a command runs programs by the thousand.

Each has an agent of its own, so no thread can take over an ended one's block, as within one program. Instead,
an ended thread's rows are added to a shared thread's. Those that share one never ran at the same time, so its
events still nest.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from instrumenter.arrays import NULL
from instrumenter.recorder.timeline.activity import Activity
from instrumenter.recorder.timeline.slices import move_slices
from instrumenter.sampler.short_threads import crowd_name, least_age_ns
from instrumenter.store.adding import Rows, added
from instrumenter.store.ledger import MOST_EVENTS, EndedThread, Ledger
from instrumenter.store.rows import column_names

MOST_SEPARATE_THREADS = 512


@dataclass
class _SharedThread:
    id: int
    busy_until: int = 0  # a tick
    size: int = 0
    cpu_ns: int = 0
    node_ids: dict[tuple[int, int], int] = field(default_factory=dict)  # by the parent's and the function's
    activity: Activity = field(default_factory=Activity)
    tables: dict[str, Rows] = field(default_factory=dict)


class SharedRows:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._writer = ledger, ledger.writer
        self._shared: list[_SharedThread] = []
        self._separate = 0

    def take_in(self, threads: Iterable[EndedThread]) -> None:
        """After the first ones, a thread keeps its rows only if it has lived longer than most do."""
        for thread in sorted(threads, key=lambda thread: thread.stay.start_tick):
            beyond = self._separate - MOST_SEPARATE_THREADS
            if beyond < 0 or thread.stay.wall_ns >= least_age_ns(beyond):
                self._separate += 1
            else:
                self._add(thread, self._free_at(thread.stay.start_tick))

    def reset(self) -> None:
        """Before the ledger is cleared."""
        for each in self._shared:
            self._ledger.finish_thread(self, each.id, 0)
        self._shared, self._separate = [], 0

    def _free_at(self, tick: int) -> _SharedThread:
        if not any(each.busy_until < tick for each in self._shared):
            self._shared.append(_SharedThread(self._ledger.thread_id(self, None)))
            self._writer.notice(
                f"After the first {MOST_SEPARATE_THREADS} threads of the command's programs, short-lived "
                "ones share rows. Their counts and times are complete."
            )
        return next(each for each in self._shared if each.busy_until < tick)

    def _add(self, thread: EndedThread, shared: _SharedThread) -> None:
        tables = {
            name: dict(zip(column_names(name), rows.T, strict=True))
            for name, rows in thread.tables.items()
            if len(rows)
        }
        self._ledger.remove(thread, events_to=shared.id)
        if open_calls := tables.pop("open_call", None):
            self._end_calls(open_calls, thread.stay.end_tick, shared.id)
        if moments := tables.pop("activity", None):
            shared.activity.add_rows(moments)
            self._ledger.put(self, "activity", shared.id, shared.activity.columns())
        node_ids = self._graft(tables["tree_node"], shared.node_ids) if "tree_node" in tables else {}
        move_slices(self._writer, thread.id, shared.id, node_ids)
        moved = {name: _moved(rows, shared.id, node_ids) for name, rows in tables.items()}
        shared.tables = added(shared.tables, moved)
        for name, rows in shared.tables.items():
            self._ledger.put(self, name, shared.id, rows)
        shared.busy_until = thread.stay.end_tick
        shared.size += thread.stay.threads
        shared.cpu_ns += thread.cpu_ns
        self._writer.put_thread(shared.id, name=crowd_name(shared.size), cpu_ns=shared.cpu_ns)

    def _end_calls(self, calls: Rows, tick: int, thread_id: int) -> None:
        """Those that never returned end with their thread, or the next one's would seem to lie in them."""
        if self._ledger.events < MOST_EVENTS:
            ticks = np.maximum(tick - calls["start_tick"], 0)
            self._ledger.append("call_event", thread_id, {**calls, "thread_id": thread_id, "ticks": ticks})
            self._ledger.events += 2 * len(ticks)

    def _graft(self, nodes: Rows, known: dict[tuple[int, int], int]) -> dict[int, int]:
        """Returns, for each node's id, that of the same path in the shared thread."""
        ids: dict[int, int] = {}
        paths = np.column_stack([nodes["id"], nodes["parent_id"], nodes["function_id"]])
        for id, parent_id, function_id in sorted(paths.tolist()):
            if (call := (ids.get(parent_id, NULL), function_id)) not in known:
                known[call] = next(self._ledger.node_ids)
            ids[id] = known[call]
        return ids


def _moved(rows: Rows, thread_id: int, node_ids: dict[int, int]) -> Rows:
    nodes = {
        name: np.array([node_ids.get(id, id) for id in rows[name].tolist()], np.int64)
        for name in rows.keys() & {"id", "parent_id", "node_id"}
    }
    return {**rows, **nodes, "thread_id": np.full_like(rows["thread_id"], thread_id)}
