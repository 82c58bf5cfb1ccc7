"""Passes the profiler's signals on to the program, except those that it has had already."""

import os
import shutil
import signal
from contextlib import suppress

from instrumenter.hosts.linux import procfs


class _Bystander:
    """An idle process in our group, with its signals blocked. It ends with us, since its input does."""

    def __init__(self) -> None:
        reading, self._writing = os.pipe()
        try:
            self._pid = os.posix_spawnp(
                shutil.which("cat", path=os.defpath) or "cat",
                ["cat"],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, reading, 0)],
                setsigmask=signal.valid_signals(),
            )
        finally:
            os.close(reading)

    def dismiss(self) -> int:
        """Returns the mask of the signals that it was sent."""
        pending = int(procfs.status(self._pid)["ShdPnd"], 16)
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._writing)
        return pending


class SignalRelay:
    """A signal does not tell whether it was for us alone or, like Ctrl-C, for the group. A bystander does."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._bystander = _Bystander()
        self._for_group = 0

    def pass_on(self, number: int) -> None:
        earlier, self._bystander = self._bystander, _Bystander()
        self._for_group |= earlier.dismiss()
        bit = 1 << number - 1
        with suppress(ProcessLookupError):  # the program has ended
            if not self._for_group & bit or os.getpgid(self._pid) != os.getpgrp():
                os.kill(self._pid, number)
        self._for_group &= ~bit

    def close(self) -> None:
        self._bystander.dismiss()
