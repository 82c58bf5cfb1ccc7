"""Divides a thread's time into regions, each measured by timers, and finds the samples that fell in each.

A function that never rested is an *anchor*. Its region is its own time with that of the resting functions
beneath it, timed or not. One of its lines is a region by itself if that has kept its timer, and no sample has
found a resting callee there. Region 0 is what ran under no anchor: only samples know how long that took.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import LINE_SLOTS, NODE
from instrumenter.arrays import Numbers, apportion
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.stacks import FRAME, STACK, Floats, SampledStacks, SampledTimes
from instrumenter.rewriter.plan import TIME_TERM

Flags = NDArray[np.bool_]

UNANCHORED = 0


@dataclass(frozen=True)
class Parts:
    """The rows among which the regions' time is shared: first the sampled stacks, and then the timers."""

    region: Numbers  # small numbers, from 0 up
    function_id: Numbers
    timer: Numbers
    sampled: SampledTimes  # zero for a timer
    timed_ns: Floats  # zero for a stack
    has_rested: Flags  # its function

    def by_region(self, values: Floats) -> Floats:
        return np.bincount(self.region, values, minlength=1).astype(np.float64)


def _anchor_groups(totals: BlockTotals, rested: Flags) -> tuple[Numbers, Numbers]:
    """The region of each anchor by function id, and that of each node.

    A recursive call's time goes to the outer call's node. If the two calls have different anchors, those
    cannot be told apart, and share a region.
    """
    nodes, ids = totals.copy.nodes, totals.node_function_ids
    above = np.where(rested[ids], nodes[:, NODE["parent_index"]], np.arange(len(nodes)))
    while not np.array_equal(above, further := above[above]):
        above = further
    anchors = ids[above]
    outer = anchors[nodes[:, NODE["context_index"]]]
    groups = np.arange(len(rested))
    for one, other in np.unique(np.column_stack([anchors, outer])[anchors != outer], axis=0).tolist():
        low, high = sorted((groups[one], groups[other]))
        groups[groups == high] = low
    return groups, groups[anchors]


def _anchors_of_stacks(stacks: SampledStacks, count: int, rested: Flags) -> Numbers:
    """The innermost frame of an anchor in each, or zeros."""
    frames = stacks.frames()
    frames = frames[~rested[frames[:, FRAME.function_id]]][::-1]
    anchors = np.zeros((count, len(FRAME)), np.int64)
    anchors[frames[:, FRAME.stack]] = frames  # the last to be written stays
    return anchors


def find_parts(totals: BlockTotals, slots: Slots, stacks: SampledStacks) -> Parts:
    rested, self_ns = totals.flags("has_rested"), totals.functions.self_ns
    has_line_timers = ~totals.flags("lines_rest")
    groups, node_regions = _anchor_groups(totals, rested)
    rows = stacks.stacks()
    inner_ids, anchors = rows[:, STACK.function_id], _anchors_of_stacks(stacks, len(rows), rested)
    is_mixed = np.zeros(len(slots.id_of_slot), bool)
    is_mixed[[0, *anchors[rested[inner_ids], FRAME.timer]]] = True

    def region(function_ids: Numbers, timers: Numbers) -> Numbers:
        is_apart = has_line_timers[function_ids] & ~is_mixed[timers]
        return np.where(is_apart, len(groups) + timers, groups[function_ids])

    terms = slots.time_terms[slots.time_terms[:, TIME_TERM.is_own] == 1]
    line_owners = slots.function_of_line[terms[:, TIME_TERM.line]]
    line_timers, line_owners = (
        each[has_line_timers[line_owners]] for each in (terms[:, TIME_TERM.slot], line_owners)
    )
    line_ns = apportion(self_ns, line_owners, totals.copy.words[line_timers + LINE_SLOTS["ticks"]])
    whole_ids = np.setdiff1d(np.flatnonzero(~rested), line_owners)
    resting = rested[totals.node_function_ids]
    resting_ids = totals.node_function_ids[resting]
    resting_ns = apportion(self_ns, resting_ids, totals.node_self_ticks[resting])
    timers = np.concatenate(
        [
            np.column_stack([region(line_owners, line_timers), line_owners, line_timers, line_ns]),
            np.column_stack([groups[whole_ids], whole_ids, 0 * whole_ids, self_ns[whole_ids]]),
            np.column_stack([node_regions[resting], resting_ids, 0 * resting_ids, resting_ns]),
        ]
    )
    regions, ids, slot_of, timed_ns = timers[timers[:, -1] > 0].T
    regions = np.concatenate([region(anchors[:, FRAME.function_id], anchors[:, FRAME.timer]), regions])
    ids = np.concatenate([inner_ids, ids])
    return Parts(
        np.unique(np.append(regions, UNANCHORED), return_inverse=True)[1][:-1],
        ids,
        np.concatenate([rows[:, STACK.timer], slot_of]),
        SampledTimes._make(np.pad(times, (0, len(timed_ns))) for times in stacks.times()),
        np.pad(timed_ns.astype(np.float64), (len(rows), 0)),
        rested[ids],
    )
