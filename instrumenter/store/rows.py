"""Builds a table's rows from named columns. Their order stands in schemas/tables.sql, and nowhere else."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter import schemas
from instrumenter.arrays import NULL, Numbers, side_by_side

# A single number stands for the same value in every row.
Columns = Mapping[str, Numbers | Sequence[int] | int]


class _Column(NamedTuple):
    is_required: bool
    is_key: bool


@cache
def _schema() -> dict[str, dict[str, _Column]]:
    """For each table its columns, in order."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(schemas.script("tables"))
        found: dict[str, dict[str, _Column]] = {}
        for table, column, *traits in connection.execute(schemas.queries("store")["columns"]):
            found.setdefault(table, {})[column] = _Column(*traits)
        return found


def column_names(table: str) -> list[str]:
    return list(_schema()[table])


@cache
def key_names(table: str) -> list[str]:
    return [name for name, column in _schema()[table].items() if column.is_key]


def build_rows(table: str, columns: Columns) -> Numbers:
    """A column that is left out was not measured, and is NULL."""
    declared = _schema()[table]
    required = {name for name, column in declared.items() if column.is_required}
    if wrong := (columns.keys() - declared.keys()) | (required - columns.keys()):
        raise ValueError(f"these columns of {table} are unknown or missing: {', '.join(sorted(wrong))}")
    return side_by_side(*(columns.get(name, NULL) for name in declared))


def insertion(table: str, *columns: str, on_conflict: str = "ABORT") -> str:
    """The statement that stores a row of these columns, for the tables that hold text."""
    places = ", ".join("?" * len(columns))
    return f"INSERT OR {on_conflict} INTO {table} ({', '.join(columns)}) VALUES ({places})"


def where(condition: NDArray[np.bool_], **columns: Numbers) -> dict[str, Numbers]:
    """Only the rows that meet the condition."""
    return {name: values[condition] for name, values in columns.items()}
