"""Guesses how often each edge of a function is taken, from the shape of its code.

The figures were fitted to the true counts of Lua and SQLite, and matter little one by one.
"""

from collections import defaultdict
from collections.abc import Iterable

from instrumenter.rewriter.analysis.flow import Block, Edge, EntryPoint, FlowGraph
from instrumenter.rewriter.analysis.instructions import CALLS, CONDITIONAL
from instrumenter.rewriter.lines.placement import OUTSIDE, TABLE

_TURNS = 3.0  # of a loop
# The chances that a branch is taken. Compilers let the likelier way fall through, move the unlikely one far
# off, and come back from there by a branch that closes no loop.
_ROUND_A_LOOP, _BACKWARDS, _FORWARDS, _TO_COLD_CODE = 0.8, 0.4, 0.25, 0.01


def _chance_taken(graph: FlowGraph, block: Block, back_edges: set[Edge]) -> float:
    goal = block.jumps_to
    if (block.start, goal) in back_edges:
        return _ROUND_A_LOOP
    if (block.start, block.falls_to) in back_edges:
        return 1 - _ROUND_A_LOOP
    if goal is None:
        return _FORWARDS
    if any(piece.kind == "cold" and piece.start <= goal < piece.end for piece in graph.function.pieces):
        return _TO_COLD_CODE
    return _BACKWARDS if goal <= block.start else _FORWARDS


def _ways_out(graph: FlowGraph, block: Block, back_edges: set[Edge]) -> Iterable[tuple[int, float]]:
    """With the chance of each. A call leads outside, and its return is an edge to the next block."""
    if block.last.kind in CALLS:
        return [(successor, 1.0) for successor in (OUTSIDE, *block.successors)]
    falls = OUTSIDE if block.falls_to is None else block.falls_to
    jumps = OUTSIDE if block.jumps_to is None else block.jumps_to
    if block.last.kind not in CONDITIONAL or falls == jumps:
        return [(max(falls, jumps), 1.0)]
    taken = _chance_taken(graph, block, back_edges)
    return [(falls, 1 - taken), (jumps, taken)]


def edge_frequencies(graph: FlowGraph) -> dict[Edge, float]:
    frequencies = {
        (OUTSIDE, start): float(entry_point is EntryPoint.ENTRY)
        for start, entry_point in graph.entry_points.items()
    }
    frequencies |= {(TABLE, start): 1.0 for start in sorted(graph.indirect_targets)}
    arriving: defaultdict[int, float] = defaultdict(float)
    for (_, start), frequency in frequencies.items():
        arriving[start] += frequency
    order, back_edges = graph.depth_first([graph.function.address, *arriving, *graph.blocks])
    loop_heads = {head for _, head in back_edges}
    for start in order:
        frequency = min(arriving[start] * (_TURNS if start in loop_heads else 1), 1e9)
        for successor, chance in _ways_out(graph, graph.blocks[start], back_edges):
            frequencies[start, successor] = frequency * chance
            if successor != OUTSIDE:
                arriving[successor] += frequency * chance
    return frequencies
