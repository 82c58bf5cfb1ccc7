"""One thread's totals by call site and callee."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import FIELD_BYTES, NODE
from instrumenter.arrays import Numbers, positions, sums, table
from instrumenter.recorder.readout.block_copy import BlockCopy
from instrumenter.recorder.readout.site_counts import calls_by_site
from instrumenter.recorder.readout.slots import Slots
from instrumenter.store.rows import Columns, where

NO_EDGE = 0  # that of a call whose site is not known


class _Edge(NamedTuple):
    site_id: int
    caller_id: int
    callee_id: int


EDGE = positions(_Edge)


class Edges:
    """An edge is a call site of the profile with a callee. Edges are numbered, and only ever added."""

    def __init__(self, id_of_site: Callable[[int], tuple[int, int]]) -> None:
        """`id_of_site` takes a return address or a `module_site`, and gives the ids of its site and of the
        caller."""
        self._id_of_site = id_of_site
        self._numbers = {_Edge(0, 0, 0): NO_EDGE}
        self.by_site: dict[tuple[int, int], int] = {}  # by such a site and the callee's id
        self.of_node: Numbers = np.array([NO_EDGE], np.int64)
        self.rows = table([*self._numbers], EDGE)
        self.calls = np.zeros(1, np.int64)  # by edge

    def update(self, copy: BlockCopy, slots: Slots) -> None:
        nodes = copy.nodes
        new = nodes[len(self.of_node) :]
        found = self._find(new[:, NODE["site"]], slots.id_of_slot[new[:, NODE["function"]] // FIELD_BYTES])
        self.of_node = np.concatenate([self.of_node, found])
        edges, calls = self.of_node, nodes[:, NODE["calls"]]
        if slots.probing.counts_sites:
            sites, callee_ids, calls = calls_by_site(copy.words, copy.site_counts, slots)
            edges = self._find(sites, callee_ids)
        if len(self.rows) < len(self._numbers):
            self.rows = table([*self._numbers], EDGE)
        self.calls = np.maximum(sums(edges, calls, len(self.rows)), 0)

    def _find(self, sites: Numbers, callee_ids: Numbers) -> Numbers:
        keys, known = list(zip(sites.tolist(), callee_ids.tolist(), strict=True)), self.by_site
        for site, callee_id in keys:
            if site and (site, callee_id) not in known:
                edge = _Edge(*self._id_of_site(site), callee_id)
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
        return self._columns(self.calls > 0)

    def totals(self, nodes: Numbers, total_ns: Numbers, total_ns_by_id: Numbers) -> Columns:
        """For call_total. `total_ns` is by edge. Recursion enters a site by many nodes, hence the cap."""
        # A call that was running at an attach has a node but no count. So has a passage to another piece of
        # the same function, which is no call.
        callers = nodes[nodes[:, NODE["parent_index"]], NODE["function"]]
        was_running = (nodes[:, NODE["calls"]] == 0) & (callers != nodes[:, NODE["function"]])
        is_used = (self.calls > 0) | (np.bincount(self.of_node[was_running], minlength=len(self.rows)) > 0)
        return self._columns(
            is_used, total_ns=np.minimum(total_ns, total_ns_by_id[self.rows[:, EDGE.callee_id]])
        )

    def _columns(self, is_used: NDArray[np.bool_], **times: Numbers) -> Columns:
        is_used[NO_EDGE] = False
        sites, callees = self.rows[:, EDGE.site_id], self.rows[:, EDGE.callee_id]
        return where(is_used, site_id=sites, callee_id=callees, calls=self.calls, **times)
