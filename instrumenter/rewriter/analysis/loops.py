"""The loops of a function."""

from collections import defaultdict

from instrumenter.rewriter.analysis.flow import FlowGraph
from instrumenter.rewriter.analysis.instructions import CALLS


def loop_heads(graph: FlowGraph) -> frozenset[int]:
    """Blocks of which every loop passes one."""
    _, back_edges = graph.depth_first([graph.function.address, *graph.blocks])
    return frozenset(head for _, head in back_edges) | graph.indirect_targets


def blocks_of_loops_without_calls(graph: FlowGraph) -> set[int]:
    """Kosaraju's search: going backwards, each block in that order reaches just the loop that it heads."""
    starts = [start for start, block in graph.blocks.items() if block.last.kind not in CALLS]
    order, back_edges = graph.depth_first(starts)
    sources = defaultdict(list)
    for start in starts if back_edges else ():
        for successor in graph.blocks[start].successors:
            sources[successor].append(start)
    found, unseen = {head for _, head in back_edges}, set(order)
    for first in order:
        loop = [first] if first in unseen else []
        unseen.discard(first)
        for start in loop:
            loop += (fresh := unseen.intersection(sources[start]))
            unseen -= fresh
        found.update(loop if len(loop) > 1 else ())
    return found
