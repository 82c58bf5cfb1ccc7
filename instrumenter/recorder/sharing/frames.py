"""Turns a sample's addresses into the measured functions of the source that were running."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from instrumenter.memo import Memo
from instrumenter.recorder.readout.call_sites import CallSites
from instrumenter.recorder.readout.edges import NO_EDGE, Edges
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.library_calls import NO_LIBRARY_CALL
from instrumenter.recorder.readout.links import Link, Links, Visit
from instrumenter.recorder.readout.slots import Slots
from instrumenter.rewriter.plan import SCOPE
from instrumenter.sampler.samples import Sample

_GOLDEN_RATIO = (5**0.5 - 1) / 2
Forked = tuple[tuple[int, int], ...]  # sites, each with the id of the function that it has led to


class Frame(NamedTuple):
    function_id: int
    host_id: int  # these two are the compiled function's
    timer: int
    edge: int  # by which it was called
    is_inlined: bool
    library_call: int = NO_LIBRARY_CALL  # the one that it is making
    goes_on: bool = False  # the next frame inward is a split-off part of it, and no new call


class FrameFinder:
    """One thread's."""

    def __init__(self, slots: Slots, sites: CallSites, edges: Edges, links: Links) -> None:
        self._slots, self._sites, self._edges = slots, sites, edges
        self.links, self._draw = links, 0.0
        self._frames_of = Memo[Visit, tuple[Frame, ...]](lambda visit: tuple(self._expand(visit)))

    def key(self, sample: Sample) -> Hashable:
        """Equal for samples with the same frames. Most differ only in their innermost address."""
        spots = self._sites.code.spots(sample.code_map, sample.sites[:2])
        is_callee = len(spots) > 1 and not spots[0].host_id and self.links.to_library(spots[1].site)
        place = spots[0] if is_callee else (spots and spots[0][1:]) or None  # a callee's address says which
        return sample.code_map, place, sample.sites[1:], sample.root

    def forks(self, sample: Sample) -> Forked:
        """Its calls that tail jumps leave in doubt."""
        spots = self._sites.code.spots(sample.code_map, sample.sites) if self.links.has_jumps else ()
        calls = dict.fromkeys((outer.site, spot.function_id) for spot, outer in pairwise(spots))
        return tuple(call for call in calls if call[1] and self.links.is_forked(*call))

    def draw(self, forks: Forked) -> tuple[Link, ...]:
        """A way for each. The draws spread evenly, so that few samples come close to the true shares."""
        self._draw = (self._draw + _GOLDEN_RATIO) % 1
        return tuple(self.links.drawn(*call, self._draw) for call in forks)

    def frames(self, sample: Sample, drawn: Mapping[tuple[int, int], Link]) -> tuple[Frame, ...]:
        """Innermost first. Under --inside they end at the outermost function that it names."""
        spots, frames = self._sites.code.spots(sample.code_map, sample.sites), list[Frame]()
        library_call, first = NO_LIBRARY_CALL, self._past_landing(spots)
        for index, spot in enumerate(spots[first:], first):
            if index + 1 == len(spots):
                link = Link()
            elif spot.function_id:
                call = spots[index + 1].site, spot.function_id
                link = drawn.get(call) or self.links.to_function(*call)
            else:
                link = self._way_out(spots[index + 1], sample, index)
            if spot.host_id:
                frames += self._frames_of[Visit(spot._replace(site=0), link.edge, library_call)]
            for visit in link.between:
                frames += self._frames_of[visit]
            library_call = link.departure.row if link.departure and not link.between else NO_LIBRARY_CALL
        if inside := self._slots.inside_ids:
            while frames and frames[-1].function_id not in inside and not sample.root:
                frames.pop()
        return tuple(frames)

    def frames_of_copy(self, scope: int) -> tuple[Frame, ...]:
        """Of one whose host is not hooked."""
        host_id = int(self._slots.scopes[scope, SCOPE.host])
        return self._frames_of[Visit(Spot(0, host_id, 0, scope), NO_EDGE)]

    def _past_landing(self, spots: Sequence[Spot]) -> int:
        """Where the true stack begins. An exception that is about to land has put its handler's address in
        place of a return address, so the catching function seems to have been called by the throw."""
        first = 0
        for index, (spot, outer) in enumerate(pairwise(spots), 1):
            if spot.host_id:
                is_called = not spot.function_id or self.links.to_function(outer.site, spot.function_id).edge
                if is_called or not (first or self.links.to_library(outer.site)):
                    break
                first = index
        return first

    def _way_out(self, call: Spot, sample: Sample, index: int) -> Link:
        """From that call to the unmeasured code of the sample's frame. Of several ways, the one to that very
        function. A callee that has left by a jump cannot be told."""
        ways = self.links.to_library(call.site)
        region = sample.code_map.find(address := sample.sites[index])
        if not ways or not region or (len(ways) == 1 and call.host_id):
            return ways[0] if ways else Link()
        # The function's start has been named before, in this run or an earlier one.
        extent, in_library = region.owner.code.table.entry(offset := address - region.base), []
        for way in ways:
            assert way.departure
            spot, callee, _ = way.departure
            found = self._sites.callee_at(spot.site, region.owner, extent.start if extent else offset)
            if found == callee:
                return way
            in_library += [way] * (found.module_name == callee.module_name)
        if call.host_id or not self._sites.calls_through_pointer(sample.code_map, sample.sites[index + 1]):
            return ways[0]
        # Nothing has counted that pointer's other targets, so it may have led here at once.
        return in_library[0] if in_library and not self._sites.code.of_binary(region.owner) else Link()

    def _expand(self, visit: Visit) -> Iterator[Frame]:
        spot = visit.spot
        innermost = visit.library_call, spot.is_part_call
        for scope, function_id in self._slots.nesting(spot.scope):
            edge = self._edges.of_scope(scope)
            yield Frame(function_id, spot.host_id, spot.timer, edge, True, *innermost)
            innermost = NO_LIBRARY_CALL, False
        if spot.function_id:
            yield Frame(spot.function_id, spot.host_id, spot.timer, visit.edge, False, *innermost)
