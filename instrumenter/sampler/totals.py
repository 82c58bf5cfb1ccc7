"""Sums stacks into each thread's totals by function, line, call site and path."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, positions, table
from instrumenter.sampler.samples import Batch, SampledThread
from instrumenter.sampler.stacks import PlaceStack, Stacks
from instrumenter.store.call_tree import ROOT, CallTree

# Of all live threads together. Beyond it, a new path's time stays with its deepest known node.
MOST_NODES = 200_000


class Times(NamedTuple):
    key: int  # a symbol's or a place's number, as in `Stacks`
    self_ns: int  # with the waiting
    total_ns: int
    wait_ns: int
    library_ns: int


class CallTime(NamedTuple):
    place: int  # the caller's
    callee: int  # a symbol's number
    self_ns: int  # of a library call
    total_ns: int


TIMES, CALL_TIME = positions(Times), positions(CallTime)


@dataclass(frozen=True)
class SampledTotals:
    """All of a thread's time so far."""

    thread: SampledThread
    functions: Numbers  # of Times
    lines: Numbers  # of Times
    calls: Numbers  # of CallTime
    library_calls: Numbers  # likewise
    tree: CallTree  # of symbols
    path_self_ns: Numbers
    path_wait_ns: Numbers


class _Times:
    """The columns of Times, by key."""

    def __init__(self) -> None:
        self.total: defaultdict[int, int] = defaultdict(int)
        self.own: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(self, innermost: int, keys: set[int], time_ns: int, wait_ns: int, library_ns: int) -> None:
        own, total = self.own[innermost], self.total
        own[:] = own[0] + time_ns, own[1] + wait_ns, own[2] + library_ns
        for key in keys:
            total[key] += time_ns

    def rows(self) -> Numbers:
        owns = ((key, total_ns, self.own.get(key, (0, 0, 0))) for key, total_ns in self.total.items())
        return table([Times(key, own[0], total_ns, own[1], own[2]) for key, total_ns, own in owns], TIMES)


class _Sums:
    def __init__(self) -> None:
        self.functions = _Times()
        self.lines = _Times()
        # By the caller's place and the callee's symbol.
        self.calls = Counter[tuple[int, int]]()
        self.library_calls = Counter[tuple[int, int]]()
        self.library_self = Counter[tuple[int, int]]()
        self.tree = CallTree()
        self.path_self_ns = Counter[int]()
        self.path_wait_ns = Counter[int]()

    def add_to_tree(
        self, frames: Iterable[tuple[int, bool]], time_ns: int, wait_ns: int, may_grow: bool
    ) -> None:
        """`frames` run from the outermost: each a symbol, and whether it is inlined there."""
        path = ROOT
        for symbol, is_inlined in frames:
            if not may_grow and path != ROOT and self.tree.find(path, symbol) is None:
                break
            path = self.tree.enter(path, symbol, is_inlined=is_inlined)
        self.path_self_ns[path] += time_ns
        self.path_wait_ns[path] += wait_ns


class Totals:
    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        self._threads: defaultdict[SampledThread, _Sums] = defaultdict(_Sums)
        self.nodes_ran_out = False

    def add(self, batch: Batch) -> list[SampledTotals]:
        """The totals of the threads that the batch changed. Threads that have ended are then forgotten."""
        times: defaultdict[tuple[SampledThread, PlaceStack], list[int]] = defaultdict(lambda: [0, 0])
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

    def _add_stack(self, sums: _Sums, found: PlaceStack, time_ns: int, wait_ns: int, may_grow: bool) -> None:
        stacks, stack, inlined = self._stacks, found.places, set(found.inlined)
        symbol_of, is_measured = stacks.symbol_of, stacks.is_measured
        measured = [place for place in stack if is_measured[place]]
        symbols = [symbol_of[place] for place in measured]
        innermost = stack.index(measured[0])
        is_in_library = innermost > 0 and stack[innermost - 1] in stacks.library_calls
        sums.functions.add(symbols[0], set(symbols), time_ns, wait_ns, time_ns * is_in_library)
        sums.lines.add(measured[0], set(measured), time_ns, wait_ns, time_ns * is_in_library)
        if is_in_library:
            sums.library_self[measured[0], symbol_of[stack[innermost - 1]]] += time_ns
        pairs = set(pairwise(stack))
        for call in {(caller, symbol_of[callee]) for callee, caller in pairs if is_measured[callee]}:
            sums.calls[call] += time_ns
        for call in {
            (caller, symbol_of[callee]) for callee, caller in pairs if callee in stacks.library_calls
        }:
            sums.library_calls[call] += time_ns
        frames = [(symbol_of[place], at in inlined) for at, place in enumerate(stack) if is_measured[place]]
        sums.add_to_tree(reversed(frames), time_ns, wait_ns, may_grow)

    def _totals(self, thread: SampledThread) -> SampledTotals:
        sums = self._threads[thread]
        lines = sums.lines.rows()
        has_line = [self._stacks.line_of[place] is not None for place in lines[:, TIMES.key].tolist()]
        return SampledTotals(
            thread,
            sums.functions.rows(),
            lines[np.array(has_line, bool)],
            table([CallTime(*call, 0, total_ns) for call, total_ns in sums.calls.items()], CALL_TIME),
            table(
                [
                    CallTime(*call, sums.library_self[call], total_ns)
                    for call, total_ns in sums.library_calls.items()
                ],
                CALL_TIME,
            ),
            sums.tree,
            np.array([sums.path_self_ns[path] for path in range(len(sums.tree))], np.int64),
            np.array([sums.path_wait_ns[path] for path in range(len(sums.tree))], np.int64),
        )
