"""Decides where lines are counted and where their timers switch.

A line's hits are its arrivals from other lines plus the turns of loops within it. Each is a sum of block and
edge counters and never a difference, so a call that does not return cannot falsify other lines.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from instrumenter.rewriter.flow import Block, Door, FlowGraph
from instrumenter.rewriter.instructions import Kind
from instrumenter.symbols.model import LineTable, SourceLine

# A line, after the lines that it was inlined into. Unselected files are left out.
Chain = tuple[SourceLine, ...]
Edge = tuple[int, int]
FROM_OUTSIDE, FROM_TABLE = -1, -2


@dataclass
class LineProbes:
    lines: set[SourceLine] = field(default_factory=set)
    block_hits: dict[int, list[SourceLine]] = field(default_factory=dict)
    edge_hits: dict[Edge, list[SourceLine]] = field(default_factory=dict)
    switches: dict[int, Chain] = field(default_factory=dict)  # by the instruction that they precede
    first: Chain = ()  # running when the function is entered


def selected_chain(chain: Chain, is_selected: Callable[[str], bool]) -> Chain:
    return chain[:1] + tuple(source for source in chain[1:] if is_selected(source.file))


def _predecessors(graph: FlowGraph) -> dict[int, list[int]]:
    sources: dict[int, list[int]] = defaultdict(list)
    for start, block in graph.blocks.items():
        for successor in set(block.successors):
            sources[successor].append(start)
    for start in graph.indirect_targets:
        sources[start].append(FROM_TABLE)
    for start in graph.doors:
        sources[start].append(FROM_OUTSIDE)
    return sources


def _chains_by_instruction(
    graph: FlowGraph, table: LineTable, is_selected: Callable[[str], bool]
) -> dict[int, Chain]:
    addresses = sorted(instruction.address for instruction in graph.instructions())
    chains: dict[int, Chain] = {}
    for start, end, chain in table.spans:
        covered = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
        chains.update(dict.fromkeys(covered, selected_chain(chain, is_selected)))
    return chains


def _marks(
    graph: FlowGraph, table: LineTable, chains: dict[int, Chain], is_selected: Callable[[str], bool]
) -> dict[int, list[Chain]]:
    """The lines that each block passes, in order."""
    at: dict[int, list[Chain]] = defaultdict(list)
    stated = set()
    # An optimiser mixes the instructions of neighbouring lines, but its statement marks stay in order.
    for address, source in table.statements or ():
        if source.file == graph.function.file or is_selected(source.file):
            at[address].append((source,))
            stated.add(source)
    for address, chain in chains.items():
        if table.statements is None:
            at[address].append(chain)
        elif chain[-1] not in stated:
            at[address].append(chain[-1:])
    marks: dict[int, list[Chain]] = {}
    for start, block in graph.blocks.items():
        marks[start] = passed = []
        for instruction in block.instructions:
            for chain in at.get(instruction.address, ()):
                if not passed or passed[-1] != chain:
                    passed.append(chain)
    return marks


def _arrivals(before: Chain, after: Chain) -> list[Chain]:
    """Coming back from inlined code is no arrival at the line that used it."""
    return [after[:depth] for depth in range(1, len(after) + 1) if before[:depth] != after[:depth]]


def _last_marks(
    graph: FlowGraph, marks: dict[int, list[Chain]], sources: dict[int, list[int]], chains: dict[int, Chain]
) -> dict[int, Chain]:
    last = {start: passed[-1] for start, passed in marks.items() if passed}
    last[FROM_OUTSIDE] = ()
    for start, block in graph.blocks.items():
        if start not in last:
            before = {last.get(source) for source in sources[start]}
            only = before.pop() if len(before) == 1 else None
            last[start] = only or chains.get(block.last.address, ())
    jumps = {last[start] for start, block in graph.blocks.items() if block.last.kind is Kind.INDIRECT_JUMP}
    last[FROM_TABLE] = jumps.pop() if len(jumps) == 1 else ()
    return last


def _turns(
    graph: FlowGraph, marks: dict[int, list[Chain]], last: dict[int, Chain]
) -> dict[Edge, list[Chain]]:
    """One edge of each loop that never leaves a line."""
    members: dict[Chain, list[int]] = defaultdict(list)
    for start, passed in marks.items():
        chain = last[start]
        for depth in range(1, len(chain) + 1):
            if all(mark[:depth] == chain[:depth] for mark in passed):
                members[chain[:depth]].append(start)
    turns: dict[Edge, list[Chain]] = defaultdict(list)
    for line, starts in members.items():
        unseen = set(starts)
        for root in starts:
            path = {root: graph.blocks[root].successors} if root in unseen else {}
            unseen.discard(root)
            while path:
                start, successors = next(reversed(path.items()))
                if not successors:
                    del path[start]
                elif (successor := successors.pop()) in path:
                    turns[start, successor].append(line)
                elif successor in unseen:
                    unseen.remove(successor)
                    path[successor] = graph.blocks[successor].successors
    # A loop inside inlined code turns that code's line, not the line that used it.
    return {edge: [max(lines, key=len)] for edge, lines in turns.items()}


def _plan_counters(
    probes: LineProbes,
    graph: FlowGraph,
    marks: dict[int, list[Chain]],
    sources: dict[int, list[int]],
    last: dict[int, Chain],
) -> None:
    turns = _turns(graph, marks, last)
    for start, passed in marks.items():
        always = {line for pair in pairwise(passed) for line in _arrivals(*pair)}
        by_edge = {
            source: {*(_arrivals(last[source], passed[0]) if passed else ()), *turns.get((source, start), ())}
            for source in sources[start]
        }
        always |= set.intersection(*by_edge.values()) if by_edge else set()
        if always:
            probes.block_hits[start] = sorted(line[-1] for line in always)
        for source, lines in by_edge.items():
            if lines - always:
                probes.edge_hits[source, start] = sorted(line[-1] for line in lines - always)


def _running_at_end(block: Block, chains: dict[int, Chain]) -> Chain | None:
    return next(
        (chains[each.address] for each in reversed(block.instructions) if each.address in chains), None
    )


def _plan_switches(
    probes: LineProbes, graph: FlowGraph, sources: dict[int, list[int]], chains: dict[int, Chain]
) -> None:
    ends = {start: _running_at_end(block, chains) for start, block in graph.blocks.items()}
    for start, block in graph.blocks.items():
        ends[FROM_OUTSIDE] = probes.first if graph.doors.get(start) is Door.ENTRY else None
        before = {ends.get(source) for source in sources[start]}
        running = before.pop() if len(before) == 1 else None
        for instruction in block.instructions:
            chain = chains.get(instruction.address)
            if chain is not None and chain != running:
                probes.switches[instruction.address] = running = chain


def plan_line_probes(
    graph: FlowGraph, table: LineTable, is_selected: Callable[[str], bool], *, timed: bool
) -> LineProbes:
    chains = _chains_by_instruction(graph, table, is_selected)
    sources = _predecessors(graph)
    marks = _marks(graph, table, chains, is_selected)
    probes = LineProbes(first=chains.get(graph.function.address) or next(iter(chains.values()), ()))
    probes.lines.update(line for chain in set(chains.values()) for line in chain)
    probes.lines.update(chain[-1] for passed in marks.values() for chain in passed)
    _plan_counters(probes, graph, marks, sources, _last_marks(graph, marks, sources, chains))
    if timed:
        _plan_switches(probes, graph, sources, chains)
    return probes
