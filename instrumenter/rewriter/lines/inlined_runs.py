"""Decides where the runs of inlined functions are counted."""

from collections.abc import Collection
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge, FlowGraph
from instrumenter.symbols.inlining import Inlining
from instrumenter.symbols.model import LineTable


class RunTerm(NamedTuple):
    """A copy's runs are the sum of its terms: each the passes of a place, times a factor."""

    copy: int
    place: int | Edge  # a block's start, or an edge as in placement.py
    factor: int
    is_doubtful: bool  # once the place has been passed, the function's count may be wrong


def run_terms(
    graph: FlowGraph, inlining: Inlining, table: LineTable, wanted: Collection[int]
) -> list[RunTerm]:
    """For the copies at the `wanted` positions."""
    blocks = {each.address: start for start, block in graph.blocks.items() for each in block.instructions}
    copies = ((position, inlining.copies[position]) for position in sorted(wanted))
    entries = ((position, copy.entry or copy.ranges[0].start) for position, copy in copies if copy.ranges)
    return [RunTerm(position, blocks[entry], 1, False) for position, entry in entries if entry in blocks]
