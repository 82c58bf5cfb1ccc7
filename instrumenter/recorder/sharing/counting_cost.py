"""How much of the time that samples find in probes is really their cost.

A probe behind a slow instruction, such as a load that misses the cache, draws that instruction's samples. And
the processor does much of a counter's work alongside the program's. So the exact counts set a limit.
"""

from dataclasses import replace

import numpy as np

from instrumenter.arrays import sums
from instrumenter.recorder.readout.edges import EDGE, Edges
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.regions import Parts
from instrumenter.recorder.sharing.shares import ratio
from instrumenter.recorder.sharing.stacks import Floats, SampledStacks
from instrumenter.rewriter.plan import HIT_TERM

# The most that each can cost, as a share of a timed call's calibrated cost.
_ENTRY_AND_EXIT, _CALL_SITE, _LINE_COUNTER = 1 / 4, 1 / 4, 1 / 150


def _function_limits(totals: BlockTotals, slots: Slots, edges: Edges) -> Floats:
    calls, callers = totals.functions.calls, edges.rows[:, EDGE.caller_id]
    made = sums(callers, edges.calls, max(len(calls), int(callers.max()) + 1))[: len(calls)]
    counters, first_terms = np.unique(slots.hit_terms[:, HIT_TERM.slot], return_index=True)
    owners = slots.function_of_line[slots.hit_terms[first_terms, HIT_TERM.line]]
    counted = sums(owners, totals.copy.words[counters], len(calls))
    return np.asarray(calls * _ENTRY_AND_EXIT + made * _CALL_SITE + counted * _LINE_COUNTER)


def _line_limits(totals: BlockTotals, slots: Slots, stacks: SampledStacks) -> Floats:
    """Looser, since a probe may lie in a neighbouring line's code. Samples without a line get none."""
    owners, hits = slots.function_of_line, totals.line_hits()
    calls_by_timer = stacks.calls_by_timer(len(slots.id_of_slot))
    timers = np.flatnonzero(calls_by_timer)
    made = sums(slots.id_of_slot[timers], calls_by_timer[timers], len(hits))
    limits = totals.functions.calls[owners] * _ENTRY_AND_EXIT + made * _CALL_SITE + 2 * hits * _LINE_COUNTER
    limits[0] = np.inf
    return np.asarray(limits)


def with_plausible_probes(parts: Parts, totals: BlockTotals, slots: Slots, stacks: SampledStacks) -> Parts:
    """The samples beyond a line's or a function's limit go back to the code that they lie beside."""
    sampled, probes = parts.sampled, parts.sampled.probes
    for keys, limits in (
        (slots.id_of_slot[parts.timer], _line_limits(totals, slots, stacks)),
        (parts.function_id, _function_limits(totals, slots, stacks.edges)),
    ):
        found = np.bincount(keys, probes, len(limits)) / max(totals.call_cost_ns, 1)
        probes = probes * np.minimum(ratio(limits, found), 1)[keys]
    return replace(parts, sampled=sampled._replace(cpu=sampled.cpu + sampled.probes - probes, probes=probes))
