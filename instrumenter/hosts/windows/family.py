"""The processes that a Windows program starts, and theirs. Each is run up to its own code as its debugger."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import ProcessNews, Wanted
from instrumenter.hosts.windows.children import ChildWatch
from instrumenter.hosts.windows.starting import Created, debug_newborn
from instrumenter.log import ignoring, step

if TYPE_CHECKING:
    from instrumenter.hosts.windows.launched import WindowsProgram

_ENDS_WITHIN_S = 1


class Family:
    def __init__(self, wanted: Wanted, hold: Callable[[Created, "Family"], "WindowsProgram"]) -> None:
        """`hold` makes a descendant's program."""
        self.wanted, self._hold = wanted, hold
        self.notices: deque[str] = deque()
        self.news: deque[ProcessNews] = deque()
        self._members: dict[WindowsProgram, ChildWatch | None] = {}

    def join(self, program: "WindowsProgram", watch: ChildWatch | None) -> None:
        self._members[program] = watch

    def leave(self, program: "WindowsProgram") -> None:
        """What it starts from now on is not followed."""
        if program in self._members:
            watch = self._members.pop(program)
            with ignoring(OSError, InstrumenterError, doing="taking the hook for children out"):
                ending = program.wait(0)
                if not ending and program.process.has_ended(0):  # Wine tells a parent sooner than Linux does
                    ending = program.wait(_ENDS_WITHIN_S)
                if ending:
                    self.news.append(ProcessNews(program.pid, exit_code=ending.exit_code))
                elif watch:
                    watch.stop()

    def next_arrival(self) -> "WindowsProgram | None":
        """A new program that needs an agent. Any other is let go here."""
        for program, watch in list(self._members.items()):
            if program.wait(0):
                self._dismiss(program)
            elif watch and (tid := watch.resumed_thread()) and (child := self._meet(program, watch, tid)):
                if child.is_measured:
                    return child
                with suppress(ProcessLookupError, InstrumenterError):  # it has ended
                    child.release(lambda _: None)
        return None

    def finish(self) -> None:
        for program in list(self._members):
            self._dismiss(program)

    def _dismiss(self, program: "WindowsProgram") -> None:
        self.leave(program)
        if program.is_descendant and not program.is_measured:  # the session closes the others
            program.close()

    def _meet(self, parent: "WindowsProgram", watch: ChildWatch, tid: int) -> "WindowsProgram | None":
        try:
            with ExitStack() as meanwhile:
                meanwhile.callback(watch.answer)
                created = debug_newborn(parent.process, tid)
            if created is None:
                return None
            with step("look at process %d, %s", created.process.pid, created.image.path):
                child = self._hold(created, self)
        except ProcessLookupError:
            return None
        except (OSError, InstrumenterError) as error:
            self.notices.append(f"A program that the command started is not profiled: {error}")
            return None
        self.news.append(ProcessNews(child.pid, parent.pid, child.command))
        return child
