"""Sums a thread's shares by function, line, path, call site and library call."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers, apportion, first_weights, padded, sums
from instrumenter.recorder.readout.edges import EDGE
from instrumenter.recorder.readout.function_totals import FunctionTotals
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.counting_cost import with_plausible_probes
from instrumenter.recorder.sharing.path_counts import path_counts
from instrumenter.recorder.sharing.paths import fit_to_timers
from instrumenter.recorder.sharing.regions import Anchors, find_parts
from instrumenter.recorder.sharing.shares import Shares, ratio, share_out
from instrumenter.recorder.sharing.stacks import (
    STACK,
    Account,
    Floats,
    Kind,
    SampledStacks,
    SampledTimes,
)
from instrumenter.recorder.sharing.unsampled import UnsampledVariance
from instrumenter.rewriter.plan import SCOPE


@dataclass(frozen=True)
class Figures:
    """One thread's."""

    functions: FunctionTotals
    lines: dict[str, Numbers]  # columns by line id
    paths: dict[str, Numbers]  # columns by path
    edge_ns: Numbers  # the total time by edge
    library_calls: dict[str, Numbers] = field(default_factory=dict)  # columns by row


def _sum(keys: NDArray[np.integer], values: Floats, count: int) -> Numbers:
    return np.rint(np.bincount(keys, values, count)).astype(np.int64)


def _part_of(amounts: Numbers, top: Numbers, bottom: Numbers) -> Numbers:
    return np.rint(amounts * np.minimum(ratio(top.astype(float), bottom.astype(float)), 1)).astype(np.int64)


class _Summing:
    def __init__(
        self,
        timed: Figures,
        totals: BlockTotals,
        slots: Slots,
        stacks: SampledStacks,
        sampled: SampledTimes,
        account: Account,
        is_final: bool,
    ) -> None:
        self._timed, self._totals, self._slots, self._stacks = timed, totals, slots, stacks
        self._count, self._hits = slots.function_count, totals.line_hits()
        self._unsampled = UnsampledVariance(totals, slots, stacks.edges, account)
        anchors = Anchors.find(totals, stacks)
        self._rested = anchors.rested
        found = find_parts(totals, slots, stacks, sampled, anchors)
        parts = with_plausible_probes(found, totals, slots, stacks)
        self._found_in_probes = found.sampled.probes
        self._shares: Shares = share_out(parts, account, int(timed.functions.overhead_ns.sum()))
        fitted = fit_to_timers(self._shares, anchors, totals, slots, stacks, account.period)
        self._stack_ns, tree = fitted.by_stack, stacks.tree
        self._is_sampled = self._beneath("called", self._stack_ns, self._count) > 0
        path_ns = np.rint(fitted.by_path).astype(np.int64)
        if is_final:
            tree.add_unseen_calls(
                tree.paths.roll_up(path_ns), self._rested | (timed.functions.inlined_calls > 0)
            )
        self._path_ns = padded(path_ns, len(tree.paths))
        self.functions = self._function_totals()

    def _beneath(self, kind: Kind, values: Floats, count: int) -> Numbers:
        """By key, the sum over the stacks that have it."""
        return np.rint(self._stacks.members[kind].sums_by_key(values, count)).astype(np.int64)

    def _self_and_total(self) -> tuple[Numbers, Numbers]:
        """By function id, from the tree. A marker's id may lie beyond those of the measured functions."""
        paths = self._stacks.tree.paths
        size = max(self._count, int(paths.functions.max(initial=0)) + 1)
        self_ns, total_ns = (
            sums(paths.functions, self._path_ns, size),
            paths.function_totals(self._path_ns, size),
        )
        return self_ns[: self._count], total_ns[: self._count]

    def _function_totals(self) -> FunctionTotals:
        shares, timed, count = self._shares, self._timed.functions, self._count
        ids, rows = shares.parts.function_id, self._stacks.stacks()
        self_ns, total_ns = self._self_and_total()
        kept, off_cpu, ready, lost = (
            _sum(ids, each, count) for each in (shares.kept, shares.off_cpu, shares.ready, shares.lost)
        )
        wait_ns = _part_of(self_ns, off_cpu, kept)
        in_library_ns = self._stack_ns * (rows[:, STACK.library_call] > 0)
        counting_ns = self._beneath("called", shares.lost, count)
        if self._totals.is_merged.any():  # the tree lacks some of what ran beneath a function
            total_ns = np.maximum(total_ns, (timed.total_ns - counting_ns) * ~self._rested)
        # Single calls lose as much as their sum has lost.
        is_timed = ~self._rested & (timed.inlined_calls == 0)
        counting_ns[is_timed] = np.clip(timed.total_ns - total_ns, 0, 2 * counting_ns)[is_timed]
        # An inlined function that took time, but was never seen to begin.
        is_uncounted = (total_ns > 0) & (timed.calls + timed.inlined_calls + timed.total_ns == 0)
        is_uncounted &= np.isin(np.arange(count), self._slots.scopes[:, SCOPE.function])
        return replace(
            timed,
            doubts=timed.doubts + is_uncounted,
            self_ns=self_ns,
            total_ns=total_ns,
            overhead_ns=timed.overhead_ns + lost,
            library_ns=np.minimum(_sum(rows[:, STACK.function_id], in_library_ns, count), self_ns),
            wait_ns=wait_ns,
            ready_ns=_part_of(wait_ns, ready, off_cpu),
            counting_ns=counting_ns,
            in_probes_ns=_sum(ids, self._found_in_probes, count),
            probes_cost_ns=_sum(ids, shares.parts.sampled.probes, count),
            variance=shares.variance(ids, count) + self._unsampled.by_function(),
            unseen_ns=self._unsampled.at_starts(),
        )

    def _within(
        self, amounts: Numbers, owners: Numbers, self_ns: Numbers, found: Numbers, kept: Numbers
    ) -> Numbers:
        """Shares a part of each function's self time among its rows, by what was found in them. A row
        without a share of its own is like its function."""
        size = int(owners.max(initial=0)) + 1
        usual = ratio(amounts.astype(float), self.functions.self_ns.astype(float))
        part = np.where(kept > 0, found / np.maximum(kept, 1), padded(usual, size)[owners])
        weights = first_weights(owners, np.ceil(self_ns * part).astype(np.int64), self_ns)
        return np.minimum(apportion(padded(amounts, size), owners, weights), self_ns)

    def _line_totals(self) -> Numbers:
        totals, hosts = self._totals, self._slots.host_of_timer
        sampled_ns, lost_ns = (
            self._beneath("timers", each, len(hosts)) for each in (self._stack_ns, self._shares.lost)
        )
        by_samples = (totals.flags("lines_rest") & self._is_sampled)[hosts] | (totals.timer_total_ns == 0)
        return totals.by_line(
            np.where(by_samples, sampled_ns, totals.timer_total_ns - lost_ns), own_only=False
        )

    def lines(self) -> tuple[dict[str, Numbers], Floats]:
        """Their columns, and their variances."""
        shares, slots, timed, functions = self._shares, self._slots, self._timed.lines, self.functions
        owners = slots.function_of_line
        count, lines = len(owners), slots.id_of_slot[shares.parts.timer]
        in_library = padded(self._stacks.stacks()[:, STACK.library_call] > 0, len(lines))
        kept, off_cpu, lost, library = (
            _sum(lines, each, count)
            for each in (shares.kept, shares.off_cpu, shares.lost, shares.kept * in_library)
        )

        def shared(amounts: Numbers, *choices: Numbers) -> Numbers:
            return apportion(amounts, owners, first_weights(owners, *choices))

        self_ns = shared(functions.self_ns, kept, timed["self_ns"], self._hits)
        variance = shares.variance(lines, count) + self._unsampled.by_line(
            self._hits, timed["self_ns"] != self_ns
        )
        variance[0] = 0  # no line has that id
        columns = {
            "self_ns": self_ns,
            "total_ns": np.clip(self._line_totals(), self_ns, functions.total_ns[owners]),
            "wait_ns": self._within(functions.wait_ns, owners, self_ns, off_cpu, kept),
            "library_ns": self._within(functions.library_ns, owners, self_ns, library, kept),
            "overhead_ns": shared(functions.overhead_ns, timed["overhead_ns"] + lost, self._hits),
            "error_ns": np.ceil(np.sqrt(variance)).astype(np.int64),
        }
        return columns, variance

    def paths(self) -> dict[str, Numbers]:
        shares, tree, functions = self._shares, self._stacks.tree, self.functions
        owners, paths = tree.paths.functions, self._stacks.stacks()[:, STACK.path]
        kept, off_cpu = (
            _sum(paths, each[: len(paths)], len(owners)) for each in (shares.kept, shares.off_cpu)
        )
        calls = path_counts(
            tree.paths,
            self._stacks.edges,
            padded(self._timed.paths["calls"], len(owners)),
            functions.calls + functions.inlined_calls,
            self._rested | (functions.inlined_calls > 0) | ~self._slots.is_hooked & (functions.total_ns > 0),
        )
        wait_ns = self._within(functions.wait_ns, owners, self._path_ns, off_cpu, kept)
        return {"self_ns": self._path_ns, "wait_ns": wait_ns, "calls": calls}

    def edge_ns(self) -> Numbers:
        """What neither an edge's timer nor its samples account for of a callee's total goes by the counts."""
        edges, functions = self._stacks.edges, self.functions
        callees = edges.rows[:, EDGE.callee_id]
        sampled_ns = self._beneath("edges", self._stack_ns, len(callees))
        gross_ns = functions.total_ns + functions.counting_ns
        by_timers = _part_of(
            padded(self._timed.edge_ns, len(callees)), functions.total_ns[callees], gross_ns[callees]
        )
        by_samples = (self._rested & self._is_sampled)[callees] | (edges.calls == 0) & (by_timers == 0)
        found_ns = np.where(by_samples, sampled_ns, np.maximum(by_timers, sampled_ns * (edges.runs > 0)))
        left_ns = np.maximum(functions.total_ns - sums(callees, found_ns, self._count), 0)
        # Samples can also give a timed function somewhat more than its timer has.
        weights = first_weights(callees, edges.calls * by_samples + edges.runs, edges.calls) * (callees > 0)
        return found_ns + apportion(left_ns * (sums(callees, weights, self._count) > 0), callees, weights)

    def library_calls(self) -> dict[str, Numbers]:
        count, own = len(self._stacks.library_calls), self._stacks.stacks()[:, STACK.library_call]
        return {
            "self_ns": _sum(own, self._stack_ns, count),
            "total_ns": self._beneath("library calls", self._stack_ns, count),
        }


def shared_figures(
    timed: Figures,
    totals: BlockTotals,
    slots: Slots,
    stacks: SampledStacks,
    sampled: SampledTimes,
    account: Account,
    *,
    is_final: bool,
) -> Figures:
    """`timed` are the figures as the timers alone give them. `is_final`: the thread's figures will not
    change."""
    summing = _Summing(timed, totals, slots, stacks, sampled, account, is_final)
    lines, line_variance = summing.lines() if slots.probing.lines else ({}, np.zeros(0))
    functions = replace(summing.functions, line_variance=line_variance)
    return Figures(functions, lines, summing.paths(), summing.edge_ns(), summing.library_calls())
