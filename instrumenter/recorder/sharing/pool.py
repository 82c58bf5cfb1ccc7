"""Carries samples from the sampler to the probed threads that they belong to."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Sequence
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
        self.guessed_ns = 0  # the CPU time of the ended threads that had no sample, and no timer
        self.period = MeanPeriod(rate)
        self.live_threads: Callable[[], list[SampledThread]] = list  # asks the sampler
        self._undealt: dict[SampledThread, list[Sample]] = {}
        self._dealt: defaultdict[int, list[Sample]] = defaultdict(list)
        # The seats that threads have left, by their tids. Their last samples may come a batch later.
        self._left: ChainMap[int, int] = ChainMap()

    def put(self, batch: Batch) -> None:
        """What nobody has taken of the batch before is of threads that run no hooked code."""
        self._undealt, self._left = {}, ChainMap({}, *self._left.maps[:2])
        self._dealt.clear()
        for sample in batch.samples:
            self._undealt.setdefault(sample.thread, []).append(sample)
        self.period.add(batch)

    def note_tenants(self, id: int, tids: Iterable[int]) -> None:
        self._left.update(dict.fromkeys(tids, id))

    def deal(self, seats: Sequence[Seat]) -> None:
        """The shared blocks take turns for an ended thread whose id the agent knew otherwise, as in a
        container."""
        by_ids = {(seat.pid, seat.tid): seat.id for seat in seats}
        shared = cycle([seat.id for seat in seats if seat.is_shared])
        for thread in list(self._undealt):
            id = by_ids.get((thread.pid, thread.tid)) or self._left.get(thread.tid)
            if id := id or (next(shared, None) if thread.ended else None):
                self._dealt[id] += self._undealt.pop(thread)

    def take(self, id: int) -> list[Sample]:
        return self._dealt.pop(id, [])
