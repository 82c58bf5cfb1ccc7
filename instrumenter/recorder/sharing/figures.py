"""Sums a thread's shares by function, line, path and call site. The self times of each add up to the same."""

from dataclasses import dataclass, replace

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers, apportion, first_weights, padded, sums
from instrumenter.recorder.readout.edges import EDGE
from instrumenter.recorder.readout.function_totals import FunctionTotals
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.counting_cost import with_plausible_probes
from instrumenter.recorder.sharing.path_counts import path_counts
from instrumenter.recorder.sharing.regions import Flags, find_parts
from instrumenter.recorder.sharing.shares import Shares, ratio, share_out
from instrumenter.recorder.sharing.stacks import FRAME, MEMBER, STACK, Account, Floats, SampledStacks
from instrumenter.rewriter.plan import TIME_TERM


@dataclass(frozen=True)
class Figures:
    """One thread's."""

    functions: FunctionTotals
    lines: dict[str, Numbers]  # columns by line id
    paths: dict[str, Numbers]  # columns by path
    edge_ns: Numbers  # the total time by edge


def _sum(keys: Numbers, values: Floats, count: int) -> Numbers:
    return np.rint(np.bincount(keys, values, count)).astype(np.int64)


def _beneath(members: Numbers, values: Floats, count: int) -> Numbers:
    """By key, the sum over the stacks that have it."""
    return _sum(members[:, MEMBER.key], values[members[:, MEMBER.stack]], count)


class _Summing:
    def __init__(
        self, timed: Figures, totals: BlockTotals, slots: Slots, stacks: SampledStacks, account: Account
    ) -> None:
        self._timed, self._slots, self._stacks, self._period = timed, slots, stacks, account.period
        self._count, self._hits = len(timed.functions.calls), totals.line_hits()
        self._rested, self._lines_rest = totals.flags("has_rested"), totals.flags("lines_rest")
        self._is_mixed = self._rested | self._calls_resting(totals)
        parts = with_plausible_probes(find_parts(totals, slots, stacks), totals, slots, stacks)
        self._shares: Shares = share_out(parts, account, int(timed.functions.overhead_ns.sum()))
        self._is_sampled = _beneath(stacks.function_members(), self._shares.kept, self._count) > 0
        self.functions = self._function_totals()

    def _calls_resting(self, totals: BlockTotals) -> Flags:
        """By function id: whether its timer has run during untimed calls, its own or those of a library."""
        rows, flags = self._stacks.edges.rows, np.zeros(self._count, bool)
        callers = rows[self._rested[rows[:, EDGE.callee_id]], EDGE.caller_id]
        flags[callers[callers < self._count]] = True
        parents = totals.node_function_ids[totals.copy.nodes[:, NODE["parent_index"]]]
        flags[parents[self._rested[totals.node_function_ids]]] = True
        return flags

    def _unsampled_variance(self, is_open: Flags, timed_ns: Numbers, is_bounded: Flags) -> Floats:
        """What one more sample could have changed. A timer that ran throughout bounds that."""
        return np.asarray(
            is_open * np.where(is_bounded, np.minimum(timed_ns, self._period), self._period) ** 2
        )

    def _function_totals(self) -> FunctionTotals:
        shares, timed, count, rested = self._shares, self._timed.functions, self._count, self._rested
        ids, members = shares.parts.function_id, self._stacks.function_members()
        cpu_ns, asleep_ns, ready_ns, lost_ns = (
            _sum(ids, each, count) for each in (shares.cpu, shares.asleep, shares.ready, shares.lost)
        )
        self_ns = cpu_ns + asleep_ns + ready_ns
        counting_ns = _beneath(members, shares.lost, count)
        sampled_ns = _beneath(members, shares.kept, count)
        # What a region without samples holds of a function is in no stack.
        unsampled_ns = _sum(ids, shares.kept * (shares.parts.timed_ns > 0), count)
        self._is_sampled |= (
            rested & (unsampled_ns == 0) & (timed.self_ns > 0)
        )  # others have the samples there
        total_ns = np.where(
            rested & self._is_sampled, sampled_ns + unsampled_ns, timed.total_ns - counting_ns
        )
        return replace(
            timed,
            self_ns=self_ns,
            total_ns=np.maximum(total_ns, self_ns),
            overhead_ns=timed.overhead_ns + lost_ns,
            wait_ns=asleep_ns + ready_ns,
            ready_ns=ready_ns,
            counting_ns=counting_ns,
            variance=shares.variance(ids, count)
            + self._unsampled_variance(self._is_mixed, timed.total_ns, ~rested),
        )

    def _waits(self, owners: Numbers, self_ns: Numbers, off_cpu: Numbers, kept: Numbers) -> Numbers:
        """Shares each function's waiting among its rows. One without a share of its own waits as its function
        does."""
        functions, size = self.functions, int(owners.max(initial=0)) + 1
        usual = ratio(functions.wait_ns.astype(float), functions.self_ns.astype(float))
        part = np.where(kept > 0, off_cpu / np.maximum(kept, 1), padded(usual, size)[owners])
        weights = first_weights(owners, np.ceil(self_ns * part).astype(np.int64), self_ns)
        return np.minimum(apportion(padded(functions.wait_ns, size), owners, weights), self_ns)

    def lines(self) -> tuple[dict[str, Numbers], Floats]:
        """Their columns, and their variances."""
        shares, slots, timed, functions = self._shares, self._slots, self._timed.lines, self.functions
        owners, terms = slots.function_of_line, slots.time_terms
        count, lines = len(owners), slots.id_of_slot[shares.parts.timer]
        kept, off_cpu, lost = (
            _sum(lines, each, count) for each in (shares.kept, shares.off_cpu, shares.lost)
        )

        def shared(amounts: Numbers, *choices: Numbers) -> Numbers:
            return apportion(amounts, owners, first_weights(owners, *choices))

        frames = self._stacks.frames()

        def beneath(values: Floats) -> Numbers:
            by_timer = _sum(frames[:, FRAME.timer], values[frames[:, FRAME.stack]], len(slots.id_of_slot))
            return sums(terms[:, TIME_TERM.line], by_timer[terms[:, TIME_TERM.slot]], count)

        self_ns = shared(functions.self_ns, kept, timed["self_ns"], self._hits)
        rests = self._lines_rest[owners]
        total_ns = np.where(
            rests & self._is_sampled[owners], beneath(shares.kept), timed["total_ns"] - beneath(shares.lost)
        )
        is_open = (self._hits > 0) & (rests | (self._is_mixed[owners] & (timed["self_ns"] != self_ns)))
        bounds_ns = np.where(rests, self._timed.functions.total_ns[owners], timed["total_ns"])
        variance = shares.variance(lines, count) + self._unsampled_variance(
            is_open, bounds_ns, ~self._rested[owners]
        )
        variance[0] = 0  # no line has that id
        columns = {
            "self_ns": self_ns,
            "total_ns": np.clip(total_ns, self_ns, functions.total_ns[owners]),
            "wait_ns": self._waits(owners, self_ns, off_cpu, kept),
            "overhead_ns": shared(functions.overhead_ns, timed["overhead_ns"] + lost, self._hits),
            "error_ns": np.ceil(np.sqrt(variance)).astype(np.int64),
        }
        return columns, variance

    def paths(self) -> dict[str, Numbers]:
        """Samples share out a mixed function's time among the paths that they have seen, and timers all
        other."""
        shares, tree, timed = self._shares, self._stacks.tree, self._timed
        owners, paths = tree.paths.functions, self._stacks.stacks()[:, STACK.path]
        size = max(self._count, int(owners.max(initial=0)) + 1)
        kept, off_cpu = (
            _sum(paths, each[: len(paths)], len(owners)) for each in (shares.kept, shares.off_cpu)
        )
        is_seen = (tree.paths.roll_up(kept) > 0) & padded(self._is_mixed, size)[owners]
        own_share = ratio(self.functions.self_ns.astype(float), timed.functions.self_ns.astype(float))
        by_timers = timed.paths["self_ns"] * padded(np.minimum(own_share, 1), size)[owners]
        weights = np.where(is_seen, kept, np.ceil(by_timers).astype(np.int64))
        weights = first_weights(owners, weights, kept + timed.paths["self_ns"])
        self_ns = tree.share(self.functions.self_ns, weights)
        calls = path_counts(
            tree.paths, self._stacks.edges, timed.paths["calls"], self.functions.calls, self._rested
        )
        return {"self_ns": self_ns, "wait_ns": self._waits(owners, self_ns, off_cpu, kept), "calls": calls}

    def edge_ns(self) -> Numbers:
        callees, functions = self._stacks.edges.rows[:, EDGE.callee_id], self.functions
        sampled_ns = _beneath(self._stacks.edge_members(), self._shares.kept, len(callees))
        net = ratio(
            functions.total_ns.astype(float), (functions.total_ns + functions.counting_ns).astype(float)
        )
        by_timers = (self._timed.edge_ns * net[callees]).astype(np.int64)
        return np.where((self._rested & self._is_sampled)[callees], sampled_ns, by_timers)


def shared_figures(
    timed: Figures, totals: BlockTotals, slots: Slots, stacks: SampledStacks, account: Account
) -> Figures:
    """`timed` are the figures as the timers alone give them."""
    summing = _Summing(timed, totals, slots, stacks, account)
    lines, line_variance = summing.lines()
    return Figures(
        replace(summing.functions, line_variance=line_variance), lines, summing.paths(), summing.edge_ns()
    )
