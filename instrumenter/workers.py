"""Spreads a long computation over the processors, in forked copies of the profiler.

A copy has all that the profiler has read so far, so only tasks and results are sent. Whatever a copy fails to
do, for any reason, is done here instead, and so fails as it would without copies. Windows cannot fork.
"""

import functools
import gc
import os
import signal
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar

from instrumenter import progress
from instrumenter.interrupts import deferring_interrupts
from instrumenter.log import ignoring, log
from instrumenter.named_files import rights

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Subject = TypeVar("Subject")
Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_WORKERS = 16
_PR_SET_PDEATHSIG = 1


@dataclass(eq=False)
class _Worker:
    pid: int
    connection: "Connection"
    topics: set[Hashable] = field(default_factory=set)  # of the tasks that it has had


def usable_processors() -> int:
    """Another user's files are opened by threads, which a copy does not have."""
    if sys.platform == "linux" and not rights().other_users:
        return min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    return 1


class Workers(Generic[Subject]):
    """Functions are called with the subject, and must be ones that pickle can name."""

    def __init__(self, subject: Subject, most: int) -> None:
        """With fewer than two, all is done in this process."""
        self._subject, self._most = subject, most
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        self._was_collecting = gc.isenabled()
        gc.disable()  # `_perform` looks at the new objects after each task, and at no others
        count = min(self._most, usable_processors())
        try:
            with ignoring(OSError, doing="starting a worker"):
                while 1 < count > len(self._workers):
                    self._fork()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with deferring_interrupts():
            while self._workers:
                self._dismiss(self._workers[-1])
        if self._was_collecting:
            gc.enable()

    def tell(self, change: Callable[[Subject, Task], None], news: Task) -> None:
        """Changes the subject here and in every copy."""
        told = [worker for worker in list(self._workers) if self._send(worker, change, news)]
        change(self._subject, news)
        for worker in told:
            self._receive(worker)

    def map(
        self,
        work: Callable[[Subject, Task], Result],
        tasks: Sequence[Task],
        topic: Callable[[Task], Hashable] = lambda _: None,
    ) -> Iterator[tuple[Task, Result]]:
        """In any order. A copy prefers the tasks on a topic that it has had before."""
        from multiprocessing.connection import wait

        pending, failed = {number: topic(task) for number, task in enumerate(tasks)}, []
        busy: dict[Any, tuple[_Worker, int]] = {}

        def employ(worker: _Worker) -> None:
            if pending:
                number = next((at for at, each in pending.items() if each in worker.topics), min(pending))
                if self._send(worker, work, tasks[number]):
                    worker.topics.add(pending.pop(number))
                    busy[worker.connection] = worker, number

        for worker in list(self._workers):
            employ(worker)
        while busy:
            worker, number = busy.pop(wait(busy)[0])
            if answer := self._receive(worker):
                employ(worker)
                yield tasks[number], answer[0]
            else:
                failed.append(number)
        for number in (*failed, *pending):
            yield tasks[number], self._perform(work, tasks[number])

    def _perform(self, work: Callable[[Subject, Task], Result], task: Task) -> Result:
        result = work(self._subject, task)
        gc.collect(0)
        return result

    def _send(self, worker: _Worker, *request: object) -> bool:
        with ignoring(OSError, doing="giving a worker its task"):
            worker.connection.send(request)
            return True
        self._dismiss(worker)
        return False

    def _receive(self, worker: _Worker) -> tuple[Any] | None:
        with ignoring(OSError, EOFError, doing="waiting for a worker"):
            return (worker.connection.recv(),)
        self._dismiss(worker)
        return None

    def _dismiss(self, worker: _Worker) -> None:
        assert sys.platform == "linux"
        self._workers.remove(worker)
        worker.connection.close()
        with suppress(ChildProcessError, ProcessLookupError):  # SIGCHLD may be ignored, and it is then gone
            os.kill(worker.pid, signal.SIGKILL)
            os.waitpid(worker.pid, 0)

    def _fork(self) -> None:
        """A copy keeps its signals blocked: what they mean is for the profiler to say."""
        from multiprocessing.connection import Pipe

        assert sys.platform == "linux"
        ours, theirs = Pipe()
        parent, usual = os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            with theirs:
                if not (pid := os.fork()):
                    self._serve(theirs, parent)
                self._workers.append(_Worker(pid, ours))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, usual)

    def _serve(self, connection: "Connection", parent: int) -> NoReturn:
        try:
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            gc.freeze()
            log.disabled = True
            progress.report_to(None)
            # Python 3.11 gives each such property a lock, which one of the profiler's threads may have held.
            unlocked = property(lambda _: nullcontext(), lambda _, lock: None)
            setattr(functools.cached_property, "lock", unlocked)  # noqa: B010
            while os.getppid() == parent:
                connection.send(self._perform(*connection.recv()))
        finally:
            os._exit(0)
