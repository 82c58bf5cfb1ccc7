"""Sums stacks into each thread's totals by function, line, call site and path."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from instrumenter.sampler.places import Places
from instrumenter.sampler.samples import Batch, SampledThread

# Of all live threads together. Beyond it, a new path's time stays with its deepest known node.
MOST_NODES = 200_000

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class SampledTotals:
    """All of a thread's time so far. Symbols and places are indexes into `Places`; self includes wait."""

    thread: SampledThread
    functions: Rows  # symbol, self_ns, total_ns, wait_ns
    lines: Rows  # place, self_ns, total_ns, wait_ns
    calls: Rows  # the caller's place, the callee's symbol, total_ns
    nodes: Rows  # parent row or -1, depth, symbol, self_ns, total_ns, wait_ns; rows are only ever added


class _Times:
    """Self, total and waiting time by key."""

    def __init__(self) -> None:
        self.own: defaultdict[int, int] = defaultdict(int)
        self.total: defaultdict[int, int] = defaultdict(int)
        self.wait: defaultdict[int, int] = defaultdict(int)

    def add(self, innermost: int, keys: set[int], time_ns: int, wait_ns: int) -> None:
        self.own[innermost] += time_ns
        self.wait[innermost] += wait_ns
        total = self.total
        for key in keys:
            total[key] += time_ns

    def rows(self) -> Rows:
        own, wait = self.own.get, self.wait.get
        rows = [(key, own(key, 0), total, wait(key, 0)) for key, total in self.total.items()]
        return np.array(rows, np.int64).reshape(-1, 4)


class _Tree:
    def __init__(self) -> None:
        self._children: dict[tuple[int, int], int] = {}
        self._rows = np.zeros((16, 6), np.int64)

    def __len__(self) -> int:
        return len(self._children)

    def add(self, symbols: list[int], time_ns: int, wait_ns: int, may_grow: bool) -> None:
        """`symbols` run from the outermost. A recursive call leads back to the outermost call's node."""
        path = symbols
        if len(set(symbols)) < len(symbols):
            # Whatever lies between two calls of one function is left out.
            last = {symbol: index for index, symbol in enumerate(symbols)}
            path, index = [], 0
            while index < len(symbols):
                path.append(symbols[index])
                index = last[symbols[index]] + 1
        node = -1
        for depth, symbol in enumerate(path):
            child = self._children.get((node, symbol))
            if child is None:
                if depth and not may_grow:
                    break
                child = self._children[node, symbol] = len(self._children)
                if child == len(self._rows):
                    self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)])
                self._rows[child, :3] = node, depth, symbol
            node = child
        self._rows[node, 3] += time_ns
        self._rows[node, 5] += wait_ns

    def rows(self) -> Rows:
        rows = self._rows[: len(self)].copy()
        rows[:, 4] = rows[:, 3]
        order = np.argsort(rows[:, 1])
        levels = np.split(order, np.flatnonzero(np.diff(rows[order, 1])) + 1)
        for level in reversed(levels[1:]):
            np.add.at(rows[:, 4], rows[level, 0], rows[level, 4])
        return rows


class _Sums:
    def __init__(self) -> None:
        self.functions = _Times()
        self.lines = _Times()
        self.calls: defaultdict[tuple[int, int], int] = defaultdict(int)
        self.tree = _Tree()


class Totals:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._threads: defaultdict[SampledThread, _Sums] = defaultdict(_Sums)
        self.nodes_ran_out = False

    def add(self, batch: Batch) -> list[SampledTotals]:
        """The totals of the threads that the batch changed. Threads that have ended are then forgotten."""
        times: defaultdict[tuple[SampledThread, tuple[int, ...]], list[int]] = defaultdict(lambda: [0, 0])
        for sample in batch.samples:
            if stack := self._places.stack(sample):
                time = times[sample.thread, stack]
                time[0] += sample.cpu_ns + sample.wait_ns
                time[1] += sample.wait_ns
        nodes = sum(len(sums.tree) for sums in self._threads.values())
        for (thread, stack), (time_ns, wait_ns) in times.items():
            sums = self._threads[thread]
            before = len(sums.tree)
            self._add_stack(sums, stack, time_ns, wait_ns, may_grow=nodes < MOST_NODES)
            nodes += len(sums.tree) - before
        self.nodes_ran_out |= nodes >= MOST_NODES
        changed = [self._totals(thread) for thread in dict.fromkeys(thread for thread, _ in times)]
        for thread in batch.ended:
            self._threads.pop(thread, None)
        return changed

    def _add_stack(
        self, sums: _Sums, stack: tuple[int, ...], time_ns: int, wait_ns: int, may_grow: bool
    ) -> None:
        symbol_of, is_measured = self._places.symbol_of, self._places.is_measured
        measured = [place for place in stack if is_measured[place]]
        symbols = [symbol_of[place] for place in measured]
        sums.functions.add(symbols[0], set(symbols), time_ns, wait_ns)
        sums.lines.add(measured[0], set(measured), time_ns, wait_ns)
        calls = {
            (caller, symbol_of[callee]) for callee, caller in set(pairwise(stack)) if is_measured[callee]
        }
        for call in calls:
            sums.calls[call] += time_ns
        sums.tree.add(symbols[::-1], time_ns, wait_ns, may_grow)

    def _totals(self, thread: SampledThread) -> SampledTotals:
        sums = self._threads[thread]
        lines = sums.lines.rows()
        has_line = np.array([self._places.line_of[place] is not None for place in lines[:, 0].tolist()], bool)
        calls = np.array([(*call, total) for call, total in sums.calls.items()], np.int64).reshape(-1, 3)
        return SampledTotals(thread, sums.functions.rows(), lines[has_line], calls, sums.tree.rows())
