"""What the session asks of a way of measuring."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from instrumenter.hosts.model import Process, Program
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.store.ledger import Ledger

if TYPE_CHECKING:  # a run that only samples need not wait for it
    from instrumenter.recorder.readout.run_totals import AgentTotals


class Collector(ABC):
    """It measures one program, with the processes that this forks. Making one has no effect.

    The methods are in the order of their use. Ticks are those of `Ticks.at`.
    """

    program: Program

    @abstractmethod
    def install(self) -> None:
        """Does all that can be done, and can fail, before there is a profile. `close` must follow."""

    @abstractmethod
    def connect(self, ledger: Ledger, timeline: Timeline) -> None:
        """The profile now exists. Gets ready to fill it, and tells the agent what to send."""

    def patch(self, process: Process) -> None:  # noqa: B027
        """No thread of the program runs meanwhile."""

    def get_ready(self) -> None:  # noqa: B027
        """Does the part of starting that takes a moment, which the run's clock must not count."""

    def start(self, tick: int) -> None:  # noqa: B027
        """Its figures count from this moment."""

    def on_release(self) -> None:  # noqa: B027
        """The program has just been let go."""

    @abstractmethod
    def poll(self) -> float:
        """Does what is urgent, and returns the seconds until it wants to be called again."""

    def attend(self) -> None:  # noqa: B027
        """Lets a thread go on that waits with a new library or program. A flush may be under way."""

    @abstractmethod
    def cut(self, following: Part) -> None:
        """The timeline's current part ends. The next may begin or end a pause."""

    def make_way(self) -> bool:
        """A flush is due. Returns whether it may begin now, without holding the program up."""
        return True

    def has_backlog(self) -> bool:
        """Whether what waits for the next flush takes much memory."""
        return False

    def digest(self, tick: int) -> None:  # noqa: B027
        """Sums up what waits, and stores nothing. Like a flush, it comes after `make_way`."""

    def reset(self) -> None:  # noqa: B027
        """Drops all its figures, just after a cut."""

    def is_damaged(self) -> bool:
        """Whether the recording must end. The collector says why in its last flush."""
        return False

    def is_done(self) -> bool:
        """Its program has ended a moment ago. Whether the processes that this forked have too."""
        return True

    @abstractmethod
    def stop(self) -> int:
        """Ends the collecting in a program that runs on, and leaves it as it was. Returns the instant."""

    @abstractmethod
    def flush(self, tick: int, *, is_last: bool) -> AgentTotals | None:
        """Stores its threads' figures. One with an agent returns their sums, to be added to the others'."""

    @abstractmethod
    def close(self) -> None:
        """The program must not wait for the collector afterwards. It may be called twice."""

    def check_selection(self) -> None:  # noqa: B027
        """Raises InstrumenterError if the whole run has shown that nothing is selected."""
