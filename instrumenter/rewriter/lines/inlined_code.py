"""Which instructions of a function's blocks each inlined copy has."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Block, FlowGraph
from instrumenter.rewriter.analysis.instructions import CONDITIONAL, Instruction, Kind
from instrumenter.rewriter.lines.paths import Lines, Paths
from instrumenter.symbols.inlining import HOST, Inlining
from instrumenter.symbols.model import LineTable

# Instructions that work on several elements at once, without those that scalar code uses to copy or clear.
_PACKED = re.compile(r"(p(?!xor)\w+|(?!xor|mova)\w+p[sd]|movdqu\d*)")
_PACKED_ARITHMETIC = re.compile(r"(p(add|sub|mul)\w+|(add|sub|mul|div)p[sd])")
_UNSIGNED_TO_DOUBLE = {"punpckldq", "subpd", "unpckhpd", "haddpd"}  # how clang converts a single number


class Step(NamedTuple):
    """What an instruction has in common with the duplicates that the optimiser made of it."""

    line: int  # in the function that was inlined; 0 if unknown
    innermost: tuple[int, int]  # the innermost copy, and the line in that
    operation: str

    @property
    def is_move(self) -> bool:
        """Register allocation adds and repeats moves freely, so they say little."""
        return self.operation.startswith(("mov", "vmov"))


def _lines_by_address(graph: FlowGraph, table: LineTable) -> dict[int, Lines]:
    """In a PDB, clang lets code that has no line take on that of the code above it, even across a label.

    So where no instruction lacks a line, and no marks help, a line ends at the next label.
    """
    addresses = sorted(each.address for each in graph.instructions() if not each.is_padding)
    covered = [
        addresses[bisect_left(addresses, low) : bisect_left(addresses, high)] for low, high, _ in table.spans
    ]
    ends_at_labels = table.statements is None and sum(map(len, covered)) == len(addresses)
    lines = {}
    for span, within in zip(table.spans, covered, strict=True):
        numbers = tuple(source.line for source in span.chain)
        for address in within:
            if ends_at_labels and address != span.start and address in graph.jump_targets:
                break
            lines[address] = numbers
    return lines


class InlinedCode:
    """The code of some of a host's copies, each with that of the copies within it.

    Padding and jumps within the function are no steps: they have the line of whatever came last.
    """

    def __init__(
        self, graph: FlowGraph, inlining: Inlining, table: LineTable, positions: Collection[int]
    ) -> None:
        self.graph, self.inlining, self.copies = graph, inlining, inlining.copies
        self._lines = _lines_by_address(graph, table)
        # For each copy, those of ours that it is or lies in, each with its line that leads there.
        self._holders: dict[int, dict[int, int | None]] = {HOST: {}}
        for position, copy in enumerate(self.copies):
            line = copy.call.line if copy.call else 0
            outer = self._holders[copy.parent].items()
            self._holders[position] = {each: line if at is None else at for each, at in outer}
            if position in positions:
                self._holders[position][position] = None
        self.steps: dict[int, dict[int, list[Step]]] = {position: {} for position in positions}  # by block
        self.instructions: dict[int, list[Instruction]] = defaultdict(list)  # those that are steps
        self.stepless: dict[int, set[int]] = defaultdict(set)  # the blocks with a copy's other instructions
        self.sizes: dict[int, int] = {}  # how many steps each block has, anyone's
        self.enders: dict[int, int] = {}  # the innermost copy of each block's call or branch, where known
        block_lines: dict[int, Lines] = {}
        lines: Lines = ()
        for start, block in graph.blocks.items():
            block_lines[start] = lines = self._read(block) or lines
        self.paths = Paths(graph, block_lines)
        self.with_steps = self.paths.set_of(start for start, size in self.sizes.items() if size)

    def _read(self, block: Block) -> Lines:
        """Returns the lines of the block's last step."""
        start, size, last_lines = block.start, 0, Lines()
        for instruction in block.instructions:
            innermost, kind = self.inlining.innermost(instruction.address), instruction.kind
            is_inner_jump = kind is Kind.JUMP and block.jumps_to is not None
            lines = None if is_inner_jump else self._lines.get(instruction.address)
            # clang gives the jump of a switch no line, but puts it in the right copy.
            if kind is Kind.INDIRECT_JUMP or (lines and kind is not Kind.PLAIN):
                self.enders[start] = innermost
            if not lines:
                for position in self._holders[innermost]:
                    self.stepless[position].add(start)
                continue
            size, last_lines = size + 1, lines
            operation = "branch" if kind in CONDITIONAL else instruction.mnemonic
            for position, line in self._holders[innermost].items():
                step = Step(lines[-1] if line is None else line, (innermost, lines[-1]), operation)
                self.steps[position].setdefault(start, []).append(step)
                self.instructions[position].append(instruction)
        self.sizes[start] = size
        return last_lines

    def holders(self, position: int) -> Collection[int]:
        """Our copies among this one and those that it lies in."""
        return self._holders[position]

    def ends(self, position: int, start: int) -> bool:
        """Whether the block's call or branch is the copy's."""
        return position in self._holders[self.enders.get(start, HOST)]

    def is_left_at(self, position: int, start: int) -> bool:
        """Whether the block's call or branch is that of other code."""
        return start in self.enders and not self.ends(position, start)

    def is_vector_loop(self, start: int) -> bool:
        """Or the outer one of two, where moving vectors about is too common to be a sign."""
        block = self.graph.blocks[start]
        sign = _PACKED if block.jumps_to == start else _PACKED_ARITHMETIC
        used = {each.mnemonic.removeprefix("v") for each in block.instructions if "mm" in each.operands}
        has_sign = any(map(sign.fullmatch, used - _UNSIGNED_TO_DOUBLE if "punpckldq" in used else used))
        return has_sign and (block.jumps_to == start or bool(self.paths.loops_around(start)))


def first_line(steps: Mapping[int, list[Step]]) -> int:
    return min((step.line for in_block in steps.values() for step in in_block), default=0)
