"""The part of a figure's variance that its samples do not show: what one more sample could have changed.

That is a sample's worth, or less where a timer bounds it, and nothing where timers have measured all.
"""

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers
from instrumenter.recorder.readout.edges import CROSSING, Edges
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.regions import Flags
from instrumenter.recorder.sharing.stacks import Account, Floats
from instrumenter.rewriter.plan import HIT_TERM, SCOPE


def _with_resting_callees(totals: BlockTotals, edges: Edges, rested: Flags) -> Flags:
    """By function id: whether its timer has run during untimed calls, its own or those of a library."""
    flags, ids = np.zeros(len(rested), bool), totals.node_function_ids
    flags[edges.crossings[rested[edges.crossings[:, CROSSING.callee_id]], CROSSING.host_id]] = True
    flags[ids[totals.copy.nodes[:, NODE["parent_index"]]][rested[ids]]] = True
    return flags


class UnsampledVariance:
    def __init__(self, totals: BlockTotals, slots: Slots, edges: Edges, account: Account) -> None:
        self._totals, self._slots, self._is_blind = totals, slots, account.is_blind
        rested, timed_ns = totals.rested(), totals.functions.total_ns
        self._most_ns = max(account.cpu or 0, int(timed_ns.max())) if account.is_blind else account.period
        # These are by the id of a compiled function.
        self._is_mixed = rested | _with_resting_callees(totals, edges, rested)
        self._has_untimed_lines = totals.flags("lines_rest") | ~slots.is_hooked
        self._is_timed = ~rested & slots.is_hooked
        self._bounds_ns = np.where(self._is_timed, timed_ns, self._most_ns).astype(np.float64)
        self._starts_ns = min(account.brief_threads * account.period, account.cpu or 0)

    def _variance(self, bounds_ns: Floats) -> Floats:
        return np.asarray(np.minimum(bounds_ns, self._most_ns) ** 2)

    def by_function(self) -> Floats:
        return self._variance(self._function_bounds(self._bounds_ns))

    def at_starts(self) -> Numbers:
        """By function, how much may lie in the first periods of brief threads. No sample ever falls there, so
        this adds up over threads that all do the same."""
        if not self._starts_ns or self._is_blind:
            return np.zeros(0, np.int64)
        may_have_run = self._totals.functions.calls + ~self._slots.is_hooked > 0
        bounds_ns = np.where(self._is_timed, self._bounds_ns, self._starts_ns * may_have_run)
        return np.minimum(self._function_bounds(bounds_ns), self._starts_ns).astype(np.int64)

    def _function_bounds(self, bounds_ns: Floats) -> Floats:
        """Only the timers of lines tell inlined code from its host's. Without samples the host keeps it."""
        scopes = self._slots.scopes[self._totals.scope_runs > 0]
        if self._slots.probing.lines:
            scopes = scopes[(self._has_untimed_lines | self._is_mixed)[scopes[:, SCOPE.host]]]
        hosts, is_open = scopes[:, SCOPE.host], self._is_mixed.copy()
        is_open[hosts] |= not self._is_blind
        inlined = np.bincount(scopes[:, SCOPE.function], bounds_ns[hosts], len(is_open))
        return np.asarray(bounds_ns * is_open + inlined)

    def by_line(self, hits: Numbers, was_shared: Flags) -> Floats:
        """`was_shared`: a line's time is not what its timer gave. One with hits may have no code at all."""
        slots, totals, bounds_ns = self._slots, self._totals, np.zeros(len(hits))
        resting_ns = (self._bounds_ns * self._has_untimed_lines)[slots.hit_terms[:, HIT_TERM.host]]
        np.maximum.at(bounds_ns, slots.hit_terms[:, HIT_TERM.row], resting_ns)
        mixed_ns = totals.by_line(totals.timer_total_ns * self._is_mixed[slots.host_of_timer], own_only=True)
        return self._variance((bounds_ns + mixed_ns * was_shared) * (hits > 0))
