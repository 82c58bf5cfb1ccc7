"""A Linux process that was already running."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.access import check_access
from instrumenter.hosts.linux.holding import holding
from instrumenter.hosts.linux.injection import Installation
from instrumenter.hosts.linux.process import LinuxProcess
from instrumenter.hosts.linux.watching import EndWatch, ending_of, thread_state
from instrumenter.hosts.model import (
    AttachedProgram,
    Call,
    Ending,
    Injection,
    LoadedImage,
    Process,
    ThreadState,
)
from instrumenter.rewriter.target import Probing
from instrumenter.symbols.loading import open_image

_EXIT_CODE_FIELD = 49  # in /proc/PID/stat, behind the name


class RunningProgram(AttachedProgram):
    def __init__(self, pid: int) -> None:
        check_access(pid)
        self.pid = pid
        self._end = EndWatch(pid)
        folder = Path(f"/proc/{pid}")
        self.argv = [
            os.fsdecode(word) for word in (folder / "cmdline").read_bytes().rstrip(b"\0").split(b"\0")
        ]
        self.directory = Path(os.readlink(folder / "cwd"))
        path = Path(os.readlink(folder / "exe").removesuffix(" (deleted)"))
        self.executable = next((image for image in self.images() if image.path == path), None) or LoadedImage(
            path, folder / "exe", 0, 0
        )
        self._word_size = open_image(self.executable.readable, path).word_size
        self._installation = Installation(pid, self._word_size)
        self._is_nested = len(procfs.status(pid).get("NSpid", "").split()) > 1
        self._own_ids: dict[int, int] = {}

    def view(self) -> AbstractContextManager[Process]:
        return closing(LinuxProcess(self.pid))

    def images(self) -> list[LoadedImage]:
        with self.view() as process:
            return process.images()

    def descendants(self) -> list[int]:
        return procfs.descendants(self.pid)

    def inject(self, probing: Probing) -> AbstractContextManager[Injection]:
        return self._installation.inject(probing)

    def release(self, patch: Callable[[Process], None]) -> None:
        if not self._installation.is_installed:
            with self.view() as process:
                return patch(process)
        with self.hold(self.pid) as process:
            patch(process)
            self._installation.add_detours(process)

    def hold(self, pid: int) -> AbstractContextManager[Process]:
        return holding(pid, self._word_size)

    def own_id(self, id: int) -> int:
        if self._is_nested and id not in self._own_ids:
            for pid in (self.pid, *self.descendants()):
                with suppress(OSError):
                    for tid in procfs.thread_ids(pid):
                        self._own_ids[int(procfs.status(tid)["NSpid"].split()[-1])] = tid
        return self._own_ids.get(id, id)

    def lent_process(self, pid: int, call: Call) -> AbstractContextManager[Process]:
        return self._installation.lent_process(pid, call)

    def thread_state(self, pid: int, tid: int) -> ThreadState | None:
        return thread_state(pid, tid)

    def wait(self, timeout: float) -> Ending | None:
        if (instant := self._end.wait(timeout)) is None:
            return None
        try:
            fields = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b") ")[2].split()
        except OSError:  # its parent has already collected the status
            return Ending(instant, "detached", None)
        return ending_of(instant, os.waitstatus_to_exitcode(int(fields[_EXIT_CODE_FIELD])))
