"""Divides a thread's time into regions, each measured by timers, and finds the samples that fell in each.

A function that never rested is an *anchor*. Its region is its own time with that of the resting functions
beneath it, timed or not. One of its lines is a region by itself if that has kept its timer, and no sample has
found a resting callee there. Region 0 is what ran under no anchor: only samples know how long that took.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import NODE
from instrumenter.arrays import Numbers, apportion, padded
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.stacks import CALL, STACK, Floats, SampledStacks, SampledTimes
from instrumenter.rewriter.plan import SCOPE, TIME_TERM

Flags = NDArray[np.bool_]

UNANCHORED = 0


@dataclass(frozen=True)
class Anchors:
    """The innermost anchor of each sampled stack, and of each of the agent's nodes.

    A recursive call's time goes to the outer call's node. If the two calls have different anchors, those
    cannot be told apart, and make one *group*. Any other anchor is a group by itself, under its own id.
    """

    rested: Flags  # by function id
    groups: Numbers  # likewise
    of_node: Numbers  # the group
    node_of_node: Numbers
    of_stack: Numbers  # the group
    calls: Numbers  # by stack, a row of CALL

    @classmethod
    def find(cls, totals: BlockTotals, stacks: SampledStacks) -> "Anchors":
        nodes, ids, rested = totals.copy.nodes, totals.node_function_ids, totals.rested()
        above = np.where(rested[ids], nodes[:, NODE["parent_index"]], np.arange(len(nodes)))
        while not np.array_equal(above, further := above[above]):
            above = further
        anchors = ids[above]
        outer = anchors[nodes[:, NODE["context_index"]]]
        groups = np.arange(len(rested))
        for one, other in np.unique(np.column_stack([anchors, outer])[anchors != outer], axis=0).tolist():
            low, high = sorted((groups[one], groups[other]))
            groups[groups == high] = low
        calls = stacks.innermost_calls(~rested)
        return cls(rested, groups, groups[anchors], above, groups[calls[:, CALL.function_id]], calls)


@dataclass(frozen=True)
class Parts:
    """The rows among which the regions' time is shared: first the sampled stacks, and then the timers."""

    region: Numbers  # small numbers, from 0 up
    group: Numbers  # of anchors
    function_id: Numbers  # in the source
    host_id: Numbers
    timer: Numbers
    sampled: SampledTimes  # zero for a timer
    timed_ns: Floats  # zero for a stack
    is_untimed: Flags  # its host has rested, or is not hooked
    is_joined: Flags  # its region was joined with others
    may_sleep: Flags  # its code has called a library

    def by_region(self, values: Floats) -> Floats:
        return np.bincount(self.region, values, minlength=1).astype(np.float64)


def find_parts(
    totals: BlockTotals, slots: Slots, stacks: SampledStacks, sampled: SampledTimes, anchors: Anchors
) -> Parts:
    rested, groups, self_ns = anchors.rested, anchors.groups, totals.functions.self_ns
    has_line_timers, is_untimed = ~totals.flags("lines_rest"), rested | ~slots.is_hooked
    rows, calls = stacks.stacks(), anchors.calls
    is_mixed = np.zeros(len(slots.id_of_slot), bool)
    is_mixed[[0, *calls[is_untimed[rows[:, STACK.host_id]], CALL.timer]]] = True

    def region(function_ids: Numbers, timers: Numbers) -> Numbers:
        is_apart = has_line_timers[function_ids] & ~is_mixed[timers]
        return np.where(is_apart, len(groups) + timers, groups[function_ids])

    lines = np.unique(slots.time_terms[:, TIME_TERM.slot])
    lines = lines[(totals.timer_self_ns[lines] != 0) & has_line_timers[slots.host_of_timer[lines]]]
    hosts = slots.host_of_timer[lines]
    whole_ids = np.setdiff1d(np.flatnonzero(~rested & (self_ns > 0)), hosts)
    resting = rested[totals.node_function_ids]
    resting_ids, resting_groups = totals.node_function_ids[resting], anchors.of_node[resting]
    resting_ns = apportion(self_ns, resting_ids, totals.node_self_ticks[resting])
    timers = np.concatenate(
        [
            np.column_stack([region(hosts, lines), groups[hosts], hosts, lines, totals.timer_self_ns[lines]]),
            np.column_stack(
                [groups[whole_ids], groups[whole_ids], whole_ids, 0 * whole_ids, self_ns[whole_ids]]
            ),
            np.column_stack([resting_groups, resting_groups, resting_ids, 0 * resting_ids, resting_ns]),
        ]
    )
    regions, timer_groups, hosts, slot_of, timed_ns = timers[timers[:, -1] > 0].T
    inlined = slots.scopes[slots.scope_of_timer[slot_of], SCOPE.function]
    regions = np.concatenate([region(calls[:, CALL.function_id], calls[:, CALL.timer]), regions])
    host_ids = np.concatenate([rows[:, STACK.host_id], hosts])
    timer_slots = np.concatenate([rows[:, STACK.timer], slot_of])
    calls_library, is_line_that_does = np.zeros(len(is_untimed), bool), np.arange(len(is_mixed)) == 0
    for departure in stacks.library_calls.departures:
        calls_library[departure.spot.host_id] = is_line_that_does[departure.spot.timer] = True
    return Parts(
        np.unique(np.append(regions, UNANCHORED), return_inverse=True)[1][:-1],
        np.concatenate([anchors.of_stack, timer_groups]),
        np.concatenate([rows[:, STACK.function_id], np.where(inlined > 0, inlined, hosts)]),
        host_ids,
        timer_slots,
        SampledTimes._make(padded(times, len(host_ids)) for times in sampled),
        np.pad(timed_ns.astype(np.float64), (len(rows), 0)),
        is_untimed[host_ids],
        np.zeros(len(host_ids), bool),
        calls_library[host_ids] & is_line_that_does[timer_slots],
    )
