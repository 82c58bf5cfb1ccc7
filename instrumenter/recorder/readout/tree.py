"""Turns the agent's nodes, which tell call sites apart, into a tree of functions."""

from collections.abc import Callable, Container, Iterator

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers, apportion, padded, sums
from instrumenter.store.call_tree import ROOT, CallTree
from instrumenter.store.rows import Columns

_MOST_SEARCHED_PATHS = 1000


class ProbedTree:
    """One thread's. Nodes are only ever added, so each is placed once. Samples may add paths of their own."""

    def __init__(self, unused_ids: Iterator[int], merged_marker: Callable[[], int]) -> None:
        self._unused_ids, self._merged_marker = unused_ids, merged_marker
        self.paths = CallTree()
        self.first_paths: dict[int, int] = {}  # by function id
        self._first_above: dict[tuple[int, int], int] = {}  # by site and callee
        self._path_of: list[int] = [ROOT]  # by node

    def __len__(self) -> int:
        """How many of the agent's nodes have been placed."""
        return len(self._path_of)

    def place_new_nodes(
        self, nodes: Numbers, function_ids: Numbers, caller_ids: Numbers, rested: Container[int]
    ) -> None:
        """The ids are by node. Calls of the `rested` functions may be missing between a node and its
        parent."""
        tree, known = self.paths, len(self._path_of)
        fields = [NODE[name] for name in ("index", "context_index", "parent_index", "parent", "site")]
        columns = np.column_stack([nodes[known:, fields], function_ids[known:], caller_ids[known:]])
        for index, context, parent, has_parent, site, function_id, caller_id in columns.tolist():
            if context != index:  # a recursive call
                path = self._path_of[context]
            elif has_parent:
                above = self._path_of[parent]
                # For a call from unhooked code, take the hooked function that was above the first such call.
                is_hooked = caller_id in self.first_paths
                nearest = (
                    caller_id
                    if is_hooked
                    else self._first_above.setdefault((site, function_id), function_ids[parent])
                )
                if nearest in rested and nearest != function_ids[parent]:
                    found = self._untimed_path(above, nearest, rested)
                    above = found if found is not None else tree.enter(above, nearest) if is_hooked else above
                path = tree.enter(above, function_id) if rested else tree.path(above, function_id)
            else:
                path = tree.path(tree.path(ROOT, self._merged_marker()), function_id)
            self._path_of.append(path)
            self.first_paths.setdefault(function_id, path)

    def _untimed_path(self, start: int, function_id: int, rested: Container[int]) -> int | None:
        """The shortest known way to the function that has no frame on it. Every function begins with its
        timer."""
        tree, pending = self.paths, [start]
        for path in pending:
            if path != ROOT and tree.function(path) == function_id:
                return path
            if len(pending) < _MOST_SEARCHED_PATHS:
                pending += (child for child in tree.children.get(path, ()) if tree.function(child) in rested)
        return None

    def node_ids(self) -> Numbers:
        """The profile's id for each of the agent's nodes. The root has none."""
        return np.concatenate([[0], self.paths.ids(self._unused_ids)[self._path_of[1:]]])

    def by_path(self, values: Numbers) -> Numbers:
        """The sums of values by node."""
        return sums(np.array(self._path_of[1:], np.int64), values[1:], len(self.paths))

    def share(self, amounts: Numbers, weights: Numbers) -> Numbers:
        """Shares each function's amount among its paths."""
        functions = self.paths.functions
        return apportion(padded(amounts, functions.max(initial=0) + 1), functions, weights)

    def columns(self, self_ns: Numbers, **others: Numbers) -> Columns:
        """For tree_node."""
        return self.paths.columns(self._unused_ids, self_ns) | others
