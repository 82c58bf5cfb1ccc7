"""Finds where the runs of inlined copies start, from gcc's statement marks.

Where a copy is entered, gcc marks a statement on the line of the function's name. The mark is duplicated with
the code around it, and stays when the copy's instructions move or vanish. `entry_pc` names only one of them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from instrumenter.rewriter.analysis.flow import Edge
from instrumenter.rewriter.lines.inlined_code import InlinedCode
from instrumenter.rewriter.lines.run_starts import Region, Start
from instrumenter.symbols.inlining import HOST
from instrumenter.symbols.model import SourceLine, Statement


class _Mark(NamedTuple):
    address: int
    block: int
    before: SourceLine | None  # the neighbouring marks in its block
    after: SourceLine | None


def own_line(code: InlinedCode, position: int) -> SourceLine:
    definition = code.copies[position].definition
    return SourceLine(definition.file or "", definition.line or 0)


def is_rejoined_part(code: InlinedCode, position: int) -> bool:
    """gcc splits a function into a head and a part, and may then inline the part into the head again."""
    copy, host = code.copies[position], code.graph.function
    if copy.call != own_line(code, position):
        return False
    if copy.parent == HOST:
        return copy.definition == host.inlined_as or (copy.definition.name, *copy.call) == (host.name, host.file, host.line)
    return copy.definition == code.copies[copy.parent].definition


class EntryMarks:
    def __init__(self, code: InlinedCode, statements: Sequence[Statement]) -> None:
        self._code, self._paths = code, code.paths
        at = defaultdict(list)
        for address, source in statements:
            at[address].append(source)
        for piece in code.graph.function.pieces:  # the host's own opening
            if piece.kind != "cold":
                del at[piece.start][:1]
        self._marks: dict[SourceLine, list[_Mark]] = defaultdict(list)
        self._blocks = {}
        for start, block in code.graph.blocks.items():
            passed = [(each.address, source) for each in block.instructions for source in at.get(each.address, ())]
            sources = [None, *(source for _, source in passed), None]
            for number, (address, source) in enumerate(passed):
                self._marks[source].append(_Mark(address, start, sources[number], sources[number + 2]))

    def starts(self, line: SourceLine, copies: list[int]) -> Iterator[tuple[int, Start]] | None:
        """For the copies of the functions that are defined on a line."""
        code = self._code
        entries = self._entries(line, copies)
        if not entries:
            return None
        return self._starts(line, copies, entries)

    def _entries(self, line: SourceLine, copies: list[int]) -> list[tuple[int, _Mark, str]]:
        code, marks = self._code, self._marks.get(line, [])
        parts = {position for position in copies if is_rejoined_part(code, position)}
        stated = defaultdict(list)
        for position in copies:
            stated[code.copies[position].entry].append(position)
        shares_line = any(mark.after == line for mark in marks if mark.address in stated) or any(
            step.line == line.line and step.inner[0] not in parts and not parts
            for position in copies
            for steps in code.steps[position].values()
            for step in steps
        )
        known: list[tuple[int, _Mark]] = []
        others = []
        previous_was_entry = False
        for mark in marks:
            is_first_statement = shares_line and previous_was_entry and mark.before == line
            previous_was_entry = False
            if is_first_statement:
                continue
            if stated.get(mark.address):
                known.append((stated[mark.address].pop(0), mark))
                previous_was_entry = True
            else:
                others.append(mark)
                previous_was_entry = mark.after == line
        found = [(position, mark, "shared" * shares_line) for position, mark in known if position not in parts]
        whole = [position for position in copies if position not in parts]
        after_entry = {mark.after for position, mark in known if position not in parts}
        after_part = {mark.after for position, mark in known if position in parts} - after_entry
        before_entry = {mark.before for position, mark in known} - {None, line}
        for mark in others if whole else ():
            if mark.after in after_part:
                continue
            like = mark.after in after_entry - {None} or mark.before in before_entry
            if shares_line and not like and known:
                found.append((whole[0], mark, "skip"))
                continue
            why = "dup" + "shared" * shares_line + "parts" * bool(parts) + "unlike" * (not like)
            found.append((self._nearest(whole, mark.address), mark, why))
        return found

    def _nearest(self, copies: list[int], address: int) -> int:
        def distance(position: int) -> int:
            ranges = self._code.copies[position].ranges
            return min((max(low - address, address + 1 - high, 0) for low, high in ranges), default=1 << 32)

        return min(copies, key=distance)

    def _starts(self, line, copies, entries) -> Iterator[tuple[int, Start]]:
        code, paths = self._code, self._paths
        whole = [position for position in copies if not is_rejoined_part(code, position)]
        decided = {
            start: position
            for position in whole
            for start in code.steps[position]
            if start in code.deciders and position in code.holders(code.deciders[start])
        }
        marked = {mark.block for _, mark, why in entries if why != "skip"}
        region = Region(code, copies, decided.keys() | marked)
        for position, mark, why in entries:
            start = mark.block
            if code.is_vector_loop(start):
                why += "vector"
            edges = [(source, start) for source in paths.sources[start]]
            falls = [s for s in paths.sources[start] if s >= 0 and code.graph.blocks[s].falls_to == start]
            is_padded = falls and code.graph.blocks[falls[0]].last.is_padding
            for edge in edges:
                runs, more = int(why[:4] != "skip"), ""
                if mark.address == start and falls and edge[0] != falls[0] and not is_padded:
                    if region.goes_on_along(edge) and (edge[0] in marked or edge[0] in code.steps[position] or decided.get(start) != position):
                        source = paths.block_behind(edge)
                        more = "+open" + "back" * ((source, start) in paths.back_edges) + "M" * (source in marked) + "S" * (source in code.steps[position])+ "D" * (start in code.steps[position])
                        runs = 0
                    else:
                        more = "+label" + "own" * (start in code.steps[position])
                yield position, Start(edge, runs, why + more)
        all_marked = paths.set_of(marked)
        for start in region.blocks - marked:
            position = decided.get(start, whole[0])
            own = paths.set_of(mark.block for p, mark, _ in entries if p == position or start not in decided)
            for edge in region.ways_in(start):
                source = paths.block_behind(edge)
                if source is None or not paths.up_to[source] & own:
                    first = min(step.line for p in whole for steps in code.steps[p].values() for step in steps)
                    is_first = any(step.line == first for step in code.steps[position].get(start, ()))
                    yield position, Start(edge, int(is_first), "lost" + "first" * is_first + "T" * (edge[0] < 0) + "any" * bool(source and paths.up_to[source] & all_marked))
                else:
                    yield position, Start(edge, 0, "resumed")
