"""Puts back the functions that a sample's stack lacks because they left by a tail jump.

Their timers run on until the jump's target returns, so the samples must be found beneath them too.
No count says how often a jump to unhooked code was taken. So where no timer asks for it, such code's time
stays with the caller that the stack shows.
"""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from instrumenter.places.binaries import Binary
from instrumenter.recorder.readout.edges import NO_EDGE, Edges
from instrumenter.recorder.sharing.hooked_code import HookedCode, Spot
from instrumenter.unwinding.code_map import CodeMap


class Frame(NamedTuple):
    function_id: int
    timer: int
    edge: int  # by which it was called


class Link(NamedTuple):
    """What lies between a return address and the code that will return to it."""

    edge: int  # into that code
    frames: tuple[Frame, ...]  # innermost first


_NO_LINK = Link(NO_EDGE, ())


class TailCalls:
    """It goes by one thread's exact counts. Of several ways it takes the shortest, and then the most used."""

    def __init__(self, code: HookedCode, edges: Edges) -> None:
        self._code, self._edges = code, edges
        self.timer_of_edge: dict[int, int] = {}  # that of the line that makes the call
        self._indexed = 0
        self._rested: set[int] = set()
        self._callees: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by site, with the edges
        self._jumps: defaultdict[int, list[tuple[Spot, int, int]]] = defaultdict(list)  # by function id
        self._links: dict[tuple[int, int], Link] = {}

    def update(self, code_map: CodeMap[Binary], rested: set[int]) -> bool:
        """Returns whether any link may have changed."""
        if rested != self._rested:
            self._rested = rested
            self._links.clear()
        for (site, callee_id), edge in islice(self._edges.by_site.items(), self._indexed, None):
            call, is_jump = self._code.call_at(code_map, site)
            self.timer_of_edge[edge] = call.timer
            if is_jump:
                self._jumps[call.function_id].append((call, callee_id, edge))
            else:
                self._callees[call.site].append((callee_id, edge))
            self._links.clear()
        self._indexed = len(self._edges.by_site)
        return not self._links

    def link(self, site: int, function_id: int) -> Link:
        """`site` is a Spot's. `function_id` is 0 for code that is not hooked."""
        if (link := self._links.get((site, function_id))) is None:
            link = self._links[site, function_id] = self._search(site, function_id)
        return link

    def _search(self, site: int, wanted: int) -> Link:
        calls = self._edges.calls
        # A timed callee of an untimed tail caller has a node at the return address, but no count there.
        first = sorted(self._callees.get(site, ()), key=lambda each: -calls[each[1]])
        is_counted = any(calls[edge] for _, edge in first)
        pending = [(callee, Link(edge, ())) for callee, edge in first if calls[edge] or not is_counted]
        seen = {callee for callee, _ in pending}
        for function_id, link in pending:
            if function_id == wanted:
                return link
            if not wanted and (leak := self._code.leak(function_id)):
                frames = Frame(function_id, leak.timer, link.edge), *link.frames
                if not self._rested.issuperset(frame.function_id for frame in frames):
                    return Link(NO_EDGE, frames)
            for jump, callee, edge in sorted(
                self._jumps.get(function_id, ()), key=lambda each: -calls[each[2]]
            ):
                if callee not in seen:
                    seen.add(callee)
                    pending.append(
                        (callee, Link(edge, (Frame(function_id, jump.timer, link.edge), *link.frames)))
                    )
        return _NO_LINK
