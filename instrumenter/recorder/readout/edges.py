"""One thread's totals by call site and callee."""

from array import array
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import CONSTANTS, NODE
from instrumenter.arrays import Numbers, as_lists, numbered, padded, positions, summed, sums, table
from instrumenter.progress import Progress
from instrumenter.recorder.readout.call_sites import CallSites
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.site_counts import calls_by_site
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.threads import ProbedThread
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.store.rows import Columns, where

NO_EDGE = 0  # that of a call whose site is not known


class _Edge(NamedTuple):
    site_id: int
    caller_id: int
    callee_id: int


class _Crossing(NamedTuple):
    """One instruction's calls of one hooked function. An edge has several if its line has."""

    callee_id: int
    edge: int
    site: int  # from here on, the instruction's Spot
    host_id: int
    function_id: int
    scope: int
    timer: int
    is_tail_jump: int
    is_part_call: int


EDGE, CROSSING = positions(_Edge), positions(_Crossing)


class Edges:
    """An edge is a call site of the profile with a callee, called or inlined. Edges are only ever added."""

    def __init__(self, sites: CallSites, slots: Slots, thread: ProbedThread) -> None:
        self._sites, self._slots, self._thread = sites, slots, thread
        self._numbers = {0: NO_EDGE}  # by the ids of the site and the callee, as one number
        self._fields = array("i", _Edge(0, 0, 0))  # edge after edge
        self._rows = table(self._fields, EDGE)
        self._of_scope: dict[int, int] = {}
        self._calls = self._runs = np.zeros(1, np.int64)
        self.crossings = table([(0, NO_EDGE, *Spot(0))], CROSSING)  # the first stands for unknown sites
        self.calls_by_crossing = np.zeros(1, np.int64)  # where sites are counted
        self.crossing_of_node = np.zeros(1, np.int64)
        self.of_node: Numbers = np.array([NO_EDGE], np.int64)
        # The agent's own name for each: a return address or a `module_site`, and the callee's id.
        self._keys = np.zeros((1, 2), np.int64)

    @property
    def rows(self) -> Numbers:
        if len(self._rows) < len(self._numbers):
            self._rows = table(self._fields, EDGE)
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

    def spot_of(self, crossing: int) -> Spot:
        return Spot._make(self.crossings[crossing, CROSSING.site :].tolist())

    def calls_from(self, sites: Numbers) -> dict[int, int]:
        """By `module_site`, for those of these sites that have called a hooked function."""
        made = np.column_stack([self.crossings[:, CROSSING.site], self.calls_by_crossing])
        return dict(summed(1, made[np.isin(made[:, 0], sites)]).tolist())

    def of_scope(self, scope: int) -> int:
        if scope not in self._of_scope:
            for each, function_id in reversed([*self._slots.nesting(scope)]):
                self._of_scope[each] = self._number(*self._sites.call_of_scope(each), function_id)
        return self._of_scope[scope]

    def _number(self, site_id: int, caller_id: int, callee_id: int) -> int:
        if (key := site_id << 32 | callee_id) not in self._numbers:
            self._numbers[key] = len(self._numbers)
            self._fields.extend((site_id, caller_id, callee_id))
        return self._numbers[key]

    def update(self, totals: BlockTotals) -> None:
        copy, known = totals.copy, len(self.of_node)
        found = self._find(copy.nodes[known:, NODE["site"]], totals.node_function_ids[known:])
        self.crossing_of_node = np.concatenate([self.crossing_of_node, found])
        edges = self.of_node = self.crossings[self.crossing_of_node, CROSSING.edge]
        calls = copy.nodes[:, NODE["calls"]]
        if self._slots.probing.counts_sites:
            sites, callee_ids, calls = calls_by_site(copy.words, copy.site_counts, self._slots)
            found = self._find(sites, callee_ids)
            edges = self.crossings[found, CROSSING.edge]
            self.calls_by_crossing = sums(found, calls, len(self.crossings))
        self.calls_by_crossing = padded(self.calls_by_crossing, len(self.crossings))
        scopes = np.flatnonzero(totals.scope_runs)
        inlined = np.array([self.of_scope(scope) for scope in scopes.tolist()], np.int64)
        self._calls = np.maximum(sums(edges, calls, len(self._numbers)), 0)
        self._runs = sums(inlined, totals.scope_runs[scopes], len(self._numbers))

    def _find(self, sites: Numbers, callee_ids: Numbers) -> Numbers:
        """Their crossings, of which it adds the new ones."""
        if not len(sites):
            return sites
        known, is_named = len(self._keys), (sites != 0) & (callee_ids != 0)
        keys = np.concatenate([self._keys, np.column_stack([sites, callee_ids]) * is_named[:, None]])
        numbers = numbered(*keys.T)
        if len(new := keys[known:][np.diff(np.maximum.accumulate(numbers))[known - 1 :] > 0]):
            named = Progress("naming callers", len(new), "calls").through(as_lists(new))
            rows = np.fromiter(starmap(self._new_crossing, named), (np.int64, len(CROSSING)), len(new))
            self._keys, self.crossings = (
                np.concatenate([self._keys, new]),
                np.concatenate([self.crossings, rows]),
            )
        return numbers[known:]

    def _new_crossing(self, site: int, callee_id: int) -> tuple[int, ...]:
        site_id, caller_id, spot = self._sites.call(self._thread.pid, site)
        if spot.scope:
            self.of_scope(spot.scope)
        return callee_id, self._number(site_id, caller_id, callee_id), *spot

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
