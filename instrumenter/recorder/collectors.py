"""The ways of measuring, as the recorder drives them."""

from abc import ABC, abstractmethod

from instrumenter.hosts.model import Process, Program
from instrumenter.store.ledger import Ledger


class Collector(ABC):
    """The methods are in the order of their use. Ticks are those of `Ticks.at`."""

    program: Program

    @abstractmethod
    def prepare(self, ledger: Ledger) -> None: ...

    def patch(self, process: Process) -> None:  # noqa: B027
        """No thread of the program runs meanwhile."""

    @abstractmethod
    def start(self, tick: int) -> None: ...

    def follow(self) -> None:  # noqa: B027
        """The program has just been let go."""

    @abstractmethod
    def poll(self) -> float:
        """Does what is urgent, and returns the seconds until it wants to be called again."""

    def is_damaged(self) -> bool:
        """Whether the recording must end. The collector says why in its last flush."""
        return False

    @abstractmethod
    def stop(self) -> int:
        """Ends the collecting in a program that runs on, and leaves it as it was. Returns the instant."""

    @abstractmethod
    def flush(self, tick: int, *, is_last: bool = False) -> None: ...

    def check_selection(self) -> None:  # noqa: B027
        """Raises InstrumenterError if the whole run has shown that nothing is selected."""

    @abstractmethod
    def close(self) -> None:
        """The program must not wait for the collector afterwards."""
