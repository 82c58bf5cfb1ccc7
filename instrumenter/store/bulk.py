"""Bulk writes from integer arrays, in which `arrays.NULL` stands for SQL's."""

import sqlite3

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import NULL, Numbers

# One INSERT of many rows is about five times faster than as many INSERTs of one. SQLite keeps each statement,
# and needs some 200 bytes for every value in it.
_ROWS_PER_INSERT = 50
# From this many rows that begin alike, as a thread's events do, a statement with that value in it pays off.
_ROWS_FOR_OWN_STATEMENT = 5000


class ArrayTable:
    """A table of integers."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        columns = connection.execute(
            'SELECT name, "notnull", pk FROM pragma_table_info(?)', (name,)
        ).fetchall()
        self._connection = connection
        self._name = name
        self._width = len(columns)
        # A row that changes threads must not be deleted by the thread that had it before.
        self._key = [index for index, (column, _, pk) in enumerate(columns) if pk or column == "thread_id"]
        self._delete = f"DELETE FROM {name} WHERE " + " AND ".join(f"{columns[i][0]} = ?" for i in self._key)
        self._values = ["?" if required else f"nullif(?,{NULL})" for _, required, _ in columns]
        # Under the default, ABORT, SQLite keeps a statement journal for each INSERT of several rows.
        conflict = "REPLACE" if any(pk for _, _, pk in columns) else "FAIL"
        self._verb = f"INSERT OR {conflict} INTO {name} VALUES "
        self._stored: dict[int, Numbers] = {}

    def append(self, rows: Numbers) -> None:
        self._check_shape(rows)
        values = self._values
        if len(rows) >= _ROWS_FOR_OWN_STATEMENT:
            leading, rest = np.hsplit(rows, [1])
            if leading.min() == leading.max():
                values, rows = [values[0].replace("?", str(leading.min())), *values[1:]], rest
        whole = len(rows) - len(rows) % _ROWS_PER_INSERT
        for part, count in ((rows[:whole], _ROWS_PER_INSERT), (rows[whole:], 1)):
            if len(part):
                self._connection.executemany(
                    self._verb + ",".join([f"({','.join(values)})"] * count),
                    map(np.ndarray.tolist, part.reshape(len(part) // count, -1)),
                )

    def put(self, thread_id: int, rows: Numbers) -> None:
        """Make `rows` the thread's rows, writing only what differs from the last time."""
        self._check_shape(rows)
        rows = np.asarray(rows, np.int64).reshape(-1, self._width)
        stored = self._stored.get(thread_id, rows[:0])
        before, after = _match(stored[:, self._key], rows[:, self._key])
        vanished = np.ones(len(stored), dtype=bool)
        vanished[before] = False
        changed = np.ones(len(rows), dtype=bool)
        changed[after] = (stored[before] != rows[after]).any(axis=1)
        self.delete(stored[vanished])
        self.append(rows[changed])
        self._stored[thread_id] = rows

    def delete(self, rows: Numbers) -> None:
        self._connection.executemany(self._delete, rows[:, self._key].tolist())

    def forget(self, thread_id: int) -> None:
        self._stored.pop(thread_id, None)

    def _check_shape(self, rows: Numbers) -> None:
        if len(rows) and rows.shape[1:] != (self._width,):
            raise ValueError(f"{self._name} has {self._width} columns, but the array's shape is {rows.shape}")


def _match(old: Numbers, new: Numbers) -> tuple[NDArray[np.intp] | slice, NDArray[np.intp] | slice]:
    """Where the keys that both arrays hold stand in each."""
    if np.array_equal(old, new[: len(old)]):
        return slice(len(old)), slice(len(old))
    both = np.concatenate([old, new])
    order = np.lexsort(both.T)  # stable, so of two equal keys the old one comes first
    first, second = order[:-1], order[1:]
    paired = (both[first] == both[second]).all(axis=1) & (first < len(old)) & (second >= len(old))
    return first[paired], second[paired] - len(old)
