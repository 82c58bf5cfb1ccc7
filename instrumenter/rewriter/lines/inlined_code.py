"""Which instructions of a function's blocks each inlined copy has."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Block, FlowGraph
from instrumenter.rewriter.analysis.instructions import CONDITIONAL, Instruction, Kind
from instrumenter.rewriter.lines.paths import Paths
from instrumenter.symbols.inlining import HOST, Inlining
from instrumenter.symbols.model import LineTable, SourceLine

_PACKED = re.compile(r"v?(p(?!xor)\w+|(?!xor|mova)\w+p[sd]|movdqu\d*)")


class Step(NamedTuple):
    """An instruction, as its duplicates have it too."""

    line: int  # in the function that was inlined; 0 if unknown
    inner: tuple[int, int]  # the innermost copy, and the line in that
    operation: str


class InlinedCode:
    """Padding and jumps within the function are nobody's code: they have the line of whatever came last."""

    def __init__(self, graph: FlowGraph, inlining: Inlining, table: LineTable, wanted: Collection[int]) -> None:
        self.graph, self.copies, self.inlining = graph, inlining.copies, inlining
        addresses = sorted(instruction.address for instruction in graph.instructions())
        self._chains: dict[int, tuple[SourceLine, ...]] = {}
        for low, high, chain in table.spans:
            covered = addresses[bisect_left(addresses, low) : bisect_left(addresses, high)]
            self._chains.update(dict.fromkeys(covered, chain))
        # For each copy, the wanted ones that hold it, each with its line that leads there.
        self._holders: dict[int, dict[int, int | None]] = {HOST: {}}
        for position, copy in enumerate(self.copies):
            line = copy.call.line if copy.call else 0
            outer = {each: line if at is None else at for each, at in self._holders[copy.parent].items()}
            self._holders[position] = outer | {position: None} if position in wanted else outer
        self.steps: dict[int, dict[int, list[Step]]] = {position: defaultdict(list) for position in wanted}
        self.unlined: dict[int, set[int]] = defaultdict(set)  # the blocks with a copy's other instructions
        self.sizes: dict[int, int] = {}  # how many of each block's instructions have a line
        self.deciders: dict[int, int] = {}  # the copy whose call or branch ends each block, if it has a line
        positions = {start: self._read(block) for start, block in graph.blocks.items()}
        self.paths = Paths(graph, positions)
        self.lined = self.paths.set_of(start for start, size in self.sizes.items() if size)

    def _read(self, block: Block) -> tuple[int, ...]:
        """Returns where the block is in the source."""
        start, size, last_chain = block.start, 0, tuple[SourceLine, ...]()
        for instruction in block.instructions:
            innermost, chain = self.inlining.innermost(instruction.address), self._chains.get(instruction.address)
            is_filler = instruction.is_padding or (instruction.kind is Kind.JUMP and block.jumps_to is not None)
            if is_filler or not chain:
                for position in self._holders[innermost]:
                    self.unlined[position].add(start)
                continue
            size, last_chain = size + 1, chain
            if instruction.kind is not Kind.PLAIN:
                self.deciders[start] = innermost
            inner = innermost, chain[-1].line
            for position, line in self._holders[innermost].items():
                step = Step(inner[1] if line is None else line, inner, _operation(instruction))
                self.steps[position][start].append(step)
        self.sizes[start] = size
        return tuple(source.line for source in last_chain)

    def holders(self, position: int) -> Collection[int]:
        """The wanted copies among this one and those that it lies in, outermost first."""
        return self._holders[position]

    def is_vector_loop(self, start: int) -> bool:
        block = self.graph.blocks[start]
        return block.jumps_to == start and any(
            "mm" in each.operands and _PACKED.fullmatch(each.mnemonic) for each in block.instructions
        )


def _operation(instruction: Instruction) -> str:
    return "branch" if instruction.kind in CONDITIONAL else instruction.mnemonic
