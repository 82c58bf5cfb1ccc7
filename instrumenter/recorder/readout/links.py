"""Finds the calls between two frames of a stack, and puts back the functions that left by a tail
jump.

Their timers run on until the jump's target returns, so the samples must be found beneath them too.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers, padded, sums
from instrumenter.recorder.readout.edges import CROSSING, EDGE, NO_EDGE, Edges
from instrumenter.recorder.readout.forks import EdgeWeights, Forks
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.library_calls import NO_LIBRARY_CALL, Departure, LibraryCalls

_CALLEE = slice(CROSSING.site)  # its id, and the edge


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
        self._known: set[Departure] = set()
        self._by_site, self._sites = np.zeros((2, 0), np.int64)  # the crossings in order, and their sites
        self._jumps: defaultdict[int, list[tuple[Spot, int, int]]] = defaultdict(list)  # by function id
        self._library_sites: defaultdict[int, list[Departure]] = defaultdict(list)  # by site
        self._library_jumps: defaultdict[int, list[Departure]] = defaultdict(list)  # by function id
        # What timers have seen. A way leads from a site, and is plain if no tail jump lies on it.
        self._is_plain_way = np.zeros(0, bool)  # by crossing
        self._site_of_node = np.zeros(0, np.int64)  # where its way begins; 0 if timers have not seen that
        self._jumps_to_node: dict[int, Link] = {}
        self._jumping_ways: defaultdict[int, dict[int, Link]] = defaultdict(dict)  # by site and function id
        self._forks: dict[int, Forks] = {}  # by site
        self._weights = EdgeWeights(*np.zeros((3, 0), np.int64))
        self._ways: dict[int, tuple[dict[int, Link], list[Link]]] = {}

    def _add_crossings(self) -> None:
        crossings, known = self._edges.crossings, len(self._sites)
        if len(crossings) > known:
            for crossing in (np.flatnonzero(crossings[known:, CROSSING.is_tail_jump]) + known).tolist():
                spot, (callee_id, edge) = self._edges.spot_of(crossing), crossings[crossing, _CALLEE].tolist()
                self._jumps[spot.function_id].append((spot, callee_id, edge))
            self._by_site = np.argsort(crossings[:, CROSSING.site], kind="stable")
            self._sites = crossings[self._by_site, CROSSING.site]
            self._is_plain_way = padded(self._is_plain_way, len(crossings))
            self._ways.clear()

    def _add_nodes(self, nodes: Numbers, function_ids: Numbers) -> None:
        edges, known = self._edges, len(self._site_of_node)
        numbers, parents = edges.crossing_of_node[known:], nodes[known:, NODE["parent_index"]]
        new = edges.crossings[numbers]
        is_seen = edges.calls[new[:, CROSSING.edge]] > 0  # or else resting functions lay on the way
        is_jump = is_seen & (new[:, CROSSING.is_tail_jump] != 0)
        is_jump &= new[:, CROSSING.function_id] == function_ids[parents]
        self._site_of_node = np.concatenate([self._site_of_node, new[:, CROSSING.site] * is_seen])
        if not self._is_plain_way[plain := numbers[is_seen & ~is_jump]].all():
            self._is_plain_way[plain] = True
            self._ways.clear()
        for at in np.flatnonzero(is_jump).tolist():
            self._add_jump(known + at, int(parents[at]), int(function_ids[known + at]))

    def _add_jump(self, node: int, parent: int, function_id: int) -> None:
        edges = self._edges
        before = self._jumps_to_node.get(parent) or Link(int(edges.of_node[parent]))
        jump = Visit(edges.spot_of(edges.crossing_of_node[node]), before.edge)
        link = self._jumps_to_node[node] = Link(int(edges.of_node[node]), (jump, *before.between))
        site = self._site_of_node[node] = int(self._site_of_node[parent])
        ways = self._jumping_ways[site]
        if function_id not in ways or len(link.between) < len(ways[function_id].between):
            ways[function_id] = link
            self._ways.clear()

    def update(self, nodes: Numbers, function_ids: Numbers) -> None:
        """After the edges and the library calls. The ids are by node."""
        self._add_crossings()
        self._add_nodes(nodes, function_ids)
        for departure in self._library_calls.counts.keys() - self._known:
            self._known.add(departure)
            if departure.spot.is_tail_jump:
                self._library_jumps[departure.spot.function_id].append(departure)
            else:
                self._library_sites[departure.spot.site].append(departure)
            self._ways.clear()
        self.version += not self._ways
        if self._jumps:
            edges, self._forks = self._edges, {}
            calls = sums(edges.rows[:, EDGE.callee_id], edges.calls, edges.rows[:, EDGE.callee_id].max() + 1)
            self._weights = EdgeWeights(edges.calls, edges.timed_ns(nodes, nodes[:, NODE["total"]]), calls)

    @property
    def has_jumps(self) -> bool:
        return bool(self._jumps)

    def is_forked(self, site: int, function_id: int) -> bool:
        """Whether several ways lead from a Spot's site to the function."""
        return self._forks_at(site).has_several(function_id)

    def drawn(self, site: int, function_id: int, draw: float) -> Link:
        """One of those, for a draw from 0 up to 1."""
        if not (way := self._forks_at(site).way_to(function_id, draw)):
            return self.to_function(site, function_id)
        return Link(
            way[0].edge, tuple(Visit(step.jump, before.edge) for step, before in pairwise(way) if step.jump)
        )

    def _forks_at(self, site: int) -> Forks:
        if site not in self._forks:
            callees = self._edges.crossings[self._crossings_at(site), _CALLEE].tolist()
            self._forks[site] = Forks(callees, self._jumps, self._weights)
        return self._forks[site]

    def _crossings_at(self, site: int) -> Numbers:
        first, last = np.searchsorted(self._sites, [site, site + 1]) if site else (0, 0)
        return self._by_site[first:last]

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
        calls, crossings = self._edges.calls, self._edges.crossings
        here = self._crossings_at(site)
        # A timed callee of an untimed tail caller has a node at the return address, but no count there.
        first = sorted(crossings[here, _CALLEE].tolist(), key=lambda each: -calls[each[1]])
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
        plain = crossings[here[self._is_plain_way[here]], CROSSING.callee_id].tolist()
        timed = self._jumping_ways.get(site, {}).items()
        return reached | {id: link for id, link in timed if id in reached and id not in plain}
