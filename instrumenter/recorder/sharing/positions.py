"""Tells where one probed thread's samples were: the path, the line, the library call, and what it waited
for."""

from collections.abc import Iterator, Sequence

from instrumenter.recorder.readout.call_sites import CallSites
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.sharing.stacks import SampledStacks
from instrumenter.recorder.timeline.activity import STATES
from instrumenter.recorder.timeline.causes import Causes
from instrumenter.recorder.timeline.trace import Position
from instrumenter.sampler.samples import Sample

_OUTSIDE = Position()


class Positions:
    def __init__(self, stacks: SampledStacks, sites: CallSites, slots: Slots, causes: Causes) -> None:
        self._stacks, self._sites, self._slots, self._causes = stacks, sites, slots, causes

    def of(self, samples: Sequence[Sample], numbers: Sequence[int | None]) -> list[tuple[Sample, Position]]:
        """`numbers` are those of their stacks."""
        known: dict[tuple[int, int], Position] = {}  # by the stack's number and the innermost address
        placed = []
        for sample, number in zip(samples, numbers, strict=True):
            position = _OUTSIDE if number is None else known.get((number, sample.sites[0]))
            if position is None:
                assert number is not None
                position = known[number, sample.sites[0]] = self._find(sample, number)
            placed.append((sample, position if sample.cpu_ns else self._with_cause(sample, position)))
        return placed

    def _find(self, sample: Sample, number: int) -> Position:
        stack, sites = self._stacks.stack(number), self._sites
        spots = (sites.code.spots(sample.code_map, (address,))[0] for address in sample.sites)
        call = next((sites.call(0, spot.site) for spot in spots if spot.host_id), None)
        # A function that has left by a jump to a library is on no stack, but its counts tell the line.
        site_id, callee_id = self._stacks.library_calls.site_and_callee(stack.library_call)
        if call and call.caller_id == stack.function_id:
            site_id = call.site_id
        return Position(stack.path, site_id or sites.without_line(stack.function_id), callee_id)

    def _with_cause(self, sample: Sample, position: Position) -> Position:
        state = STATES.index(self._causes.kind_of(sample))
        if position is _OUTSIDE:
            return Position(state=state)
        function_id = self._stacks.tree.paths.function(position.path)
        cause_id = self._causes.id_of(sample, function_id, lambda other: [*self._functions_on(other)])
        return position._replace(cause_id=cause_id, state=state)

    def _functions_on(self, sample: Sample) -> Iterator[int]:
        """Of another thread, so without what this one's counts could add."""
        for spot in self._sites.code.spots(sample.code_map, sample.sites):
            yield from (function_id for _, function_id in self._slots.nesting(spot.scope))
            yield from [spot.function_id] * bool(spot.function_id)
