"""Traces the processes that have no agent, only to learn of the programs that they and their children start.

Each follower is a thread, which traces one process and all its descendants until none is left.
"""

import os
import signal
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.hosts.linux.procfs import executable_of
from instrumenter.hosts.linux.ptrace.handover import Sleeper, restart_untraced, seize_patiently
from instrumenter.hosts.linux.ptrace.users import may_use_ptrace, will_load_ptrace_user
from instrumenter.hosts.linux.watching import ending_of, process_news
from instrumenter.hosts.model import ProcessNews
from instrumenter.log import ignoring, log
from instrumenter.symbols.elf.image import ElfImage

_OPTIONS = 0x1E  # report each fork, vfork, clone and exec
_EVENT_FORK, _EVENT_VFORK, _EVENT_EXEC = 1, 2, 4
_CAP_SYS_PTRACE = 19
_OWN_TRACEES = ptrace.WAIT_ALL | 0x20000000  # and not those of the profiler's other threads
_STOP_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class Followers:
    def __init__(
        self, child: int, passes: Callable[[Path], bool], on_exec: Callable[[int, int], None]
    ) -> None:
        """`child` is our own, whose status must be left for us to collect.

        Followers call `passes` with each new program, and `on_exec` with its process and the instant.
        """
        self.arrivals: deque[Sleeper] = deque()  # at the start of a program that did not pass
        self.notices: deque[str] = deque()
        self.news: deque[ProcessNews] = deque()
        self._child, self._passes, self._on_exec = child, passes, on_exec
        self._threads: set[int] = set()
        self._descendants: set[int] = set()  # those that have not been seen to end, or to get an agent
        self._needs_ptrace: dict[tuple[int, ...], bool] = {}
        self._may_trace_all = bool(int(procfs.status(os.getpid())["CapEff"], 16) >> _CAP_SYS_PTRACE & 1)
        self._is_over, self._arriving = False, threading.Lock()
        # Unlike the main thread, it is gone as soon as the profiler is killed.
        self._dismissed = threading.Event()
        self._witness = threading.Thread(target=self._dismissed.wait, name="witness", daemon=True)
        self._witness.start()

    def follow_from_exec(self, pid: int) -> None:
        """For a process that the calling thread traces, and that is stopped at its first instruction."""
        self._start(partial(self._take_at_exec, Sleeper.briefly(pid)))

    def follow_on(self, pid: int) -> None:
        """For one that the calling thread traces, and that turns out to need no agent."""
        if self._must_be_free(pid):
            ptrace.detach(pid)
        else:
            self._start(partial(self._take_and_resume, Sleeper.briefly(pid)))

    def follow_running(self, tid: int) -> None:
        """For a thread that is about to exec."""
        if int(procfs.status(tid)["TracerPid"]) not in self._threads:
            self._start(partial(seize_patiently, tid, _OPTIONS))

    def leave_to_agent(self, pid: int) -> None:
        self._descendants.discard(pid)

    def finish(self) -> None:
        """Whatever runs on is let go: at once if it waits for us, and else at its next stop."""
        with self._arriving:
            self._is_over = True
        if not procfs.is_alive(self._child) and any(map(procfs.is_alive, self._descendants.copy())):
            self.notices.append(
                "The command left processes running, and any program that those start is not profiled. "
                "In a script, `wait` waits for them."
            )
        self._descendants.clear()
        while self.arrivals:
            sleeper = self.arrivals.popleft()
            with ignoring(OSError, InstrumenterError, doing="letting go of a new program"):
                sleeper.take()
            self.let_go(sleeper.pid)
        self._dismissed.set()

    def let_go(self, pid: int) -> None:
        """For one that the calling thread may trace. If it has died, its parent hears of that only now."""
        try:
            ptrace.detach(pid)
        except ProcessLookupError:
            if pid != self._child and not procfs.is_alive(pid):
                with suppress(ChildProcessError):  # we did not trace it
                    os.waitpid(pid, _OWN_TRACEES)

    def _start(self, begin: Callable[[], None]) -> None:
        """Returns once the new follower has its process, or raises what kept it from that."""
        begun: Future[None] = Future()

        def run() -> None:
            self._threads.add(threading.get_native_id())
            try:
                begin()
                begun.set_result(None)
                self._follow()
            except Exception as error:  # the thread's end lets go of its processes
                if begun.done():
                    log.debug("a follower failed", exc_info=True)
                    self.notices.append(f"Some of the command's processes were not followed: {error}")
                else:
                    begun.set_exception(error)
            finally:
                self._threads.discard(threading.get_native_id())

        threading.Thread(target=run, name="follower", daemon=True).start()
        begun.result()

    def _take_at_exec(self, sleeper: Sleeper) -> None:
        sleeper.take(_OPTIONS)
        self._at_exec(sleeper.pid)

    def _take_and_resume(self, sleeper: Sleeper) -> None:
        sleeper.take(_OPTIONS)
        ptrace.resume(sleeper.pid)

    def _follow(self) -> None:
        with suppress(ChildProcessError):  # none is left
            while event := os.waitid(os.P_ALL, 0, os.WEXITED | os.WSTOPPED | os.WNOWAIT | _OWN_TRACEES):
                if event.si_code != os.CLD_TRAPPED and event.si_pid == self._child:
                    return  # the run is over
                if event.si_code != os.CLD_TRAPPED:
                    pid, status = os.waitpid(event.si_pid, _OWN_TRACEES)
                    self._note_end(pid, os.waitstatus_to_exitcode(status))
                # It may have been killed since, and then there is no stop to collect.
                elif stop := os.waitid(os.P_PID, event.si_pid, os.WSTOPPED | os.WNOHANG | _OWN_TRACEES):
                    with suppress(ProcessLookupError, FileNotFoundError):
                        self._go_on(stop.si_pid, *divmod(stop.si_status, 256))

    def _go_on(self, tid: int, event: int, number: int) -> None:
        if event == _EVENT_EXEC:
            self._on_exec(tid, time.perf_counter_ns())
            self._at_exec(tid)
        elif self._is_over:
            ptrace.detach(tid, 0 if event else number)
        elif event == ptrace.EVENT_STOP and number in _STOP_SIGNALS:
            ptrace.listen(tid)
        else:
            # A child with probes is not traced, and cannot tell of a signal that has ended it.
            if not event and number == signal.SIGCHLD and (ended := ptrace.ended_child(tid)):
                self._note_end(*ended)
            elif event in (_EVENT_FORK, _EVENT_VFORK):
                self._descendants.add(ptrace.new_child(tid))
            ptrace.resume(tid, 0 if event else number)

    def _note_end(self, pid: int, status: int) -> None:
        self._descendants.discard(pid)
        self.news.append(ProcessNews(pid, exit_code=ending_of(0, status).exit_code))

    def _at_exec(self, pid: int) -> None:
        try:
            path, link = executable_of(pid)
            self.news.append(process_news(pid))
            is_privileged = not self._may_trace_all and _grants_rights(link)
        except PermissionError:
            self.notices.append(
                "The command started a program that you may run but not read. It was not followed, and if it "
                "is set-user-ID, it ran without those rights. Run the profiler as root."
            )
            return ptrace.detach(pid)
        if is_privileged:
            self._note_unfollowed(path, "it runs with rights of its own")
            return restart_untraced(pid, path)  # the kernel has withheld them, since it was traced
        with self._arriving:
            if self._is_over:
                return ptrace.detach(pid)
            if not self._passes(path):
                if os.readlink(f"/proc/{pid}/ns/pid") == os.readlink("/proc/self/ns/pid"):
                    return self.arrivals.append(Sleeper.at_exec(pid, path, self._witness.native_id or 0))
                self.notices.append(
                    f"{path} is not profiled: it runs in a container. Run the profiler in there."
                )
        return ptrace.detach(pid) if self._must_be_free(pid) else ptrace.resume(pid)

    def _must_be_free(self, pid: int) -> bool:
        path, link = executable_of(pid)
        status = link.stat()
        if (key := (status.st_dev, status.st_ino, status.st_mtime_ns)) not in self._needs_ptrace:
            self._needs_ptrace[key] = is_wine = path.name.startswith("wine")  # its server traces them all
            with ignoring(InstrumenterError, doing="reading a program that passes"):
                image = ElfImage(link, path)
                self._needs_ptrace[key] |= may_use_ptrace(image, is_program=True) or will_load_ptrace_user(
                    image
                )
            if self._needs_ptrace[key]:
                remedy = ". Give instrument the Windows program itself" * is_wine
                self._note_unfollowed(path, f"it may need ptrace for itself{remedy}")
            elif path.name.startswith(("ld-linux", "ld-musl")):
                self.notices.append(f"A program that is given to {path.name} as an argument is not profiled.")
        return self._needs_ptrace[key]

    def _note_unfollowed(self, path: Path, reason: str) -> None:
        self.notices.append(f"Neither {path} nor what it starts is profiled, since {reason}.")


def _grants_rights(program: Path) -> bool:
    if program.stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
        return True
    try:
        return bool(os.getxattr(program, "security.capability"))
    except OSError:  # it has none
        return False
