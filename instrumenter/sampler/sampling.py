"""Drives the system's source of samples in a thread of its own.

Reading symbols and writing the profile can take seconds, and what a program does meanwhile must be seen too.
"""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from instrumenter.sampler.samples import Batch, SampleSource
from instrumenter.unwinding.unwinder import Translate

Result = TypeVar("Result")

# After each system call the sampling thread waits this long for the interpreter; the default is 5 ms.
_SWITCH_INTERVAL_S = 0.0001


def _open_source(pid: int, rate: int, children: bool, translate: Translate | None) -> SampleSource:
    if sys.platform == "win32":
        from instrumenter.sampler.windows.source import WindowsSource

        return WindowsSource(pid, rate, children=children, translate=translate)
    from instrumenter.sampler.linux.source import LinuxSource

    return LinuxSource(pid, rate, children=children, translate=translate)


class Sampler:
    """Only its thread touches the source, since Linux ties a traced thread to the one that stopped it."""

    def __init__(self, pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> None:
        """With `translate`, samples in probes are dropped, and a process is not followed past an exec."""
        self._source = _open_source(pid, rate, children, translate)
        self._requests: SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]]] = SimpleQueue()
        self._failure: Exception | None = None
        self._until = 0.0  # the thread polls the source up to this instant
        self._stopped_at = 0
        self._is_closed = False
        self._usual_interval = sys.getswitchinterval()
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self) -> Path:
        """The program may be held meanwhile. Returns its executable."""
        self._ask(self._source.start)
        return self._source.program

    def run(self, seconds: float | None = None) -> None:
        """Once the program is no longer held. It samples until `stop`, or for this long."""
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self._until = float("inf") if seconds is None else time.perf_counter() + seconds
        self._ask(lambda: None)

    def take(self) -> Batch:
        if self._failure:
            raise self._failure
        return self._ask(self._source.take)

    def has_ended(self) -> bool:
        return self._ask(lambda: self._source.ended)

    def stop(self) -> int:
        """Returns the instant at which sampling ended. One more `take` gives the rest."""
        self._ask(self._stop)
        return self._stopped_at

    def close(self) -> None:
        if not self._is_closed:
            self._ask(self._close)
            sys.setswitchinterval(self._usual_interval)

    def _ask(self, request: Callable[[], Result]) -> Result:
        answers: SimpleQueue[Result | Exception] = SimpleQueue()
        self._requests.put((request, answers))
        if isinstance(answer := answers.get(), Exception):
            raise answer
        return answer

    def _serve(self) -> None:
        while not self._is_closed:
            with suppress(Empty):
                request, answers = self._requests.get(timeout=self._poll())
                try:
                    answers.put(request())
                except Exception as error:
                    answers.put(error)

    def _poll(self) -> float | None:
        """Returns the seconds until there is more to do, if ever."""
        if not self._until or self._stopped_at or self._failure:
            return None
        try:
            pause = self._source.poll()
            if (left := self._until - time.perf_counter()) > 0:
                return min(pause, left)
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
