"""Moves raw events from the threads' rings into the profile."""

import numpy as np

from instrumenter.agent.layout import CONSTANTS, EVENT, FIELD_BYTES
from instrumenter.durations import parse_duration_ns
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.grouping import columns
from instrumenter.recorder.hooks import Hooks
from instrumenter.recorder.plausibility import MOST, check_range, impossible
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.writer import ProfileWriter

FIRST_EVENTS = 100_000
MOST_EVENTS = 1_000_000
NEVER = 2**62
_LONG_CALL_NS = 1_000_000
_RING = CONSTANTS["RING_EVENTS"]
_COUNTER_RANGE = 2**32  # that of a 32-bit program's word


def ask_for_events(shared: Fields, choice: str | None, ticks: Ticks) -> None:
    """`choice` is the value of --events."""
    if choice == "none":
        return
    first = FIRST_EVENTS if choice is None else 0
    threshold_ns = _LONG_CALL_NS if choice is None else parse_duration_ns(choice) or 0
    shared["all_events"] = choice == "all"
    shared["event_budget"] = first
    shared["long_event_budget"] = (MOST_EVENTS - first) // 2 - 1
    shared["long_event_ticks"] = (
        NEVER if choice == "all" else min(NEVER, threshold_ns * ticks.duration_hz // 10**9)
    )


class EventDrain:
    def __init__(self, arena: Arena, hooks: Hooks, ticks: Ticks, writer: ProfileWriter) -> None:
        self._arena, self._hooks, self._ticks, self._writer = arena, hooks, ticks, writer
        self.calls = self.lines = 0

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
        check_range("events", slots, 1, len(self._hooks.id_of_slot))
        check_range("events", entered, 0, 2**63)
        check_range("events", events[:, EVENT["duration"]], 0, MOST)
        ids, is_line = self._hooks.id_of_slot[slots], depths == CONSTANTS["LINE_EVENT"]
        check_range("events", depths[~is_line], 0, CONSTANTS["MAX_DEPTH"])
        durations = self._ticks.nanoseconds(events[:, EVENT["duration"]])
        ticks = np.maximum(events[:, EVENT["left"]] - entered, 0)
        calls = columns(thread_id, ids, depths, entered, ticks, durations)
        if lines := int(np.count_nonzero(is_line)):
            self._writer.append("line_event", columns(thread_id, ids[is_line], entered[is_line]))
            calls = calls.compress(~is_line, axis=0)
        self._writer.append("call_event", calls)
        self.lines += lines
        self.calls += count - lines
        return count
