"""Finds where the runs of inlined copies start, from gcc's statement marks.

Where a copy is entered, gcc marks a statement on the line of the function's name. The mark is duplicated
with the code around it, and stays when the copy's instructions move or vanish. The copy's stated entry
names only one of the duplicates, and a mark does not say which copy it is of.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge
from instrumenter.rewriter.analysis.instructions import Kind
from instrumenter.rewriter.lines.inlined_code import InlinedCode, first_line
from instrumenter.rewriter.lines.region import Region, Start
from instrumenter.rewriter.lines.run_starts import run_starts
from instrumenter.symbols.model import SourceLine, Statement


class Mark(NamedTuple):
    address: int
    block: int
    before: SourceLine | None  # the neighbouring marks in its block
    after: SourceLine | None


class _Entry(NamedTuple):
    mark: Mark
    runs: int = 1
    is_doubtful: bool = False


def marks_by_line(code: InlinedCode, statements: Sequence[Statement]) -> dict[SourceLine, list[Mark]]:
    at = defaultdict(list)
    for address, source in statements:
        at[address].append(source)
    for start in code.paths.entries:  # the host's own opening
        del at[start][:1]
    marks: dict[SourceLine, list[Mark]] = defaultdict(list)
    for start, block in code.graph.blocks.items():
        passed = [
            (each.address, source) for each in block.instructions for source in at.get(each.address, ())
        ]
        sources = [None, *(source for _, source in passed), None]
        for number, (address, source) in enumerate(passed):
            marks[source].append(Mark(address, start, sources[number], sources[number + 2]))
    return marks


class EntryMarks:
    """The marks on one line, shared out among the copies of the functions that are defined there."""

    def __init__(self, code: InlinedCode, line: SourceLine, marks: list[Mark], copies: list[int]) -> None:
        self._code, self._paths, self._line = code, code.paths, line
        self._parts = {
            position for position in copies if code.inlining.is_rejoined_part(position, code.graph.function)
        }
        self._addresses = {mark.address for mark in marks}
        self._entries: dict[int, list[_Entry]] = {each: [] for each in copies if each not in self._parts}
        unmatched = defaultdict(list)
        for position in copies:
            unmatched[code.copies[position].entry].append(position)
        stated, others = {}, []
        for mark in marks:
            if unmatched.get(mark.address):
                stated[unmatched[mark.address].pop(0)] = mark
            else:
                others.append(mark)
        for position in stated.keys() - self._parts:
            self._entries[position].append(_Entry(stated[position]))
        if others and self._entries:
            self._add_duplicates(stated, others)
        self._marked = {
            each.mark.block for entries in self._entries.values() for each in entries if each.runs
        }

    def _has_statements_too(self, stated: dict[int, Mark]) -> bool:
        """As the line of a function that is written on one line has."""
        steps = (step for each in self._entries for own in self._code.steps[each].values() for step in own)
        return any(mark.after == self._line for mark in stated.values()) or (
            not self._parts and any(step.line == self._line.line for step in steps)
        )

    def _add_duplicates(self, stated: dict[int, Mark], others: list[Mark]) -> None:
        """A duplicate has the same neighbours as a stated entry."""
        code, line, is_shared = self._code, self._line, self._has_statements_too(stated)
        after_entry = {mark.after for position, mark in stated.items() if position not in self._parts}
        after_part = {mark.after for position, mark in stated.items() if position in self._parts}
        before_entry = {mark.before for mark in stated.values()} - {None}
        bounds = self._bounds()
        for mark in others:
            if (mark.after in after_part and mark.after not in after_entry) or (
                is_shared and mark.before == line
            ):
                continue
            index = bisect_left(bounds, (mark.address,))
            _, position = min(bounds[max(index - 1, 0) : index + 1], key=lambda at: abs(at[0] - mark.address))
            has_code = mark.block in code.steps[position]
            is_alike = mark.before in before_entry or (
                mark.after not in (None, line) and mark.after in after_entry
            )
            if is_alike or not is_shared:
                is_sure = (
                    is_alike
                    and has_code
                    and not is_shared
                    and not self._is_peeled(mark, stated.get(position))
                )
                self._entries[position].append(_Entry(mark, 1, not is_sure))
            elif has_code and (
                position not in stated or not self._paths.between(stated[position].block, mark.block)
            ):
                self._entries[position].append(_Entry(mark, 0, True))

    def _is_peeled(self, duplicate: Mark, stated: Mark | None) -> bool:
        """Whether only one of them lies in some loop, whose later turns may reuse the first one's work."""
        loops = self._paths.loops_around
        return stated is not None and loops(duplicate.block) != loops(stated.block)

    def _bounds(self) -> list[tuple[int, int]]:
        """The addresses at which each copy's code begins and ends, with the copy."""
        bounds = []
        for position in self._entries:
            copy = self._code.copies[position]
            addresses = [address for start, end in copy.ranges for address in (start, end - 1)]
            bounds += [(address, position) for address in addresses or [copy.entry or 0]]
        return sorted(bounds)

    def starts(self, position: int) -> list[Start]:
        code, entries = self._code, self._entries[position]
        if not any(each.runs for each in entries):
            return [each._replace(is_doubtful=True) for each in run_starts(code, position)]
        marked = {each.mark.block for each in entries if each.runs}
        ended = {start for start in code.steps[position] if code.ends(position, start)}
        region, found = Region(code, position, marked | ended), []
        for mark, runs, is_doubtful in entries:
            is_doubtful |= code.is_vector_loop(mark.block)
            for edge in self._paths.edges_to(mark.block):
                passes, is_guess = self._passes(position, region, mark, edge)
                found.append(Start(edge, runs * passes, is_doubtful or is_guess))
        return [*found, *self._unmarked_starts(position, region, marked)]

    def _passes(self, position: int, region: Region, mark: Mark, edge: Edge) -> tuple[bool, bool]:
        """Whether an edge to a mark's block passes the mark, and whether that is a guess.

        A mark just above a label has the label's address, but only falling into the label passes it.
        """
        code, paths, blocks = self._code, self._paths, self._code.graph.blocks
        source, start = paths.block_behind(edge), mark.block
        above = next(
            (each for each in paths.sources[start] if each >= 0 and blocks[each].falls_to == start), None
        )
        if mark.address != start or above is None or above == source or blocks[above].last.is_padding:
            return True, False
        if source is not None and region.goes_on_along(edge):
            loop = paths.between(start, source) if paths.goes_back(edge) else 0
            own = code.steps[position]
            in_loop = (each for each in region.blocks if paths.bit[each] & loop)
            return any(code.sizes[each] > len(own.get(each, ())) for each in in_loop), True
        if (
            source in self._marked
            and source not in code.enders
            and blocks[source].last.address in self._addresses
        ):
            return False, False  # another copy was entered, and jumps here to share this one's code
        return True, start not in code.steps[position]

    def _unmarked_starts(self, position: int, region: Region, marked: set[int]) -> Iterator[Start]:
        """Ways to the copy's calls and branches that pass no mark: gcc drops the marks of empty blocks."""
        code, paths, steps = self._code, self._paths, self._code.steps[position]
        marks, first = paths.set_of(marked), first_line(steps)
        for start in sorted(region.blocks - self._marked):
            if not paths.successors[start]:  # a return takes on the line of any code that led to it
                continue
            is_opening = any(step.line == first for step in steps.get(start, ()))
            is_opening &= code.graph.blocks[start].last.kind is not Kind.JUMP
            for edge in region.ways_in(start):
                source = paths.block_behind(edge)
                if source is not None and paths.up_to[source] & marks:
                    yield Start(edge, 0, True)
                elif not paths.onwards[start] & marks:
                    yield Start(edge, int(is_opening), True)
