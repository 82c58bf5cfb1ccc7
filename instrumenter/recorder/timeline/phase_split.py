"""Divides one thread's figures among the phases of --phase, where no copy was made at a call's boundaries.

That is so for calls that are too frequent or inlined, and for samples. The tree says which time lay beneath
such a call. The counts of a function that ran only there, or only elsewhere, go with it. Those of one that
ran in both places are known if its calls were timed, or if each of its callers ran in only one. Otherwise
they are divided like its time, and are in doubt.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, compress

import numpy as np

from instrumenter.arrays import NULL, Numbers
from instrumenter.recorder.sharing.stacks import Floats
from instrumenter.recorder.timeline.slices import Tables
from instrumenter.store.call_tree import ROOT, CallTree
from instrumenter.store.catalog import Catalog
from instrumenter.store.rows import key_names

_COUNTS = ("calls", "hits", "inlined_calls", "timed_calls")


class PhaseSplit:
    """A *share* has a fraction for each of `phases`."""

    def __init__(
        self, tables: Tables, tree: CallTree | None, names: Mapping[int, int], usual: int, catalog: Catalog
    ) -> None:
        """`names` has the phase of each such function, by its id. What none of them holds goes to `usual`."""
        self.phases = [usual, *({*names.values()} - {usual})]
        self._columns = {id: self.phases.index(name) for id, name in names.items()}
        self._tables = {
            table: dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
            for table, columns in tables.items()
        }
        self._catalog, self._pure = catalog, np.eye(len(self.phases))
        self._reached: defaultdict[int, set[int]] = defaultdict(set)  # the columns, by function
        # Amounts by function, or by caller and callee, in each phase.
        self._self_ns, self._total_ns, self._calls, self._pair_ns, self._pair_calls = (
            defaultdict[object, Floats](lambda: np.zeros(len(self.phases))) for _ in range(5)
        )
        self._node_shares: dict[int, Floats] = {}
        if tree and len(tree) and "tree_node" in tables:
            self._follow_tree(tree, self._tables["tree_node"])
        self._doubted: set[int] = set()
        self._edge_shares = self._follow_calls()

    def nested(self) -> set[int]:
        """The phases' functions that ran within another's call."""
        return {id for id, column in self._columns.items() if self._reached.get(id, set()) - {column}}

    def _follow_tree(self, tree: CallTree, nodes: Mapping[str, Numbers]) -> None:
        functions, parents, columns = nodes["function_id"].tolist(), tree.parents.tolist(), list[int]()
        is_within = list[bool]()
        for function, parent in zip(functions, parents, strict=True):
            inherits = parent != ROOT and is_within[parent]
            is_within.append(inherits or function in self._columns)
            columns.append(columns[parent] if inherits else self._columns.get(function, 0))
        self._own = self._pure[columns]
        totals = np.column_stack(
            [tree.roll_up(nodes["self_ns"] * each.astype(np.int64)) for each in self._own.T]
        )
        self._beneath = np.where(totals.any(axis=1, keepdims=True), totals, self._own)
        self._beneath /= self._beneath.sum(axis=1, keepdims=True)
        calls, are_outermost = nodes.get("calls", np.full(len(functions), NULL)), tree.are_outermost
        for path in np.flatnonzero((nodes["total_ns"] > 0) | (calls > 0)).tolist():
            function, own = functions[path], self._own[path]
            pair = functions[parents[path]] if parents[path] != ROOT else 0, function
            self._reached[function].add(columns[path])
            self._node_shares[int(nodes["id"][path])] = own
            self._self_ns[function] += own * nodes["self_ns"][path]
            self._total_ns[function] += totals[path] * are_outermost[path]
            self._pair_ns[pair] += totals[path]
            self._pair_calls[pair] += own * (np.nan if calls[path] == NULL else calls[path])

    def _follow_calls(self) -> list[Floats]:
        """The share of each row of call_total's calls."""
        edges = self._tables.get("call_total", {})
        callers = [*map(self._catalog.caller_at, edges.get("site_id", ()))]
        pairs = [*zip(callers, map(int, edges.get("callee_id", ())), strict=True)]
        callees = defaultdict(list)
        is_taken = np.asarray(edges.get("calls", 0) + edges.get("total_ns", 0) > 0).reshape(-1).tolist()
        for caller, callee in compress(pairs, is_taken):
            callees[caller].append(callee)
        for root in callees.keys() - {*chain(*callees.values())} - self._reached.keys():
            # Unselected code may call back from anywhere, which the tree knows better.
            if not any(map(self._reached.get, callees[root])) or root in self._columns:
                self._reached[root].add(self._columns.get(root, 0))
        pending = [*self._reached]
        for caller in pending:
            for callee in callees.get(caller, ()):
                if (
                    new := {self._entered(each, callee) for each in self._reached[caller]}
                    - self._reached[callee]
                ):
                    self._reached[callee] |= new
                    pending.append(callee)
        shares = [self._share_of_calls(*pair) for pair in pairs]
        for (_, callee), share, calls in zip(pairs, shares, edges.get("calls", ()), strict=False):
            self._calls[callee] += share * calls
        return shares

    def _entered(self, column: int, callee: int) -> int:
        return column or self._columns.get(callee, 0)

    def _share_of_calls(self, caller: int, callee: int) -> Floats:
        columns = {self._entered(each, callee) for each in self._reached.get(caller, ())}
        columns = columns or self._reached.get(callee) or {self._entered(0, callee)}
        if len(columns) == 1:
            return np.asarray(self._pure[min(columns)])
        if (timed := self._pair_calls[caller, callee]).sum() > 0:  # not so if a path's count is unknown
            return np.asarray(timed / timed.sum())
        self._doubted.add(callee)
        return self._first(
            self._pair_ns[caller, callee], self._total_ns[callee], self._pure[[*columns]].sum(0)
        )

    def _first(self, *amounts: Floats) -> Floats:
        """The share that the first of them gives which is not all zero."""
        return np.asarray(next((each / each.sum() for each in amounts if each.sum() > 0), self._pure[0]))

    def _of_calls(self, function: int) -> Floats:
        reached = self._pure[[*self._reached.get(function, [self._entered(0, function)])]].sum(0)
        return self._first(self._calls[function], self._total_ns[function], reached)

    def _of_self(self, function: int) -> Floats:
        return self._first(self._self_ns[function], self._of_calls(function))

    def _of_work(self, function: int) -> Floats:
        """For the counts of what it does."""
        return (
            self._of_calls(function) if len(self._reached.get(function, ())) < 2 else self._of_self(function)
        )

    def _of_total(self, function: int) -> Floats:
        return self._first(self._total_ns[function], self._of_calls(function))

    def _shares(self, table: str, columns: Mapping[str, Numbers]) -> tuple[Floats, Floats, Floats]:
        """By row: of counts, of own times, and of times with callees."""

        def by(share_of: Callable[[int], Floats], ids: Numbers | list[int]) -> Floats:
            distinct, places = np.unique(ids, return_inverse=True)
            return np.array([*map(share_of, distinct.tolist())]).reshape(-1, len(self.phases))[places]

        if table == "tree_node":
            return self._own, self._own, self._beneath
        if table == "function_total":
            ids = columns["function_id"]
            return by(self._of_calls, ids), by(self._of_self, ids), by(self._of_total, ids)
        if table == "line_total":
            owners = [*map(self._catalog.owner_of_line, columns["line_id"])]
            return by(self._of_work, owners), by(self._of_self, owners), by(self._of_total, owners)
        if table == "wait_total":
            own = by(self._of_self, columns["function_id"])
            for row, node_id in enumerate(columns["node_id"].tolist()):
                own[row] = self._node_shares.get(node_id, own[row])
            return own, own, own
        callers = [*map(self._catalog.caller_at, columns["site_id"])]
        if table == "library_total":
            return by(self._of_work, callers), by(self._of_self, callers), by(self._of_self, callers)
        pairs = zip(callers, columns["callee_id"].tolist(), self._edge_shares, strict=True)
        times = np.array(
            [self._first(self._pair_ns[caller, callee], share) for caller, callee, share in pairs]
        )
        return np.array(self._edge_shares), times, times

    def tables(self) -> Iterator[tuple[int, Tables]]:
        """For each phase. Their figures add up to the given ones."""
        divided: list[dict[str, dict[str, Numbers]]] = [{} for _ in self.phases]
        for table, columns in self._tables.items():
            if not len(next(iter(columns.values()))):
                continue
            counts, own, totals = self._shares(table, columns)
            keys = {"function_id", "parent_id", "depth", "inlined", "doubts", *key_names(table)}
            for name, values in columns.items():
                if name in keys:
                    parts = np.tile(values, (len(self.phases), 1))
                else:
                    shares = counts if name in _COUNTS else totals if name == "total_ns" else own
                    parts = _whole_parts(values, shares)
                if name == "doubts":
                    parts = (parts + np.isin(columns["function_id"], [*self._doubted])) * (counts.T > 0)
                for each, part in zip(divided, parts, strict=True):
                    each.setdefault(table, {})[name] = part
        return zip(self.phases, divided, strict=True)


def _whole_parts(values: Numbers, shares: Floats) -> Numbers:
    """A row for each phase. A value that is not known stays so wherever it has a share."""
    sums = np.rint(np.cumsum(shares, axis=1) * np.maximum(values, 0)[:, None]).astype(np.int64)
    return np.where((values == NULL) & (shares.T > 0), NULL, np.diff(sums, axis=1, prepend=0).T)
