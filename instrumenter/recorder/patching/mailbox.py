"""A thread of the program waits here when it has loaded or unloaded a library, and makes calls for us."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from instrumenter.agent.layout import CONSTANTS
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.waiting import Stopwatch, wait_until
from instrumenter.recorder.arena import Fields, impossible

_IDLE, _WAITING, _CALL, _DONE = (CONSTANTS[f"MAIL_{state}"] for state in ("IDLE", "WAITING", "CALL", "DONE"))
_POLL_S, _USUAL_ANSWER_S, _ANSWER_WITHIN_S = 0.0001, 0.05, 10
_SPEAKS_WITHIN_S = 3


class Mailbox:
    def __init__(self, shared: Fields, is_running: Callable[[int, int], bool]) -> None:
        """`is_running` takes the ids of a process and a thread, as the agent knows them."""
        self._shared, self._is_running = shared, is_running
        self._silent_owner, self._silence = 0, Stopwatch()

    @property
    def has_visitor(self) -> bool:
        return self._shared["mailbox"] == _WAITING

    def _has_ended(self, owner: int) -> bool:
        return not self._is_running(self._shared["mail_pid"], owner)

    def free_if_deserted(self) -> None:
        """A visitor that was killed never leaves, and the next would wait for ever. Between visits only."""
        shared = self._shared
        state, owner = shared["mailbox"], shared["mail_owner"]
        if state not in (_IDLE, _WAITING, _DONE) or not 0 <= owner < 2**32:
            raise impossible("messages")
        # A thread that has taken the mailbox posts its message at once. If it does not, it was killed.
        if state != _IDLE or owner != self._silent_owner:
            self._silent_owner, self._silence = owner, Stopwatch()
        is_mute = self._silence.seconds() > _SPEAKS_WITHIN_S
        if (
            owner
            and (is_mute or (state == _DONE and self._has_ended(owner)))
            and owner == shared["mail_owner"]
        ):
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
        owner = shared["mail_owner"]
        if not wait_until(lambda: shared["mailbox"] != _CALL, _USUAL_ANSWER_S, _POLL_S):
            wait_until(lambda: shared["mailbox"] != _CALL or self._has_ended(owner), _ANSWER_WITHIN_S)
        if shared["mailbox"] != _WAITING:
            if self._has_ended(owner):
                raise ProcessLookupError("the process has ended")
            raise InstrumenterError("the thread that loads it does not answer.")
        return shared["mail_result"] % 2**64
