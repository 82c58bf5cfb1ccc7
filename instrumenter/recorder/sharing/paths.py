"""Lays a thread's time on the paths of its tree, so that the tree agrees with the timers.

The shares say how much time each function has, and the cells how much lies under each anchor. The rows are
scaled to the one and the other in turn, and to the cells last: what lies beneath a timed function then adds
up to what its timer measured.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.cells import find_cells
from instrumenter.recorder.sharing.regions import Anchors, Flags
from instrumenter.recorder.sharing.shares import Shares, float_sums, ratio
from instrumenter.recorder.sharing.stacks import CALL, STACK, Floats, SampledStacks

_ROUNDS = 6
_LEAST_SCALE = 1e-3  # leaves a row the means to fill a cell that has no other
_STARVED_SAMPLES = 12  # a cell that lacks this many, and half of its due, does not lack them by chance
_MOST_BORROWED = 100
_NO_STACK = -1


@dataclass(frozen=True)
class PathTimes:
    """In nanoseconds, without the probes' cost."""

    by_path: Floats
    by_stack: Floats


class _Rows(NamedTuple):
    cell: Numbers
    path: Numbers
    stack: Numbers
    time_ns: Floats


def _heaviest(keys: Numbers, weights: Floats, count: int) -> Numbers:
    """By key, a row."""
    order, rows = np.argsort(weights), np.zeros(count, np.int64)
    rows[keys[order]] = order
    return rows


class _Fitting:
    def __init__(
        self,
        shares: Shares,
        anchors: Anchors,
        totals: BlockTotals,
        slots: Slots,
        stacks: SampledStacks,
        period: float,
    ) -> None:
        self._shares, self._anchors, self._totals, self._slots = shares, anchors, totals, slots
        self._tree, self._node_paths, self._period = stacks.tree, stacks.tree.of_node, period
        self.cells = find_cells(shares, anchors, totals, stacks, period)
        paths = stacks.stacks()[:, STACK.path]
        self._sampled = _Rows(self.cells.of_stack, paths, np.arange(len(paths)), shares.kept[: len(paths)])

    def rows(self) -> _Rows:
        kinds = self._sampled, self._nodes(), self._copies(), *self._borrowed()
        return _Rows._make(map(np.concatenate, zip(*kinds, strict=True)))

    def _nodes(self) -> _Rows:
        """A node's timer stands in where samples have seen nothing."""
        cells, paths = self.cells, self._tree.paths
        is_seen = np.append(paths.roll_up(np.bincount(self._sampled.path, minlength=len(paths))) > 0, True)
        unseen_ns = np.minimum(cells.node_ns, self._period) * ~is_seen[self._node_paths]
        is_timed_only = ((cells.sampled_ns == 0) & ~self._starved())[cells.of_node]
        times = np.where(is_timed_only, cells.node_ns, unseen_ns)
        return _Rows(cells.of_node, self._node_paths, np.full(len(times), _NO_STACK), times)

    def _copies(self) -> _Rows:
        """Inlined code that its line timers alone have seen goes beneath its host's heaviest node."""
        parts, kept, slots = self._shares.parts, self._shares.kept, self._slots
        scopes = slots.scope_of_timer[parts.timer]
        rows = np.flatnonzero((parts.timed_ns > 0) & (kept > 0) & (scopes > 0))
        of_host = _heaviest(self._totals.node_function_ids, self.cells.node_ns, slots.function_count)
        nodes = of_host[parts.host_id[rows]]
        paths = map(self._tree.enter_scope, self._node_paths[nodes].tolist(), scopes[rows].tolist())
        return _Rows(
            self.cells.of_node[nodes], np.fromiter(paths, np.int64), np.full(len(rows), _NO_STACK), kept[rows]
        )

    def _starved(self) -> Flags:
        """By cell. Its samples are in another, as their stacks were cut, or lack functions that left by a
        jump."""
        cells = self.cells
        lack_ns = cells.time_ns - cells.sampled_ns
        has_lenders = float_sums(cells.group, cells.sampled_ns)[cells.group] > 0
        return np.asarray(
            (lack_ns > np.maximum(_STARVED_SAMPLES * self._period, cells.sampled_ns)) & has_lenders
        )

    def _borrowed(self) -> Iterator[_Rows]:
        """For each starved cell: what its anchor did in the others."""
        cells, sampled = self.cells, self._sampled
        nodes = self._anchors.node_of_node[_heaviest(cells.of_node, cells.node_ns, len(cells.group))]
        for cell in np.flatnonzero(self._starved()).tolist():
            anchor_id, start = self._totals.node_function_ids[nodes[cell]], int(self._node_paths[nodes[cell]])
            weights = sampled.time_ns * (self._anchors.calls[:, CALL.function_id] == anchor_id)
            stacks = np.argsort(-weights)[: min(_MOST_BORROWED, np.count_nonzero(weights))]
            paths = np.array([self._moved(stack, start) for stack in stacks.tolist()], np.int64)
            times = weights[stacks] * (cells.time_ns - cells.sampled_ns)[cell] / max(weights[stacks].sum(), 1)
            yield _Rows(np.full(len(stacks), cell), paths, stacks, times)

    def _moved(self, stack: int, path: int) -> int:
        """Where the stack would end if its anchor were on that path."""
        tree, anchor = self._tree.paths, self._tree.paths.function(path)
        steps = takewhile(
            lambda step: tree.function(step) != anchor, tree.ancestry(int(self._sampled.path[stack]))
        )
        for step in reversed([*steps]):
            path = tree.enter(path, tree.function(step), is_inlined=tree.is_inlined(step))
        return path


def fit_to_timers(
    shares: Shares, anchors: Anchors, totals: BlockTotals, slots: Slots, stacks: SampledStacks, period: float
) -> PathTimes:
    fitting = _Fitting(shares, anchors, totals, slots, stacks, period)
    rows, cell_ns, tree = fitting.rows(), fitting.cells.time_ns, stacks.tree.paths
    ids, times = np.append(tree.functions, 0)[rows.path], rows.time_ns
    function_ns = float_sums(shares.parts.function_id, shares.kept, int(ids.max()) + 1)
    for _ in range(_ROUNDS):
        times *= np.maximum(ratio(function_ns, float_sums(ids, times, len(function_ns))), _LEAST_SCALE)[ids]
        times *= ratio(cell_ns, float_sums(rows.cell, times, len(cell_ns)))[rows.cell]
    # The first sums are those of the root, and of the rows that are no stacks.
    by_path = float_sums(rows.path + 1, times, len(tree) + 1)
    return PathTimes(by_path[1:], float_sums(rows.stack + 1, times, len(anchors.of_stack) + 1)[1:])
