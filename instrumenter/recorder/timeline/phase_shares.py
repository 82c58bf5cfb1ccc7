"""Divides columns of figures by their shares in each phase, so that the parts add up exactly."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import NULL, Numbers
from instrumenter.recorder.sharing.stacks import Floats
from instrumenter.store.call_tree import CallTree


class Shares(NamedTuple):
    """By row."""

    counts: Floats
    cpu: Floats
    waits: Floats
    callees: Floats  # of the total time, less the row's own


def by_row(
    columns: Mapping[str, Numbers], row_of: Callable[..., list[Floats]], *names: str, **more: list[Floats]
) -> Shares:
    """`row_of` gives a row, from its values in the named columns and in `more`."""
    rows = map(row_of, *(columns[name].tolist() for name in names), *more.values())
    return Shares(*np.array([*rows]).swapaxes(0, 1))


def nested_times(columns: Mapping[str, Numbers], shares: Shares) -> dict[str, Numbers]:
    """The parts of those that include one another."""
    times, given, inner = {}, np.zeros(len(shares.cpu), np.int64), np.zeros(shares.cpu.T.shape, np.int64)
    for name, share in (("wait_ns", shares.waits), ("self_ns", shares.cpu), ("total_ns", shares.callees)):
        if (values := columns.get(name)) is not None:
            inner = inner + whole_parts(np.maximum(values - given, 0), share)
            times[name], given = np.where(values == NULL, NULL, inner), np.maximum(values, given)
    for name, whole in (("ready_ns", "wait_ns"), ("library_ns", "self_ns")):
        if name in columns:
            times[name] = whole_parts(columns[name], shares_of(np.maximum(times[whole].T, 0), shares.cpu))
    return times


def rolled_up(tree: CallTree, amounts: Numbers) -> Numbers:
    return np.column_stack([tree.roll_up(each) for each in amounts.T])


def shares_of(amounts: Numbers, otherwise: Floats) -> Floats:
    """Row by row."""
    sums = amounts.sum(axis=1, keepdims=True)
    return np.where(sums > 0, amounts / np.maximum(sums, 1), otherwise)


def whole_parts(values: Numbers, shares: Floats) -> Numbers:
    """A row for each phase. A value that is not known stays so wherever it has a share."""
    sums = np.rint(np.cumsum(shares, axis=1) * np.maximum(values, 0)[:, None]).astype(np.int64)
    return np.where((values == NULL) & (shares.T > 0), NULL, np.diff(sums, axis=1, prepend=0).T)
