"""A command whose processes are followed, so that each program of the user's own gets its probes."""

import resource
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakValueDictionary

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.hosts.linux.injection.frida_visit import check_frida_can_run
from instrumenter.hosts.linux.launched import LaunchedProgram
from instrumenter.hosts.linux.new_program import NewProgram
from instrumenter.hosts.linux.procfs import arguments, executable_of
from instrumenter.hosts.linux.ptrace.followers import Followers
from instrumenter.hosts.model import Ending, ProcessNews, Program, Wanted
from instrumenter.log import ignoring, step
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.loading import check_profilable

_ENDING_SIGNALS = sum(
    1 << each - 1 for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
)
_SWITCH_INTERVAL_S = 0.0001  # a follower's processes stand still while it waits for the interpreter


class FollowedProgram(NewProgram):
    """It ends when its process does, or becomes another program."""

    follows = is_descendant = True

    def __init__(
        self, pid: int, image: ElfImage, wanted: Wanted, symbol_dirs: Sequence[Path], followers: Followers
    ) -> None:
        self._followers, self.command = followers, shlex.join(arguments(pid))
        super().__init__(pid, image, wanted.is_hooked, symbol_dirs)

    def is_wanted(self, wanted: Wanted) -> bool:
        return wanted.needs_agent(self._image.path, self._process.images())

    def pass_through(self) -> None:
        self._restore_signals()
        self._followers.follow_on(self.pid)
        self._is_released = True

    def _let_go(self) -> None:
        ptrace.detach(self.pid)
        self._followers.leave_to_agent(self.pid)

    def follow_exec(self, tid: int) -> None:
        self._followers.follow_running(tid)

    def wait(self, timeout: float) -> Ending | None:
        instant = self.replaced_at or self._end.wait(timeout)
        return Ending(instant, "complete", None) if instant else None

    def is_ending(self) -> bool:
        """While it is held, a signal that will end it only waits."""
        if self.wait(0):
            return True
        status = procfs.status(self.pid)
        pending, blocked, ignored, caught = (
            int(status[name], 16) for name in ("ShdPnd", "SigBlk", "SigIgn", "SigCgt")
        )
        return bool(pending & _ENDING_SIGNALS & ~(blocked | ignored | caught))

    def pass_on(self, signal_number: int) -> None:
        """Signals go to the command."""

    def close(self) -> None:
        """One that could not be given its probes runs without them."""
        if not self._is_released:
            self._is_released = True
            with ignoring(OSError, InstrumenterError, doing="restoring a new program's signals"):
                self._restore_signals()
            self._followers.let_go(self.pid)
        super().close()


class Command(LaunchedProgram):
    follows = True

    def __init__(
        self,
        path: Path,
        argv: Sequence[str],
        directory: Path,
        wanted: Wanted,
        symbol_dirs: Sequence[Path],
        measured: ElfImage | None,
    ) -> None:
        """Without that image it has no agent. If its program needs one, that arrives like any other."""
        if not measured:
            check_frida_can_run()
        super().__init__(path, argv, directory, wanted.is_hooked if measured else None, symbol_dirs, measured)
        self.is_measured = measured is not None
        self._wanted, self._symbol_dirs = wanted, symbol_dirs
        self._programs = WeakValueDictionary[int, NewProgram]({self.pid: self} if measured else {})
        self._followers = Followers(self.pid, wanted.passes, self._note_exec)
        # Each sampler changes these, and puts back what it found. Samplers that overlap must find the same.
        self._settings, files = ExitStack(), resource.getrlimit(resource.RLIMIT_NOFILE)
        self._settings.callback(resource.setrlimit, resource.RLIMIT_NOFILE, files)
        self._settings.callback(sys.setswitchinterval, sys.getswitchinterval())
        resource.setrlimit(resource.RLIMIT_NOFILE, (files[1], files[1]))
        sys.setswitchinterval(_SWITCH_INTERVAL_S)

    def _let_go(self) -> None:
        if self.is_measured:
            return super()._let_go()
        self._parking.allow_outliving_us()
        self._followers.follow_from_exec(self.pid)

    def follow_exec(self, tid: int) -> None:
        self._followers.follow_running(tid)

    def take_news(self) -> Iterator[ProcessNews]:
        while self._followers.news:
            yield self._followers.news.popleft()

    def _note_exec(self, pid: int, instant: int) -> None:
        if program := self._programs.pop(pid, None):
            program.replaced_at = instant if program.wait(0) is None else None  # or its id has been reused

    def next_arrival(self, notice: Callable[[str], None]) -> Program | None:
        followers = self._followers
        while followers.notices:
            notice(followers.notices.popleft())
        if not followers.arrivals:
            return None
        sleeper, path = followers.arrivals.popleft(), Path("a program")
        try:
            sleeper.take()
            path, link = executable_of(sleeper.pid)
            with step("look at process %d, %s", sleeper.pid, path):
                if program := self._program(sleeper.pid, ElfImage(link, path)):
                    program.held_since = sleeper.since
                return program
        except (ProcessLookupError, FileNotFoundError):
            pass  # it has ended before its own code ran
        except (OSError, InstrumenterError) as error:
            notice(f"{path} is not profiled: {error}")
        followers.let_go(sleeper.pid)
        return None

    def _program(self, pid: int, image: ElfImage) -> Program | None:
        try:
            check_profilable(image)
        except InstrumenterError as error:
            if self._wanted.is_own(image.path):
                self._followers.notices.append(f"A program was passed over: {error}")
            self._followers.follow_on(pid)
            return None
        program = FollowedProgram(pid, image, self._wanted, self._symbol_dirs, self._followers)
        with ExitStack() as unless_wanted:
            unless_wanted.callback(program.close)
            if not program.is_wanted(self._wanted):
                program.pass_through()
                return None
            unless_wanted.pop_all()
        self._programs[pid] = program
        return program

    def stop_following(self) -> None:
        self._followers.finish()

    def close(self) -> None:
        self.stop_following()
        super().close()
        self._settings.close()
