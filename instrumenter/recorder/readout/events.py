"""Moves raw events from the threads' rings into the profile."""

from collections.abc import Callable, Mapping
from heapq import nlargest
from itertools import chain
from operator import attrgetter

import numpy as np

from instrumenter.agent.layout import CONSTANTS, EVENT, FIELD_BYTES
from instrumenter.arrays import Numbers
from instrumenter.durations import parse_duration_ns
from instrumenter.recorder.arena import MOST, NEVER, Arena, Fields, check_range, impossible
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.ticks import Ticks
from instrumenter.recorder.timeline.explanations import SHORTEST_OF_NEXT_NS, LongCall
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.store.ledger import MOST_EVENTS, Ledger
from instrumenter.store.rows import where

FIRST_EVENTS = 100_000
_LONG_CALL_NS = 1_000_000
_RING, _KEPT = CONSTANTS["RING_EVENTS"], CONSTANTS["SLOWEST_CALLS"]
_COUNTER_RANGE = 2**32  # that of a 32-bit program's word


def ask_for_events(shared: Fields, choice: str | None, ticks: Ticks, stored: int) -> None:
    """`choice` is the value of --events. Earlier agents of the run have `stored` so many."""
    if choice == "none":
        return
    first = max(FIRST_EVENTS - stored, 1) if choice is None else 0
    threshold_ns = _LONG_CALL_NS if choice is None else parse_duration_ns(choice) or 0
    shared["all_events"] = choice == "all"
    shared["event_budget"] = first
    shared["long_event_budget"] = max((MOST_EVENTS - stored - first) // 2 - 1, 0)
    shared["long_event_ticks"] = (
        NEVER if choice == "all" else min(NEVER, threshold_ns * ticks.duration_hz // 10**9)
    )


def ask_for_no_events(shared: Fields) -> None:
    shared["all_events"] = shared["event_budget"] = 0
    shared["long_event_ticks"] = NEVER


class EventDrain:
    def __init__(
        self,
        arena: Arena,
        slots: Slots,
        ticks: Ticks,
        ledger: Ledger,
        timeline: Timeline,
        note_tenants: Callable[[int, Numbers, Numbers], None],
    ) -> None:
        """`note_tenants` takes a block's id in the profile, and its earlier threads' ids and rows of Life."""
        self._arena, self._slots, self._ticks, self._ledger = arena, slots, ticks, ledger
        self._timeline, self._note_tenants = timeline, note_tenants
        self.calls = self.lines = self.phases = 0
        self._longest: dict[int, dict[int, list[LongCall]]] = {}  # by thread, then by function

    def reset(self) -> None:
        self.calls = self.lines = 0
        self._longest.clear()

    def take_longest(self, thread_id: int) -> list[LongCall]:
        """Each function's few, among the calls since this was last asked that are long enough to explain."""
        return [*chain(*self._longest.pop(thread_id, {}).values())]

    def _note_longest(self, thread_id: int, calls: Mapping[str, Numbers]) -> None:
        longest = self._longest.setdefault(thread_id, {})
        times = map(self._timeline.since_start, (calls["start_tick"], calls["start_tick"] + calls["ticks"]))
        rows = np.column_stack([calls["function_id"], calls["start_tick"], calls["duration_ns"], *times])
        for call in map(LongCall._make, rows.tolist()):
            known = longest.get(call.function_id, [])
            longest[call.function_id] = nlargest(_KEPT, [call, *known], key=attrgetter("duration_ns"))

    def drain(self, block: Fields, thread_id: int) -> int:
        """Returns how many it took. Raises DamagedArenaError."""
        written, read = block["ring_written"], block["ring_read"]
        if not (count := (written - read) % _COUNTER_RANGE):
            return 0
        if count > _RING:
            raise impossible("numbers of events")
        ring = self._arena.table(block["ring"], EVENT, _RING)
        first = read % _RING
        events = np.concatenate([ring[first : first + count], ring[: max(0, first + count - _RING)]])
        block["ring_read"] = written
        what, entered = events[:, EVENT["what"]], events[:, EVENT["entered"]]
        slots, depths = (what & 0xFFFFFFFF) // FIELD_BYTES, what >> 32 & 0xFFFFFFFF
        check_range("events", slots, 1, len(self._slots.id_of_slot))
        check_range("events", entered, 0, 2**63)
        check_range("events", events[:, EVENT["duration"]], 0, MOST)
        ids, is_line = self._slots.id_of_slot[slots], depths == CONSTANTS["LINE_EVENT"]
        is_phase, is_tenant = depths == CONSTANTS["PHASE_EVENT"], depths == CONSTANTS["TENANT_EVENT"]
        is_call = ~(is_line | is_phase | is_tenant)
        check_range("events", depths[is_call], 0, CONSTANTS["MAX_DEPTH"])
        if phases := int(np.count_nonzero(is_phase)):
            if not self._slots.phase_ids.issuperset(ids[is_phase].tolist()):
                raise impossible("events")
            self._timeline.log_calls(thread_id, ids[is_phase], *self._times(events[is_phase]).T)
        if len(tenants := events[is_tenant]):
            lives = np.column_stack([ids[is_tenant], self._times(tenants)])
            self._note_tenants(thread_id, tenants[:, EVENT["duration"]], lives)
        calls = {
            "function_id": ids,
            "depth": depths,
            "start_tick": entered,
            "ticks": np.maximum(events[:, EVENT["left"]] - entered, 0),
            "duration_ns": self._ticks.nanoseconds(events[:, EVENT["duration"]]),
        }
        if (is_long := is_call & (calls["duration_ns"] >= SHORTEST_OF_NEXT_NS)).any():
            self._note_longest(thread_id, where(is_long, **calls))
        if lines := int(np.count_nonzero(is_line)):
            self._ledger.append("line_event", thread_id, where(is_line, line_id=ids, tick=entered))
        stored = count - lines - phases - len(tenants)
        self._ledger.append("call_event", thread_id, where(is_call, **calls) if stored < count else calls)
        self._ledger.events += 2 * stored + lines
        self.lines += lines
        self.calls += stored
        self.phases += phases
        return count

    def _times(self, events: Numbers) -> Numbers:
        """Their starts and ends, from the run's start."""
        return self._timeline.since_start(events[:, [EVENT["entered"], EVENT["left"]]])
