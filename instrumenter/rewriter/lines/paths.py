"""Which blocks of a function come before which, and what its loops hold."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping

from instrumenter.rewriter.analysis.flow import Edge, EntryPoint, FlowGraph, goes_through_table
from instrumenter.rewriter.lines.placement import OUTSIDE, TABLE

BlockSet = int  # one bit for each block


class Paths:
    """A block is "before" another if a path leads from it to the other without going round a loop.

    The graph does not say which table jump leads to which target. Each target is taken to belong to the jump
    that precedes it in the source; `source_order` puts blocks in that order.
    """

    def __init__(self, graph: FlowGraph, source_order: Mapping[int, tuple[int, ...]]) -> None:
        self._graph = graph
        self.successors = {start: [*dict.fromkeys(block.successors)] for start, block in graph.blocks.items()}
        self.sources: dict[int, list[int]] = {start: [] for start in graph.blocks}  # with OUTSIDE and TABLE
        for start, successors in self.successors.items():
            for successor in successors:
                self.sources[successor].append(start)
        for start in graph.entry_points:
            self.sources[start].append(OUTSIDE)
        self._table_jumps: dict[int, int] = {}  # by target
        jumps = sorted(
            (source_order[start], start)
            for start, block in graph.blocks.items()
            if goes_through_table(block.last)
        )
        for start in sorted(graph.indirect_targets):
            self.sources[start].append(TABLE)
            if jumps:
                _, jump = jumps[
                    max(bisect_right(jumps, source_order[start], key=lambda each: each[0]) - 1, 0)
                ]
                self._table_jumps[start] = jump
                self.successors[jump].append(start)
        order, self.back_edges = self._depth_first()
        self.bit = {start: 1 << number for number, start in enumerate(order)}
        self.up_to = dict(self.bit)  # each block, with those before it
        for start in order:
            for successor in self._forwards(start):
                self.up_to[successor] |= self.up_to[start]
        self.onwards = dict(self.bit)  # each block, with those that it is before
        for start in reversed(order):
            for successor in self._forwards(start):
                self.onwards[start] |= self.onwards[successor]
        self.entries = [start for start, kind in graph.entry_points.items() if kind is EntryPoint.ENTRY]
        self.ordinary: BlockSet = 0  # what a call reaches without an exception
        for start in self.entries:
            self.ordinary |= self.onwards[start]
        loops: dict[int, BlockSet] = defaultdict(int)
        for last, head in self.back_edges:
            loops[head] |= self.between(head, last)
        self._loops = sorted(loops.values(), key=int.bit_count)
        self._loops_around: dict[int, list[BlockSet]] = {}

    def _forwards(self, start: int) -> list[int]:
        return [each for each in self.successors[start] if (start, each) not in self.back_edges]

    def _depth_first(self) -> tuple[list[int], set[Edge]]:
        """As the graph's own, but through table jumps too."""
        unseen, finished, back_edges = set(self.successors), [], set()
        for root in (self._graph.function.address, *self._graph.entry_points, *self.successors):
            path = {root: list(self.successors[root])} if root in unseen else {}
            unseen.discard(root)
            while path:
                start, successors = next(reversed(path.items()))
                if not successors:
                    del path[start]
                    finished.append(start)
                elif (successor := successors.pop()) in path:
                    back_edges.add((start, successor))
                elif successor in unseen:
                    unseen.remove(successor)
                    path[successor] = list(self.successors[successor])
        return finished[::-1], back_edges

    def between(self, first: int, last: int) -> BlockSet:
        return self.onwards[first] & self.up_to[last]

    def edges_to(self, start: int) -> list[Edge]:
        return [(source, start) for source in self.sources[start]]

    def goes_back(self, edge: Edge) -> bool:
        return (self.block_behind(edge), edge[1]) in self.back_edges

    def block_behind(self, edge: Edge) -> int | None:
        """The block that an edge comes from, if it comes from one."""
        source, start = edge
        return self._table_jumps.get(start) if source == TABLE else None if source == OUTSIDE else source

    def set_of(self, starts: Iterable[int]) -> BlockSet:
        return sum(self.bit[start] for start in set(starts))

    def loops_around(self, start: int) -> list[BlockSet]:
        """Innermost first."""
        if start not in self._loops_around:
            self._loops_around[start] = [loop for loop in self._loops if loop & self.bit[start]]
        return self._loops_around[start]
