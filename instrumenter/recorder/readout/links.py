"""Finds the calls between two frames of a stack, and puts back the functions that left by a tail
jump.

Their timers run on until the jump's target returns, so the samples must be found beneath them too.
"""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers
from instrumenter.recorder.readout.edges import NO_EDGE, Edges
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.library_calls import NO_LIBRARY_CALL, Departure, LibraryCalls


class Visit(NamedTuple):
    """A compiled function on the stack."""

    spot: Spot
    edge: int  # by which it was called
    library_call: int = NO_LIBRARY_CALL  # the one that it is making


class Link(NamedTuple):
    """What lies between a return address and the code that will return to it."""

    edge: int = NO_EDGE  # into that code
    between: tuple[Visit, ...] = ()  # innermost first
    departure: Departure | None = None  # by which measured code was left for that code


class Links:
    """It goes by one thread's exact counts. Of several ways it prefers one that timers have seen, then the
    shortest, and then the most used."""

    def __init__(self, edges: Edges, library_calls: LibraryCalls) -> None:
        self._edges, self._library_calls = edges, library_calls
        self.version = 0  # it rises whenever a link may have changed
        self._indexed = 0
        self._known: set[Departure] = set()
        self._callees: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by site, with the edges
        self._jumps: defaultdict[int, list[tuple[Spot, int, int]]] = defaultdict(list)  # by function id
        self._library_sites: defaultdict[int, list[Departure]] = defaultdict(list)  # by site
        self._library_jumps: defaultdict[int, list[Departure]] = defaultdict(list)  # by function id
        self._way_to_node: list[tuple[int, Link]] = []  # each from a site
        self._timed_ways: defaultdict[int, dict[int, Link]] = defaultdict(dict)  # by site and function id
        self._ways: dict[int, tuple[dict[int, Link], list[Link]]] = {}

    def _add_nodes(self, nodes: Numbers, function_ids: Numbers) -> None:
        known = len(self._way_to_node)
        columns = [
            nodes[known:, NODE["site"]],
            nodes[known:, NODE["parent_index"]],
            function_ids[known:],
            self._edges.of_node[known:],
        ]
        for site, parent, function_id, edge in np.column_stack(columns).tolist():
            spot = self._edges.call_at(site).spot
            site, link = spot.site, Link(edge)
            if not self._edges.calls[edge]:  # resting functions lay on the way, so timers have not seen it
                site = 0
            elif spot.is_tail_jump and spot.function_id == function_ids[parent]:
                site, before = self._way_to_node[parent]
                link = Link(edge, (Visit(spot, before.edge), *before.between))
            self._way_to_node.append((site, link))
            ways = self._timed_ways[site]
            if function_id not in ways or len(link.between) < len(ways[function_id].between):
                ways[function_id] = link
                self._ways.clear()

    def update(self, nodes: Numbers, function_ids: Numbers) -> None:
        """After the edges and the library calls. The ids are by node."""
        self._add_nodes(nodes, function_ids)
        for (site, callee_id), edge in islice(self._edges.by_site.items(), self._indexed, None):
            spot = self._edges.call_at(site).spot
            if spot.is_tail_jump:
                self._jumps[spot.function_id].append((spot, callee_id, edge))
            self._callees[spot.site].append((callee_id, edge))
            self._ways.clear()
        self._indexed = len(self._edges.by_site)
        for departure in self._library_calls.counts.keys() - self._known:
            self._known.add(departure)
            if departure.spot.is_tail_jump:
                self._library_jumps[departure.spot.function_id].append(departure)
            else:
                self._library_sites[departure.spot.site].append(departure)
            self._ways.clear()
        self.version += not self._ways

    def to_function(self, site: int, function_id: int) -> Link:
        """`site` is a Spot's."""
        return self._ways_from(site)[0].get(function_id, Link())

    def to_library(self, site: int) -> list[Link]:
        """Every way to code that is not hooked, the most used first."""
        return self._ways_from(site)[1]

    def _ways_from(self, site: int) -> tuple[dict[int, Link], list[Link]]:
        if site not in self._ways:
            reached, counts = self._search(site), self._library_calls.counts
            ways = [Link(departure=each) for each in self._library_sites.get(site, ())]
            ways += (
                Link(NO_EDGE, (Visit(each.spot, link.edge, each.row), *link.between), each)
                for function_id, link in reached.items()
                for each in self._library_jumps.get(function_id, ())
            )
            ways.sort(key=lambda way: -counts.get(way.departure, 0) if way.departure else 0)
            self._ways[site] = reached, ways
        return self._ways[site]

    def _search(self, site: int) -> dict[int, Link]:
        calls = self._edges.calls
        # A timed callee of an untimed tail caller has a node at the return address, but no count there.
        first = sorted(self._callees.get(site, ()), key=lambda each: -calls[each[1]])
        is_counted = any(calls[edge] for _, edge in first)
        reached = {callee: Link(edge) for callee, edge in first if calls[edge] or not is_counted}
        pending = list(reached.items())
        for function_id, link in pending:
            for jump, callee, edge in sorted(
                self._jumps.get(function_id, ()), key=lambda each: -calls[each[2]]
            ):
                if callee not in reached:
                    reached[callee] = Link(edge, (Visit(jump, link.edge), *link.between))
                    pending.append((callee, reached[callee]))
        timed = self._timed_ways.get(site, {}).items()
        return reached | {
            function_id: link for function_id, link in timed if link.between and function_id in reached
        }
