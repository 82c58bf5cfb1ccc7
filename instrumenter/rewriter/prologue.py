"""Counting calls needs no clone of the whole function: moving its first instructions is enough."""

from dataclasses import replace

from instrumenter.rewriter.flow import Block, Door, FlowGraph
from instrumenter.rewriter.instructions import Kind
from instrumenter.rewriter.reentries import LONG_JUMP, hot_patch_nop

_MOVABLE = (Kind.PLAIN, Kind.BRANCH, Kind.JUMP, Kind.RETURN)


def prologue_of(graph: FlowGraph) -> FlowGraph | None:
    """The instructions under the entry jump, if nothing else leads to them. They exit to the original."""
    start = graph.function.address
    if sum(door is Door.ENTRY for door in graph.doors.values()) > 1:
        return None
    covered = range(start, start + len(hot_patch_nop(graph, start)) + LONG_JUMP)
    blocks: dict[int, Block] = {}
    address = start
    while address in covered:
        original = graph.blocks[address]
        moved = [instruction for instruction in original.instructions if instruction.address in covered]
        if any(instruction.kind not in _MOVABLE for instruction in moved):
            return None
        goes_on = moved[-1].end in covered and original.falls_to is not None
        blocks[address] = Block(moved, falls_to=original.falls_to if goes_on else None)
        if moved[-1].end in covered and not goes_on:
            return None
        address = moved[-1].end
    ways_in = graph.doors.keys() - {start} | graph.jump_targets
    if not ways_in.isdisjoint(range(start, address)):
        return None
    return replace(
        graph,
        blocks=blocks,
        doors={start: Door.ENTRY},
        indirect_targets=frozenset(),
        padding=(),
        jump_targets=frozenset(),
    )
