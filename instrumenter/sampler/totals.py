"""Sums stacks into each thread's totals by function, line, call site and path."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, positions, table
from instrumenter.sampler.samples import Batch, SampledThread
from instrumenter.sampler.stacks import Stacks
from instrumenter.store.call_tree import ROOT, CallTree

# Of all live threads together. Beyond it, a new path's time stays with its deepest known node.
MOST_NODES = 200_000


class Times(NamedTuple):
    key: int  # a symbol's or a place's number, as in `Stacks`
    self_ns: int  # with the waiting
    total_ns: int
    wait_ns: int


class CallTime(NamedTuple):
    place: int  # the caller's
    callee: int  # a symbol's number
    total_ns: int


TIMES, CALL_TIME = positions(Times), positions(CallTime)


@dataclass(frozen=True)
class SampledTotals:
    """All of a thread's time so far."""

    thread: SampledThread
    functions: Numbers  # of Times
    lines: Numbers  # of Times
    calls: Numbers  # of CallTime
    tree: CallTree  # of symbols
    path_self_ns: Numbers
    path_wait_ns: Numbers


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

    def rows(self) -> Numbers:
        own, wait = self.own.get, self.wait.get
        return table(
            [Times(key, own(key, 0), total, wait(key, 0)) for key, total in self.total.items()], TIMES
        )


class _Sums:
    def __init__(self) -> None:
        self.functions = _Times()
        self.lines = _Times()
        self.calls: defaultdict[tuple[int, int], int] = defaultdict(int)
        self.tree = CallTree()
        self.path_self_ns: list[int] = []
        self.path_wait_ns: list[int] = []

    def add_to_tree(self, symbols: list[int], time_ns: int, wait_ns: int, may_grow: bool) -> None:
        """`symbols` run from the outermost. A recursive call leads back to the outermost call's node."""
        path = symbols
        if len(set(symbols)) < len(symbols):
            # Whatever lies between two calls of one function is left out.
            last = {symbol: index for index, symbol in enumerate(symbols)}
            path, index = [], 0
            while index < len(symbols):
                path.append(symbols[index])
                index = last[symbols[index]] + 1
        node = ROOT
        for symbol in path:
            if (child := self.tree.find(node, symbol)) is None:
                if node != ROOT and not may_grow:
                    break
                child = self.tree.path(node, symbol)
                self.path_self_ns.append(0)
                self.path_wait_ns.append(0)
            node = child
        self.path_self_ns[node] += time_ns
        self.path_wait_ns[node] += wait_ns


class Totals:
    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        self._threads: defaultdict[SampledThread, _Sums] = defaultdict(_Sums)
        self.nodes_ran_out = False

    def add(self, batch: Batch) -> list[SampledTotals]:
        """The totals of the threads that the batch changed. Threads that have ended are then forgotten."""
        times: defaultdict[tuple[SampledThread, tuple[int, ...]], list[int]] = defaultdict(lambda: [0, 0])
        for sample in batch.samples:
            if not sample.in_probe and (stack := self._stacks.stack(sample)):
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
        symbol_of, is_measured = self._stacks.symbol_of, self._stacks.is_measured
        measured = [place for place in stack if is_measured[place]]
        symbols = [symbol_of[place] for place in measured]
        sums.functions.add(symbols[0], set(symbols), time_ns, wait_ns)
        sums.lines.add(measured[0], set(measured), time_ns, wait_ns)
        calls = {
            (caller, symbol_of[callee]) for callee, caller in set(pairwise(stack)) if is_measured[callee]
        }
        for call in calls:
            sums.calls[call] += time_ns
        sums.add_to_tree(symbols[::-1], time_ns, wait_ns, may_grow)

    def _totals(self, thread: SampledThread) -> SampledTotals:
        sums = self._threads[thread]
        lines = sums.lines.rows()
        has_line = [self._stacks.line_of[place] is not None for place in lines[:, TIMES.key].tolist()]
        return SampledTotals(
            thread,
            sums.functions.rows(),
            lines[np.array(has_line, bool)],
            table([CallTime(*call, total_ns) for call, total_ns in sums.calls.items()], CALL_TIME),
            sums.tree,
            np.array(sums.path_self_ns, np.int64),
            np.array(sums.path_wait_ns, np.int64),
        )
