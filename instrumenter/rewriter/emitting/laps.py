"""Writes a short loop several times over, so that its counters run only once in so many turns.

A counter takes about six cycles before it can add again, which is longer than such a loop's turn. The first
turn runs in the usual clone. Later ones run in *laps*: copies of one way round the loop, without counters,
that each jump to the next as the original does to itself. So the lap tells how many turns are owed. They are
added after the last lap, on any way out, and where a turn changes to the first lap of another way round.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise

from instrumenter.rewriter.analysis.flow import Edge, FlowGraph
from instrumenter.rewriter.analysis.instructions import Kind
from instrumenter.rewriter.analysis.loops import Circuit, instruction_count, short_loops
from instrumenter.rewriter.emitting.code_cache import CACHE_LINE, CodeCache
from instrumenter.rewriter.emitting.relocation import Mover
from instrumenter.rewriter.lines.placement import LineProbes
from instrumenter.rewriter.target import Probing

_TINY_TURN = 12  # instructions
_LAPS, _LAPS_OF_TINY_TURN = 4, 8


def lap_count(graph: FlowGraph, circuit: Circuit) -> int:
    return _LAPS_OF_TINY_TURN if instruction_count(graph, circuit) <= _TINY_TURN else _LAPS


def lap_label(circuit: Circuit, lap: int = 0, step: int = 0) -> Hashable:
    """Of the block that is so many steps into a lap."""
    return "lap", circuit, lap, step


def places_on(circuit: Circuit) -> list[int | Edge]:
    """In order: each block, and the edge to the next."""
    return [place for edge in pairwise(circuit) for place in (edge[0], edge)]


class LappedLoops:
    """Which of a clone's loops get laps, and the ways into those.

    A fault in a lap loses counts. That is not worth it beside timers that never rest, nor in Pascal, which
    catches faults.
    """

    def __init__(self, graph: FlowGraph, lines: LineProbes, probing: Probing) -> None:
        counted = lines.block_hits.keys() | lines.edge_hits.keys()
        may_have_laps = counted and graph.function.compiled and probing.counts_sites
        loops = (_untimed(graph, each, lines) for each in short_loops(graph)) if may_have_laps else ()
        # By loop.
        self.circuits = [each for each in loops if any(counted.intersection(places_on(one)) for one in each)]
        circuits = [*chain.from_iterable(self.circuits)]
        self._laps = {place: lap_count(graph, each) for each in circuits for place in places_on(each)}
        # The lap that each jump back leads to. If the jump has the turn's only counter, that is left to the
        # laps, so it leads to the second.
        self._ways_in: dict[Edge, tuple[Circuit, int]] = {}
        for circuit in reversed(circuits):
            edge = circuit[-2], circuit[-1]
            self._ways_in[edge] = circuit, int(counted.intersection(places_on(circuit)) == {edge})
        self.heads = {head for _, head in self._ways_in}
        self.counted_jumps_back = [edge for edge in self._ways_in if edge in counted]

    def goal(self, source: int, start: int) -> Hashable:
        """The label that the usual clone goes to, from one block to another."""
        return lap_label(*way) if (way := self._ways_in.get((source, start))) else start

    def takes_counter_of(self, edge: Edge) -> bool:
        return edge in self._ways_in and self._ways_in[edge][1] > 0

    def laps_at(self, place: int | Edge) -> int:
        """1 outside these loops."""
        return self._laps.get(place, 1)


def _untimed(graph: FlowGraph, circuits: list[Circuit], lines: LineProbes) -> list[Circuit]:
    """Those that switch no line's timer."""
    return [
        circuit
        for circuit in circuits
        if not any(each.address in lines.switches for at in circuit for each in graph.blocks[at].instructions)
    ]


@dataclass(frozen=True)
class Laps:
    """Of one loop."""

    graph: FlowGraph
    circuits: list[Circuit]
    counters: Mapping[int | Edge, int]  # the usual clone's slots
    cache: CodeCache
    mover: Mover
    count: Callable[[int, int, int], None]  # adds to a slot an amount, on the way to a block
    go: Callable[[int, Hashable], None]  # to a block, by a label
    leave: Callable[[int, int], None]  # by an edge of the usual clone

    def write(self) -> None:
        for circuit in self.circuits:
            for lap in range(laps := lap_count(self.graph, circuit)):
                self.cache.align_code(CACHE_LINE, like=circuit[0])
                self._write_lap(circuit, lap)
            self.cache.label(lap_label(circuit, laps))
            self._catch_up(circuit, laps, 0, circuit[0])
            self.go(circuit[0], lap_label(circuit))

    def _write_lap(self, circuit: Circuit, lap: int) -> None:
        cache, forks = self.cache, []
        for step, (start, following) in enumerate(pairwise(circuit)):
            cache.label(lap_label(circuit, lap, step))
            block = self.graph.blocks[start]
            for instruction in block.instructions:
                if instruction.kind is Kind.PLAIN:
                    self.mover.copy(instruction)
            if block.jumps_to is None:
                continue
            self.mover.note(block.last.address, 1)
            condition = block.last.condition if block.last.kind is Kind.BRANCH else None
            if block.jumps_to != following:
                forks.append((label := ("fork", circuit, lap, step), step, block.jumps_to))
                cache.jump(label, condition)
                continue
            place = (lap + 1, 0) if following == circuit[0] else (lap, step + 1)
            cache.jump(lap_label(circuit, *place), condition)
            if block.falls_to is not None:
                self._turn_off(circuit, lap, step, block.falls_to)
        for label, step, goal in forks:
            cache.label(label)
            self._turn_off(circuit, lap, step, goal)

    def _turn_off(self, circuit: Circuit, lap: int, step: int, goal: int) -> None:
        """From the block at that step, to one that is not the next on the circuit."""
        way = (*circuit[: step + 1], goal)
        if other := next((each for each in self.circuits if each[: len(way)] == way), None):
            self._catch_up(circuit, lap, 0, goal)
            self.go(goal, lap_label(other, 1) if other == way else lap_label(other, 0, step + 1))
        else:
            self._catch_up(circuit, lap, 2 * step + 1, goal)
            self.leave(circuit[step], goal)

    def _catch_up(self, circuit: Circuit, turns: int, passed: int, goal: int) -> None:
        """For whole turns, and so many places of one more."""
        for index, place in enumerate(places_on(circuit)):
            if place in self.counters and (amount := turns + (index < passed)):
                self.count(self.counters[place], amount, goal)
