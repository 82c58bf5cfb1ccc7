"""The blocks that one run of an inlined copy passes, and the ways into them."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge
from instrumenter.rewriter.lines.inlined_code import InlinedCode


class Start(NamedTuple):
    """A way on which a run starts, or may start."""

    edge: Edge
    runs: int  # for each pass
    is_doubtful: bool


class Region:
    """Some blocks of a copy, with those between them. A run lasts until other code calls or branches."""

    def __init__(self, code: InlinedCode, position: int, own: Collection[int]) -> None:
        self._code, self._position, self._paths = code, position, code.paths
        self.own = code.paths.set_of(own)
        pending, reached = list(own), set(own)
        sources: dict[int, set[int]] = defaultdict(set)
        while pending:
            if not code.is_left_at(position, start := pending.pop()):
                for successor in code.paths.successors[start]:
                    sources[successor].add(start)
                    if successor not in reached:
                        reached.add(successor)
                        pending.append(successor)
        pending, self.blocks = list(own), set(own)
        while pending:
            found = sources[pending.pop()] - self.blocks
            self.blocks |= found
            pending += found

    def goes_on_along(self, edge: Edge) -> bool:
        source = self._paths.block_behind(edge)
        return source in self.blocks and not self._code.is_left_at(self._position, source)

    def _resumes(self, edge: Edge) -> bool:
        """Whether the edge takes an exception to the copy's handler, or leads back from a handler."""
        paths, start = self._paths, edge[1]
        ordinary = self.own & paths.ordinary
        if not paths.bit[start] & paths.ordinary:
            return bool(ordinary)
        source = paths.block_behind(edge)
        is_unusual = source is None or not paths.bit[source] & paths.ordinary
        return is_unusual and bool(ordinary & paths.up_to[start] & ~paths.bit[start])

    def ways_in(self, start: int) -> list[Edge]:
        edges = self._paths.edges_to(start)
        return [edge for edge in edges if not self.goes_on_along(edge) and not self._resumes(edge)]
