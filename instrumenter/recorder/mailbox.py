"""A thread of the program waits here when it has loaded or unloaded a library, and makes calls for us."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from instrumenter.agent.layout import CONSTANTS
from instrumenter.recorder.arena import Fields

_IDLE, _WAITING, _CALL, _DONE = (CONSTANTS[f"MAIL_{state}"] for state in ("IDLE", "WAITING", "CALL", "DONE"))
_ANSWER_WITHIN_S = 10


class Mailbox:
    def __init__(self, shared: Fields) -> None:
        self._shared = shared

    @property
    def has_visitor(self) -> bool:
        return self._shared["mailbox"] == _WAITING

    def free_if_deserted(self, is_running: Callable[[int, int], bool]) -> None:
        """A visitor that was killed never leaves, and the next would wait for ever."""
        shared = self._shared
        if shared["mailbox"] == _DONE:
            owner, pid = shared["mail_owner"], shared["mail_pid"]
            if owner and not is_running(pid, owner) and owner == shared["mail_owner"]:
                shared["mailbox"] = _IDLE
                shared["mail_owner"] = 0

    @contextmanager
    def visit(self) -> Iterator[int]:
        """Gives the visitor's process id, and lets it go afterwards."""
        try:
            yield self._shared["mail_pid"]
        finally:
            self._shared["mailbox"] = _DONE

    def call(self, address: int, *arguments: int) -> int:
        shared = self._shared
        shared.array("mail_arguments", len(arguments))[:] = np.array(
            [each % 2**64 for each in arguments], np.uint64
        )
        shared["mail_function"] = address
        shared["mailbox"] = _CALL
        deadline = time.monotonic() + _ANSWER_WITHIN_S
        while shared["mailbox"] == _CALL and time.monotonic() < deadline:
            time.sleep(0.0001)
        if shared["mailbox"] != _WAITING:
            raise ProcessLookupError("the process no longer answers")
        return shared["mail_result"] % 2**64
