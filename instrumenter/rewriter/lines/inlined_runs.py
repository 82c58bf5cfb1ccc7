"""Decides where the runs of inlined functions are counted.

A function's count is the sum over its copies. One copy's terms may hold runs of another of the same function.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge, FlowGraph
from instrumenter.rewriter.analysis.instructions import CONDITIONAL, JUMPS, Kind
from instrumenter.rewriter.analysis.linkage import continues_in_part
from instrumenter.rewriter.lines.entry_marks import EntryMarks, marks_by_line
from instrumenter.rewriter.lines.inlined_code import InlinedCode
from instrumenter.rewriter.lines.lost_runs import signs_of_lost_runs
from instrumenter.rewriter.lines.paths import Paths
from instrumenter.rewriter.lines.region import Start
from instrumenter.rewriter.lines.run_starts import run_starts
from instrumenter.symbols.inlining import Inlining, own_line
from instrumenter.symbols.model import Function, LineTable, SourceLine


class RunTerm(NamedTuple):
    """A copy's runs are the sum of its terms: each the passes of a place, times a factor."""

    copy: int
    place: int | Edge  # a block's start, or an edge as in placement.py
    factor: int
    is_doubtful: bool  # once the place has been passed, the function's count may be wrong


def run_terms(
    graph: FlowGraph, inlining: Inlining, table: LineTable, wanted: Collection[int]
) -> list[RunTerm]:
    """For the copies at the `wanted` positions, which hold all of a function's copies or none."""
    # The instances of a template have their marks on one line, so the unwanted ones must take theirs.
    by_line: dict[SourceLine, list[int]] = {own_line(inlining.copies[each]): [] for each in sorted(wanted)}
    for position, copy in enumerate(inlining.copies):
        by_line.get(own_line(copy), []).append(position)
    code = InlinedCode(graph, inlining, table, {each for copies in by_line.values() for each in copies})
    chosen, starts = frozenset(wanted), dict[int, list[Start]]()
    if table.statements is None:
        starts = {position: run_starts(code, position) for position in sorted(chosen)}
    else:
        marks = marks_by_line(code, table.statements)
        for line, copies in by_line.items():
            entries = EntryMarks(code, line, marks.get(line, []), copies)
            whole = (
                each
                for each in copies
                if each in chosen and not inlining.is_rejoined_part(each, graph.function)
            )
            starts |= {position: entries.starts(position) for position in whole}
    for position, edge in list(signs_of_lost_runs(code, starts, has_marks=table.statements is not None)):
        starts[position].append(Start(edge, 0, True))
    return [term for position, found in starts.items() for term in _terms(code.paths, position, found)]


def _terms(paths: Paths, position: int, starts: list[Start]) -> Iterator[RunTerm]:
    """What holds for every edge to a block becomes one term of the block."""
    runs = Counter[Edge]()
    for each in starts:
        runs[each.edge] += each.runs
    doubts = {each.edge for each in starts if each.is_doubtful}
    by_block: dict[int, list[Edge]] = defaultdict(list)
    for edge in sorted(runs):
        by_block[edge[1]].append(edge)
    for start, edges in by_block.items():
        has_all = len(edges) == len(paths.sources[start])
        always = min(runs[edge] for edge in edges) if has_all else 0
        is_always_doubtful = has_all and doubts.issuperset(edges)
        if always or is_always_doubtful:
            yield RunTerm(position, start, always, is_always_doubtful)
        for edge in edges:
            rest, is_doubtful = runs[edge] - always, edge in doubts and not is_always_doubtful
            if rest or is_doubtful:
                yield RunTerm(position, edge, rest, is_doubtful)


def part_terms(
    graph: FlowGraph,
    inlining: Inlining,
    wanted: Collection[int],
    function_at: Callable[[int], Function | None],
) -> Iterator[RunTerm]:
    """Takes back the runs that go on in a part that gcc split off: entering the part counts as a call."""
    for start, block in graph.blocks.items():
        last = block.last
        leaves = last.kind is Kind.CALL or (last.kind in JUMPS and block.jumps_to is None)
        around = inlining.nesting(inlining.innermost(last.address)) if leaves else []
        around = [position for position in reversed(around) if position in wanted]
        callee = function_at(last.target) if around and not continues_in_part(graph, last) else None
        if callee and any(piece.start == last.target and piece.kind == "part" for piece in callee.pieces):
            head = next(
                (each for each in around if inlining.copies[each].definition == callee.inlined_as), None
            )
            if head is not None:
                yield RunTerm(head, start, -1, False)
                if last.kind in CONDITIONAL and block.falls_to is not None:
                    yield RunTerm(head, (start, block.falls_to), 1, False)
