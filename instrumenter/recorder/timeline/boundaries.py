"""Serves one agent's threads, which wait at the mailbox as they begin and end the phases of --phase."""

import time
from collections.abc import Callable

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES
from instrumenter.recorder.arena import Fields, impossible
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.timeline.phases import MOST_PHASES
from instrumenter.recorder.timeline.timeline import Timeline

_SOON_NS = 100_000_000
_LONGEST_DELAY_NS = 2_000_000_000  # of a flush, for a phase to end
# Both are counts of phases between two flushes. Each that had cuts makes the flush longer.
_FREQUENT_PHASES, _MOST_CUT_PHASES = 3, 12
_MOST_THREADS = 200  # a cut takes a millisecond for each, which is soon more than a caller may wait
_BITS = CONSTANTS["PHASE_BITS"]


class PhaseBoundaries:
    def __init__(
        self,
        shared: Fields,
        slots: Slots,
        timeline: Timeline,
        is_running: Callable[[int, int], bool],
        count_threads: Callable[[], int],
    ) -> None:
        """`is_running` takes the ids of a process and a thread, as the agent knows them. `count_threads`
        counts the running ones."""
        self._count_threads = count_threads
        self._shared, self._slots, self._timeline, self._is_running = shared, slots, timeline, is_running
        self._caller: tuple[int, int] | None = None  # the thread whose call is the current phase
        self._polled_ns = self._served_ns = self._delayed_since_ns = 0
        self._bits: dict[int, int] = {}  # by the ids of the functions that have waited

    @property
    def expects_more(self) -> bool:
        return bool(self._slots.phase_ids) and time.perf_counter_ns() < self._served_ns + _SOON_NS

    def update(self, phase_count: int) -> None:
        """The mailbox has just been found empty."""
        self._polled_ns = time.perf_counter_ns()
        self._say_who_waits()
        self._shared["keeps_phase_timers"] = phase_count < MOST_PHASES

    def make_way(self, has_visitor: bool) -> bool:
        """For long work, which a thread at a boundary would have to sit out. Returns whether it may begin.

        A rare phase may still begin with that wait, since without a cut it would lack the other threads. It
        does not after a burst of cuts, whose figures can take a second.
        """
        now = time.perf_counter_ns()
        self._delayed_since_ns = self._delayed_since_ns or now
        if (self._caller or has_visitor) and now < self._delayed_since_ns + _LONGEST_DELAY_NS:
            return False
        self._say_who_waits(_FREQUENT_PHASES, self._timeline.recent_cuts <= 2 * _MOST_CUT_PHASES)
        self._delayed_since_ns = 0
        return True

    def _say_who_waits(self, too_many_calls: float = float("inf"), may_any: bool = True) -> None:
        timeline = self._timeline
        left_out = {
            bit
            for id, bit in self._bits.items()
            if not timeline.may_wait(id) or timeline.recent_calls[id] >= too_many_calls
        }
        waiting = 2**_BITS - 1 - sum(left_out)
        self._shared["waits_at_phases"] = waiting if may_any and self._wants_cuts() else 0

    def _wants_cuts(self) -> bool:
        has_few_threads = not self._slots.phase_ids or self._count_threads() <= _MOST_THREADS
        return self._timeline.wants_boundaries and has_few_threads

    def serve(self, pid: int) -> None:
        shared, timeline = self._shared, self._timeline
        visitor, slot = (pid, shared["mail_owner"]), shared["mail_phase"]
        waiting_since_ns = max(self._polled_ns, self._served_ns, timeline.start_ns)
        if slot == CONSTANTS["PHASE_ENDS"]:
            if visitor == self._caller:
                self._end(waiting_since_ns)
        elif self._wants_cuts():
            ids = self._slots.id_of_slot[slot // FIELD_BYTES :][:1].tolist()
            if not ids or ids[0] not in self._slots.phase_ids:
                raise impossible("messages")
            self._bits[ids[0]] = 1 << slot % _BITS
            timeline.cut_at_boundary(ids[0], waiting_since_ns)
            self._caller, shared["mail_result"] = visitor, 1
        self._served_ns = time.perf_counter_ns()
        self._say_who_waits()

    def end_if_deserted(self) -> None:
        """A thread may end, or its process, in the middle of the call."""
        if self._caller and not self._is_running(*self._caller):
            self._end(time.perf_counter_ns())

    def _end(self, waiting_since_ns: int) -> None:
        self._caller = None
        self._timeline.cut_at_boundary(0, waiting_since_ns)
