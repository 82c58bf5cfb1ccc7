"""Shares out the time that a thread was asleep among the waits that it was seen in.

The scheduler gives the sum: the time in which the thread neither ran nor was ready to run. That is exact
while it is asleep, and too high otherwise, since the scheduler's account then lags.
"""

from instrumenter.sampler.samples import Cause, Sample

VISIT_INTERVAL_NS = 4_000_000  # the kernel's usual tick, by which a running thread's CPU time moves on
# A wait that is seen once stands for others as short that were missed, for no more than this many visits.
# One that is seen twice could not have been missed, and stands for itself alone.
_MOST_VISITS_MISSED = 4
_VISITS_TO_SETTLE = 4


class Waits:
    def __init__(self, asleep_ns: int, now_ns: int) -> None:
        self.current: Sample | None = None
        self.unrecorded_ns = 0  # of the current wait
        self.taken_ns = 0
        self.new_sleeps = 0  # that it has begun since the last visit, seen or not
        self._shared_ns = asleep_ns
        self.visited_ns = now_ns
        self._ran_at_ns = now_ns  # at its latest tick, or at the first since it was seen waiting
        self._sightings = 0  # of the current wait
        self._borrowed_ns = 0  # what the first gave it on behalf of missed ones
        self._missed_ns = 0  # what the latest wait has left unshared, as being that of earlier ones
        self._written_off = False
        self._was_waiting = False  # at the last visit, or just before it
        self._finished: list[Sample] = []
        # A wait that ended while we were not looking, and the most that may still be due to it.
        self._overdue: Sample | None = None
        self._visits_since = 0

    def note_tick(self, time_ns: int) -> None:
        if not self.current or self._ran_at_ns <= self.visited_ns:
            self._ran_at_ns = time_ns

    def visit(self, asleep_ns: int, now_ns: int) -> None:
        interval, self.visited_ns = now_ns - self.visited_ns, now_ns
        if self._overdue:
            self._visits_since += 1
            # If it has gone from one wait to another unseen, neither has the better claim.
            self._limit_overdue(asleep_ns, claims=2 if self.new_sleeps and self._visits_since == 1 else 1)
            if self.current or self._visits_since == _VISITS_TO_SETTLE:
                self.settle()
        if self.current:
            self._add_to_current(self.current, max(0, asleep_ns - self._shared_ns), interval)
        self._was_waiting, self.new_sleeps = bool(self.current or self.new_sleeps), 0

    def _limit_overdue(self, asleep_ns: int, claims: int) -> None:
        if self._overdue:
            due_ns = (asleep_ns - self._shared_ns - self._missed_ns) // claims
            self._overdue = self._lasting(self._overdue, min(self._overdue.wait_ns, due_ns))

    @staticmethod
    def _lasting(wait: Sample, wait_ns: int) -> Sample:
        """With the same beginning."""
        return wait._replace(wait_ns=wait_ns, at_ns=wait.at_ns - wait.wait_ns + wait_ns)

    def explain(self, cause: Cause) -> None:
        """For the current wait, from now on. A lock may pass from one holder to the next. The first that
        is seen gives way to the second, since its stack may be from before it took the lock."""
        assert self.current and self.current.cause and cause.holder
        before = self.current.cause.holder
        if before and before.sites != cause.holder.sites and self._sightings > 2:
            self._record()
        self.current = self.current._replace(cause=cause)

    def _add_to_current(self, current: Sample, unshared_ns: int, interval: int) -> None:
        if self._sightings:
            given_ns = used_ns = min(unshared_ns, interval) - self._borrowed_ns
            self._borrowed_ns, self.current = 0, current._replace(is_long=True)
        else:
            least_ns = min(interval, VISIT_INTERVAL_NS) if self._written_off else 0
            given_ns, used_ns = max(least_ns, min(unshared_ns, _MOST_VISITS_MISSED * interval)), unshared_ns
            own_ns = max(0, min(interval, self.visited_ns - self._ran_at_ns))
            # Without a tick, nothing tells when the other waits gave way to this one.
            if (self._was_waiting or self.new_sleeps > 1) and own_ns == interval:
                own_ns //= 2
            self._borrowed_ns = given_ns - min(given_ns, unshared_ns, own_ns)
            if self.new_sleeps <= 1 and given_ns - self._borrowed_ns >= 2 * VISIT_INTERVAL_NS:
                self.current = current._replace(is_long=True)  # only a late visit kept it from two sightings
        self.unrecorded_ns += given_ns
        self._shared_ns += used_ns
        self._missed_ns = unshared_ns - used_ns
        self._sightings, self._written_off = self._sightings + 1, False

    def end_current(self, asleep_ns: int, now_ns: int) -> None:
        self._sightings = 0
        if self.current is None:
            return
        # A thread that has woken but found no free CPU looked as if it still waited.
        excess_ns = max(0, min(self.unrecorded_ns, self._shared_ns - asleep_ns))
        self.unrecorded_ns -= excess_ns
        self._shared_ns -= excess_ns
        self._record()
        if self.current.is_long or now_ns - self.visited_ns > 3 * VISIT_INTERVAL_NS:
            woke_ns = self._ran_at_ns if self._ran_at_ns > self.visited_ns else now_ns  # at the latest
            self._overdue = self.current._replace(wait_ns=woke_ns - self.visited_ns, at_ns=woke_ns)
            self._visits_since = 0
        self.current = None

    def write_off(self, asleep_ns: int) -> int:
        """Our stop cannot be told from missed waits. The next wait that is seen stands for those.

        Returns the time that is written off.
        """
        self._limit_overdue(asleep_ns, claims=1)
        self.settle()
        unshared_ns = max(0, asleep_ns - self._shared_ns)
        self._shared_ns, self._written_off = asleep_ns, True
        return unshared_ns

    def take(self, with_current: bool) -> list[Sample]:
        if with_current and self._sightings != 1:  # the second may take something back
            self._record()
        finished, self._finished = self._finished, []
        self.taken_ns += sum(sample.wait_ns for sample in finished)
        return finished

    def _record(self) -> None:
        if self.current and self.unrecorded_ns:
            self._finished.append(self.current._replace(wait_ns=self.unrecorded_ns, at_ns=self.visited_ns))
        self.unrecorded_ns = 0

    def settle(self) -> None:
        """Gives the wait that has ended what is due to it, as far as is known."""
        if self._overdue and self._visits_since and self._overdue.wait_ns > 0:
            self._shared_ns += self._overdue.wait_ns
            self._finished.append(self._overdue)
        self._overdue = None
