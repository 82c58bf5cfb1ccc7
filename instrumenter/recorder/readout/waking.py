"""Gives resting functions their timers back. One that still runs too often soon rests again."""

import numpy as np

from instrumenter.agent.layout import FUNCTION_SLOTS
from instrumenter.arrays import Numbers
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.readout.block_copy import BlockCopy
from instrumenter.recorder.readout.slots import Slots

_LONGEST_REST_NS, _LONGEST_REST_SHARE = 60_000_000_000, 0.1  # of the run so far
_GROWTH = 0.2  # the tree may grow by this power of the run's length


class RestingTimers:
    """One thread's. In a varied recursion, each waking times calls on paths that the tree lacks. That would
    fill the tree, so the timers then rest for longer."""

    def __init__(self) -> None:
        self._fields: Numbers = np.zeros(0, np.int64)  # the slots that make them rest
        self._nodes = self._nodes_at_waking = 0
        self._woken_ns = 0  # into the run

    def note(self, copy: BlockCopy, slots: Slots) -> None:
        fields = slots.function_slots + FUNCTION_SLOTS["site_mask"]
        self._fields, self._nodes = fields[copy.words[fields] != 0], len(copy.nodes)

    def are_due(self, run_ns: int) -> bool:
        gained = 1 - self._nodes_at_waking / max(1, self._nodes)
        rest_ns = min(run_ns * min(gained / _GROWTH, _LONGEST_REST_SHARE), _LONGEST_REST_NS)
        return run_ns - self._woken_ns >= rest_ns

    def wake(self, arena: Arena, block: Fields, slots: Slots, run_ns: int) -> None:
        arena.words[arena.index(block.address, len(slots.id_of_slot)) + self._fields] = 0
        self._nodes_at_waking, self._woken_ns = self._nodes, run_ns
