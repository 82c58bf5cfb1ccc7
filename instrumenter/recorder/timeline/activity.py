"""How much of each moment one thread spent in each state. The moments grow with the run."""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from instrumenter.arrays import Numbers, padded
from instrumenter.sampler.samples import WaitKind
from instrumenter.store.rows import Columns

STATES: tuple[str, ...] = ("running", *get_args(WaitKind))
RUNNING = 0
_FIRST_WIDTH_NS = 2_000_000
_MOST_MOMENTS = 400


class Activity:
    def __init__(self) -> None:
        self._origin_ns: int | None = None
        self._width_ns = _FIRST_WIDTH_NS
        self._times = np.zeros((0, len(STATES)), np.int64)
        self._end_ns = 0

    def add(self, starts_ns: Numbers, ends_ns: Numbers, states: Numbers) -> None:
        if self._origin_ns is None:
            self._origin_ns = int(starts_ns.min())
        self._end_ns = max(self._end_ns, int(ends_ns.max()))
        # By the run's length, and not the thread's, or many brief threads would take many rows.
        while self._end_ns > _MOST_MOMENTS * self._width_ns:
            self._width_ns *= 2
            even = padded(self._times, len(self._times) + len(self._times) % 2)
            self._times = even[::2] + even[1::2]
        starts, ends = (np.maximum(each - self._origin_ns, 0) for each in (starts_ns, ends_ns))
        self._times = padded(self._times, int(ends.max()) // self._width_ns + 1)
        edges = np.arange(len(self._times) + 1) * self._width_ns
        for state in np.unique(states).tolist():
            spent = _time_since(starts[states == state], edges) - _time_since(ends[states == state], edges)
            self._times[:, state] += np.diff(spent)

    def add_rows(self, rows: Mapping[str, Numbers]) -> None:
        """Another thread's `columns`."""
        lengths = np.array([(rows["end_ns"] - rows["start_ns"]) * rows[state] // 10 for state in STATES])
        ends = rows["start_ns"] + np.cumsum(lengths, axis=0)
        self.add((ends - lengths).ravel(), ends.ravel(), np.arange(len(STATES)).repeat(lengths.shape[1]))

    def columns(self) -> Columns:
        """For the table `activity`. Neighbours that are alike share a row."""
        starts = (self._origin_ns or 0) + np.arange(len(self._times)) * self._width_ns
        ends = np.minimum(starts + self._width_ns, self._end_ns)
        whole = np.maximum(np.maximum(self._times.sum(axis=1), ends - starts), 1)
        tenths = np.rint(self._times * 10 / whole[:, None]).astype(np.int64)
        firsts = np.flatnonzero(np.diff(tenths, axis=0, prepend=-1).any(axis=1))
        lasts, is_seen = np.append(firsts, len(tenths))[1:] - 1, tenths[firsts].any(axis=1)
        states = dict(zip(STATES, tenths[firsts][is_seen].T, strict=True))
        return {"start_ns": starts[firsts][is_seen], "end_ns": ends[lasts][is_seen], **states}


def _time_since(instants: Numbers, edges: Numbers) -> Numbers:
    """For each edge, the sum of its distances from the instants before it."""
    instants = np.sort(instants)
    before = np.searchsorted(instants, edges)
    return np.asarray(before * edges - np.append(0, np.cumsum(instants))[before])
