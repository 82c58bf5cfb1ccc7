"""Decides where lines are counted and where their timers switch.

A line is hit when control arrives at it, and again in each turn of a loop that holds it. Coming back to it
within one turn, from a call, from inlined code or from the next line of the same expression, is no new hit.
Hits are sums of block and edge counters and never differences, so a call that does not return, or a fault,
cannot falsify other lines.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from instrumenter.rewriter.flow import Block, Door, FlowGraph, goes_through_table
from instrumenter.rewriter.line_marks import Chain, Edge, LineMarks, find_marks
from instrumenter.symbols.model import LineTable, SourceLine

# Two nodes beside the blocks: whatever leads to a door, and the hub that all indirect jumps go through.
FROM_OUTSIDE, FROM_TABLE = -1, -2
_Nodes = dict[int, list[int]]


@dataclass
class LineProbes:
    lines: set[SourceLine] = field(default_factory=set)
    block_hits: dict[int, list[SourceLine]] = field(default_factory=dict)
    edge_hits: dict[Edge, list[SourceLine]] = field(default_factory=dict)
    switches: dict[int, Chain] = field(default_factory=dict)  # by the instruction that they precede
    first: Chain = ()  # running when the function is entered


def _edges(graph: FlowGraph) -> tuple[_Nodes, _Nodes]:
    """Each node's successors, and its predecessors."""
    successors = {start: list(dict.fromkeys(block.successors)) for start, block in graph.blocks.items()}
    for start, block in graph.blocks.items():
        successors[start] += [FROM_TABLE] * goes_through_table(block.last)
    successors[FROM_TABLE] = sorted(graph.indirect_targets)
    successors[FROM_OUTSIDE] = sorted(graph.doors, key=lambda start: graph.doors[start] is not Door.ENTRY)
    sources: _Nodes = defaultdict(list)
    for node, following in successors.items():
        for successor in following:
            sources[successor].append(node)
    return successors, sources


def _walk(successors: _Nodes) -> tuple[list[int], _Nodes]:
    """The nodes, each after all that lead to it without a loop; and the nodes that jump back to each loop head."""
    order, latches, seen = [], defaultdict(list), {FROM_OUTSIDE}
    path = {FROM_OUTSIDE: iter(successors[FROM_OUTSIDE])}
    while path:
        node = next(reversed(path))
        successor = next(path[node], None)
        if successor is None:
            order.append(path.popitem()[0])
        elif successor in path:
            latches[successor].append(node)
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successors[successor])
    return order[::-1], latches


def _loop(head: int, latches: list[int], sources: _Nodes, places: dict[int, int]) -> set[int]:
    body, pending = {head}, list(latches)
    while pending:
        if (node := pending.pop()) not in body and places.get(node, 0) > places[head]:
            body.add(node)
            pending += sources[node]
    return body


def _plan_counters(
    probes: LineProbes, marks: LineMarks, successors: _Nodes, sources: _Nodes, continuations: dict[int, int]
) -> None:
    """Follows, as sets of bits, the marks that have certainly been passed in the current turn."""
    bits: dict[Chain, int] = {}

    def mask(chains: list[Chain]) -> int:
        return sum(bits.setdefault(chain, 1 << len(bits)) for chain in dict.fromkeys(chains))

    def lines(chains: list[Chain], chosen: int) -> list[SourceLine]:
        return sorted(chain[-1] for chain in set(chains) if bits[chain] & chosen)

    order, latches = _walk(successors)
    places = {node: place for place, node in enumerate(order)}
    own = defaultdict(int, {start: mask(chains) for start, chains in marks.in_blocks.items()})
    passed = {FROM_OUTSIDE: 0}
    for node in order[1:]:
        chains, turning = marks.in_blocks.get(node, []), 0
        for member in _loop(node, latches[node], sources, places) if node in latches else ():
            turning |= own[member]
        # A loop's first line may go on from before the loop, as `for` does from its first clause.
        opening = mask(_opening(chains)) if turning else 0
        fresh, certain = {}, -1
        for source in sources[node]:
            on_edge = marks.on_edges.get((source, node), [])
            before = passed.get(source, 0)
            if source == FROM_OUTSIDE and node in continuations:
                # A routine's `end` is one line with the hidden finally block that frees its strings.
                before = mask([marks.chains.get(continuations[node], ())])
            if node in latches and source in latches[node]:
                fresh[source] = own[node] | mask(on_edge) & ~before
                continue
            fresh[source] = (mask(on_edge) | own[node]) & ~before | own[node] & turning & ~opening
            certain &= before | mask(on_edge)
        passed[node] = max(certain, 0) & ~turning | own[node]
        always = own[node]
        for arrivals in fresh.values():
            always &= arrivals
        if always:
            probes.block_hits[node] = lines(chains, always)
        for source, arrivals in fresh.items():
            if arrivals & ~always:
                on_edge = marks.on_edges.get((source, node), [])
                probes.edge_hits[source, node] = lines(chains + on_edge, arrivals & ~always)


def _opening(chains: list[Chain]) -> list[Chain]:
    """The first mark, and those of the inlined code that it begins with."""
    count = 1
    while count < len(chains) and chains[count][:-1] == chains[count - 1]:
        count += 1
    return chains[:count]


def _running_at_end(block: Block, chains: dict[int, Chain]) -> Chain | None:
    return next(
        (chains[each.address] for each in reversed(block.instructions) if each.address in chains), None
    )


def _plan_switches(probes: LineProbes, graph: FlowGraph, sources: _Nodes, chains: dict[int, Chain]) -> None:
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
    marks = find_marks(graph, table, is_selected)
    chains = marks.chains
    successors, sources = _edges(graph)
    probes = LineProbes(first=chains.get(graph.function.address) or next(iter(chains.values()), ()))
    probes.lines.update(line for chain in set(chains.values()) for line in chain)
    for passed in (*marks.in_blocks.values(), *marks.on_edges.values()):
        probes.lines.update(chain[-1] for chain in passed)
    _plan_counters(probes, marks, successors, sources, graph.continuations)
    if timed:
        _plan_switches(probes, graph, sources, chains)
    return probes
