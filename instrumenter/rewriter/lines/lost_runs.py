"""Finds signs that an inlined function has runs of which the optimiser left no trace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low

from instrumenter.rewriter.analysis.flow import Edge
from instrumenter.rewriter.analysis.instructions import CONDITIONAL, Instruction, Kind
from instrumenter.rewriter.lines.inlined_code import InlinedCode
from instrumenter.rewriter.lines.region import Start
from instrumenter.symbols.model import Definition

# Code that only computes a value, in at most so many instructions, is often shared between calls, moved out
# of a loop or folded away. Statement marks survive more of that than instructions do.
_SLIGHT_WITH_MARKS, _SLIGHT_WITHOUT_MARKS = 2, 4


def signs_of_lost_runs(
    code: InlinedCode, starts: Mapping[int, Sequence[Start]], *, has_marks: bool
) -> Iterator[tuple[int, Edge]]:
    """Each sign is a copy, and an edge that puts its count in doubt once it is passed."""
    paths, slight = code.paths, _SLIGHT_WITH_MARKS if has_marks else _SLIGHT_WITHOUT_MARKS
    for position, found in starts.items():
        edges, instructions = [each.edge for each in found if each.runs], code.instructions[position]
        is_slight = len(instructions) <= slight and not any(map(_has_effect, instructions))
        # The optimiser that unrolls a recursion also turns some of its calls into loops.
        if not edges or code.inlining.is_recursive(position, code.graph.function):
            doubts = [edge for start in paths.entries for edge in paths.edges_to(start)]
        elif is_slight or (not has_marks and _is_repeated_beyond(code, position, found)):
            doubts = edges
        else:
            doubts = list(_bypasses(code, position, {start for _, start in edges}))
        yield from ((position, edge) for edge in doubts)
    for position, start in _merged_calls(code):
        if position in starts:
            yield from ((position, edge) for edge in paths.edges_to(start))


def _is_repeated_beyond(code: InlinedCode, position: int, starts: Sequence[Start]) -> bool:
    """Whether the copy's code is there far more often than runs of it start, as in a loop wholly unrolled."""
    counts = Counter(step for steps in code.steps[position].values() for step in steps if not step.is_move)
    runs = sum({each.edge[1]: each.runs for each in starts if each.runs}.values())
    return bool(counts) and median_low(counts.values()) > 2 * runs


def _has_effect(instruction: Instruction) -> bool:
    destination = instruction.operands.partition(",")[0]
    stores = "[" in destination and "sp" not in destination and instruction.mnemonic not in ("cmp", "test")
    return stores or instruction.kind is not Kind.PLAIN


def _bypasses(code: InlinedCode, position: int, first_blocks: set[int]) -> Iterator[Edge]:
    """Branches that lead past a copy to where its first test does.

    Where the outcome of that test is known beforehand, the optimiser jumps straight to it. The branch just
    ahead of the copy is more likely the caller's own condition.
    """
    paths, blocks, own = code.paths, code.graph.blocks, code.paths.set_of(code.steps[position])
    for first in first_blocks:
        if code.ends(position, first) and blocks[first].last.kind in CONDITIONAL:
            for goal in paths.successors[first]:
                for source in paths.sources[goal] if code.enders.get(goal) != position else ():
                    is_branch = source >= 0 and blocks[source].last.kind in CONDITIONAL
                    is_elsewhere = is_branch and first not in paths.successors[source]
                    if is_elsewhere and not paths.up_to[source] & own and not paths.goes_back((source, goal)):
                        yield source, goal


def _merged_calls(code: InlinedCode) -> Iterator[tuple[int, int]]:
    """Blocks that call what a copy calls, but on no line: clang merged several calls, or copies, into it."""
    callers: dict[int, dict[Definition, int]] = defaultdict(dict)  # by target: one copy of each function
    merged = []
    for start, block in code.graph.blocks.items():
        if block.last.kind is Kind.CALL:
            if (position := code.enders.get(start)) is None:
                merged.append(block)
            elif position in code.steps:
                callers[block.last.target].setdefault(code.copies[position].definition, position)
    for block in merged:
        around = {
            code.copies[each].definition for each in code.holders(code.inlining.innermost(block.last.address))
        }
        for definition, position in callers[block.last.target].items():
            if definition not in around:
                yield position, block.start
