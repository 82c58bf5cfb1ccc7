"""Thins out a function's counters. What flows into a block flows out of it, so the edges of a spanning tree
need none, and the tree takes the edges that are likely to be the busiest.

A call is an edge to the outside and its return an edge from there, since a call may never return. A hardware
fault breaks the rule: each one can put the lines up to the nearest calls off by one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from instrumenter.rewriter.analysis.flow import Edge, FlowGraph
from instrumenter.rewriter.analysis.instructions import CALLS, CONDITIONAL
from instrumenter.rewriter.lines.frequencies import edge_frequencies
from instrumenter.rewriter.lines.placement import FROM_TWIN, OUTSIDE, Hits, LineProbes

_ALWAYS_IN_TREE, _COUNTED_ANYWAY = float("inf"), -1.0
_DETOUR = 3.0  # the cost of a counter that takes a jump there and back, over that of one in line


def _weights(graph: FlowGraph) -> dict[Edge, float]:
    """What a counter would cost on each edge."""
    weights = edge_frequencies(graph)
    ways_in = Counter(goal for _, goal in weights)
    for start, block in graph.blocks.items():
        if block.last.kind not in CONDITIONAL:
            continue
        if len(block.successors) == 1:  # the way out of the function has no place for a counter
            weights[start, OUTSIDE] = _ALWAYS_IN_TREE
        elif block.jumps_to is not None and block.jumps_to > start and ways_in[block.jumps_to] > 1:
            weights[start, block.jumps_to] *= _DETOUR
    return weights | {(OUTSIDE, graph.function.address): _COUNTED_ANYWAY}


def _ends(graph: FlowGraph, edge: Edge) -> Edge:
    source, goal = edge
    is_return = source >= 0 and goal >= 0 and graph.blocks[source].last.kind in CALLS
    return OUTSIDE if source < 0 or is_return else source, goal


def _tree(ends: dict[Edge, Edge], weights: dict[Edge, float]) -> list[tuple[int, int, Edge]]:
    """Each block with its parent and the edge between them, parents first."""
    groups: dict[int, int] = {}

    def group(node: int) -> int:
        while (parent := groups.get(node, node)) != node:
            groups[node] = groups.get(parent, parent)
            node = groups[node]
        return node

    neighbours = defaultdict(list)
    for edge in sorted(weights, key=lambda edge: -weights[edge]):
        source, goal = ends[edge]
        if group(source) != group(goal):
            groups[group(source)] = group(goal)
            neighbours[source].append((goal, edge))
            neighbours[goal].append((source, edge))
    order = [(node, OUTSIDE, edge) for node, edge in neighbours[OUTSIDE]]
    for node, parent, _ in order:
        order += [(child, node, edge) for child, edge in neighbours[node] if child != parent]
    return order


def _plus(hits: Hits, more: Hits, factor: int = 1) -> Hits:
    sums = hits.copy()
    for line, count in more.items():
        if total := sums.pop(line, 0) + count * factor:
            sums[line] = total
    return sums


def thin_counters(graph: FlowGraph, probes: LineProbes, crossings: Iterable[int]) -> LineProbes:
    """`crossings` are the blocks at which control may come over from the function's twin."""
    weights = _weights(graph) | {(FROM_TWIN, start): _COUNTED_ANYWAY for start in sorted(crossings)}
    ends = {edge: _ends(graph, edge) for edge in weights}
    worth = {
        edge: _plus(probes.edge_hits.get(edge, {}), probes.block_hits.get(edge[1], {})) for edge in weights
    }
    # Adding the same hits to a block's ways out and taking them off its ways in changes no sum. Choose them
    # so that the tree's edges are worth nothing.
    shifts: dict[int, Hits] = {OUTSIDE: {}}
    for node, parent, edge in _tree(ends, weights):
        shifts[node] = _plus(shifts[parent], worth.pop(edge), 1 if ends[edge][1] == node else -1)
    ways_in, ways_out = (
        Counter(goal for _, goal in ends.values()),
        Counter(source for source, _ in ends.values()),
    )
    block_hits: dict[int, Hits] = {}
    edge_hits = {}
    for edge, own in worth.items():
        source, goal = ends[edge]
        hits = _plus(_plus(shifts[source], own), shifts[goal], -1)
        if not hits:
            continue
        if goal != OUTSIDE and ways_in[goal] == 1:
            block_hits[goal] = _plus(block_hits.get(goal, {}), hits)
        elif source != OUTSIDE and ways_out[source] == 1:
            block_hits[source] = _plus(block_hits.get(source, {}), hits)
        else:
            edge_hits[edge] = hits
    return replace(probes, block_hits=block_hits, edge_hits=edge_hits)
