"""Turns the agent's nodes, which tell call sites apart, into a tree of functions and call totals."""

from collections.abc import Callable, Iterator

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.recorder.grouping import NULL, apportion, columns, sums
from instrumenter.rewriter.plan import Numbers

_ROOT = -1


class CallTree:
    """One thread's. Nodes are only ever added, so each is placed once."""

    def __init__(self, thread_id: int, ids: Iterator[int], merged_marker: Callable[[], int]) -> None:
        self._thread_id, self._ids, self._merged_marker = thread_id, ids, merged_marker
        self._paths: dict[tuple[int, int], int] = {}
        self._path_rows: list[tuple[int, int, int, int]] = []  # id, parent path, depth, function id
        self._edges: dict[tuple[int, int], int] = {}
        self._path_of: list[int] = [_ROOT]  # by node
        self._edge_of: list[int] = [NULL]
        self._shape = np.zeros((0, 4), np.int64)

    def __len__(self) -> int:
        """How many of the agent's nodes have been placed."""
        return len(self._path_of)

    def _path(self, parent: int, function_id: int) -> int:
        if (path := self._paths.get((parent, function_id))) is None:
            path = self._paths[parent, function_id] = len(self._path_rows)
            depth = 0 if parent == _ROOT else self._path_rows[parent][2] + 1
            self._path_rows.append((next(self._ids), parent, depth, function_id))
        return path

    def place_new_nodes(self, nodes: Numbers, function_ids: Numbers, site_id: Callable[[int], int]) -> None:
        known, known_paths = len(self._path_of), len(self._path_rows)
        fields = [NODE[name] for name in ("index", "context_index", "parent_index", "parent", "site")]
        rows = zip(nodes[known:, fields].tolist(), function_ids[known:].tolist(), strict=True)
        site_ids: dict[int, int] = {}
        for (index, context, parent, has_parent, site), function_id in rows:
            if context != index:
                path = self._path_of[context]
            elif has_parent:
                path = self._path(self._path_of[parent], function_id)
            else:
                path = self._path(self._path(_ROOT, self._merged_marker()), function_id)
            self._path_of.append(path)
            if site and site not in site_ids:
                site_ids[site] = site_id(site)
            edge = self._edges.setdefault((site_ids[site], function_id), len(self._edges)) if site else NULL
            self._edge_of.append(edge)
        added = np.array(self._path_rows[known_paths:], np.int64).reshape(-1, 4)
        self._shape = np.concatenate([self._shape, added])

    def node_ids(self, indexes: Numbers) -> Numbers:
        paths = np.array([self._path_of[index] for index in indexes.tolist()], np.int64)
        return self._shape[:, 0].take(paths)

    def tree_rows(self, nodes: Numbers, self_ticks: Numbers, self_ns_by_id: Numbers) -> Numbers:
        """`self_ticks` is by node. Each function's self time is shared among its paths."""
        ids, parents, depths, function_ids = self._shape.T
        paths = np.array(self._path_of[1:], np.int64)
        amounts = np.pad(self_ns_by_id, (0, max(0, function_ids.max(initial=0) + 1 - len(self_ns_by_id))))
        self_ns = apportion(amounts, function_ids, sums(paths, self_ticks[1:], len(ids)))
        total_ns = self_ns.copy()
        order = np.argsort(depths)
        for level in reversed(np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)[1:]):
            np.add.at(total_ns, parents[level], total_ns[level])
        calls = sums(paths, nodes[1:, NODE["calls"]], len(ids))
        parent_ids = np.where(parents == _ROOT, NULL, ids[parents])
        return columns(ids, parent_ids, self._thread_id, depths, function_ids, calls, self_ns, total_ns, NULL)

    def call_rows(self, nodes: Numbers, total_ns: Numbers, total_ns_by_id: Numbers) -> Numbers:
        """`total_ns` is by node. Recursion can enter one site through several nodes, hence the cap."""
        edges = np.array(self._edge_of, np.int64)
        sited = edges != NULL
        sites, callees = np.array(list(self._edges), np.int64).reshape(-1, 2).T
        calls = sums(edges[sited], nodes[sited, NODE["calls"]], len(sites))
        totals = np.minimum(sums(edges[sited], total_ns[sited], len(sites)), total_ns_by_id[callees])
        # Passing to another piece of the same function has a node too, but is no call.
        callers = nodes[nodes[:, NODE["parent_index"]], NODE["function"]]
        is_call = (nodes[:, NODE["calls"]] > 0) | (callers != nodes[:, NODE["function"]])
        is_used = np.bincount(edges[sited & is_call], minlength=len(sites)) > 0
        return columns(self._thread_id, sites, callees, calls, totals)[is_used]
