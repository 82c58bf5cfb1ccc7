"""How much of the time that samples find in probes is really their cost.

A probe behind a slow instruction, such as a load that misses the cache, draws that instruction's samples. And
the processor does much of a counter's work alongside the program's. So the exact counts set limits.
"""

from dataclasses import replace

import numpy as np

from instrumenter.arrays import Numbers, sums
from instrumenter.recorder.readout.edges import CROSSING
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.regions import Parts
from instrumenter.recorder.sharing.shares import float_sums, ratio
from instrumenter.recorder.sharing.stacks import Floats, SampledStacks
from instrumenter.rewriter.plan import HIT_TERM

# The most that each can cost, as a share of a timed call's calibrated cost.
_ENTRY_AND_EXIT, _CALL_SITE = 1 / 4, 1 / 4
_COUNTER_WORK, _COUNTER_LATENCY = 1 / 75, 1 / 15  # about one cycle; until its next addition can begin
# Likewise, in the program's instructions. In a tight loop nearly all samples may fall on a counter.
_ENTRY_INSTRUCTIONS, _SITE_INSTRUCTIONS, _COUNTER_INSTRUCTIONS = 40, 20, 4


def _calls_made(stacks: SampledStacks) -> Numbers:
    """Rows of a host's id, a line timer, and the calls that were made from there."""
    edges, counts = stacks.edges, stacks.library_calls.counts
    hooked = np.column_stack(
        [edges.crossings[:, [CROSSING.host_id, CROSSING.timer]], edges.calls_by_crossing]
    )
    library = [(each.spot.host_id, each.spot.timer, count) for each, count in counts.items()]
    return np.concatenate([hooked, np.array(library, np.int64).reshape(-1, 3)])


def _most_cost_ns(calls: Numbers, made: Numbers, counted: Numbers, time_ns: Floats, call_ns: float) -> Floats:
    """A counter's latency holds up only a loop whose turns are about as short. Longer turns hide it."""
    call_ns = max(call_ns, 1)
    latency_ns = counted * _COUNTER_LATENCY * call_ns
    felt_ns = latency_ns * np.minimum(ratio(latency_ns, time_ns), 1) ** 2
    counters_ns = np.maximum(counted * _COUNTER_WORK * call_ns, felt_ns)
    return np.asarray((calls * _ENTRY_AND_EXIT + made * _CALL_SITE) * call_ns + counters_ns)


def _line_limits(parts: Parts, totals: BlockTotals, slots: Slots, calls_made: Numbers) -> Floats:
    """Samples without a line get none."""
    (_, timers, made), hits = calls_made.T, totals.line_hits()
    made = sums(slots.id_of_slot[timers], made, len(hits))
    time_ns = float_sums(slots.id_of_slot[parts.timer], parts.sampled.cpu + parts.sampled.probes, len(hits))
    calls = totals.functions.calls[slots.function_of_line]
    limits = _most_cost_ns(calls, made, hits, time_ns, totals.call_cost_ns)
    limits[0] = np.inf
    return limits


def _host_limits(parts: Parts, totals: BlockTotals, slots: Slots, calls_made: Numbers) -> Floats:
    """By compiled function."""
    (hosts, _, made), calls = calls_made.T, totals.functions.calls

    def by_host(terms: Numbers, amounts: Numbers) -> Numbers:
        return sums(terms[:, HIT_TERM.host], amounts, len(calls))

    additions = totals.passes(slots.counters) // slots.counter_laps
    made, counted = sums(hosts, made, len(calls)), by_host(slots.counters, additions)
    # Without --lines, only the blocks that have a counter are known to have run.
    known = (slots.counters, slots.instruction_terms)
    own = np.maximum(*(by_host(terms, totals.passes(terms) * terms[:, HIT_TERM.factor]) for terms in known))
    ours = calls * _ENTRY_INSTRUCTIONS + made * _SITE_INSTRUCTIONS + counted * _COUNTER_INSTRUCTIONS
    time_ns = float_sums(parts.host_id, parts.sampled.cpu + parts.sampled.probes, len(calls))
    by_instructions = time_ns * ours / np.maximum(ours + own, 1)
    return np.asarray(
        np.minimum(_most_cost_ns(calls, made, counted, time_ns, totals.call_cost_ns), by_instructions)
    )


def with_plausible_probes(parts: Parts, totals: BlockTotals, slots: Slots, stacks: SampledStacks) -> Parts:
    """The samples beyond a line's or a function's limit go back to the code that they lie beside."""
    sampled, probes = parts.sampled, parts.sampled.probes
    if not probes.any():
        return parts
    made = _calls_made(stacks)
    for keys, limits in (
        (slots.id_of_slot[parts.timer], _line_limits(parts, totals, slots, made)),
        (parts.host_id, _host_limits(parts, totals, slots, made)),
    ):
        probes = probes * np.minimum(ratio(limits, float_sums(keys, probes, len(limits))), 1)[keys]
    return replace(parts, sampled=sampled._replace(cpu=sampled.cpu + sampled.probes - probes, probes=probes))
