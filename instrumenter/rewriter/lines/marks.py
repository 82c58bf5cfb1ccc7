"""Which lines a function's blocks pass."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from instrumenter.rewriter.analysis.flow import Edge, FlowGraph
from instrumenter.rewriter.lines.statement_owners import StatementOwners
from instrumenter.selection.ownership import Chain, CodeLine, Ownership
from instrumenter.symbols.model import LineTable


@dataclass(frozen=True)
class LineMarks:
    chains: dict[int, Chain]  # of each instruction
    in_blocks: dict[int, list[Chain]]  # in order
    on_edges: dict[Edge, list[Chain]]
    # Otherwise they are the instructions' lines, which an optimiser interleaves.
    are_statements: bool


def _statement_marks(
    ownership: Ownership, table: LineTable, chains: dict[int, Chain]
) -> dict[int, list[Chain]]:
    """An optimiser mixes the instructions of neighbouring lines, but its statement marks stay in order."""
    at: dict[int, list[Chain]] = defaultdict(list)
    owners = StatementOwners(ownership, table)
    for address, source in table.statements or ():
        if source.file == ownership.host.file or ownership.counts_lines_of(source.file):
            at[address].append((owners.line(address, source),))
    stated = {mark[-1].source for marks in at.values() for mark in marks}
    for address, chain in chains.items():
        if chain[-1].source not in stated:
            at[address].append(chain[-1:])
    return at


def _take_edge_marks(graph: FlowGraph, marks: LineMarks, at: dict[int, list[Chain]]) -> None:
    """A statement with no code of its own, just above a label, has the label's address.

    It runs only when control falls into the label. The table cannot say so, but the code on either side can.
    """

    def lines_of(start: int) -> set[CodeLine]:
        chains = (marks.chains.get(each.address, ()) for each in graph.blocks[start].instructions)
        return {line for chain in chains for line in chain}

    for start, block in graph.blocks.items():
        if block.falls_to is not None and (leading := at.get(block.falls_to)):
            above, below, count = lines_of(start), lines_of(block.falls_to), 0
            for position, mark in enumerate(leading, 1):
                if mark[-1] in below:
                    break
                if mark[-1] in above:
                    count = position
            if count:
                marks.on_edges[start, block.falls_to] = marks.in_blocks[block.falls_to][:count]
                del marks.in_blocks[block.falls_to][:count]


def find_marks(graph: FlowGraph, table: LineTable, ownership: Ownership) -> LineMarks:
    is_selected = ownership.counts_lines_of
    addresses = sorted(instruction.address for instruction in graph.instructions())
    chains: dict[int, Chain] = {}
    for start, end, chain in table.spans:
        # An optimiser leaves stray instructions of inlined code without saying what used them.
        if graph.function.file and chain[0].file != graph.function.file and not is_selected(chain[0].file):
            continue
        covered = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
        chains.update(dict.fromkeys(covered, ownership.chain(start, chain)))
    if table.statements is None:
        at = {address: [chain] for address, chain in chains.items()}
    else:
        at = _statement_marks(ownership, table, chains)
    in_blocks = {
        start: [mark for each in block.instructions for mark in at.get(each.address, ())]
        for start, block in graph.blocks.items()
    }
    marks = LineMarks(chains, in_blocks, {}, table.statements is not None)
    if table.statements is not None:
        _take_edge_marks(graph, marks, at)
    return marks
