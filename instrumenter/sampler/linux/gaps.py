"""Sums the threads' time that is in no function, and says why."""

from instrumenter.sampler.linux.tasks import Task
from instrumenter.sampler.samples import unsampled_notices

_SECOND = 1_000_000_000
_FEW_THREADS = 5


class Gaps:
    def __init__(self) -> None:
        self._wall_ns = self._cpu_ns = self._queued_ns = self._unsampled_ns = self._unseen_ns = 0
        self._inherited = self._unmeasured = 0

    def add(self, task: Task) -> None:
        """It has ended, and its samples have been taken."""
        thread = task.thread
        self._wall_ns += thread.wall_ns
        self._cpu_ns += thread.cpu_ns
        self._queued_ns += thread.ready_ns
        self._unsampled_ns += thread.cpu_ns - task.sampled_ns + task.skipped_ns
        self._unseen_ns += thread.wall_ns - thread.cpu_ns - thread.ready_ns - task.waits.taken_ns
        if task.is_inherited and not task.outlived_sampling:
            self._inherited += 1
            self._unmeasured += task.has_vanished or not task.counted_ns

    def notices(self, obstacle: str | None) -> list[str]:
        """`obstacle` is why running threads could not be sampled, if so."""
        reason = "threads ended before their next sample. A higher --rate sees more of short threads."
        notices = unsampled_notices(self._unsampled_ns, self._cpu_ns, obstacle or reason)
        if self._queued_ns > max(_SECOND // 10, self._cpu_ns // 4):
            notices.append(
                f"In the whole run, threads spent {self._queued_ns / _SECOND:.1f} s ready to run with no "
                "CPU free. That time is in no function."
            )
        if self._unseen_ns > max(_SECOND // 20, self._wall_ns // 3):
            notices.append(
                f"{self._unseen_ns / _SECOND:.2f} s of waiting is in no function, because those waits were "
                "over before the profiler saw them. A longer run, or a free CPU, shows more."
            )
        if self._unmeasured > max(_FEW_THREADS, self._inherited // 100):
            notices.append(
                f"The ends of {self._unmeasured:,} threads were missed, so their times stop where they were "
                "last seen. Leave the profiler a free CPU, and raise `ulimit -l` if it is low."
            )
        return notices
