"""Finds where the runs of an inlined copy start, from where its instructions lie.

A run goes on until the caller's code calls or branches. Code of the copy that comes after that is a new run
if it repeats the start of one, or lies in the next turn of a loop. Otherwise the optimiser only put it off.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge
from instrumenter.rewriter.lines.inlined_code import InlinedCode, Step
from instrumenter.rewriter.lines.paths import BlockSet


class Start(NamedTuple):
    edge: Edge
    runs: int  # for each pass
    is_doubtful: bool


class Region:
    """Some copies' blocks, with those that a run passes between them."""

    def __init__(self, code: InlinedCode, copies: Collection[int], blocks: Collection[int]) -> None:
        self._code, self._copies, paths = code, frozenset(copies), code.paths
        pending, reached = list(blocks), set(blocks)
        sources: dict[int, list[int]] = {}
        while pending:
            if not self.is_left_at(start := pending.pop()):
                for successor in paths.successors[start]:
                    sources.setdefault(successor, []).append(start)
                    if successor not in reached:
                        reached.add(successor)
                        pending.append(successor)
        pending, self.blocks = list(blocks), set(blocks)
        while pending:
            found = set(sources.get(pending.pop(), ())) - self.blocks
            self.blocks |= found
            pending += found

    def is_left_at(self, start: int) -> bool:
        decider = self._code.deciders.get(start)
        return decider is not None and self._copies.isdisjoint(self._code.holders(decider))

    def goes_on_along(self, edge: Edge) -> bool:
        source = self._code.paths.block_behind(edge)
        return source is not None and source in self.blocks and not self.is_left_at(source)

    def ways_in(self, start: int) -> list[Edge]:
        edges = ((source, start) for source in self._code.paths.sources[start])
        return [edge for edge in edges if not self.goes_on_along(edge)]


class _Search:
    def __init__(self, code: InlinedCode, position: int, steps: Mapping[int, list[Step]]) -> None:
        self._code, self._paths, self._steps, self._position = code, code.paths, steps, position
        self._region = Region(code, [position], steps)
        self._own = code.paths.set_of(steps)
        pure = (start for start, own in steps.items() if len(own) >= code.sizes[start])
        self._foreign = code.lined & ~code.paths.set_of(pure)
        self._first_lines = {start: min(step.line for step in own) for start, own in steps.items()}
        self._first_line = min(self._first_lines.values())

    def _callers_loop(self, start: int) -> BlockSet:
        """The innermost one around the block, or 0."""
        return next((loop for loop in self._paths.loops_around(start) if loop & self._foreign), 0)

    def _decides(self, start: int) -> bool:
        return start in self._code.deciders and not self._region.is_left_at(start)

    def _turn_starts(self) -> set[int]:
        """Where a run starts in the caller's loops whose branches are all the copy's."""
        paths, region, found = self._paths, self._region, set()
        for head in region.blocks:
            for source in paths.sources[head]:
                last = paths.block_behind((source, head))
                if last is None or (last, head) not in paths.back_edges:
                    continue
                if not region.goes_on_along((source, head)):
                    continue
                cycle = self._open_cycle(head, last)
                firsts = [start for start in cycle if self._first_lines.get(start) == self._first_line]
                if firsts and paths.set_of(cycle) & self._foreign:
                    found.add(min(firsts, key=paths.bit.__getitem__))
        return found

    def _open_cycle(self, head: int, last: int) -> set[int]:
        paths = self._paths
        loop, cycle, pending = paths.onwards[head] & paths.up_to[last], {last}, [last]
        while pending:
            start = pending.pop()
            for source in paths.sources[start]:
                before = paths.block_behind((source, start))
                if before is not None and before not in cycle and paths.bit[before] & loop:
                    if self._region.goes_on_along((source, start)):
                        cycle.add(before)
                        pending.append(before)
        return cycle if head in cycle else set()

    def starts(self) -> list[Start]:
        paths, region = self._paths, self._region
        turn_starts = self._turn_starts()
        found: list[Start] = []
        opening: set[Step] = set()
        for start in sorted(region.blocks, key=paths.bit.__getitem__):
            ways_in = region.ways_in(start)
            if not ways_in and start not in turn_starts:
                continue
            loop, steps = self._callers_loop(start), self._steps.get(start, [])
            is_turn = start in turn_starts or any(
                (paths.block_behind(edge), start) in paths.back_edges for edge in ways_in
            )
            repeats = 2 * sum(step in opening for step in steps) > len(steps) or (
                self._first_lines.get(start) == self._first_line
                and any(step in opening for step in steps if step.line == self._first_line and not _moves(step))
            )
            if is_turn:
                ways_in += (
                    (source, start)
                    for source in paths.sources[start]
                    if (source, start) not in ways_in
                    and (start in turn_starts or (paths.block_behind((source, start)), start) not in paths.back_edges)
                )
            for edge in ways_in:
                source = paths.block_behind(edge)
                earlier = 0 if source is None else paths.up_to[source] & self._own & (loop or -1)
                if is_turn or not earlier or repeats:
                    why = "turn" if start in turn_starts else "repeat" if earlier and not is_turn else ""
                    if not steps: why += "bridge"
                    elif self._first_lines[start] != self._first_line: why += "late"
                    runs, doubt = self._runs_in(start, loop)
                    found.append(Start(edge, runs, why + doubt))
                    opening.update(steps)
                else:
                    found.append(Start(edge, 0, "putoff" if self._always_after(source, loop) else "maybe"))
        return list(self._without_hoisted(found))

    def _always_after(self, source: int, loop: BlockSet) -> bool:
        """Whether every path to the block's end has run code of the copy, in this turn of the loop."""
        paths, pending, seen = self._paths, [source], {source}
        while pending:
            start = pending.pop()
            if start in self._steps:
                continue
            if not paths.up_to[start] & self._own & (loop or -1):
                return False
            for edge in ((source, start) for source in paths.sources[start]):
                before = paths.block_behind(edge)
                if before is None:
                    return False
                if before not in seen and (before, start) not in paths.back_edges:
                    seen.add(before)
                    pending.append(before)
        return True

    def _runs_in(self, start: int, loop: BlockSet) -> tuple[int, bool]:
        """How many runs a block holds, and whether that is a guess."""
        counts = Counter(self._steps.get(start, ()))
        if loop and self._code.is_vector_loop(start):
            return 1, "vector"
        work = [count for step, count in counts.items() if not _moves(step)]
        if work and min(work) > 1:
            return (min(work), "unrolled") if loop else (1, "flat")
        if not work and counts and min(counts.values()) > 1 and loop:
            return 1, "moves"
        return 1, ""

    def _without_hoisted(self, found: list[Start]) -> Iterator[Start]:
        """Code ahead of a loop is no run of its own, unless it is a turn that was peeled off."""
        paths = self._paths
        loops = {each.edge[1]: self._callers_loop(each.edge[1]) for each in found if each.runs}
        for each in found:
            start = each.edge[1]
            steps = self._steps.get(start, ())
            later = [
                other
                for other, loop in loops.items()
                if loop and not loop & paths.bit[start] and paths.onwards[start] & paths.bit[other]
            ]
            if not each.runs or not later:
                yield each
                continue
            inside = {step for other in later for step in self._steps.get(other, ())}
            if self._decides(start):
                yield each._replace(is_doubtful=each.is_doubtful + ("peeled" if inside.intersection(steps) else "unswitched"))
            elif steps and inside.issuperset(steps):
                yield each._replace(is_doubtful=each.is_doubtful + "weakpeeled")
            else:
                yield each._replace(runs=0, is_doubtful="hoisted")


def _moves(step: Step) -> bool:
    return "mov" in step.operation


def run_starts(code: InlinedCode, position: int) -> list[Start]:
    if steps := code.steps[position]:
        found = _Search(code, position, steps).starts()
        if not any(start in code.deciders and position in code.holders(code.deciders[start]) for start in steps):
            n = sum(map(len, steps.values()))
            found = [each._replace(is_doubtful=each.is_doubtful + f"+weak{min(n,4)}") for each in found]
        return found
    if blocks := code.unlined[position]:
        stand_ins = {start: [Step(0, (position, 0), "")] for start in blocks}
        return [each._replace(is_doubtful="unlined") for each in _Search(code, position, stand_ins).starts()]
    return []
