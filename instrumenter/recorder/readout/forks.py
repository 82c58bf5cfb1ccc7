"""Shares samples among the ways from one call to one function.

A call through a pointer may have led to several functions that jump on to the same one, and a sample there
cannot tell which. Each way gets samples in proportion to the time that its counts and timed calls suggest.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from instrumenter.arrays import Numbers
from instrumenter.recorder.readout.hooked_code import Spot


class Step(NamedTuple):
    """Into a function."""

    edge: int
    jump: Spot | None  # None for the call itself


class EdgeWeights(NamedTuple):
    calls: Numbers  # these two are by edge
    time: Numbers
    calls_of_function: Numbers


class Forks:
    """Of one call site. Only the shortest ways count, and those that are a jump longer to a function that
    jumps no further."""

    def __init__(
        self,
        callees: Iterable[Sequence[int]],
        jumps: Mapping[int, Sequence[tuple[Spot, int, int]]],
        weights: EdgeWeights,
    ) -> None:
        """`callees` are ids, each with its edge. `jumps` are by function, each with a callee and an edge."""
        self._steps = defaultdict[int, dict[Step, float]](dict)  # by function, each with its time
        self._depths, calls = dict[int, int](), defaultdict[int, float](float)

        def take(step: Step, callee: int, share: float, depth: int) -> None:
            if weights.calls[step.edge] and step not in self._steps[callee]:
                self._steps[callee][step] = share * max(1, weights.time[step.edge])
                calls[callee] += share * weights.calls[step.edge]
                if callee not in self._depths:
                    self._depths[callee] = depth
                    pending.append(callee)

        pending: list[int] = []
        for callee, edge in callees:
            take(Step(edge, None), callee, 1, 0)
        for function in pending:
            share = min(1, calls[function] / max(1, weights.calls_of_function[function]))
            depth = self._depths[function] + 1
            for jump, callee, edge in jumps.get(function, ()):
                if depth <= self._depths.get(callee, depth) + (not jumps.get(callee)):
                    take(Step(edge, jump), callee, share, depth)

    def has_several(self, function_id: int) -> bool:
        while len(steps := self._steps.get(function_id, {})) == 1 and (jump := next(iter(steps)).jump):
            function_id = jump.function_id
        return len(steps) > 1

    def way_to(self, function_id: int, draw: float) -> list[Step]:
        """The last step first. `draw` is from 0 up to 1."""
        way: list[Step] = []
        while steps := self._steps.get(function_id):
            ends = [*accumulate(steps.values())]
            index = min(bisect_right(ends, draw * ends[-1]), len(ends) - 1)
            way.append(step := [*steps][index])
            function_id = step.jump.function_id if step.jump else 0
            draw = 1 - (ends[index] - draw * ends[-1]) / steps[step]  # where it fell within this step's share
        return way
