"""While the program runs, signals are its business, and the profiler stays to record how it ends."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGUSR1", "SIGUSR2")
# A service manager signals each process in turn. Within this time it has reached the program too.
_GRACE_S = 0.1


class Signals:
    def __init__(self) -> None:
        self._received: dict[int, float] = {}
        self.any_received = False

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received.setdefault(number, time.monotonic())
        self.any_received = True

    def overdue(self) -> list[int]:
        """The signals that the program may not have had, each once."""
        numbers = [
            number for number, since in list(self._received.items()) if time.monotonic() - since > _GRACE_S
        ]
        for number in numbers:
            del self._received[number]
        return numbers


@contextmanager
def noting_signals() -> Iterator[Signals]:
    signals, earlier = Signals(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier[number] = signal.signal(number, signals._note)
    try:
        yield signals
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
