"""What the recorder needs of a system. Instants are readings of `time.perf_counter_ns`."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from instrumenter.architecture import Registers
from instrumenter.rewriter.plan import Bases
from instrumenter.rewriter.target import Probing, Target
from instrumenter.symbols.model import Range


class RemoteCall(Protocol):
    """Calls a function inside the program, with words for arguments and result."""

    def __call__(self, address: int, *arguments: int) -> int: ...


class LoadedImage(NamedTuple):
    path: Path  # as the program knows it
    readable: Path  # where we can open it
    start: int
    end: int


class ThreadState(NamedTuple):
    name: str | None
    cpu_ns: int | None
    running: bool


class Ending(NamedTuple):
    instant: int
    status: Literal["complete", "crashed", "interrupted", "detached"]
    exit_code: int | None  # as the profiler passes it on


class ProcessNews(NamedTuple):
    """Something that has been learnt of a process."""

    pid: int
    parent_pid: int | None = None
    command: str | None = None
    exit_code: int | None = None
    is_measured: bool = False  # that command is the run's own, or has probes


class HeldThread(ABC):
    """A thread that was stopped wherever it happened to be."""

    tid: int

    @abstractmethod
    def registers(self) -> Registers: ...

    @abstractmethod
    def move(self, translate: Callable[[int], int]) -> None:
        """Changes each address at which it will carry on: its own, and those that signals interrupted."""

    @abstractmethod
    def adopt(self, agent: "Agent") -> None:
        """Has the agent give it a block, with the process's seeds. Its registers stay as they were."""


class Process(ABC):
    """A process of the run. It can allocate only while it lends us a thread."""

    pid: int
    held_threads: Sequence[HeldThread] = ()  # those that may be in the middle of rewritten code

    @abstractmethod
    def images(self) -> list[LoadedImage]: ...

    @abstractmethod
    def arenas(self) -> list[int]:
        """The addresses of the arenas of all the agents that it holds."""

    @abstractmethod
    def restore_system_code(self, process_address: int) -> None:
        """Takes an agent's patches out of the system's libraries, while the threads are held."""

    def has_calls_from_probes(self, arena_address: int) -> bool:
        """Whether a held thread will return to the agent, from a library function that it called."""
        return False

    @abstractmethod
    def read(self, address: int, size: int) -> bytes: ...

    @abstractmethod
    def write(self, address: int, data: bytes) -> None:
        """Ignores page protection."""

    @abstractmethod
    def allocate_code(self, size: int, near: Range | None = None) -> int:
        """Executable memory, all of it within reach of a 32-bit displacement from all of `near`."""

    @abstractmethod
    def allocate_data(self, size: int) -> int: ...

    @abstractmethod
    def widen_blocks(self, agent: "Agent", size: int) -> bool:
        """Makes the first `size` bytes of each thread's block usable, if there is room for that."""

    @abstractmethod
    def free(self, address: int, size: int) -> None:
        """All of one allocation."""


@dataclass(frozen=True)
class Agent:
    """The agent, as installed. Forked children inherit it at the same addresses."""

    target: Target
    arena: mmap.mmap | memoryview
    arena_address: int
    process_address: int
    dispatch_address: int
    thread_slot: int
    services: dict[str, int]

    def bases(self, module: int, cache: int, slot: int) -> Bases:
        return Bases(
            module, cache, self.process_address, self.dispatch_address, self.thread_slot, slot, module - cache
        )


class PassedLibraries(NamedTuple):
    loaded: list[LoadedImage]  # also those that have gone again
    images: list[LoadedImage]  # all that the process has afterwards


class LibraryLog(ABC):
    """The system's libraries that a program has loaded and unloaded without waiting at the mailbox."""

    folder: Path  # they lie below this one

    @abstractmethod
    def wait_only_for(self, texts: Sequence[str]) -> None:
        """From now on, a library is only logged unless its path below the folder holds one of the texts.

        No thread may be loading one meanwhile, unless it waits at the mailbox.
        """

    @abstractmethod
    def unread(self) -> list[LoadedImage]:
        """Those that were loaded since the last reading, whether they are still there or not."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[PassedLibraries | None]:
        """None without news. Until the block ends, no library takes the addresses of one that has gone."""


@dataclass(frozen=True)
class Injection:
    """The program while it lends us a thread to install the agent."""

    agent: Agent
    process: Process
    call: RemoteCall
    library_log: LibraryLog | None = None


class Wanted(ABC):
    """Which of a command's programs are to have probes."""

    @abstractmethod
    def is_own(self, path: Path) -> bool: ...

    @abstractmethod
    def passes(self, path: Path) -> bool:
        """Whether its path alone rules a program out. Any thread may ask this."""

    @abstractmethod
    def is_hooked(self, image: LoadedImage) -> bool: ...

    @abstractmethod
    def needs_agent(self, program: Path, images: Sequence[LoadedImage]) -> bool:
        """For one that has loaded its libraries."""


class Program(ABC):
    """A program that we started and hold before its own code, or one that we attached to."""

    pid: int
    command = ""  # as a shell would take it, unless it is the run's own
    may_fork = True
    follows = False  # the programs that it starts are of the run too
    is_descendant = False  # it is one of those
    held_since: int | None = None  # the instant from which such a one has waited for us, if that is known
    is_measured = True  # or else it only passes through, on the way to those

    @property
    def main_thread(self) -> int:
        return self.pid

    @property
    def host_pid(self) -> int:
        return self.host_id(self.pid)

    def host_id(self, pid: int) -> int:
        """The id of a process of the run on the system that the profiler runs on. Under Wine it has two."""
        return pid

    @abstractmethod
    def inject(self, probing: Probing) -> AbstractContextManager[Injection]:
        """Installs the agent. No probe is in place yet."""

    @abstractmethod
    def release(self, patch: Callable[[Process], None]) -> None:
        """Has the code patched while no thread runs, then lets the program go."""

    @abstractmethod
    def hold(self, pid: int) -> AbstractContextManager[Process]:
        """A process of the run, with all its threads stopped. Raises ProcessLookupError if it has ended."""

    @abstractmethod
    def view(self) -> AbstractContextManager[Process]:
        """The process, while it runs."""

    def prepare_to_hold(self) -> None:  # noqa: B027
        """Does beforehand whatever would delay the first `hold`."""

    def next_arrival(self, notice: Callable[[str], None]) -> "Program | None":
        """Of a command that is followed: a new program, which is held before its own code."""
        return None

    def take_news(self) -> Iterator[ProcessNews]:
        """Of the processes that are followed from it, since the last time."""
        return iter(())

    def follow_exec(self, tid: int) -> None:  # noqa: B027
        """A thread that has the agent is about to exec, and waits."""

    def stop_following(self) -> None:  # noqa: B027
        """No new program waits for us from now on."""

    def own_id(self, id: int) -> int:
        """Our number for a process or thread that the agent knows by another, as in a container."""
        return id

    @abstractmethod
    def lent_process(self, pid: int, call: RemoteCall) -> AbstractContextManager[Process]:
        """A process whose thread waits at the agent's mailbox."""

    @abstractmethod
    def thread_state(self, pid: int, tid: int) -> ThreadState | None:
        """None once the thread is gone."""

    @abstractmethod
    def wait(self, timeout: float) -> Ending | None:
        """The threads can still be asked about afterwards, until `close`."""

    def is_ending(self) -> bool:
        """Whether it has ended, or will as soon as it is released."""
        return self.wait(0) is not None

    @abstractmethod
    def pass_on(self, signal_number: int) -> None:
        """Gives the program a signal that was sent to the profiler."""

    @abstractmethod
    def close(self) -> None:
        """Kills a program that was never released."""


class AttachedProgram(Program):
    """One that was running before us, and runs on after us."""

    argv: list[str]
    directory: Path
    executable: LoadedImage

    def check_rewritable(self) -> None:
        """Raises InstrumenterError if this host cannot change its code while it runs."""

    @abstractmethod
    def descendants(self) -> list[int]: ...

    def pass_on(self, signal_number: int) -> None:
        """Signals to the profiler are none of its business."""

    def close(self) -> None:
        """It is left running."""
