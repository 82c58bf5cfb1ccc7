"""Finds the ways round a function's short loops that make no calls."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from instrumenter.rewriter.analysis.flow import Block, FlowGraph
from instrumenter.rewriter.analysis.instructions import CALLS, Kind

_MOST_INSTRUCTIONS = 32  # in a turn
_MOST_CIRCUITS, _MOST_STEPS = 9, 60  # of one loop, and of the search for them

# One way round: the starts of its blocks from the loop's head on, which rise, and then the head again.
Circuit = tuple[int, ...]


def short_loops(graph: FlowGraph) -> Iterator[list[Circuit]]:
    """Each loop's circuits. An outer loop's take an inner one for a single turn."""
    ends = defaultdict(list)  # the blocks that jump back, by their goal
    for start, block in graph.blocks.items():
        if block.jumps_to is not None and block.jumps_to <= start:
            ends[block.jumps_to].append(start)
    for head, lasts in ends.items():
        ways = islice(_ways_from(graph, head, max(lasts)), _MOST_STEPS)
        circuits = [(*way, head) for way in ways if way[-1] in lasts]
        if 0 < len(circuits) <= _MOST_CIRCUITS:
            yield circuits


def heads_without_calls(graph: FlowGraph) -> set[int]:
    """The goals of the jumps back that pass over no call, whatever their loops' shape."""
    heads, last_call = set(), -1
    for start, block in graph.blocks.items():
        if block.last.kind in CALLS:
            last_call = start
        elif block.jumps_to is not None and last_call < block.jumps_to <= start:
            heads.add(block.jumps_to)
    return heads


def instruction_count(graph: FlowGraph, starts: tuple[int, ...]) -> int:
    return sum(len(graph.blocks[start].instructions) for start in set(starts))


def _ways_from(graph: FlowGraph, head: int, last: int) -> Iterator[tuple[int, ...]]:
    """Only forwards, and falling through first."""
    pending: list[tuple[int, ...]] = [(head,)]
    while pending:
        way = pending.pop()
        block = graph.blocks[way[-1]]
        if instruction_count(graph, way) <= _MOST_INSTRUCTIONS and _is_plain(block):
            yield way
            pending += [(*way, goal) for goal in reversed(block.successors) if block.start < goal <= last]


def _is_plain(block: Block) -> bool:
    """It only computes, and goes on within the function."""
    ways = {Kind.PLAIN: 1, Kind.JUMP: 1, Kind.BRANCH: 2}.get(block.last.kind)
    return len({*block.successors}) == ways and all(
        each.kind is Kind.PLAIN for each in block.instructions[:-1]
    )
