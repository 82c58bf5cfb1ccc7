"""Drives the system's source of samples in a thread of its own.

Reading symbols and writing the profile can take seconds, and what a program does meanwhile must be seen too.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.waiting import punctual_timeout
from instrumenter.log import step
from instrumenter.places.binaries import Binary
from instrumenter.sampler.samples import Batch, SampledThread, SampleSource, joined
from instrumenter.unwinding.unwinder import Translate

Result = TypeVar("Result")

# After each system call the sampling thread waits this long for the interpreter; the default is 5 ms.
# On Windows, a millisecond or more would become a tick of the scheduler.
_SWITCH_INTERVAL_S = 0.0001
# Reading a process's memory or files can block for ever, as on a page that it never supplies.
_PATIENCE_S, _PATIENCE_AT_START_S = 10, 60
# Waits are counted in steps, so that time in which the whole profiler was suspended does not count.
_STEP_S = 0.1
_STUCK = (
    "a read of the program's memory or files did not return. Look for a file system that hangs, or for "
    "memory that the program fills on demand (userfaultfd)."
)


def _open_source(pid: int, rate: int, children: bool, translate: Translate | None) -> SampleSource:
    if sys.platform == "win32":
        from instrumenter.sampler.windows.source import WindowsSource

        return WindowsSource(pid, rate, children=children, translate=translate)
    from instrumenter.sampler.linux.source import LinuxSource

    return LinuxSource(pid, rate, children=children, translate=translate)


class Sampler:
    """Only its thread touches the source, since Linux ties a traced thread to the one that stopped it.

    No method waits long for that thread. While it is stuck, there are no new samples.
    """

    def __init__(self, pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> None:
        """`translate` is for a program with probes. It is sampled faster at first, is stopped only where that
        is harmless, and is not followed past an exec."""
        self._source = _open_source(pid, rate, children, translate)
        self._requests: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._overdue: Future[Any] | None = None  # the last request, if it was not answered in time
        self._batches: deque[Batch] = deque()
        self._pid = pid
        self._failure: Exception | None = None
        self._until = 0.0  # the thread polls the source up to this instant
        self._stopped_at = 0
        self._is_stopping = False
        self._is_closed = False
        self._usual_interval = sys.getswitchinterval()
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self) -> Path:
        """The program may be held meanwhile. Returns its executable."""
        with step("start sampling process %d", self._pid):
            self._ask(self._source.start, _PATIENCE_AT_START_S)
        if self._overdue:
            raise InstrumenterError(f"cannot sample process {self._pid}: {_STUCK}")
        return self._source.program

    def run(self, seconds: float | None = None) -> None:
        """Once the program is no longer held. It samples until `stop`, or for this long."""
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self._until = float("inf") if seconds is None else time.perf_counter() + seconds
        self._ask(lambda: None)

    def set_paused(self, is_paused: bool) -> None:
        self._ask(lambda: self._source.set_paused(is_paused))

    def take(self) -> Batch:
        if self._failure:
            raise self._failure
        self._ask(lambda: self._batches.append(self._source.take()))
        batch = joined([self._batches.popleft() for _ in range(len(self._batches))])
        if self._overdue and self._is_stopping:
            batch.notices.append(f"The last samples are missing, because {_STUCK}")
        return batch

    @property
    def has_backlog(self) -> bool:
        return self._source.has_backlog

    def threads(self) -> list[SampledThread]:
        return self._ask(self._source.threads) or []

    def binaries(self) -> list[Binary | None]:
        return self._ask(self._source.binaries) or [None]

    @property
    def stops_threads(self) -> bool:
        return self._source.stops_threads

    def obstacle(self) -> str | None:
        return self._ask(self._source.obstacle) or (_STUCK if self._overdue else None)

    def has_ended(self) -> bool:
        return bool(self._ask(lambda: self._source.ended))

    def stop(self) -> int:
        """Returns the instant at which sampling ended. One more `take` gives the rest."""
        self._is_stopping, asked_at = True, time.perf_counter_ns()
        self._ask(self._stop)
        return self._stopped_at or asked_at

    def close(self) -> None:
        if not self._is_closed:
            self._ask(self._close)
            sys.setswitchinterval(self._usual_interval)

    def _ask(self, request: Callable[[], Result], patience_s: float = _PATIENCE_S) -> Result | None:
        """None if the thread is stuck. It does what was asked if it ever gets free."""
        answer: Future[Result] = Future()
        is_stuck = self._overdue and not self._overdue.done()
        self._requests.put((request, answer))
        for _ in range(0 if is_stuck else round(patience_s / _STEP_S)):
            if wait([answer], _STEP_S).done:
                self._overdue = None
                return answer.result()
        self._overdue = answer
        return None

    def _serve(self) -> None:
        while not self._is_closed:
            with suppress(Empty):  # no request came before the next poll was due
                request, answer = self._requests.get(timeout=self._poll())
                try:
                    answer.set_result(request())
                except Exception as error:
                    answer.set_exception(error)

    def _poll(self) -> float | None:
        """Returns how long to wait for a request before the next poll, if there is to be one."""
        if not self._until or self._stopped_at or self._failure:
            return None
        try:
            pause = self._source.poll()
            if (left := self._until - time.perf_counter()) > 0:
                return punctual_timeout(min(pause, left))
            self._stop()
        except Exception as error:
            self._failure = error
        return None

    def _stop(self) -> None:
        self._source.stop()
        self._stopped_at = self._stopped_at or time.perf_counter_ns()

    def _close(self) -> None:
        self._is_closed = True
        self._source.close()
