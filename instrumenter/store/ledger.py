"""Lets several collectors fill one profile: one for each process, or one for counts and one for times."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import NULL, Numbers
from instrumenter.store.rows import Columns, build_rows, column_names
from instrumenter.store.writer import ProfileWriter

ALL_THREADS = 0  # the thread id of rows that sum up the run
MOST_EVENTS = 1_000_000  # that are stored, unless --events says otherwise

# In these, one collector may have a row's count and another its times. The columns are the rows' key.
_SHARED_TABLES = {
    "function_total": ["function_id"],
    "line_total": ["line_id"],
    "call_total": ["site_id", "callee_id"],
    "library_total": ["site_id", "callee_id"],
}
# Collectors learn of a thread at different times. One may be done with it this many rounds before the other.
_ROUNDS_APART = 2
_CLOCK_SLACK_NS = 10_000_000


class Life(NamedTuple):
    """A thread, as far as one collector has seen it. Ids are reused, so they alone do not tell it."""

    pid: int
    tid: int
    began_ns: int  # by time.perf_counter_ns
    ended_ns: float = float("inf")
    unseen_ns: int = 0  # how much earlier it may have begun

    def overlaps(self, other: "Life") -> bool:
        began_ns = max(each.began_ns - each.unseen_ns for each in (self, other))
        return began_ns <= min(self.ended_ns, other.ended_ns) + _CLOCK_SLACK_NS


class Stay(NamedTuple):
    """The time in which a block of probes has served a thread, or several in turn."""

    start_tick: int
    end_tick: int
    wall_ns: int  # 0 for several
    threads: int


@dataclass
class _Entry:
    life: Life | None  # None once no further collector can claim it
    users: set[object] = field(default_factory=set)  # those that are not done with it
    first_user: object = None
    idle_rounds: int = 0
    times: dict[object, tuple[int | None, int | None]] = field(default_factory=dict)  # wall and CPU, by user
    tables: dict[str, Numbers] = field(default_factory=dict)  # its rows, as last put
    events_after: dict[str, int] = field(default_factory=dict)  # by table, the rowid before its first event
    stay: Stay | None = None  # once it has ended, if it may give up its rows
    _read: dict[object, list[int]] = field(default_factory=dict)  # the same, with what was not collected

    def collected(
        self, user: object, times: tuple[int | None, int | None], is_collecting: bool
    ) -> tuple[int | None, int | None]:
        """Given the thread's whole times. What they have grown by counts only while collecting."""
        kept, read = self.times.get(user, (0, 0)), self._read.setdefault(user, [0, 0])
        result: list[int | None] = []
        for index, ns in enumerate(times):
            result.append(
                None if ns is None else max(0, (kept[index] or 0) + (ns - read[index]) * is_collecting)
            )
            read[index] = ns or 0
        return result[0], result[1]


class EndedThread(NamedTuple):
    id: int
    stay: Stay
    cpu_ns: int
    tables: dict[str, Numbers]
    events_after: dict[str, int]


class Ledger:
    """Each collector names itself by any object of its own, which is kept for some rounds after its end."""

    def __init__(self, writer: ProfileWriter) -> None:
        self.writer = writer
        self.node_ids = count(1)
        self.events = 0  # that have been stored
        self.is_collecting = True  # in the time since the threads were last put
        self._event_rows = Counter[str]()  # by table
        self._thread_ids = count(1)
        self._threads: dict[int, _Entry] = {}
        self._ids_by_tid: dict[tuple[int, int], list[int]] = defaultdict(list)
        self._rows: dict[tuple[str, int], dict[object, Numbers]] = defaultdict(dict)

    def thread_id(self, collector: object, life: Life | None) -> int:
        """For a thread that is new to the collector: another collector's id for it, or else a new one."""
        id = (life and self._take_partner(collector, life)) or next(self._thread_ids)
        if id not in self._threads:
            self._threads[id] = _Entry(life, first_user=collector)
            if life:
                self._ids_by_tid[life.pid, life.tid].append(id)
        self._threads[id].users.add(collector)
        return id

    def put_thread(
        self,
        collector: object,
        id: int,
        ids: tuple[int | None, int | None],
        name: str | None,
        wall_ns: int | None,
        cpu_ns: int | None,
    ) -> None:
        """A collector may have seen only a part of the thread's life, so the longer times count."""
        times = self._threads[id].times
        times[collector] = self._threads[id].collected(collector, (wall_ns, cpu_ns), self.is_collecting)
        walls, cpus = (
            [ns for ns in column if ns is not None] for column in zip(*times.values(), strict=True)
        )
        self.writer.put_thread(id, *ids, name, max(walls, default=None), max(cpus, default=None))

    def put(self, collector: object, table: str, thread_id: int, columns: Columns) -> None:
        """Replaces all that the collector has given the table for this thread."""
        names = column_names(table)
        rows = build_rows(table, {"thread_id": thread_id, **columns} if "thread_id" in names else columns)
        if table in _SHARED_TABLES:
            parts = self._rows[table, thread_id]
            parts[collector] = rows
            rows = _combined(list(parts.values()), [names.index(key) for key in _SHARED_TABLES[table]])
        if entry := self._threads.get(thread_id):
            entry.tables[table] = rows
        self.writer.put(table, thread_id, rows)

    def append(self, table: str, thread_id: int, columns: Columns) -> None:
        """Events."""
        rows = build_rows(table, {"thread_id": thread_id, **columns})
        self._threads[thread_id].events_after.setdefault(table, self._event_rows[table])
        self._event_rows[table] += len(rows)
        self.writer.append(table, rows)

    def remove(self, thread: EndedThread, *, events_to: int) -> None:
        """Drops its rows of the whole run, and gives its events to another thread."""
        self.writer.delete_thread(thread.id)
        for table, rows in thread.tables.items():
            self.writer.delete(table, rows)
        for table, rowid in thread.events_after.items():
            statement = f"UPDATE {table} SET thread_id = ? WHERE rowid > ? AND thread_id = ?"
            self.writer.execute(statement, (events_to, rowid, thread.id))

    def clear(self) -> None:
        """Drops every figure, and the threads that have ended."""
        self.writer.clear([id for id, entry in self._threads.items() if entry.users])
        self._rows.clear()
        self._event_rows.clear()
        self.is_collecting = False
        for entry in self._threads.values():
            entry.times, entry.tables, entry.events_after, entry.stay = {}, {}, {}, None

    def finish_thread(
        self, collector: object, thread_id: int, ended_ns: float, stay: Stay | None = None
    ) -> None:
        entry = self._threads[thread_id]
        entry.users.discard(collector)
        entry.stay = stay or entry.stay
        self.note_end(thread_id, ended_ns)

    def note_end(self, thread_id: int, ended_ns: float) -> None:
        """From now on, no collector takes a later thread with its id for it."""
        entry = self._threads[thread_id]
        entry.life = entry.life and entry.life._replace(ended_ns=ended_ns)

    def forget_finished(self, *, is_last: bool = False) -> list[EndedThread]:
        """Ends a round, once every collector has had its turn. Returns those that may give up their rows."""
        ended = []
        self._ids_by_tid.clear()
        for id, entry in list(self._threads.items()):
            entry.idle_rounds = 0 if entry.users else entry.idle_rounds + 1
            if entry.idle_rounds > (_ROUNDS_APART if (entry.life or entry.stay) and not is_last else 0):
                del self._threads[id]
                for table in _SHARED_TABLES:
                    self._rows.pop((table, id), None)
                self.writer.forget(id)
                if entry.stay:
                    cpu_ns = max((cpu_ns or 0 for _, cpu_ns in entry.times.values()), default=0)
                    ended.append(EndedThread(id, entry.stay, cpu_ns, entry.tables, entry.events_after))
            elif entry.life:
                self._ids_by_tid[entry.life.pid, entry.life.tid].append(id)
        return ended

    def _take_partner(self, collector: object, life: Life) -> int | None:
        distances = {
            id: abs(entry.life.began_ns - life.began_ns)
            for id in self._ids_by_tid.get((life.pid, life.tid), ())
            if (entry := self._threads[id]).life and entry.first_user is not collector
            if entry.life.overlaps(life)
        }
        if not distances:
            return None
        id = min(distances, key=distances.__getitem__)
        self._threads[id].life = None
        return id


def _combined(parts: list[Numbers], key_columns: list[int]) -> Numbers:
    """NULL is a negative number here, so the maximum prefers any measured value."""
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate(parts)
    keys, groups = np.unique(rows[:, key_columns], axis=0, return_inverse=True)
    combined = np.full((len(keys), rows.shape[1]), NULL, np.int64)
    np.maximum.at(combined, groups.ravel(), rows)
    return combined
