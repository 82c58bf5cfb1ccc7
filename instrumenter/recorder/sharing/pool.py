"""Carries samples from the sampler to the probed threads that they belong to."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import NamedTuple

from instrumenter.sampler.samples import Batch, MeanPeriod, Sample, SampledThread


class Seat(NamedTuple):
    """A thread's block, with the ids that the sampler knows that thread by."""

    id: int  # in the profile
    pid: int
    tid: int
    is_shared: bool  # it has served several threads, which came and went unseen


class SamplePool:
    def __init__(self, rate: int) -> None:
        self.is_blind = False  # no samples can be had
        self.stops_threads = False
        self.period = MeanPeriod(rate)
        self.live_threads: Callable[[], list[SampledThread]] = list  # asks the sampler
        self._undealt: dict[SampledThread, list[Sample]] = {}
        self._ended: list[SampledThread] = []  # in the latest batch
        self.passed_through: list[SampledThread] = []  # the shared blocks, since the last flush
        self._dealt: defaultdict[int, list[Sample]] = defaultdict(list)

    def put(self, batch: Batch) -> None:
        """What nobody has taken of the batch before is of threads that run no hooked code."""
        self._undealt, self._ended = {}, batch.ended
        self._dealt.clear()
        for sample in batch.samples:
            self._undealt.setdefault(sample.thread, []).append(sample)
        self.period.add(batch)

    def deal(self, seats: Sequence[Seat]) -> None:
        """Nobody knows which of the shared blocks an ended thread had, so they take its kind in turn."""
        by_ids = {(seat.pid, seat.tid): seat for seat in seats}
        own = {(seat.pid, seat.tid) for seat in seats if not seat.is_shared}
        self.passed_through += (each for each in self._ended if (each.pid, each.tid) not in own)
        self._ended = []
        shared = cycle([seat for seat in seats if seat.is_shared])
        for thread in list(self._undealt):
            if seat := by_ids.get((thread.pid, thread.tid)) or (next(shared, None) if thread.ended else None):
                self._dealt[seat.id] += self._undealt.pop(thread)

    def forget_before(self, instant: int) -> None:
        self.passed_through = [each for each in self.passed_through if each.began_ns + each.wall_ns > instant]

    def take(self, id: int) -> list[Sample]:
        return self._dealt.pop(id, [])
