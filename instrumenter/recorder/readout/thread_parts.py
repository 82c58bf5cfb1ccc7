"""Divides one thread's figures among the parts of the run, and leaves out those that were not collected.

The probes count on whatever happens. Each count lies between two copies, and so in exactly one part.
"""

from collections.abc import Callable, Container
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES, NODE, RECORD, SLOW_CALL
from instrumenter.arrays import Numbers
from instrumenter.recorder.readout.block_copy import BlockCopy
from instrumenter.recorder.readout.durations import bucket_numbers
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.tally import Tally
from instrumenter.recorder.sharing.stacks import Clocks
from instrumenter.recorder.timeline.schedule import Part

_KEPT = CONSTANTS["SLOWEST_CALLS"]
_SLOWEST = slice(RECORD["slowest"], RECORD["slowest"] + _KEPT * SLOW_CALL.words)
# A row of `_extremes` is a SlowCall, and then these.
_SLOT, _SHORTEST = SLOW_CALL.words, SLOW_CALL.words + 1


class _Reading(NamedTuple):
    tally: Tally
    clocks: Numbers  # of Clocks

    def plus(self, other: "_Reading") -> "_Reading":
        return _Reading(self.tally + other.tally, self.clocks + other.clocks)

    def minus(self, other: "_Reading") -> "_Reading":
        return _Reading(self.tally - other.tally, self.clocks - other.clocks)


_NOTHING = _Reading(Tally.none(), np.zeros(len(Clocks._fields), np.int64))
_NO_EXTREMES = np.zeros((0, _SHORTEST + 1), np.int64)


class ThreadParts:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._latest = self._left_out = _NOTHING
        self._pending: dict[Part, _Reading] = {}
        self._extremes = _NO_EXTREMES  # of the calls before the last pause

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    @property
    def node_count(self) -> int:
        return self._latest.tally.nodes.count

    def end(self, part: Part, copy: BlockCopy, clocks: Clocks) -> None:
        """All that is new in the copy belongs to this part."""
        reading = _Reading(Tally.of(copy), np.array(clocks))
        new, self._latest = reading.minus(self._latest), reading
        if not part.is_collected:
            self._left_out = self._left_out.plus(new)
        else:
            self._pending[part] = self._pending[part].plus(new) if part in self._pending else new

    def pause(self, copy: BlockCopy, since_tick: int, tick: int) -> None:
        """The calls that are running count with the time that they have taken so far."""
        running = copy.open_calls.counted().since(since_tick)
        slots = copy.nodes[running.nodes, NODE["function"]] // FIELD_BYTES
        fields = {"duration": running.elapsed, "entered": running.entered, "node_index": running.nodes}
        rows = np.zeros((len(slots), _SHORTEST + 1), np.int64)
        for field, values in fields.items():
            rows[:, SLOW_CALL[field]] = values
        rows[:, _SLOT], rows[:, _SHORTEST], rows[:, SLOW_CALL["left"]] = slots, running.elapsed, tick
        self._extremes = _longest(self._extremes, _extremes_in(copy, since_tick), rows)[0]
        cut_off = Tally.of_durations(slots, bucket_numbers(running.elapsed))
        self._left_out = self._left_out._replace(tally=self._left_out.tally - cut_off)

    def reset(self) -> None:
        self._left_out, self._pending, self._extremes = self._latest, {}, _NO_EXTREMES

    def take(
        self, sampled: Container[Part], is_due: Callable[[Part], bool]
    ) -> list[tuple[Part, Tally, Clocks]]:
        """Those of the due ones in which the thread has done anything."""
        pending = {part: self._pending.pop(part) for part in [*self._pending] if is_due(part)}
        return [
            (part, tally, Clocks(*clocks.tolist()))
            for part, (tally, clocks) in pending.items()
            if part in sampled or len(tally.cells) or len(tally.nodes.rows)
        ]

    def collected(self, latest: BlockCopy, since_tick: int | None) -> tuple[BlockCopy, Clocks]:
        """All that was. `since_tick` is that of the last resume or reset; None during a pause."""
        tally, clocks = self._latest.minus(self._left_out)
        copy = tally.in_place_of(latest, self._slots)
        recent = _NO_EXTREMES if since_tick is None else _extremes_in(latest, since_tick)
        rows, places = _longest(self._extremes, recent)
        records = np.searchsorted(copy.record_slots, rows[:, _SLOT])
        copy.records[records, RECORD["shortest"]] = rows[:, _SHORTEST]
        for field in range(SLOW_CALL.words):
            copy.records[records, RECORD["slowest"] + places * SLOW_CALL.words + field] = rows[:, field]
        if since_tick is not None:
            copy = replace(copy, open_calls=latest.open_calls.since(since_tick))
        return copy, Clocks(*clocks.tolist())


def _extremes_in(copy: BlockCopy, since_tick: int) -> Numbers:
    """A record keeps its older calls until the function is next timed."""
    calls = copy.records[:, _SLOWEST].reshape(-1, SLOW_CALL.words)
    owners = np.repeat(
        np.column_stack([copy.record_slots, copy.records[:, RECORD["shortest"]]]), _KEPT, axis=0
    )
    return np.asarray(np.column_stack([calls, owners])[calls[:, SLOW_CALL["entered"]] >= max(since_tick, 1)])


def _longest(*parts: Numbers) -> tuple[Numbers, Numbers]:
    """Each function's few, and their places among those."""
    rows = np.concatenate(parts)
    rows = rows[np.lexsort((-rows[:, SLOW_CALL["duration"]], rows[:, _SLOT]))]
    firsts = np.searchsorted(rows[:, _SLOT], rows[:, _SLOT])
    np.minimum.at(rows[:, _SHORTEST], firsts, rows[:, _SHORTEST].copy())
    rows[:, _SHORTEST], places = rows[firsts, _SHORTEST], np.arange(len(rows)) - firsts
    return rows[places < _KEPT], places[places < _KEPT]
