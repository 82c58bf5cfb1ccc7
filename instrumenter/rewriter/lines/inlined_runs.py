"""Decides where the runs of inlined functions are counted."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge, FlowGraph
from instrumenter.rewriter.lines.entry_marks import *
from instrumenter.rewriter.lines.inlined_code import InlinedCode
from instrumenter.rewriter.lines.run_starts import run_starts
from instrumenter.rewriter.analysis.linkage import continues_in_part
from instrumenter.symbols.inlining import Inlining
from instrumenter.symbols.model import LineTable


class RunTerm(NamedTuple):
    """A copy's runs are the sum of its terms: each the passes of a place, times a factor."""

    copy: int
    place: int | Edge  # a block's start, or an edge as in placement.py
    factor: int
    is_doubtful: bool  # once the place has been passed, the function's count may be wrong


def run_terms(graph, inlining, table, wanted, parts={}) -> list[RunTerm]:
    """For the copies at the `wanted` positions."""
    code = InlinedCode(graph, inlining, table, frozenset(wanted))
    groups = defaultdict(list)
    for position in sorted(wanted):
        groups[own_line(code, position)].append(position)
    marks = EntryMarks(code, table.statements) if table.statements is not None else None
    terms = []
    for line, copies in groups.items():
        starts = marks and marks.starts(line, copies)
        if starts is None:
            starts = [(p, s._replace(is_doubtful="nomark"*bool(marks)+s.is_doubtful)) for p in copies if not (marks and is_rejoined_part(code, p)) for s in run_starts(code, p)]
        terms += [RunTerm(p, *s) for p, s in starts]
    import os
    G={(os.path.basename(l.file),l.line):c for l,c in groups.items()}
    for start, block in graph.blocks.items():
        if block.jumps_to is None and parts.get(block.last.target) in G and not continues_in_part(graph, block.last):
            terms.append(RunTerm(G[parts[block.last.target]][0], start, -1, ""))
    return terms
