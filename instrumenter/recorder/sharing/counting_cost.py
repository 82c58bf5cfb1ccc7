"""How much of the time that samples find in probes is really their cost.

A probe behind a slow instruction, such as a load that misses the cache, draws that instruction's samples. And
the processor does much of a counter's work alongside the program's. So the exact counts set a limit.
"""

from dataclasses import replace
from itertools import chain

import numpy as np

from instrumenter.arrays import Numbers, sums
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.regions import Parts
from instrumenter.recorder.sharing.shares import ratio
from instrumenter.recorder.sharing.stacks import Floats, SampledStacks
from instrumenter.rewriter.plan import HIT_TERM

# The most that each can cost, as a share of a timed call's calibrated cost.
_ENTRY_AND_EXIT, _CALL_SITE, _LINE_COUNTER = 1 / 4, 1 / 4, 1 / 15


def _calls_made(stacks: SampledStacks) -> Numbers:
    """Rows of a host's id, a line timer, and the calls that were made from there."""
    library = ((each.spot, count) for each, count in stacks.library_calls.counts.items())
    made = [
        (spot.host_id, spot.timer, count)
        for spot, count in chain(stacks.edges.calls_by_spot.items(), library)
    ]
    return np.array(made, np.int64).reshape(-1, 3)


def _limits(totals: BlockTotals, slots: Slots, stacks: SampledStacks) -> tuple[Floats, Floats]:
    """By line, and by compiled function.

    A line's is looser, since a probe may lie in a neighbouring line's code. Samples without a line get none.
    """
    hosts, timers, made = _calls_made(stacks).T
    calls, owners, hits = totals.functions.calls, slots.function_of_line, totals.line_hits()
    by_line = calls[owners] * _ENTRY_AND_EXIT + 2 * hits * _LINE_COUNTER
    by_line += sums(slots.id_of_slot[timers], made, len(hits)) * _CALL_SITE
    by_line[0] = np.inf
    counted = sums(slots.counters[:, HIT_TERM.host], totals.passes(slots.counters), len(calls))
    return by_line, calls * _ENTRY_AND_EXIT + sums(
        hosts, made, len(calls)
    ) * _CALL_SITE + counted * _LINE_COUNTER


def with_plausible_probes(parts: Parts, totals: BlockTotals, slots: Slots, stacks: SampledStacks) -> Parts:
    """The samples beyond a line's or a function's limit go back to the code that they lie beside."""
    sampled, probes = parts.sampled, parts.sampled.probes
    if not probes.any():
        return parts
    owners = slots.id_of_slot[parts.timer], parts.host_id
    for keys, limits in zip(owners, _limits(totals, slots, stacks), strict=True):
        found = np.bincount(keys, probes, len(limits)) / max(totals.call_cost_ns, 1)
        probes = probes * np.minimum(ratio(limits, found), 1)[keys]
    return replace(parts, sampled=sampled._replace(cpu=sampled.cpu + sampled.probes - probes, probes=probes))
