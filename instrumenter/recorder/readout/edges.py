"""One thread's totals by call site and callee."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import CONSTANTS, NODE
from instrumenter.arrays import Numbers, padded, positions, sums, table
from instrumenter.progress import Progress
from instrumenter.recorder.readout.call_sites import Call, CallSites
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.site_counts import calls_by_site
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.threads import ProbedThread
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.store.rows import Columns, where

NO_EDGE = 0  # that of a call whose site is not known
_NO_CALL = Call(0, 0, Spot(0))


class _Edge(NamedTuple):
    site_id: int
    caller_id: int
    callee_id: int


EDGE = positions(_Edge)


class Edges:
    """An edge is a call site of the profile with a callee, called or inlined. Edges are only ever added."""

    def __init__(self, sites: CallSites, slots: Slots, thread: ProbedThread) -> None:
        self._sites, self._slots, self._thread = sites, slots, thread
        self._numbers = {_Edge(0, 0, 0): NO_EDGE}
        self._rows = table([*self._numbers], EDGE)
        self._of_scope: dict[int, int] = {}
        self._calls = self._runs = np.zeros(1, np.int64)
        # Here a site is a return address or a `module_site`.
        self._calls_at = {0: _NO_CALL}
        self.by_site: dict[tuple[int, int], int] = {}  # with the callee's id
        self.of_node: Numbers = np.array([NO_EDGE], np.int64)
        self.calls_by_spot: dict[Spot, int] = {}

    @property
    def rows(self) -> Numbers:
        if len(self._rows) < len(self._numbers):
            self._rows = table([*self._numbers], EDGE)
        return self._rows

    @property
    def calls(self) -> Numbers:
        """The real ones, by edge."""
        if len(self._calls) < len(self._numbers):
            self._calls = padded(self._calls, len(self._numbers))
        return self._calls

    @property
    def runs(self) -> Numbers:
        """Those of inlined copies, by edge."""
        return padded(self._runs, len(self._numbers))

    @property
    def are_taken(self) -> NDArray[np.bool_]:
        """By edge. An inlined copy may have samples or make calls, though none of its runs was counted."""
        flags = self.calls > 0
        flags[[*self._of_scope.values()]] = True
        return flags

    def call_at(self, site: int) -> Call:
        if site not in self._calls_at:
            self._calls_at[site] = self._sites.call(self._thread.pid, site)
        return self._calls_at[site]

    def of_scope(self, scope: int) -> int:
        if scope not in self._of_scope:
            for each, function_id in reversed([*self._slots.nesting(scope)]):
                edge = _Edge(*self._sites.call_of_scope(each), function_id)
                self._of_scope[each] = self._numbers.setdefault(edge, len(self._numbers))
        return self._of_scope[scope]

    def update(self, totals: BlockTotals) -> None:
        copy, known = totals.copy, len(self.of_node)
        found = self._find(copy.nodes[known:, NODE["site"]], totals.node_function_ids[known:])
        self.of_node = np.concatenate([self.of_node, found])
        edges, calls = self.of_node, copy.nodes[:, NODE["calls"]]
        if self._slots.probing.counts_sites:
            sites, callee_ids, calls = calls_by_site(copy.words, copy.site_counts, self._slots)
            edges = self._find(sites, callee_ids)
            by_spot = self.calls_by_spot = {}
            for site, count in zip(sites.tolist(), calls.tolist(), strict=True):
                spot = self.call_at(site).spot
                by_spot[spot] = by_spot.get(spot, 0) + count
        scopes = np.flatnonzero(totals.scope_runs)
        inlined = np.array([self.of_scope(scope) for scope in scopes.tolist()], np.int64)
        self._calls = np.maximum(sums(edges, calls, len(self._numbers)), 0)
        self._runs = sums(inlined, totals.scope_runs[scopes], len(self._numbers))

    def _find(self, sites: Numbers, callee_ids: Numbers) -> Numbers:
        keys, known = list(zip(sites.tolist(), callee_ids.tolist(), strict=True)), self.by_site
        new = [key for key in keys if key not in known]
        for site, callee_id in Progress("naming callers", len(new), "calls").through(new):
            if site and callee_id:
                call = self.call_at(site)
                if call.spot.scope:
                    self.of_scope(call.spot.scope)
                edge = _Edge(call.site_id, call.caller_id, callee_id)
                known[site, callee_id] = self._numbers.setdefault(edge, len(self._numbers))
        return np.array([known.get(key, NO_EDGE) for key in keys], np.int64)

    def timed_ns(self, nodes: Numbers, node_total_ns: Numbers) -> Numbers:
        """By edge. Where only some calls were timed, or were timed under another site, the others are like
        them."""
        count, callees = len(self.rows), self.rows[:, EDGE.callee_id]
        timed, timed_ns = (
            sums(self.of_node, each, count) for each in (nodes[:, NODE["calls"]], node_total_ns)
        )
        size = int(callees.max()) + 1
        usual_ns = sums(callees, timed_ns, size) / np.maximum(sums(callees, timed, size), 1)
        each_ns = np.where(timed > 0, timed_ns / np.maximum(timed, 1), usual_ns[callees])
        return np.where(timed == self.calls, timed_ns, each_ns * self.calls).astype(np.int64)

    def counts(self) -> Columns:
        """For call_total, in a run without times."""
        return self._columns(self.are_taken)

    def totals(self, nodes: Numbers, total_ns: Numbers, total_ns_by_id: Numbers) -> Columns:
        """For call_total. `total_ns` is by edge. Recursion enters a site by many nodes, hence the cap."""
        # A call that was running at an attach has a node but no count.
        was_running = (nodes[:, NODE["calls"]] == 0) & (nodes[:, NODE["flags"]] & CONSTANTS["GOES_ON"] == 0)
        is_used = self.are_taken | (total_ns > 0)
        is_used[self.of_node[was_running]] = True
        return self._columns(
            is_used, total_ns=np.minimum(total_ns, total_ns_by_id[self.rows[:, EDGE.callee_id]])
        )

    def _columns(self, is_used: NDArray[np.bool_], **times: Numbers) -> Columns:
        is_used[NO_EDGE] = False
        sites, callees = self.rows[:, EDGE.site_id], self.rows[:, EDGE.callee_id]
        return where(is_used, site_id=sites, callee_id=callees, calls=self.calls + self.runs, **times)
