"""Thins out a function's counters. What flows into a block flows out of it, so the edges of a spanning tree
need none, and the tree takes the edges that are likely to be the busiest.

A call is an edge to the outside and its return an edge from there, since a call may never return. A hardware
fault breaks the rule: each one can put the lines up to the nearest calls off by one.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from instrumenter.rewriter.flow import Block, Door, FlowGraph
from instrumenter.rewriter.instructions import CALLS, Kind
from instrumenter.rewriter.line_marks import Edge
from instrumenter.rewriter.line_probes import FROM_OUTSIDE, FROM_TABLE, Hits, LineProbes

_OUTSIDE = FROM_OUTSIDE
_TURNS = 5.0  # of a loop
_RARE = 0.01
_ALWAYS_IN_TREE, _NEVER_IN_TREE = float("inf"), -1.0
_CONDITIONAL = (Kind.BRANCH, Kind.SHORT_BRANCH)


def _ways_out(graph: FlowGraph, block: Block) -> dict[int, float]:
    """With the chance of each. Compilers let the likelier way fall through, and move the unlikely far off."""
    if block.last.kind in CALLS:
        return {_OUTSIDE: 1.0}
    falls = _OUTSIDE if block.falls_to is None else block.falls_to
    jumps = _OUTSIDE if block.jumps_to is None else block.jumps_to
    if block.last.kind not in _CONDITIONAL or falls == jumps:
        return {max(falls, jumps): 1.0}
    is_cold = any(
        piece.kind == "cold" and piece.start <= jumps < piece.end for piece in graph.function.pieces
    )
    taken = _RARE if is_cold else 0.7 if 0 <= jumps <= block.start else 0.3
    return {falls: 1 - taken, jumps: taken}


def _weights(graph: FlowGraph) -> dict[Edge, float]:
    weights = {(FROM_TABLE, start): 1.0 for start in sorted(graph.indirect_targets)}
    weights |= {(_OUTSIDE, start): 1.0 if door is Door.ENTRY else 0.0 for start, door in graph.doors.items()}
    arriving: defaultdict[int, float] = defaultdict(lambda: _RARE)
    for (_, start), weight in weights.items():
        arriving[start] += weight
    loop_heads = {
        each.jumps_to for each in graph.blocks.values() if (each.jumps_to or each.last.end) <= each.start
    }
    for start, block in graph.blocks.items():
        frequency = min(arriving[start] * (_TURNS if start in loop_heads else 1), 1e9)
        ways = _ways_out(graph, block)
        if block.last.kind in CALLS and block.falls_to is not None:
            ways[block.falls_to] = 1.0
        for successor, chance in ways.items():
            arriving[successor] += frequency * chance
            has_no_place = successor == _OUTSIDE and len(ways) > 1 and block.last.kind not in CALLS
            weights[start, successor] = _ALWAYS_IN_TREE if has_no_place else frequency * chance
    weights[_OUTSIDE, graph.function.address] = _NEVER_IN_TREE  # the calls are counted anyway
    return weights


def _ends(graph: FlowGraph, edge: Edge) -> Edge:
    source, goal = edge
    is_return = source >= 0 and goal >= 0 and graph.blocks[source].last.kind in CALLS
    return _OUTSIDE if source < 0 or is_return else source, goal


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
    order = [(node, _OUTSIDE, edge) for node, edge in neighbours[_OUTSIDE]]
    for node, parent, _ in order:
        order += [(child, node, edge) for child, edge in neighbours[node] if child != parent]
    return order


def thin_counters(graph: FlowGraph, probes: LineProbes) -> LineProbes:
    weights = _weights(graph)
    ends = {edge: _ends(graph, edge) for edge in weights}
    worth = {edge: Counter(probes.edge_hits.get(edge, {})) for edge in weights}
    for edge, hits in worth.items():
        hits.update(probes.block_hits.get(edge[1], {}))
    # Adding the same hits to a block's ways out and taking them off its ways in changes no sum. Choose them
    # so that the tree's edges are worth nothing.
    shifts: dict[int, Hits] = {_OUTSIDE: Counter()}
    for node, parent, edge in _tree(ends, weights):
        shifts[node] = shift = shifts[parent].copy()
        (shift.update if ends[edge][1] == node else shift.subtract)(worth[edge])
    ways_in, ways_out = (
        Counter(goal for _, goal in ends.values()),
        Counter(source for source, _ in ends.values()),
    )
    block_hits: defaultdict[int, Hits] = defaultdict(Counter)
    edge_hits = {}
    for edge, (source, goal) in ends.items():
        worth[edge].update(shifts[source])
        worth[edge].subtract(shifts[goal])
        if hits := Counter({line: count for line, count in worth[edge].items() if count}):
            if goal != _OUTSIDE and ways_in[goal] == 1:
                block_hits[goal].update(hits)
            elif source != _OUTSIDE and ways_out[source] == 1:
                block_hits[source].update(hits)
            else:
                edge_hits[edge] = hits
    return replace(probes, block_hits=dict(block_hits), edge_hits=edge_hits)
