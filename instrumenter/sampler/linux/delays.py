"""Finds when a thread that wanted to run was kept from it, by other threads or by a virtual machine's host.

The scheduler counts the first kind as ready, and the second as nothing, so that it would pass for sleep. But
from one sleep to the next, a thread is delayed for all the time in which it does not run.
"""

import time
from dataclasses import dataclass

from instrumenter.sampler.linux.usage import Usage
from instrumenter.sampler.samples import Sample, SampledThread

_COARSE_CLOCK = 6  # CLOCK_MONOTONIC_COARSE, which moves with the scheduler's tick
MOST_LAG_NS = round(time.clock_getres(_COARSE_CLOCK) * 1e9)  # of a running thread's CPU time


@dataclass
class _Stretch:
    """A time in which the thread has not gone to sleep."""

    sleeps: int
    queued_ns: int  # at its start
    explained_ns: int  # of `Delays._off_cpu_ns`: what came before the stretch, and its delays so far
    delayed_ns: int = 0


class Delays:
    """`sleeps` is how often the thread has gone to sleep, other than in our stops."""

    def __init__(self, thread: SampledThread) -> None:
        self._thread = thread
        self._stretch: _Stretch | None = None
        self._asleep: tuple[int, Usage] | None = None  # the sleeps and the usage, in its current wait
        self._ran_at_ns = 0
        self._stolen_ns = 0  # in the stretches that have ended
        self._samples: list[Sample] = []  # since the last visit, or else those before it
        self._are_fresh = False

    def note_tick(self, time_ns: int) -> None:
        if self._asleep and time_ns > self._ran_at_ns:
            self._begin(*self._asleep, time_ns)
        self._ran_at_ns = max(self._ran_at_ns, time_ns)

    def note_sample(self, sample: Sample) -> None:
        if not self._are_fresh:
            self._samples, self._are_fresh = [], True
        self._samples.append(sample)

    def awake(self, sleeps: int, usage: Usage, since_ns: int) -> list[Sample]:
        """The figures were read since that instant. Returns the latest delay, with the stacks of its time."""
        now_ns = time.monotonic_ns()
        if self._stretch is None or self._stretch.sleeps != sleeps:
            self._end(usage)
            self._begin(sleeps, usage, now_ns)
            return []
        # The lag can only make it look higher, so the least is the nearest to the truth.
        self._stretch.explained_ns = min(self._stretch.explained_ns, self._off_cpu_ns(usage, now_ns))
        return self._explain(self._stretch, self._off_cpu_ns(usage, since_ns) - MOST_LAG_NS)

    def asleep(self, sleeps: int, usage: Usage, now_ns: int) -> list[Sample]:
        """If this is the sleep that has ended the stretch, the thread was awake until its last tick."""
        found = []
        if self._stretch and self._stretch.sleeps + 1 == sleeps:
            found = self._explain(self._stretch, self._off_cpu_ns(usage, self._ran_at_ns))
        self._end(usage)
        self._asleep, self._ran_at_ns = (sleeps, usage), now_ns
        return found

    def stolen_ns(self, usage: Usage) -> int:
        """The delays so far that the scheduler has not counted."""
        if (stretch := self._stretch) is None:
            return self._stolen_ns
        return self._stolen_ns + max(0, stretch.delayed_ns - (usage.queued_ns - stretch.queued_ns))

    def _off_cpu_ns(self, usage: Usage, time_ns: int) -> int:
        """Counts from no particular instant, and leaves out our stops."""
        return time_ns - usage.run_ns - self._thread.held_ns

    def _begin(self, sleeps: int, usage: Usage, time_ns: int) -> None:
        self._stretch, self._asleep = (
            _Stretch(sleeps, usage.queued_ns, self._off_cpu_ns(usage, time_ns)),
            None,
        )

    def _end(self, usage: Usage) -> None:
        self._stolen_ns, self._stretch, self._samples = self.stolen_ns(usage), None, []

    def _explain(self, stretch: _Stretch, off_cpu_ns: int) -> list[Sample]:
        delay_ns, self._are_fresh = off_cpu_ns - stretch.explained_ns, False
        if delay_ns <= 0:
            return []
        stretch.explained_ns += delay_ns
        stretch.delayed_ns += delay_ns
        return [each._replace(cpu_ns=0, ready_ns=delay_ns // len(self._samples)) for each in self._samples]
