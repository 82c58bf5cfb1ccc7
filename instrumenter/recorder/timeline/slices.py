"""Stores the figures of each part of the run as a slice, and joins neighbours so that they stay few."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, count
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import NULL, Numbers, grouped
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.store.rows import Columns, build_rows, column_names, key_names
from instrumenter.store.writer import ProfileWriter

# One thread's figures, as for these tables of the whole run.
Tables = Mapping[str, Columns]
SLICE_TABLES = {
    "function_total": "slice_function",
    "line_total": "slice_line",
    "call_total": "slice_call",
    "library_total": "slice_library",
    "tree_node": "slice_node",
    "wait_total": "slice_wait",
}
# The limits for a run of one second. They grow with the fifth root of its length: by 60% for ten times that.
_MOST_INTERVALS, _MOST_ROWS, _GROWTH = 40, 3_000, 0.2
# Kept however many rows they hold. This grows only later, since a brief run cannot make many large parts.
_FEWEST_INTERVALS, _FEWEST_GROW_AFTER_S = 8, 15
_ACROSS_PHASES = 8  # such neighbours are joined only once others would make an interval this much longer


@dataclass
class _Interval:
    """Its slices differ in their phases."""

    start_ns: int
    end_ns: int
    slice_ids: dict[tuple[int, int], int]  # by mark and phase
    keys: NDArray[np.uint32]  # a hash of each row's, to tell how many rows joining leaves


class Slices:
    def __init__(self, writer: ProfileWriter) -> None:
        self._writer, self._ids = writer, count(1)
        self._intervals: list[_Interval] = []
        self._pending: dict[Part, dict[int, dict[str, list[Numbers]]]] = {}  # by phase, then by table

    def add(self, part: Part, phase: int, thread_id: int, tables: Tables) -> None:
        by_table = self._pending.setdefault(part, {}).setdefault(phase, defaultdict(list))
        for name, columns in tables.items():
            by_table[SLICE_TABLES[name]].append(_rows(SLICE_TABLES[name], thread_id, columns))

    def store(self, part: Part, start_ns: int, end_ns: int) -> None:
        """It has ended, and all its figures have been added. These times count from the run's start."""
        phases = {part.phase: {}, **self._pending.pop(part, {})}
        if not part.is_collected:
            return
        interval = _Interval(start_ns, end_ns, {}, np.zeros(0, np.uint32))
        for phase, by_table in phases.items():
            if phase != part.phase and not any(map(len, chain(*by_table.values()))):
                continue
            id = interval.slice_ids[part.mark, phase] = next(self._ids)
            for table, parts in by_table.items():
                rows = _summed(np.concatenate(parts), keys := len(key_names(table)))
                rows[:, 0] = id
                interval.keys = np.append(interval.keys, _hashes((part.mark, phase, table), rows[:, 1:keys]))
                self._writer.add(table, rows)
        self._intervals.append(interval)

    def columns(self, run_ns: int) -> Columns:
        """For the table `slice`, after joining as many as a run of this length must."""
        growth, intervals = max(1.0, run_ns / 1e9) ** _GROWTH, self._intervals
        fewest = _FEWEST_INTERVALS * max(1.0, run_ns / 1e9 / _FEWEST_GROW_AFTER_S) ** _GROWTH
        while len(intervals) > _MOST_INTERVALS * growth or (
            len(intervals) > fewest and sum(len(each.keys) for each in intervals) > _MOST_ROWS * growth
        ):
            index = min(range(len(intervals) - 1), key=lambda at: _cost_of_joining(*intervals[at : at + 2]))
            self._join(intervals[index], intervals.pop(index + 1))
        rows = [
            (id, each.start_ns, each.end_ns, *names)
            for each in intervals
            for names, id in each.slice_ids.items()
        ]
        return dict(zip(column_names("slice"), np.array(rows, np.int64).reshape(-1, 5).T, strict=True))

    def _join(self, first: _Interval, second: _Interval) -> None:
        first.end_ns = second.end_ns
        first.keys = np.union1d(first.keys, second.keys)
        for names, id in second.slice_ids.items():
            if (kept_id := first.slice_ids.setdefault(names, id)) != id:
                for table in SLICE_TABLES.values():
                    _move(self._writer, table, "slice_id = :id", [{"id": id, "to": kept_id}], slice_id=":to")


def _hashes(common: object, keys: Numbers) -> NDArray[np.uint32]:
    hashes = np.full(len(keys), crc32(repr(common).encode()), np.uint32)
    for column in keys.T:
        hashes = hashes * np.uint32(1_000_003) + column.astype(np.uint32)
    return hashes


def _cost_of_joining(first: _Interval, second: _Interval) -> int:
    is_alike = first.slice_ids.keys() == second.slice_ids.keys() and first.end_ns == second.start_ns
    return (second.end_ns - first.start_ns) * (1 if is_alike else _ACROSS_PHASES)


def move_slices(writer: ProfileWriter, thread_id: int, to_id: int, node_ids: dict[int, int]) -> None:
    """Adds a thread's figures to another's. `node_ids` has that one's id for each of its paths."""
    # Naming every slice lets SQLite use the tables' keys.
    of_thread = "slice_id IN (SELECT id FROM slice) AND thread_id = :thread"
    of_node = "slice_id IN (SELECT id FROM slice) AND node_id = :node"
    nodes = [{"thread": thread_id, "to": to_id, "node": id, "to_node": to} for id, to in node_ids.items()]
    writer.execute_many(
        f"UPDATE slice_wait SET node_id = :to_node WHERE {of_thread} AND node_id = :node", nodes
    )
    for table in SLICE_TABLES.values():
        if table == "slice_node":
            _move(writer, table, of_node, nodes, node_id=":to_node")
        else:
            _move(writer, table, of_thread, [{"thread": thread_id, "to": to_id}], thread_id=":to")


def _move(
    writer: ProfileWriter, table: str, condition: str, cases: list[dict[str, int]], **changes: str
) -> None:
    """Adds the rows that meet the condition to those whose keys differ by the changes, for each case of the
    parameters."""
    keys, names = key_names(table), column_names(table)
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in names[len(keys) :])
    writer.execute_many(
        f"INSERT INTO {table} SELECT {', '.join(changes.get(name, name) for name in names)} FROM {table} "
        f"WHERE {condition} ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {sums}",
        cases,
    )
    writer.execute_many(f"DELETE FROM {table} WHERE {condition}", cases)


def _rows(table: str, thread_id: int, columns: Columns) -> Numbers:
    """Only those with a figure. What a collector has not measured is 0, but for a path's calls."""
    given = {"slice_id": 0, "thread_id": thread_id, "node_id": columns.get("id", 0), **columns}
    if "error_ns" in given:
        given["variance_us2"] = np.ceil((np.asarray(given["error_ns"]) / 1e3) ** 2).astype(np.int64)
    missing = {"calls": NULL} if table == "slice_node" else {}
    rows = build_rows(table, {name: given.get(name, missing.get(name, 0)) for name in column_names(table)})
    figures = rows[:, len(key_names(table)) :]
    if table != "slice_node":
        np.maximum(figures, 0, out=figures)
    is_error = np.array(column_names(table)[len(key_names(table)) :]) == "variance_us2"
    return np.asarray(rows[(figures[:, ~is_error] > 0).any(axis=1)])


def _summed(rows: Numbers, keys: int) -> Numbers:
    """By their first columns. With a part unknown, so is the sum."""
    if not len(rows):
        return rows
    order, firsts = grouped(*rows[:, :keys].T)
    figures = rows[order, keys:]
    sums = np.where(np.minimum.reduceat(figures, firsts) == NULL, NULL, np.add.reduceat(figures, firsts))
    return np.column_stack([rows[order[firsts], :keys], sums])
