"""Decides where lines are counted and where their timers switch.

A line's hits are its arrivals from other lines, plus the turns of loops within it. Coming back from a call or
from inlined code is no arrival.
"""

import operator
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

from instrumenter.rewriter.analysis.flow import Edge, EntryPoint, FlowGraph
from instrumenter.rewriter.analysis.instructions import JUMPS, goes_through_table
from instrumenter.rewriter.lines.marks import LineMarks, find_marks
from instrumenter.rewriter.lines.unlined import with_unlined_code
from instrumenter.selection.ownership import Chain, CodeLine, Ownership
from instrumenter.symbols.model import LineTable

# What an edge joins besides blocks: other functions, the function's indirect jumps, and its twin.
OUTSIDE, TABLE, FROM_TWIN = -1, -2, -3
_Sources = dict[int, list[int]]
Place = TypeVar("Place", int, Edge)


class CopyTally(NamedTuple):
    """What is counted of an inlined copy."""

    kind: Literal["runs", "doubts"]
    copy: int


class LineInstructions(NamedTuple):
    """Stands for the instructions that a line executes, where the line itself stands for its hits."""

    line: CodeLine


Hits = dict[CodeLine | CopyTally | LineInstructions, int]  # what one count of a counter adds to each


@dataclass
class LineProbes:
    lines: set[CodeLine] = field(default_factory=set)
    block_hits: dict[int, Hits] = field(default_factory=dict)
    edge_hits: dict[Edge, Hits] = field(default_factory=dict)
    switches: dict[int, Chain] = field(default_factory=dict)  # by the instruction that they precede
    first: Chain = ()  # running when the function is entered
    chains: dict[int, Chain] = field(default_factory=dict)  # of each instruction

    def add(self, place: int | Edge, tally: CopyTally | LineInstructions, factor: int) -> None:
        """For each pass of a block or an edge."""
        hits = (
            self.block_hits.setdefault(place, {})
            if isinstance(place, int)
            else self.edge_hits.setdefault(place, {})
        )
        hits[tally] = hits.get(tally, 0) + factor

    def drop_lines_of(self, function: int) -> None:
        """Those of a host that is not selected only tell when control leaves its copies' lines."""

        def kept(places: dict[Place, Hits]) -> dict[Place, Hits]:
            left = {
                place: {key: n for key, n in hits.items() if key not in dropped}
                for place, hits in places.items()
            }
            return {place: hits for place, hits in left.items() if hits}

        dropped = {line for line in self.lines if line.function == function}
        self.lines -= dropped
        self.block_hits, self.edge_hits = kept(self.block_hits), kept(self.edge_hits)


def _predecessors(graph: FlowGraph) -> _Sources:
    sources: _Sources = defaultdict(list)
    for start, block in graph.blocks.items():
        for successor in set(block.successors):
            sources[successor].append(start)
    for start in graph.indirect_targets:
        sources[start].append(TABLE)
    for start in graph.entry_points:
        sources[start].append(OUTSIDE)
    return sources


def _arrivals_along(path: list[Chain], marks: LineMarks) -> Counter[Chain]:
    """Statements that come again are an unrolled loop; instructions that do are only interleaved."""
    arrivals = Counter(
        after[:depth]
        for before, after in pairwise(path)
        if before != after
        for depth in range(1, len(after) + 1)
        if before[:depth] != after[:depth]
    )
    return arrivals if marks.are_statements else Counter(arrivals.keys())


def _last_marks(graph: FlowGraph, marks: LineMarks, sources: _Sources) -> dict[int, Chain]:
    last = {start: passed[-1] for start, passed in marks.in_blocks.items() if passed}
    last[OUTSIDE] = ()
    for start, block in graph.blocks.items():
        if start not in last:
            before = {
                marks.on_edges.get((source, start), [last.get(source)])[-1] for source in sources[start]
            }
            only = before.pop() if len(before) == 1 else None
            chain = marks.chains.get(block.last.address, ())
            last[start] = only or (chain[-1:] if marks.are_statements else chain)  # as the marks are
    jumps = {last[start] for start, block in graph.blocks.items() if goes_through_table(block.last)}
    last[TABLE] = jumps.pop() if len(jumps) == 1 else ()
    return last


def _branches_of_loop(
    graph: FlowGraph, marks: LineMarks, sources: _Sources, edge: Edge, within: set[int]
) -> list[Chain]:
    """The lines of the jumps in the loop that this edge closes."""
    blocks, pending = {*edge}, [edge[0]] * (edge[0] != edge[1])
    for start in pending:
        pending += (found := within.intersection(sources[start]) - blocks)
        blocks |= found
    ends = (graph.blocks[start].last for start in blocks)
    return [marks.chains[end.address] for end in ends if end.kind in JUMPS and end.address in marks.chains]


def _turns(
    graph: FlowGraph, marks: LineMarks, sources: _Sources, last: dict[int, Chain]
) -> dict[Edge, Chain]:
    """The loops that never leave a line. One in inlined code turns that code's line, not its caller's."""
    members: dict[Chain, list[int]] = defaultdict(list)
    for start, passed in marks.in_blocks.items():
        chain = last[start]
        for depth in range(1, len(chain) + 1):
            if all(mark[:depth] == chain[:depth] for mark in passed):
                members[chain[:depth]].append(start)
    turns = {}
    for line in sorted(members, key=len):
        within = set(members[line])
        for edge in graph.depth_first(members[line])[1]:
            branches = [] if marks.are_statements else _branches_of_loop(graph, marks, sources, edge, within)
            if not branches or min(map(len, branches)) <= len(line):
                turns[edge] = line
    return turns


def _plan_counters(probes: LineProbes, graph: FlowGraph, marks: LineMarks, sources: _Sources) -> None:
    def lines(hits: Counter[Chain]) -> Hits:
        sums: Hits = {}
        for chain, count in hits.items():
            sums[chain[-1]] = sums.get(chain[-1], 0) + count
        return sums

    last = _last_marks(graph, marks, sources)
    turns = _turns(graph, marks, sources, last)
    for start, passed in marks.in_blocks.items():
        by_edge = {}
        for source in sources[start]:
            path = [last[source], *marks.on_edges.get((source, start), ()), *passed]
            if source == OUTSIDE and start in graph.continuations:
                # A routine's `end` is one line with the hidden finally block that frees its strings.
                path[0] = marks.chains.get(graph.continuations[start], ())
            by_edge[source] = _arrivals_along(path, marks)
            if (source, start) in turns:
                by_edge[source] |= Counter([turns[source, start]])
        always = reduce(operator.and_, by_edge.values()) if by_edge else Counter()
        if always:
            probes.block_hits[start] = lines(always)
        for source, hits in by_edge.items():
            if hits is not always and (rest := hits - always):
                probes.edge_hits[source, start] = lines(rest)


def _plan_switches(probes: LineProbes, graph: FlowGraph, sources: _Sources) -> None:
    chains = probes.chains
    ends = {start: chains.get(block.last.address) for start, block in graph.blocks.items()}
    for start, block in graph.blocks.items():
        ends[OUTSIDE] = probes.first if graph.entry_points.get(start) is EntryPoint.ENTRY else None
        before = {ends.get(source) for source in sources[start]}
        running = before.pop() if len(before) == 1 else None
        for instruction in block.instructions:
            chain = chains.get(instruction.address)
            if chain is not None and chain != running:
                probes.switches[instruction.address] = running = chain


def plan_line_probes(graph: FlowGraph, table: LineTable, ownership: Ownership, *, timed: bool) -> LineProbes:
    marks = find_marks(graph, table, ownership)
    chains = marks.chains
    sources = _predecessors(graph)
    first = chains.get(graph.function.address) or next(iter(chains.values()), ())
    probes = LineProbes(first=first, chains=with_unlined_code(graph, chains, sources, ownership, first))
    probes.lines.update(line for chain in set(chains.values()) for line in chain)
    for passed in (*marks.in_blocks.values(), *marks.on_edges.values()):
        probes.lines.update(chain[-1] for chain in passed)
    _plan_counters(probes, graph, marks, sources)
    if timed:
        _plan_switches(probes, graph, sources)
    return probes
