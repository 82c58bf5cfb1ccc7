"""Tables of integers, which is how the steps hand each other bulk data, and exact sums over their rows.

A table's columns are declared once, as a NamedTuple. `positions` turns that into their indexes:

    moves[:, MOVE.length]
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Row = TypeVar("Row", bound=tuple[int, ...])
Scalar = TypeVar("Scalar", bound=np.generic)

_BYTES_AT_A_TIME, _ROWS_AT_A_TIME = 1 << 17, 1000
NULL = -1  # for a figure that was not measured; no measured one is negative


def positions(row_type: type[Row]) -> Row:
    """The row in which each field holds its own index."""
    return row_type(*range(len(row_type.__annotations__)))


def table(rows: Any, columns: tuple[int, ...]) -> Numbers:
    """From a sequence of rows, which may be empty. `columns` is a result of `positions`."""
    return np.array(rows, np.int64).reshape(-1, len(columns))


def side_by_side(*columns: Numbers | Sequence[int] | int) -> Numbers:
    """A table of these columns. A single number stands for the same value in every row."""
    rows = np.empty((np.broadcast(*columns).size, len(columns)), np.int64)
    for index, column in enumerate(columns):
        rows[:, index] = column
    return rows


def as_sequence(column: NDArray[Any]) -> Sequence[int]:
    """For single look-ups, as by `bisect`. It is nearly as quick as a list, and is no copy."""
    return column.data


def as_lists(rows: Numbers) -> Iterator[list[int]]:
    """For a loop over a table. All at once, its rows would take five times its memory."""
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        yield from rows[start : start + _ROWS_AT_A_TIME].tolist()


def spread(starts: Numbers, sizes: Numbers) -> Numbers:
    """Every number of each stretch, one stretch after the other."""
    shifts: Numbers = np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    return shifts + np.arange(len(shifts))


def among(values: Numbers, ordered: Numbers) -> NDArray[np.bool_]:
    """As np.isin, which would first sort `ordered` again, however few the values are."""
    return np.asarray(np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values))


def places_where(
    test: Callable[[NDArray[np.uint8]], NDArray[np.bool_]], code: NDArray[np.uint8], span: int
) -> Numbers:
    """The offsets of the runs of `span` bytes that pass. `test` is given some of the code, and answers for
    each whole run in that. Taking a little at a time keeps its work within the processor's cache."""
    starts = range(0, len(code) - span + 1, _BYTES_AT_A_TIME)
    found = [np.flatnonzero(test(code[at : at + _BYTES_AT_A_TIME + span - 1])) + at for at in starts]
    return np.concatenate([np.zeros(0, np.int64), *found])


def padded(values: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """With zeros at the end, up to that many rows."""
    result = np.zeros((max(length, len(values)), *values.shape[1:]), values.dtype)  # np.pad is far slower
    result[: len(values)] = values
    return result


@dataclass(frozen=True)
class SparseRows(Generic[Scalar]):
    """A table without the rows that are all zeros."""

    count: int  # with those
    indexes: NDArray[np.intp]
    rows: NDArray[Scalar]

    @classmethod
    def of(cls, rows: NDArray[Scalar]) -> "SparseRows[Scalar]":
        indexes = np.flatnonzero(rows.any(axis=1))
        return cls(len(rows), indexes, rows[indexes])

    def dense(self, length: int = 0) -> NDArray[Scalar]:
        """With at least that many rows."""
        result = np.zeros((max(length, self.count), self.rows.shape[1]), self.rows.dtype)
        result[self.indexes] = self.rows
        return result

    def plus(self, other: "SparseRows[Scalar]", factor: int = 1) -> "SparseRows[Scalar]":
        result = self.dense(other.count)
        np.add.at(result, other.indexes, np.multiply(other.rows, factor))
        return SparseRows.of(result)


def sums(groups: Numbers, values: Numbers, count: int) -> Numbers:
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, values)
    return totals


def grouped(*keys: Numbers) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The order that sorts rows by these columns, and the places in it at which new keys begin."""
    order = np.lexsort(keys[::-1])
    return order, np.flatnonzero(_are_firsts(order, keys))


def _are_firsts(order: NDArray[np.intp], keys: Sequence[Numbers]) -> NDArray[np.bool_]:
    is_first: NDArray[np.bool_] = np.arange(len(order)) == 0
    for column in keys:
        ordered = column[order]
        is_first[1:] |= ordered[1:] != ordered[:-1]
    return is_first


def numbered(*keys: Numbers) -> Numbers:
    """Equal where all these columns are. Each value that comes for the first time gets the next, from 0."""
    order = np.lexsort(keys[::-1])
    is_first, numbers = _are_firsts(order, keys), np.empty(len(order), np.int64)
    numbers[order] = order[is_first].argsort().argsort()[is_first.cumsum() - 1]
    return numbers


def summed(keys: int, *tables: Numbers) -> Numbers:
    """One row for each value of the first `keys` columns, with the sums of the others."""
    rows = np.concatenate(tables)
    if not len(rows):
        return rows
    order, firsts = grouped(*rows[:, :keys].T)
    result: Numbers = rows[order[firsts]]
    for column in range(keys, rows.shape[1]):  # one at a time, since a table may take megabytes
        result[:, column] = np.add.reduceat(rows[order, column], firsts)
    return result


def first_weights(groups: Numbers, *choices: NDArray[Scalar]) -> NDArray[Scalar]:
    """For each group's rows, the first of the choices that gives the group any weight, or else the last."""
    weights = choices[-1]
    for choice in reversed(choices[:-1]):
        weights = np.where(np.bincount(groups, choice.astype(float))[groups] > 0, choice, weights)
    return weights


def apportion(amounts: Numbers, groups: Numbers, weights: Numbers) -> Numbers:
    """Shares each group's amount among its rows, by weight, so that the shares add up to it exactly.

    Taking the probe cost off leaves some rows below zero. Showing those as zero must not swell the whole.
    """
    weights = np.maximum(weights, 0)
    whole = sums(groups, weights, len(amounts))
    shares = (weights * (amounts / np.maximum(whole, 1))[groups]).astype(np.int64)
    order = np.lexsort((weights, groups))[::-1]
    heaviest = order[_are_firsts(order, [groups])]
    shares[heaviest] += (amounts - sums(groups, shares, len(amounts)))[groups[heaviest]]
    return shares
