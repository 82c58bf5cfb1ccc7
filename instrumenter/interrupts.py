"""Keeps an interrupt out of the steps that would harm a program, or a profile, if they were left half done.

recorder/signals.py decides when to interrupt. Only the main thread is ever interrupted.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from instrumenter.errors import InstrumenterError


class Interrupted(KeyboardInterrupt):
    """A signal has told the profiler to drop what it is doing."""


class _Dropped(KeyboardInterrupt):
    """Like an interrupt, it passes the step's own handlers."""


class _ThreadState(threading.local):
    is_dispensable = False
    is_deferring = False
    is_pending = False


_state = _ThreadState()
in_dispensable_step = threading.Event()  # for other threads to see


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
def dispensable() -> Iterator[None]:
    """For a long step that changes nothing, and is of no use once the recording is over."""
    try:
        try:
            _state.is_dispensable = True
            in_dispensable_step.set()
            yield
        finally:
            _state.is_dispensable = False
    except _Dropped:
        raise InstrumenterError("the recording ended while it was being prepared.") from None
    finally:
        in_dispensable_step.clear()


def drop_dispensable_step() -> None:
    """For a signal's handler. The step, if there is one, fails with an InstrumenterError."""
    if _state.is_dispensable:
        _state.is_dispensable = False
        raise _Dropped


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
