"""Finds where the runs of an inlined copy start, from where its instructions lie.

A run goes on until the caller's code calls or branches. Code of the copy that comes after that is a new run
if it repeats the start of one, or lies in the next turn of a loop. Otherwise the optimiser only put it off.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import median_low

from instrumenter.rewriter.lines.inlined_code import InlinedCode, Step, first_line
from instrumenter.rewriter.lines.paths import BlockSet
from instrumenter.rewriter.lines.region import Region, Start

_FEWEST_ALIKE = 3  # kinds of step that come equally often, and so tell the turns of an unrolled loop


class _Search:
    def __init__(self, code: InlinedCode, position: int, steps: Mapping[int, list[Step]]) -> None:
        self._code, self._paths, self._position, self._steps = code, code.paths, position, steps
        self._region = Region(code, position, steps)
        filled = (start for start, own in steps.items() if len(own) >= code.sizes[start])
        self._callers_blocks = code.with_steps & ~code.paths.set_of(filled)
        self._first_line = first_line(steps)
        self._with_first_line = {
            start for start, own in steps.items() if any(step.line == self._first_line for step in own)
        }

    def _callers_loop(self, start: int) -> BlockSet:
        """The innermost one around the block, or 0."""
        return next((loop for loop in self._paths.loops_around(start) if loop & self._callers_blocks), 0)

    def _turn_starts(self) -> set[int]:
        """Where a run starts in those loops of the caller whose branches are all the copy's."""
        paths, found = self._paths, set()
        for head in self._region.blocks:
            for edge in paths.edges_to(head):
                last = paths.block_behind(edge)
                if last is not None and paths.goes_back(edge) and self._region.goes_on_along(edge):
                    cycle = self._cycle_within_region(head, last)
                    firsts = cycle & self._with_first_line
                    if firsts and paths.set_of(cycle) & self._callers_blocks:
                        found.add(min(firsts, key=paths.bit.__getitem__))
        return found

    def _cycle_within_region(self, head: int, last: int) -> set[int]:
        paths = self._paths
        loop, cycle, pending = paths.between(head, last), {last}, [last]
        while pending:
            for edge in filter(self._region.goes_on_along, paths.edges_to(pending.pop())):
                source = paths.block_behind(edge)
                if source is not None and source not in cycle and paths.bit[source] & loop:
                    cycle.add(source)
                    pending.append(source)
        return cycle if head in cycle else set()

    def _repeats(self, start: int, opening: set[Step]) -> bool:
        """Whether a block does again what earlier runs began with."""
        steps = self._steps.get(start, [])
        again = [step for step in steps if step in opening]
        work = [step for step in again if not step.is_move]
        if not work and not all(step.is_move for step in opening):
            return False
        return any(step.line == self._first_line for step in work) or 2 * len(again) > len(steps)

    def _candidates(self) -> Iterator[Start]:
        paths, region, turn_starts = self._paths, self._region, self._turn_starts()
        opening: set[Step] = set()
        for start in sorted(region.blocks, key=paths.bit.__getitem__):
            ways_in = region.ways_in(start)
            if start in turn_starts:
                ways_in = paths.edges_to(start)
            elif not ways_in:
                continue
            is_turn = start in turn_starts or any(map(paths.goes_back, ways_in))
            if is_turn:  # the first turn is a run too, even if code of the copy leads to it
                ways_in += [e for e in paths.edges_to(start) if e not in ways_in and not paths.goes_back(e)]
            loop, repeats = self._callers_loop(start), self._repeats(start, opening)
            runs, is_guess = self._runs_in(start, loop)
            enters_midway = bool(opening) and start not in self._with_first_line
            is_guess |= enters_midway or start in turn_starts or start not in self._steps
            for edge in ways_in:
                source = paths.block_behind(edge)
                earlier = 0 if source is None or is_turn else paths.up_to[source] & region.own & (loop or -1)
                if earlier and not repeats:
                    yield Start(edge, 0, True)
                else:
                    yield Start(edge, runs, is_guess or bool(earlier))
                    opening.update(self._steps.get(start, ()))

    def _runs_in(self, start: int, loop: BlockSet) -> tuple[int, bool]:
        """How many runs a block holds, and whether that is a guess."""
        if loop and self._code.is_vector_loop(start):
            return 1, True
        counts = Counter(self._steps.get(start, ()))
        work = [count for step, count in counts.items() if not step.is_move]
        if not work:
            return 1, bool(loop) and min(counts.values(), default=0) > 1
        # Each unrolled turn may step the loop's counter by another instruction, and those come once each.
        alike = (count for count in work if work.count(count) >= _FEWEST_ALIKE)
        times, is_unrolled_loop = median_low(work), loop == self._paths.bit[start]
        times = max([times, *alike]) if is_unrolled_loop else times
        return times if is_unrolled_loop else 1, times > 1

    def _work(self, start: int) -> list[Step]:
        return [step for step in self._steps.get(start, ()) if not step.is_move]

    def _unrolled_turns(self, first: int, loop: BlockSet) -> Iterator[Start]:
        """An unrolled loop has no branch of the caller's between its turns. So a run starts where some of the
        caller's code is followed by the same work, up to the same call or branch, as in the `first` block."""
        code, paths, opening = self._code, self._paths, self._work(first)
        for start, own in self._steps.items() if opening and code.ends(self._position, first) else ():
            is_mixed = start != first and loop & paths.bit[start] and len(own) < code.sizes[start]
            if is_mixed and self._work(start)[-len(opening) :] == opening:
                edges = filter(self._region.goes_on_along, paths.edges_to(start))
                yield from (Start(edge, 1, True) for edge in edges if not paths.goes_back(edge))

    def starts(self) -> Iterator[Start]:
        """Code ahead of a loop that holds runs is no run of its own, unless it is a turn peeled off."""
        paths, found = self._paths, list(self._candidates())
        loops = {each.edge[1]: self._callers_loop(each.edge[1]) for each in found if each.runs}
        in_loops = [(start, loop) for start, loop in loops.items() if loop]
        turns = {each for start, loop in in_loops for each in self._unrolled_turns(start, loop)}
        yield from sorted(turns - {each._replace(is_doubtful=True) for each in found})
        for each in found:
            start = each.edge[1]
            later = [
                other
                for other, loop in (in_loops if each.runs else ())
                if paths.onwards[start] & paths.bit[other]
                if not loop & paths.bit[start] and loop & (loops[start] or -1)
            ]
            if later:
                steps = self._steps.get(start, ())
                inside = {step for other in later for step in self._steps.get(other, ())}
                is_peeled = self._code.ends(self._position, start) or (steps and inside.issuperset(steps))
                yield Start(each.edge, each.runs if is_peeled else 0, True)
            else:
                yield each


def _without_strays(code: InlinedCode, position: int) -> dict[int, list[Step]]:
    """Calls and branches stay in place. Steps in the caller's blocks around them were moved there."""
    paths, steps = code.paths, code.steps[position]
    ended = paths.set_of(start for start in steps if code.ends(position, start))
    return {
        start: own
        for start, own in steps.items()
        if not (code.is_left_at(position, start) and ended & (paths.up_to[start] | paths.onwards[start]))
    }


def run_starts(code: InlinedCode, position: int) -> list[Start]:
    if code.steps[position]:
        return list(_Search(code, position, _without_strays(code, position)).starts())
    stand_ins = {start: [Step(0, (position, 0), "")] for start in code.stepless[position]}
    return [each._replace(is_doubtful=True) for each in _Search(code, position, stand_ins).starts()]
