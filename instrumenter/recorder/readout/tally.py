"""The figures of a thread's block that add up, so that two copies give those of the time between them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import FUNCTION_SLOTS, NODE, RECORD, THREAD
from instrumenter.arrays import Numbers, SparseRows, positions, side_by_side, summed, table
from instrumenter.recorder.readout.block_copy import BlockCopy, OpenCalls
from instrumenter.recorder.readout.durations import BUCKET
from instrumenter.recorder.readout.slots import Slots

_NODE_SUMS = [NODE[field] for field in ("calls", "inclusive", "total", "adjustment", "slow_ticks")]
_STATE = (
    "site_mask",
    "has_rested",
    "lines_rest",
)  # the fields of a function's slots that are read, and are no sums
_WORD, _DISCARDED, _TOTAL, _BUCKET, _SITE, _TARGET = range(6)


class _Cell(NamedTuple):
    kind: int
    slot: int
    key: int  # a bucket's number, a site or a target
    amount: int


_CELL = positions(_Cell)


@dataclass(frozen=True)
class Tally:
    nodes: SparseRows[np.int64]  # their _NODE_SUMS
    cells: Numbers  # of _Cell; a sum or a difference has none that is 0

    @classmethod
    def none(cls) -> "Tally":
        return cls(SparseRows.of(np.zeros((0, len(_NODE_SUMS)), np.int64)), table([], _CELL))

    @classmethod
    def of(cls, copy: BlockCopy) -> "Tally":
        records, numbers, calls = copy.buckets.T
        cells = [
            _nonzero(_WORD, copy.words),
            side_by_side(_TOTAL, copy.record_slots, 0, copy.records[:, RECORD["total"]]),
            side_by_side(_BUCKET, copy.record_slots[records], numbers, calls),
            side_by_side(_SITE, *copy.site_counts.T),
            side_by_side(_TARGET, *copy.target_counts.T),
            *([] if copy.discarded is None else [_nonzero(_DISCARDED, copy.discarded)]),
        ]
        return cls(SparseRows.of(copy.nodes[:, _NODE_SUMS]), np.concatenate(cells))

    @classmethod
    def of_durations(cls, slots: Numbers, buckets: Numbers) -> "Tally":
        """Of single calls, and only for the histograms."""
        return replace(cls.none(), cells=side_by_side(_BUCKET, slots, buckets, 1))

    def __add__(self, other: "Tally") -> "Tally":
        return self._with(other, 1)

    def __sub__(self, other: "Tally") -> "Tally":
        return self._with(other, -1)

    def _with(self, other: "Tally", factor: int) -> "Tally":
        cells = summed(_CELL.amount, self.cells, other.cells * _Cell(1, 1, 1, factor))
        return Tally(self.nodes.plus(other.nodes, factor), cells[cells[:, _CELL.amount] != 0])

    def in_place_of(self, latest: BlockCopy, slots: Slots) -> BlockCopy:
        """The thread's latest copy, with these figures for its own. It has no single calls."""
        words, nodes = self._dense(_WORD, len(latest.words)), latest.nodes.copy()
        for field in _STATE if slots.probing.throttles else ():
            places = slots.function_slots + FUNCTION_SLOTS[field]
            words[places] = latest.words[places]
        nodes[:, _NODE_SUMS] = self.nodes.dense(len(nodes))
        records = np.zeros_like(latest.records)
        records[:, RECORD["shortest"]], records[:, RECORD["cut"]] = -1, latest.records[:, RECORD["cut"]]
        totals, buckets = self._of_kind(_TOTAL), self._of_kind(_BUCKET)
        records[np.searchsorted(latest.record_slots, totals[:, 0]), RECORD["total"]] = totals[:, -1]
        buckets[:, BUCKET.record] = np.searchsorted(latest.record_slots, buckets[:, 0])
        return replace(
            latest,
            words=words,
            nodes=nodes,
            records=records,
            buckets=buckets[buckets[:, BUCKET.calls] > 0],
            site_counts=self._of_kind(_SITE),
            target_counts=self._of_kind(_TARGET),
            discarded=None if latest.discarded is None else self._dense(_DISCARDED, len(words)),
            open_calls=OpenCalls.none(),
        )

    def _of_kind(self, kind: int) -> Numbers:
        """Rows of the slot, the key and the amount."""
        return np.asarray(self.cells[self.cells[:, _CELL.kind] == kind, _CELL.slot :])

    def _dense(self, kind: int, size: int) -> Numbers:
        words, (slots, _, amounts) = np.zeros(size, np.int64), self._of_kind(kind).T
        words[slots] = amounts
        return words


def _nonzero(kind: int, words: Numbers) -> Numbers:
    slots = np.flatnonzero(words[THREAD.words :] != 0) + THREAD.words
    return side_by_side(kind, slots, 0, words[slots])
