"""Turns the agent's nodes, which tell call sites apart, into a tree of functions and totals by call site."""

from collections.abc import Callable, Iterator

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers, apportion, padded, sums
from instrumenter.store.call_tree import ROOT, CallTree
from instrumenter.store.rows import Columns, where

_NO_EDGE = -1


class ProbedTree:
    """One thread's. Nodes are only ever added, so each is placed once. An edge is a site with a callee."""

    def __init__(self, unused_ids: Iterator[int], merged_marker: Callable[[], int]) -> None:
        self._unused_ids, self._merged_marker = unused_ids, merged_marker
        self._tree = CallTree()
        self._edges: dict[tuple[int, int], int] = {}
        self._path_of: list[int] = [ROOT]  # by node
        self._edge_of: list[int] = [_NO_EDGE]

    def __len__(self) -> int:
        """How many of the agent's nodes have been placed."""
        return len(self._path_of)

    def place_new_nodes(self, nodes: Numbers, function_ids: Numbers, site_id: Callable[[int], int]) -> None:
        tree, known = self._tree, len(self._path_of)
        fields = [NODE[name] for name in ("index", "context_index", "parent_index", "parent", "site")]
        rows = zip(nodes[known:, fields].tolist(), function_ids[known:].tolist(), strict=True)
        site_ids: dict[int, int] = {}
        for (index, context, parent, has_parent, site), function_id in rows:
            if context != index:  # a recursive call
                path = self._path_of[context]
            elif has_parent:
                path = tree.path(self._path_of[parent], function_id)
            else:
                path = tree.path(tree.path(ROOT, self._merged_marker()), function_id)
            self._path_of.append(path)
            if site and site not in site_ids:
                site_ids[site] = site_id(site)
            edge = (
                self._edges.setdefault((site_ids[site], function_id), len(self._edges)) if site else _NO_EDGE
            )
            self._edge_of.append(edge)

    def node_ids(self) -> Numbers:
        """The profile's id for each of the agent's nodes. The root has none."""
        return np.concatenate([[0], self._tree.ids(self._unused_ids)[self._paths()]])

    def _paths(self) -> Numbers:
        return np.array(self._path_of[1:], np.int64)

    def paths(self, nodes: Numbers, self_ticks: Numbers, self_ns_by_id: Numbers) -> Columns:
        """For tree_node. `self_ticks` is by node. Each function's self time is shared among its paths."""
        tree, paths = self._tree, self._paths()
        amounts = padded(self_ns_by_id, tree.functions.max(initial=0) + 1)
        self_ns = apportion(amounts, tree.functions, sums(paths, self_ticks[1:], len(tree)))
        calls = sums(paths, nodes[1:, NODE["calls"]], len(tree))
        return tree.columns(self._unused_ids, self_ns) | {"calls": calls}

    def calls(self, nodes: Numbers, total_ns: Numbers, total_ns_by_id: Numbers) -> Columns:
        """For call_total. `total_ns` is by node. Recursion enters a site by many nodes, hence the cap."""
        edges = np.array(self._edge_of, np.int64)
        sited = edges != _NO_EDGE
        sites, callees = np.array(list(self._edges), np.int64).reshape(-1, 2).T
        calls = sums(edges[sited], nodes[sited, NODE["calls"]], len(sites))
        totals = np.minimum(sums(edges[sited], total_ns[sited], len(sites)), total_ns_by_id[callees])
        # Passing to another piece of the same function has a node too, but is no call.
        callers = nodes[nodes[:, NODE["parent_index"]], NODE["function"]]
        is_call = (nodes[:, NODE["calls"]] > 0) | (callers != nodes[:, NODE["function"]])
        is_used = np.bincount(edges[sited & is_call], minlength=len(sites)) > 0
        return where(is_used, site_id=sites, callee_id=callees, calls=calls, total_ns=totals)
