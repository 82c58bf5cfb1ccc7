"""Exact sums over groups of rows."""

import numpy as np

from instrumenter.rewriter.plan import Numbers

NULL = -1


def sums(groups: Numbers, values: Numbers, count: int) -> Numbers:
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, values)
    return totals


def apportion(amounts: Numbers, groups: Numbers, weights: Numbers) -> Numbers:
    """Shares each group's amount among its rows, by weight, so that the shares add up to it exactly.

    Taking the probe cost off leaves some rows below zero. Showing those as zero must not swell the whole.
    """
    weights = np.maximum(weights, 0)
    whole = sums(groups, weights, len(amounts))
    shares = (weights * (amounts / np.maximum(whole, 1))[groups]).astype(np.int64)
    order = np.lexsort((weights, groups))
    heaviest = order[np.diff(groups[order], append=-1) != 0]
    shares[heaviest] += (amounts - sums(groups, shares, len(amounts)))[groups[heaviest]]
    return shares


def columns(*values: Numbers | int) -> Numbers:
    """Rows for the store, from arrays and constants."""
    return np.column_stack(np.broadcast_arrays(*values)).astype(np.int64, copy=False)
