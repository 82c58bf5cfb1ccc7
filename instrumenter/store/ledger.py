"""Lets several collectors fill one profile: one for each process, or one for counts and one for times."""

from collections import defaultdict
from itertools import count

import numpy as np

from instrumenter.store.arrays import Rows
from instrumenter.store.writer import ProfileWriter

# In these, one collector may have a row's count and another its times. Column 1 tells a thread's rows apart.
_SHARED_TABLES = ("function_total", "line_total")


class Ledger:
    """Each collector names itself by any object of its own."""

    def __init__(self, writer: ProfileWriter) -> None:
        self.writer = writer
        self.node_ids = count(1)
        self._thread_ids = count(1)
        self._latest: dict[tuple[int, int], int] = {}
        self._users: dict[int, set[object]] = defaultdict(set)
        self._finished: dict[int, set[object]] = defaultdict(set)
        self._rows: dict[tuple[str, int], dict[object, Rows]] = defaultdict(dict)

    def thread_id(self, collector: object, identity: tuple[int, int] | None) -> int:
        """For a thread that is new to the collector, by pid and tid."""
        id = self._latest.get(identity, 0) if identity else 0
        if id not in self._users or collector in self._users[id]:
            id = next(self._thread_ids)
        if identity:
            self._latest[identity] = id
        self._users[id].add(collector)
        return id

    def put(self, collector: object, table: str, thread_id: int, rows: Rows) -> None:
        if table in _SHARED_TABLES:
            parts = self._rows[table, thread_id]
            parts[collector] = rows
            rows = _combined(list(parts.values()))
        self.writer.put(table, thread_id, rows)

    def finish_thread(self, collector: object, thread_id: int) -> None:
        self._finished[thread_id].add(collector)

    def forget_finished(self) -> None:
        """Once every collector has had its turn."""
        for id in [id for id, collectors in self._finished.items() if collectors == self._users[id]]:
            del self._finished[id], self._users[id]
            for table in _SHARED_TABLES:
                self._rows.pop((table, id), None)
            self.writer.forget(id)
        self._latest = {identity: id for identity, id in self._latest.items() if id in self._users}


def _combined(parts: list[Rows]) -> Rows:
    """Any figure is above the -1 that stands for NULL."""
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate(parts)
    keys, groups = np.unique(rows[:, 1], return_inverse=True)
    combined = np.full((len(keys), rows.shape[1]), -1, np.int64)
    np.maximum.at(combined, groups, rows)
    return combined
