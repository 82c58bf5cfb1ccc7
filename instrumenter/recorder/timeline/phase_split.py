"""Divides one thread's figures among the phases of --phase, where no copy was made at a call's boundaries.

That is so for calls that are too frequent or inlined, and for samples. The tree says which time lay beneath
such a call. The counts of a function that ran only there, or only elsewhere, go with it. Those of one that
ran in both places are known if its calls were timed, or if each of its callers ran in only one. Otherwise
they are divided like its CPU time, and are in doubt.

What the thread did while another was in such a call is known only from its samples. Each path, line and wait
is divided as those are, computing and waiting apart.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, compress

import numpy as np

from instrumenter.arrays import NULL, Numbers
from instrumenter.recorder.sharing.stacks import Floats
from instrumenter.recorder.timeline.phase_shares import (
    Shares,
    by_row,
    nested_times,
    rolled_up,
    shares_of,
    whole_parts,
)
from instrumenter.recorder.timeline.schedule import NO_PHASE
from instrumenter.recorder.timeline.slices import Tables
from instrumenter.store.call_tree import ROOT, CallTree
from instrumenter.store.catalog import Catalog
from instrumenter.store.rows import key_names

_COUNTS = ("calls", "hits", "inlined_calls", "timed_calls")


class PhaseSplit:
    """A *share* has a fraction for each of `phases`."""

    def __init__(
        self,
        tables: Tables,
        tree: CallTree | None,
        names: Mapping[int, int],
        usual: int,
        catalog: Catalog,
        sampled: Numbers | None,
    ) -> None:
        """`names` has the phase of each such function, by its id. What none of them holds goes to `usual`.
        `sampled` is of SampledTime, if the thread's samples tell of other phases than `usual`."""
        self.phases = [usual, *({*names.values(), *[NO_PHASE] * (sampled is not None)} - {usual})]
        self._columns = {id: self.phases.index(name) for id, name in names.items()}
        self._tables = {
            table: dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
            for table, columns in tables.items()
        }
        self._catalog, self._pure = catalog, np.eye(len(self.phases))
        self._reached: defaultdict[int, set[int]] = defaultdict(set)  # the columns, by function
        # Amounts by function, or by caller and callee, in each phase.
        self._cpu_ns, self._wait_ns, self._callees_ns, self._calls = (self._amounts() for _ in range(4))
        self._pair_ns, self._pair_cpu_ns, self._pair_calls = (self._amounts() for _ in range(3))
        # What samples found: by site, and for waits also by node, site and cause.
        self._sampled_cpu_ns, self._sampled_wait_ns = self._amounts(), self._amounts()
        self._node_waits: dict[int, Floats] = {}
        self._doubted: set[int] = set()
        if tree and len(tree) and "tree_node" in tables:
            self._follow_tree(tree, self._tables["tree_node"], sampled)
        # Samples may put a caller beside another phase, but only the tree puts a call within one.
        self._settled = () if sampled is None else self._columns.keys()
        self._edge_shares = self._follow_calls()
        self._function_shares: dict[int, list[Floats]] = {}
        self._ready_ns = self._amounts()
        self._of_waits = (
            self._follow_waits() if len(self._tables.get("wait_total", {}).get("wait_ns", ())) else None
        )

    def nested(self) -> set[int]:
        """The phases' functions that ran within another's call."""
        return {id for id, column in self._columns.items() if self._reached.get(id, set()) - {column}}

    def _amounts(self) -> defaultdict[object, Floats]:
        return defaultdict(lambda: np.zeros(len(self.phases)))

    def _follow_tree(self, tree: CallTree, nodes: Mapping[str, Numbers], sampled: Numbers | None) -> None:
        functions, parents, columns = nodes["function_id"].tolist(), tree.parents.tolist(), list[int]()
        is_within = list[bool]()
        for function, parent in zip(functions, parents, strict=True):
            inherits = parent != ROOT and is_within[parent]
            is_within.append(inherits or function in self._columns)
            columns.append(columns[parent] if inherits else self._columns.get(function, 0))
        counts = cpu = waits = self._pure[columns]
        if sampled is not None:
            counts, cpu, waits = self._by_samples(
                tree, nodes["id"], np.where(is_within, columns, NULL), sampled
            )
        wait_ns = np.maximum(nodes.get("wait_ns", 0 * nodes["self_ns"]), 0)
        cpu_ns, wait_ns = whole_parts(nodes["self_ns"] - wait_ns, cpu).T, whole_parts(wait_ns, waits).T
        total_cpu_ns, total_ns = (rolled_up(tree, each) for each in (cpu_ns, cpu_ns + wait_ns))
        callees_ns = total_ns - cpu_ns - wait_ns
        self._of_nodes = Shares(counts, cpu, waits, shares_of(callees_ns, counts))
        calls, are_outermost = nodes.get("calls", np.full(len(functions), NULL)), tree.are_outermost
        for path in np.flatnonzero((nodes["total_ns"] > 0) | (calls > 0)).tolist():
            function, own = functions[path], counts[path]
            pair = functions[parents[path]] if parents[path] != ROOT else 0, function
            self._reached[function].update(np.flatnonzero(own).tolist())
            # Within cuts its counts are exact unless it computed outside. Without, any time leaves doubt.
            if not is_within[path] and min(own[0], 1 if self.phases[0] else waits[path][0]) < 1:
                self._doubted.add(function)
            self._node_waits[int(nodes["id"][path])] = waits[path]
            self._cpu_ns[function] += cpu_ns[path]
            self._wait_ns[function] += wait_ns[path]
            self._callees_ns[function] += total_ns[path] * are_outermost[path] - cpu_ns[path] - wait_ns[path]
            self._pair_ns[pair] += total_ns[path]
            self._pair_cpu_ns[pair] += total_cpu_ns[path] + own
            self._pair_calls[pair] += own * (np.nan if calls[path] == NULL else calls[path])

    def _by_samples(
        self, tree: CallTree, node_ids: Numbers, fixed: Numbers, sampled: Numbers
    ) -> tuple[Floats, Floats, Floats]:
        """By path, the shares of its counts, its CPU time and its waits. `fixed` has the column of each that
        lies beneath a phase's function. Calls go by the CPU time beneath them, or else as their caller's."""
        cpu_ns, wait_ns = np.zeros((2, len(tree), len(self.phases)), np.int64)
        for path, site_id, cause_id, phase, time_ns in sampled.tolist():
            column = self.phases.index(phase) if fixed[path] == NULL else fixed[path]
            (wait_ns if cause_id else cpu_ns)[path, column] += time_ns
            if site_id:
                (self._sampled_wait_ns if cause_id else self._sampled_cpu_ns)[site_id][column] += time_ns
                self._sampled_wait_ns[int(node_ids[path]), site_id, cause_id][column] += time_ns
        counts = rolled_up(tree, cpu_ns * (fixed == NULL)[:, None]).astype(float)
        for path, parent in enumerate(tree.parents.tolist()):
            otherwise = self._pure[0] if parent == ROOT else counts[parent]
            counts[path] = (
                self._first(counts[path], otherwise) if fixed[path] == NULL else self._pure[fixed[path]]
            )
        return counts, shares_of(cpu_ns, counts), shares_of(wait_ns, counts)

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
                if new := self._entered_from(caller, callee) - self._reached[callee]:
                    self._reached[callee] |= new
                    pending.append(callee)
        shares = [self._share_of_calls(*pair) for pair in pairs]
        for (_, callee), share, calls in zip(pairs, shares, edges.get("calls", ()), strict=False):
            self._calls[callee] += share * calls
        return shares

    def _follow_waits(self) -> Shares:
        """A function's time off the CPU is then divided as its waits are, so that the two agree."""
        rows, ready_id = self._tables["wait_total"], self._catalog.cause_id("cpu")
        shares = by_row(rows, self._of_wait, "function_id", "node_id", "site_id", "cause_id")
        self._wait_ns.clear()
        parts = whole_parts(rows["wait_ns"], shares.waits).T
        for function, cause_id, wait_ns in zip(
            rows["function_id"].tolist(), rows["cause_id"], parts, strict=True
        ):
            self._wait_ns[function] += wait_ns
            self._ready_ns[function] += wait_ns * (cause_id == ready_id)
        return shares

    def _entered(self, column: int, callee: int) -> int:
        return column or self._columns.get(callee, 0)

    def _entered_from(self, caller: int, callee: int) -> set[int]:
        if callee in self._settled:
            return self._reached.get(callee) or {self._columns[callee]}
        return {self._entered(each, callee) for each in self._reached.get(caller, ())}

    def _share_of_calls(self, caller: int, callee: int) -> Floats:
        columns = self._entered_from(caller, callee)
        columns = columns or self._reached.get(callee) or {self._entered(0, callee)}
        if len(columns) == 1:
            return np.asarray(self._pure[min(columns)])
        if (timed := self._pair_calls[caller, callee]).sum() > 0:  # not so if a path's count is unknown
            return np.asarray(timed / timed.sum())
        self._doubted.add(callee)
        return self._first(
            self._pair_cpu_ns[caller, callee], self._cpu_ns[callee], self._pure[[*columns]].sum(0)
        )

    def _first(self, *amounts: Floats) -> Floats:
        """The share that the first of them gives which is not all zero."""
        return np.asarray(next((each / each.sum() for each in amounts if each.sum() > 0), self._pure[0]))

    def _of_calls(self, function: int) -> Floats:
        reached = self._pure[[*self._reached.get(function, [self._entered(0, function)])]].sum(0)
        return self._first(self._calls[function], self._cpu_ns[function], self._callees_ns[function], reached)

    def _of_function(self, function: int) -> list[Floats]:
        """As a row of Shares."""
        if function not in self._function_shares:
            counts, times = self._of_calls(function), (self._cpu_ns, self._wait_ns, self._callees_ns)
            self._function_shares[function] = [
                counts,
                *(self._first(each[function], counts) for each in times),
            ]
        return self._function_shares[function]

    def _of_site(self, function: int, site_id: int) -> list[Floats]:
        """Likewise for a line of it, and for what it does there."""
        counts, cpu, waits, callees = self._of_function(function)
        return [
            counts if len(self._reached.get(function, ())) < 2 else cpu,
            self._as_sampled(self._sampled_cpu_ns.get(site_id), cpu),
            self._as_sampled(self._sampled_wait_ns.get(site_id), waits),
            callees,
        ]

    def _as_sampled(self, found: Floats | None, otherwise: Floats) -> Floats:
        return otherwise if found is None else self._first(found, otherwise)

    def _of_line(self, line_id: int) -> list[Floats]:
        return self._of_site(self._catalog.owner_of_line(line_id), self._catalog.site_on_line(line_id))

    def _of_library_call(self, site_id: int) -> list[Floats]:
        """Its time is not told into computing and waiting."""
        caller, sampled = (
            self._catalog.caller_at(site_id),
            self._sampled_cpu_ns[site_id] + self._sampled_wait_ns[site_id],
        )
        counts, *_ = self._of_site(caller, site_id)
        return [counts, *[self._first(sampled, self._cpu_ns[caller] + self._wait_ns[caller], counts)] * 3]

    def _of_wait(self, function: int, node_id: int, site_id: int, cause_id: int) -> list[Floats]:
        otherwise = self._node_waits.get(node_id, self._wait_ns[function]), self._of_calls(function)
        return [self._first(self._sampled_wait_ns[node_id, site_id, cause_id], *otherwise)] * 4

    def _of_edge(self, site_id: int, callee: int, counts: Floats) -> list[Floats]:
        return [counts, *[self._first(self._pair_ns[self._catalog.caller_at(site_id), callee], counts)] * 3]

    def _shares(self, table: str, columns: Mapping[str, Numbers]) -> Shares:
        match table:
            case "tree_node":
                return self._of_nodes
            case "function_total":
                return by_row(columns, self._of_function, "function_id")
            case "line_total":
                return by_row(columns, self._of_line, "line_id")
            case "wait_total":
                assert self._of_waits
                return self._of_waits
            case "library_total":
                return by_row(columns, self._of_library_call, "site_id")
        return by_row(columns, self._of_edge, "site_id", "callee_id", counts=self._edge_shares)

    def tables(self) -> Iterator[tuple[int, Tables]]:
        """For each phase. Their figures add up to the given ones."""
        divided: list[dict[str, dict[str, Numbers]]] = [{} for _ in self.phases]
        for table, columns in self._tables.items():
            if not len(next(iter(columns.values()))):
                continue
            shares = self._shares(table, columns)
            keys = {"function_id", "parent_id", "depth", "inlined", "doubts", *key_names(table)}
            times = nested_times(columns, shares)
            if self._of_waits and "ready_ns" in columns:
                ready = [self._first(self._ready_ns[id]) for id in columns["function_id"].tolist()]
                times["ready_ns"] = whole_parts(columns["ready_ns"], np.array(ready))
            for name, values in columns.items():
                if name in keys:
                    parts = np.tile(values, (len(self.phases), 1))
                elif name in times:
                    parts = times[name]
                else:
                    parts = whole_parts(values, shares.counts if name in _COUNTS else shares.cpu)
                if name == "doubts":
                    is_doubted = np.isin(columns["function_id"], [*self._doubted])
                    parts = (parts + is_doubted) * (shares.counts.T + shares.waits.T * is_doubted > 0)
                for each, part in zip(divided, parts, strict=True):
                    each.setdefault(table, {})[name] = part
        return zip(self.phases, divided, strict=True)
