"""Stores the figures of each part of the run as a slice, and joins neighbours so that they stay few."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from instrumenter.arrays import NULL, Numbers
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
_MOST_INTERVALS, _FEWEST_INTERVALS, _MOST_ROWS, _GROWTH = 40, 8, 3_000, 0.2
_ACROSS_PHASES = 8  # such neighbours are joined only once others would make an interval this much longer


@dataclass
class _Interval:
    """Its slices differ in their phases."""

    start_ns: int
    end_ns: int
    slice_ids: dict[tuple[int, int], int]  # by mark and phase
    rows: int  # about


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
        interval = _Interval(start_ns, end_ns, {}, 0)
        for phase, by_table in phases.items():
            if phase != part.phase and not any(map(len, chain(*by_table.values()))):
                continue
            id = interval.slice_ids[part.mark, phase] = next(self._ids)
            for table, parts in by_table.items():
                rows = _summed(np.concatenate(parts), len(key_names(table)))
                rows[:, 0] = id
                interval.rows += len(rows)
                self._writer.add(table, rows)
        self._intervals.append(interval)

    def columns(self, run_ns: int) -> Columns:
        """For the table `slice`, after joining as many as a run of this length must."""
        growth, intervals = max(1.0, run_ns / 1e9) ** _GROWTH, self._intervals
        while len(intervals) > _MOST_INTERVALS * growth or (
            len(intervals) > _FEWEST_INTERVALS * growth
            and sum(each.rows for each in intervals) > _MOST_ROWS * growth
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
        first.rows = max(first.rows, second.rows) + min(first.rows, second.rows) // 2
        for names, id in second.slice_ids.items():
            if (kept_id := first.slice_ids.setdefault(names, id)) != id:
                for table in SLICE_TABLES.values():
                    self._writer.execute(_adding(table), (kept_id, id))
                    self._writer.execute(f"DELETE FROM {table} WHERE slice_id = ?", (id,))


def _cost_of_joining(first: _Interval, second: _Interval) -> int:
    is_alike = first.slice_ids.keys() == second.slice_ids.keys() and first.end_ns == second.start_ns
    return (second.end_ns - first.start_ns) * (1 if is_alike else _ACROSS_PHASES)


def _adding(table: str) -> str:
    """The statement that adds one slice's rows to another's."""
    keys, names = key_names(table), column_names(table)
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in names[len(keys) :])
    return (
        f"INSERT INTO {table} SELECT ?, {', '.join(names[1:])} FROM {table} WHERE slice_id = ? "
        f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {sums}"
    )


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
    rows = rows[np.lexsort(rows[:, :keys].T[::-1])]
    firsts = np.flatnonzero(np.append(True, (rows[1:, :keys] != rows[:-1, :keys]).any(axis=1)))
    figures = rows[:, keys:]
    sums = np.where(np.minimum.reduceat(figures, firsts) == NULL, NULL, np.add.reduceat(figures, firsts))
    return np.column_stack([rows[firsts, :keys], sums])
