"""The system's account of a thread, and how the part that no sample has seen is shared out."""

from types import SimpleNamespace

import numpy as np
from pytest import approx

from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.sharing.regions import Parts
from instrumenter.recorder.sharing.shares import share_out
from instrumenter.recorder.sharing.stacks import Account, Clocks, SampledStacks, SampledSums, SampledTimes
from instrumenter.sampler.samples import SampledThread


def test_a_thread_that_ends_before_its_last_samples_come_counts_once():
    nothing_hooked = SimpleNamespace(links=SimpleNamespace(version=0), key=id, frames=lambda sample: ())
    stacks = SampledStacks(nothing_hooked, None, None, None)
    thread = SampledThread(1, 1, "", wall_ns=900, cpu_ns=600, ready_ns=300, ended=True)
    for _ in range(2):
        stacks.note_threads({thread})
        account = Account.of(stacks.clocks(0, 0, 0), False, SampledSums.none(), 0, SamplePool(1000))
        assert (account.ready, account.off_cpu) == (300, 300)


def test_sleep_that_was_missed_goes_to_brief_waits_and_not_to_a_long_one():
    """One timer of 450 ms, over a loop, a brief wait and a long one. 40 ms of sleep were not seen."""

    def times(*milliseconds):
        return np.array(milliseconds) * 1e6

    nothing, ones, flags = times(0, 0, 0, 0), np.ones(4, np.int64), np.zeros(4, bool)
    sampled = SampledTimes._make([nothing] * len(SampledTimes._fields))._replace(
        cpu=times(300, 0, 0, 0), wait=times(0, 10, 100, 0), brief_wait=times(0, 10, 0, 0)
    )
    parts = Parts(ones, ones, ones, ones, ones, sampled, times(0, 0, 0, 450), flags, flags, flags)
    shares = share_out(parts, Account(300e6, 150e6, 0, 0, 0, 1e6), 0)
    assert shares.asleep == approx(times(0, 50, 100, 0))


def test_the_agent_s_page_faults_do_not_explain_away_the_waits_for_a_processor():
    """Of 55 ms, 28 were on a processor. The thread's clock leaves out 44, of which the probes' cost is 14."""
    clocks = Clocks(wall=55, cpu=28, left_out=44, sampled_wall=55, sampled_cpu=28, ready=27, held=0)
    assert Account.of(clocks, True, SampledSums.none(), 14, SamplePool(1000)).off_cpu == 27
    assert Account.of(clocks._replace(ready=0), True, SampledSums.none(), 14, SamplePool(1000)).off_cpu == 0
