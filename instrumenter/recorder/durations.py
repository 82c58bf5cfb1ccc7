"""The distribution of each function's call durations."""

from dataclasses import dataclass

import numpy as np

from instrumenter.agent.layout import CONSTANTS, RECORD
from instrumenter.recorder.grouping import NULL, columns, sums
from instrumenter.recorder.ticks import Ticks
from instrumenter.rewriter.plan import Numbers

_BUCKETS = CONSTANTS["BUCKETS"]
_STEPS = 8  # buckets to each doubling
_NO_CALL = np.iinfo(np.int64).max
# The first duration of each bucket, and the end of the last.
_BOUNDS = np.array(
    [n if n < _STEPS else (_STEPS + n % _STEPS) << (n // _STEPS - 1) for n in range(_BUCKETS + 1)], np.int64
)


@dataclass(frozen=True)
class Durations:
    """Sparse, in ticks. A cell is a function's id times the number of buckets, plus the bucket."""

    cells: Numbers  # in order
    calls: Numbers
    shortest: Numbers  # the function's, in each of its cells
    longest: Numbers

    @classmethod
    def none(cls) -> "Durations":
        return cls(*np.zeros((4, 0), np.int64))

    @classmethod
    def of_records(cls, function_ids: Numbers, records: Numbers) -> "Durations":
        histograms = records[:, RECORD["histogram"] :]
        rows, buckets = np.nonzero(histograms)
        low, high = _BOUNDS[buckets], _BOUNDS[buckets + 1]
        # The bounds stand in for extremes that a running thread has not written yet.
        shortest = np.where(records[rows, RECORD["shortest"]] < 0, low, records[rows, RECORD["shortest"]])
        longest = np.maximum(records[rows, RECORD["slowest"]], low)
        cells = function_ids[rows] * _BUCKETS + buckets
        return cls(cells, histograms[rows, buckets], np.minimum(shortest, np.maximum(high, longest)), longest)

    @classmethod
    def of_calls(cls, function_ids: Numbers, durations: Numbers) -> "Durations":
        durations = np.maximum(durations, 0)
        buckets = np.minimum(np.searchsorted(_BOUNDS, durations, "right") - 1, _BUCKETS - 1)
        return cls(function_ids * _BUCKETS + buckets, np.ones_like(durations), durations, durations)

    @classmethod
    def merge(cls, *parts: "Durations") -> "Durations":
        cells, calls, shortest, longest = (
            np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__
        )
        distinct, groups = np.unique(cells, return_inverse=True)
        least, most = np.full(len(distinct), _NO_CALL), np.zeros(len(distinct), np.int64)
        np.minimum.at(least, groups, shortest)
        np.maximum.at(most, groups, longest)
        return cls(distinct, sums(groups, calls, len(distinct)), least, most)

    def statistics(self, function_ids: Numbers, ticks: Ticks) -> Numbers:
        """Each function's least, median, 99th percentile and greatest, in nanoseconds. Needs `merge`."""
        result = np.full((len(function_ids), 4), NULL, np.int64)
        owners, firsts = np.unique(self.cells // _BUCKETS, return_index=True)
        if not len(owners):
            return result
        least, most = np.minimum.reduceat(self.shortest, firsts), np.maximum.reduceat(self.longest, firsts)
        so_far, counts = np.cumsum(self.calls), np.add.reduceat(self.calls, firsts)
        figures = [least]
        for percent in (50, 99):
            rank = so_far[firsts] - self.calls[firsts] + (counts * percent + 99) // 100
            buckets = self.cells[np.searchsorted(so_far, rank)] % _BUCKETS
            figures.append(np.clip((_BOUNDS[buckets] + _BOUNDS[buckets + 1]) // 2, least, most))
        known = np.isin(function_ids, owners, kind="table")
        result[known] = ticks.nanoseconds(columns(*figures, most))[
            np.searchsorted(owners, function_ids[known])
        ]
        return result

    def bucket_rows(self, ticks: Ticks) -> Numbers:
        function_ids, buckets = np.divmod(self.cells, _BUCKETS)
        bounds = ticks.nanoseconds(_BOUNDS)
        return columns(function_ids, buckets, bounds[buckets], bounds[buckets + 1], self.calls)
