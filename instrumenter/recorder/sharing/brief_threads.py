"""Makes up for what samples miss of brief threads that run mostly under no timer.

A thread's first sample comes after a whole period, and its last period is never full. That is all there is to
go by where the user's code was inlined into a library's function, as a lambda is into std::thread's.
"""

from collections.abc import Iterator

import numpy as np

from instrumenter.arrays import Numbers
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.shares import float_sums
from instrumenter.recorder.sharing.stacks import Account, Floats, SampledStacks, SampledSums, SampledTimes
from instrumenter.rewriter.plan import SCOPE

_NOTICEABLE_NS = 5_000_000


def guess_notices(guessed_ns: int) -> Iterator[str]:
    if guessed_ns > _NOTICEABLE_NS:
        yield (
            "Some threads ended before their first sample. Their CPU time goes to the outermost inlined "
            "function that they ran, or with --lines by instructions. A higher --rate tells more."
        )


def with_missed_time(
    sampled: SampledSums, totals: BlockTotals, slots: Slots, stacks: SampledStacks, account: Account
) -> tuple[SampledTimes, int]:
    """And how much of that had no sample to go by."""
    cpu_ns, functions, times = account.cpu or 0, totals.functions, sampled.times(len(stacks))
    timed_ns = int(functions.self_ns.sum() + functions.overhead_ns.sum())
    if not account.is_brief or account.is_blind or slots.inside_ids or cpu_ns <= 2 * timed_ns:
        return times, 0
    if found_ns := times.cpu.sum() + times.probes.sum() + sampled.outside_cpu_ns:
        scale = max(1, cpu_ns / found_ns)
        cpu, probes, squares = times.cpu * scale, times.probes * scale, times.cpu_squares * scale**2
        return times._replace(cpu=cpu, probes=probes, cpu_squares=squares), 0
    scopes = np.flatnonzero((totals.scope_runs > 0) & ~slots.is_hooked[slots.scopes[:, SCOPE.host]])
    numbers = np.array([stacks.number_of_copy(scope) for scope in scopes.tolist()], np.int64)
    weights = float_sums(numbers, _weights(totals, slots, scopes), len(stacks))
    guessed_ns = (cpu_ns - timed_ns) * weights / max(weights.sum(), 1)
    times = sampled.times(len(stacks))._replace(cpu=guessed_ns, cpu_squares=guessed_ns**2)
    return times, int(guessed_ns.sum())


def _weights(totals: BlockTotals, slots: Slots, scopes: Numbers) -> Floats:
    ids, functions = slots.scopes[scopes, SCOPE.function], totals.functions
    instructions = functions.instructions[ids] * (totals.scope_runs[scopes] / functions.inlined_calls[ids])
    return np.asarray(instructions if instructions.sum() >= 1 else slots.scopes[scopes, SCOPE.parent] == 0)
