"""Keeps an interrupt out of the steps that would harm a program, or a profile, if they were left half done.

recorder/signals.py decides when to interrupt. Only the main thread is ever interrupted.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class Interrupted(KeyboardInterrupt):
    """A signal has told the profiler to drop what it is doing."""


class _ThreadState(threading.local):
    is_deferring = False
    is_pending = False


_state = _ThreadState()


def interrupt() -> None:
    """For a signal's handler. Raises Interrupted now, or at the end of the step that defers it."""
    _state.is_pending = True
    _deliver()


def deferring_interrupts() -> AbstractContextManager[None]:
    """Every wait within must have a deadline."""
    return _deferring(True)


def allowing_interrupts() -> AbstractContextManager[None]:
    """For a long and harmless part of a step that defers them."""
    return _deferring(False)


@contextmanager
def _deferring(is_deferring: bool) -> Iterator[None]:
    earlier, _state.is_deferring = _state.is_deferring, is_deferring
    try:
        _deliver()
        yield
    finally:
        _state.is_deferring = earlier
        _deliver()


def _deliver() -> None:
    if _state.is_pending and not _state.is_deferring:
        _state.is_pending = False
        raise Interrupted
