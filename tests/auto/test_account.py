"""The system's account of a thread, and how the part that no sample has seen is shared out."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from pytest import approx

from instrumenter.recorder.sharing.frames import Frame
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.sharing.regions import Parts
from instrumenter.recorder.sharing.shares import share_out
from instrumenter.recorder.sharing.stacks import Account, SampledStacks, SampledSums, SampledTimes
from instrumenter.sampler.samples import SampledThread
from instrumenter.store.call_tree import CallTree


def test_a_thread_that_ends_before_its_last_samples_come_counts_once():
    nothing_hooked = SimpleNamespace(links=SimpleNamespace(version=0), key=id, frames=lambda sample: ())
    stacks = SampledStacks(nothing_hooked, None, None, None)
    thread = SampledThread(1, 1, "", wall_ns=900, cpu_ns=600, ready_ns=300, ended=True)
    for _ in range(2):
        stacks.note_threads({thread})
        account = Account.of(stacks.clocks(0, 0, 0), False, SampledSums.none(), 0, SamplePool(1000))
        assert (account.ready, account.off_cpu) == (300, 300)


class SortStacks:
    """main calls sort, which calls itself from a left and a right site."""

    MAIN, SORT = 1, 2
    FROM_MAIN, LEFT, RIGHT = 1, 2, 3

    def __init__(self):
        finder = SimpleNamespace(
            links=SimpleNamespace(version=0), key=lambda each: each.turns, frames=self._frames
        )
        tree = SimpleNamespace(paths=CallTree(), first_paths={})
        self.stacks = SampledStacks(finder, SimpleNamespace(calls=[0, 1, 1, 1]), None, tree)

    def _frames(self, sample):
        sorts = (
            Frame(self.SORT, self.SORT, self.SORT, edge, False) for edge in (*sample.turns, self.FROM_MAIN)
        )
        return *sorts, Frame(self.MAIN, self.MAIN, self.MAIN, 0, False)

    def number(self, *turns):
        sample = SimpleNamespace(turns=turns, root=0, cpu_ns=1, in_probe=0, wait_ns=0, is_long=0, ready_ns=0)
        return self.stacks.add([sample])[0][0]


def test_recursion_through_two_call_sites_makes_few_stacks():
    sort = SortStacks()
    number, left, right = sort.number, sort.LEFT, sort.RIGHT
    numbers = {number(*turns) for depth in range(9) for turns in product((left, right), repeat=depth)}
    assert numbers == {number(), number(left), number(right), number(left, right)}
    assert len(numbers) == len(sort.stacks) == 4


def test_past_the_limit_a_known_stack_stays_whole_and_a_new_one_keeps_its_function(monkeypatch):
    monkeypatch.setattr("instrumenter.recorder.sharing.stacks._MOST_FRAMES", 2)
    sort = SortStacks()
    known = sort.number(sort.LEFT)
    assert sort.number(sort.LEFT, sort.LEFT) == known
    cut = sort.number(sort.RIGHT)
    assert cut == sort.number(sort.RIGHT, sort.LEFT) != known
    assert sort.stacks.stack(cut).function_id == sort.SORT


def test_sleep_that_was_missed_goes_to_brief_waits_and_not_to_a_long_one():
    """One timer of 450 ms, over a loop, a brief wait and a long one. 40 ms of sleep were not seen."""

    def times(*milliseconds):
        return np.array(milliseconds) * 1e6

    nothing, ones, flags = times(0, 0, 0, 0), np.ones(4, np.int64), np.zeros(4, bool)
    sampled = SampledTimes._make([nothing] * len(SampledTimes._fields))._replace(
        cpu=times(300, 0, 0, 0), wait=times(0, 10, 100, 0), brief_wait=times(0, 10, 0, 0)
    )
    parts = Parts(ones, ones, ones, ones, ones, sampled, times(0, 0, 0, 450), flags, flags)
    shares = share_out(parts, Account(300e6, 150e6, 0, 0, 0, 1e6), 0)
    assert shares.asleep == approx(times(0, 50, 100, 0))
