"""Where registers and flags hold values that the program still needs."""

from functools import cached_property

from instrumenter.rewriter.analysis.effects import FLAGS, REGISTERS, effects
from instrumenter.rewriter.analysis.flow import Block, FlowGraph
from instrumenter.rewriter.analysis.instructions import CONDITIONAL, Kind

_LEAVING = (Kind.CALL, Kind.INDIRECT_CALL, Kind.RETURN)


class Liveness:
    """Every register is live wherever control leaves the function: with -fipa-ra, callers rely on those that
    it does not touch. Compiled code passes nothing in the flags."""

    def __init__(self, graph: FlowGraph) -> None:
        self._graph = graph
        self.outside = REGISTERS if graph.function.compiled else REGISTERS | FLAGS

    def _after(self, block: Block, live_in: dict[int, int]) -> int:
        kind = block.last.kind
        if kind in _LEAVING:
            return self.outside
        live = 0
        for successor in block.successors:
            live |= live_in.get(successor, self.outside)
        if kind is Kind.INDIRECT_JUMP:
            for target in self._graph.indirect_targets:
                live |= live_in[target]
        stays = len(block.successors) == (2 if kind in CONDITIONAL else 1)
        return live if stays else live | self.outside

    @cached_property
    def at_start(self) -> dict[int, int]:
        summaries = []
        for start, block in reversed(self._graph.blocks.items()):
            needed = lost = 0
            for instruction in reversed(block.instructions):
                reads, overwritten = effects(instruction.mnemonic, instruction.operands)
                needed, lost = needed & ~overwritten | reads, lost | overwritten
            summaries.append((start, block, needed, lost))
        live_in = dict.fromkeys(self._graph.blocks, 0)
        changed = True
        while changed:
            changed = False
            for start, block, needed, lost in summaries:
                live = self._after(block, live_in) & ~lost | needed
                if live != live_in[start]:
                    live_in[start], changed = live, True
        return live_in

    def within(self, block: Block) -> list[int]:
        """What is live before each of the block's instructions."""
        live, masks = self._after(block, self.at_start), []
        for instruction in reversed(block.instructions):
            reads, overwritten = effects(instruction.mnemonic, instruction.operands)
            live = live & ~overwritten | reads
            masks.append(live)
        return masks[::-1]

    @cached_property
    def uses_red_zone(self) -> bool:
        """Whether the function may keep data below the stack pointer."""
        copies_stack_pointer = calls = False
        for instruction in self._graph.instructions():
            operands = instruction.operands
            if "rsp" in operands:
                if operands == "rbp, rsp" or ("[rsp" in operands and " - " in operands):
                    return True
                copies_stack_pointer |= instruction.mnemonic == "lea" or operands.endswith(", rsp")
            calls |= instruction.kind in (Kind.CALL, Kind.INDIRECT_CALL)
        return copies_stack_pointer and not calls
