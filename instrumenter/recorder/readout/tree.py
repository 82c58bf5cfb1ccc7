"""Turns the agent's nodes, which tell call sites apart, into a tree of the source's functions."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import CONSTANTS, NODE
from instrumenter.arrays import Numbers, apportion, as_lists, padded, sums
from instrumenter.recorder.readout.edges import EDGE, Edges
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.links import Links
from instrumenter.recorder.readout.slots import Slots
from instrumenter.store.call_tree import ROOT, CallTree
from instrumenter.store.rows import Columns

_MOST_SEARCHED_PATHS = 1000

# By a caller's id: each callee's, and whether all of its calls from there were inlined.
_Graph = dict[int, dict[int, bool]]


class ProbedTree:
    """One thread's. Nodes are only ever added, so each is placed once. Samples may add paths of their own."""

    def __init__(
        self,
        slots: Slots,
        edges: Edges,
        links: Links,
        unused_ids: Iterator[int],
        merged_marker: Callable[[], int],
    ) -> None:
        self._slots, self._edges, self._links = slots, edges, links
        self._unused_ids, self._merged_marker = unused_ids, merged_marker
        self.paths = CallTree()
        self.first_paths: dict[int, int] = {}  # by the id of a hooked function
        # Paths whose timers may hold time that belongs to others with the same timed functions on them.
        self.uncertain: set[int] = set()
        self._first_above: dict[tuple[int, int], int] = {}  # by site and callee
        self._path_of: list[int] = [ROOT]  # by node
        self._graph: _Graph | None = None

    @property
    def of_node(self) -> Numbers:
        return np.array(self._path_of, np.int64)

    def place_new_nodes(self, nodes: Numbers, function_ids: Numbers, rested: Container[int]) -> None:
        """The ids are by node. Calls of the `rested` functions may be missing between a node and its
        parent."""
        tree, known, self._graph = self.paths, len(self._path_of), None
        fields = [
            NODE[name] for name in ("index", "context_index", "parent_index", "parent", "site", "flags")
        ]
        columns = np.column_stack([nodes[known:, fields], function_ids[known:]])
        for index, context, parent, has_parent, site, flags, function_id in as_lists(columns):
            above, timed_id = self._path_of[parent], int(function_ids[parent])
            if not function_id:  # the frame that --inside opens for an inlined function
                self._path_of.append(above)
                continue
            if not has_parent:
                path = tree.enter(tree.enter(ROOT, self._merged_marker()), function_id)
            elif not site and function_id in rested:  # it got its timer back in the middle of a call
                self.uncertain.add(path := self._untimed_way(above, function_id, rested, is_certain=True))
            elif flags & CONSTANTS["GOES_ON"] and (running := self._running(above, function_id)) is not None:
                self.uncertain.add(path := running)
            else:
                path = self._place_call(above, timed_id, site, index, function_id, rested)
            if context != index:  # its callees and its time are with an earlier call
                self.uncertain.add(self._path_of[context])
            self._path_of.append(path)
            self.first_paths.setdefault(function_id, path)

    def _running(self, path: int, function_id: int) -> int | None:
        return next(
            (each for each in self.paths.ancestry(path) if self.paths.function(each) == function_id), None
        )

    def _place_call(
        self, above: int, timed_id: int, site: int, node: int, function_id: int, rested: Container[int]
    ) -> int:
        """`above` is the path of the innermost timed call, which is one of the function `timed_id`."""
        spot, edge = self._edges.spot_of(self._edges.crossing_of_node[node]), self._edges.of_node[node]
        is_known = not timed_id or spot.function_id == timed_id
        # For a call from unhooked code, take the hooked function that was above the first such call.
        nearest = spot.function_id or self._first_above.setdefault((site, function_id), timed_id)
        if nearest in rested and nearest != timed_id:
            above = self._untimed_way(above, nearest, rested, is_certain=bool(spot.function_id))
        # A site without a count has called another function, which was resting, and left by a jump.
        if rested and not self._edges.calls[edge]:
            for jump in reversed(self._links.to_function(spot.site, function_id).between):
                above, spot, is_known = self._enter_from(above, spot, jump.spot.function_id), jump.spot, False
        path = self._enter_from(above, spot, function_id)
        if not is_known:
            self.uncertain.add(path)
        return path

    def _enter_from(self, above: int, spot: Spot, function_id: int) -> int:
        path = self.enter_scope(above, spot.scope)
        goes_on = spot.is_part_call and path != ROOT and self.paths.function(path) == function_id
        return path if goes_on else self.paths.enter(path, function_id)

    def enter_scope(self, path: int, scope: int) -> int:
        """From the path of its host. Under --inside, a stack begins with a function that it names."""
        slots = self._slots
        for each, function_id in reversed([*slots.nesting(scope)]):
            self._edges.of_scope(each)
            if path != ROOT or not slots.inside_ids or function_id in slots.inside_ids:
                path = self.paths.enter(path, function_id, is_inlined=True)
        return path

    def _untimed_way(self, start: int, function_id: int, rested: Container[int], *, is_certain: bool) -> int:
        """The shortest way to the function that has no frame on it: along known paths, or else along the
        calls that were counted."""
        tree, pending = self.paths, [start]
        for path in pending:
            if path != ROOT and tree.function(path) == function_id:
                return path
            if len(pending) < _MOST_SEARCHED_PATHS:
                children = tree.children(path)
                pending += (
                    each for each in children if tree.function(each) in rested or tree.is_inlined(each)
                )
        if not is_certain:
            return start
        ways: list[tuple[tuple[int, bool], ...]] = [((tree.function(start), False),)] if start != ROOT else []
        seen = set()
        for way in ways:
            for callee, is_inlined in self._counted_calls().get(way[-1][0], {}).items():
                if callee == function_id:
                    for step, is_copy in way[1:]:
                        start = tree.enter(start, step, is_inlined=is_copy)
                    return tree.enter(start, function_id)
                if callee not in seen and (is_inlined or callee in rested):
                    seen.add(callee)
                    ways.append((*way, (callee, is_inlined)))
        return tree.enter(start, function_id)

    def _counted_calls(self) -> _Graph:
        if self._graph is None:
            self._graph = self._graph_of(self._edges.are_taken)
        return self._graph

    def _graph_of(self, is_wanted: NDArray[np.bool_]) -> _Graph:
        """Of those edges."""
        edges, graph = self._edges, defaultdict[int, dict[int, bool]](dict)
        for _, caller, callee, calls in as_lists(np.column_stack([edges.rows, edges.calls])[is_wanted]):
            graph[caller][callee] = graph[caller].get(callee, True) and not calls
        return graph

    def add_unseen_calls(self, total_ns: Numbers, is_untimed: NDArray[np.bool_]) -> None:
        """Gives a path to each counted call that neither a timer nor a sample has seen: beneath the caller's
        heaviest. `total_ns` is by path, and `is_untimed` says which functions had such calls or runs."""
        tree, edges = self.paths, self._edges
        functions, parents = tree.functions, tree.parents
        seen = (functions[parents] << 32 | functions)[parents != ROOT]
        pairs = edges.rows[:, EDGE.caller_id] << 32 | edges.rows[:, EDGE.callee_id]
        if not (unseen := self._graph_of(edges.are_taken & ~np.isin(pairs, seen))):
            return
        order = np.argsort(padded(total_ns, len(tree)), kind="stable")
        heaviest = dict(zip(functions[order].tolist(), order.tolist(), strict=True))
        callers = list(heaviest)
        for caller in callers:
            for callee, is_inlined in unseen.get(caller, {}).items():
                if is_inlined or is_untimed[callee]:
                    path = tree.enter(heaviest[caller], callee, is_inlined=is_inlined)
                    if heaviest.setdefault(callee, path) == path:
                        callers.append(callee)

    def node_ids(self) -> Numbers:
        """The profile's id for each of the agent's nodes, or 0."""
        return np.append(self.paths.ids(self._unused_ids), 0)[self._path_of]

    def by_path(self, values: Numbers) -> Numbers:
        """The sums of values by node."""
        return sums(self.of_node, values, len(self.paths) + 1)[:ROOT]

    def share(self, amounts: Numbers, weights: Numbers) -> Numbers:
        """Shares each function's amount among its paths."""
        functions = self.paths.functions
        return apportion(padded(amounts, functions.max(initial=0) + 1), functions, weights)

    def columns(self, self_ns: Numbers, **others: Numbers) -> Columns:
        """For tree_node."""
        return self.paths.columns(self._unused_ids, self_ns) | others
