"""Finds a line for the time and the instructions of code that has none.

clang gives none to what it has merged from several lines, such as the same call in both branches of an `if`.
"""

from collections.abc import Mapping, Sequence
from functools import cache

from instrumenter.rewriter.analysis.flow import Block, FlowGraph
from instrumenter.rewriter.analysis.instructions import CALLS, JUMPS
from instrumenter.selection.ownership import Chain, Ownership
from instrumenter.symbols.inlining import HOST


def with_unlined_code(
    graph: FlowGraph,
    chains: dict[int, Chain],
    sources: Mapping[int, Sequence[int]],
    ownership: Ownership,
    first: Chain,
) -> dict[int, Chain]:
    """Such code goes with a neighbour that runs whenever it does. Where there is none, and for a call, which
    may take long, it goes to the first line of its function."""
    all_chains = dict(chains)

    @cache
    def first_lines() -> dict[int, Chain]:
        """By copy."""
        found = {HOST: first}
        for at, chain in sorted(chains.items(), key=lambda item: item[1][-1].source.line):
            found.setdefault(ownership.inlining.innermost(at), chain)
        return found

    def first_line_around(address: int) -> Chain:
        copy = ownership.inlining.innermost(address)
        while copy not in first_lines():
            copy = ownership.inlining.copies[copy].parent
        return first_lines()[copy]

    for start, block in graph.blocks.items() if first else ():
        if all(each.address in chains for each in block.instructions):
            continue
        before = [graph.blocks[source].last.address if source >= 0 else source for source in sources[start]]
        chain = all_chains.get(before[0]) if len(before) == 1 else None
        chain = chain or next(
            (chains[each.address] for each in block.instructions if each.address in chains), None
        )
        for each in block.instructions:
            chain = all_chains[each.address] = chains.get(each.address) or chain or first_line_around(start)
        if block.last.address not in chains and _calls(block):
            all_chains[block.last.address] = first_line_around(block.last.address)
    return all_chains


def _calls(block: Block) -> bool:
    return block.last.kind in CALLS or (block.last.kind in JUMPS and block.jumps_to is None)
