"""What a system's sampler hands on, whichever way it gets it."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from instrumenter.hosts.model import ProcessNews
from instrumenter.places.binaries import Binary
from instrumenter.unwinding.code_map import CodeMap

# Markers that stand in a stack for what could not be seen.
CUT = "[cut stack]"
KERNEL = "[kernel]"
UNSURE_END_NS = 4_000_000  # how far each end of a long wait may be from its estimate
_MOST_SLEEPY_TIMES = 250


@dataclass(eq=False)
class SampledThread:
    """The source keeps these fields up to date. A reused tid is another SampledThread."""

    pid: int
    tid: int
    name: str
    wall_ns: int = 0
    cpu_ns: int = 0
    ended: bool = False
    began_ns: int = 0  # the instant from which `wall_ns` counts, by time.perf_counter_ns
    margin_ns: int = 0  # how long it may have lived unseen, before that time or after it
    ready_ns: int = 0  # ready to run, with no processor free
    held_ns: int = 0  # stopped by the sampler
    process: ProcessNews | None = None  # what the source knows of a descendant, with its first thread
    began_in_crowd: bool = False  # its first samples are in the row that short-lived threads share
    # The latest times between two looks in which it began a sleep, seen or not, where the system can tell.
    sleepy_times: deque[tuple[int, int]] = field(default_factory=lambda: deque(maxlen=_MOST_SLEEPY_TIMES))

    def note_sleep(self, since_ns: int, now_ns: int) -> None:
        times = self.sleepy_times
        if times and times[-1][1] >= since_ns:
            times[-1] = times[-1][0], now_ns
        else:
            times.append((since_ns, now_ns))


# `cpu` is the wait for a processor.
WaitKind = Literal["lock", "io", "sleep", "idle", "cpu", "other"]


class Cause(NamedTuple):
    """What a thread waits for, as far as the system tells."""

    kind: WaitKind
    name: str | None = None  # of the file or socket
    address: int = 0  # of the lock or condition
    is_guess: bool = False  # the functions on the stack may tell the kind better
    section_word_size: int = 0  # for a critical section of Windows
    holder: "Sample | None" = None  # where the lock's owner was


class Sample(NamedTuple):
    """Some of a thread's time, and the stack that it was spent in."""

    thread: SampledThread
    code_map: CodeMap[Binary]
    sites: tuple[int, ...]  # as in Stack
    root: str | None  # a marker above the outermost site
    cpu_ns: int
    wait_ns: int
    in_probe: bool = False
    ready_ns: int = 0  # kept from a processor at about that time, where the system can tell
    # Of a wait that could not have been missed, and so tells nothing of those that were.
    is_long: bool = False
    at_ns: int = 0  # when that time ended, by time.perf_counter_ns
    cause: Cause | None = None


class Batch(NamedTuple):
    samples: list[Sample]
    threads: list[SampledThread]  # all that lived since the last batch
    ended: list[SampledThread]  # those of them that no later batch will mention
    notices: list[str]


def joined(batches: list[Batch]) -> Batch:
    return Batch(
        [sample for batch in batches for sample in batch.samples],
        list(dict.fromkeys(thread for batch in batches for thread in batch.threads)),
        [thread for batch in batches for thread in batch.ended],
        [notice for batch in batches for notice in batch.notices],
    )


class MeanPeriod:
    """The CPU time that a sample has stood for, on average."""

    def __init__(self, rate: int) -> None:
        self._count, self._cpu_ns = 1, 1e9 / rate

    @property
    def ns(self) -> float:
        return self._cpu_ns / self._count

    def add(self, batch: Batch) -> None:
        times = [sample.cpu_ns for sample in batch.samples if sample.cpu_ns and sample.root != KERNEL]
        self._count += len(times)
        self._cpu_ns += sum(times)


class SampleSource(ABC):
    stops_threads = True  # and has to look for new ones; known once started
    program: Path  # the process's executable, once started

    @abstractmethod
    def set_paused(self, is_paused: bool) -> None:
        """While it is, the program is disturbed as little as can be, and its CPU time gets no samples."""

    @abstractmethod
    def start(self) -> None:
        """Raises InstrumenterError if the process is gone, or may not be inspected."""

    @abstractmethod
    def poll(self) -> float:
        """Does the work that is due, and returns the seconds until there is more."""

    @abstractmethod
    def take(self) -> Batch:
        """What was collected since the last call."""

    @property
    def has_backlog(self) -> bool:
        """Whether so many samples wait that they should be taken early. Any thread may ask."""
        return False

    @abstractmethod
    def threads(self) -> list[SampledThread]:
        """Those that live."""

    @abstractmethod
    def binaries(self) -> list[Binary | None]:
        """All that were loaded, sampled or not. None stands for any that were gone too soon to be opened."""

    def obstacle(self) -> str | None:
        """Why running threads cannot be sampled, if so."""
        return None

    @abstractmethod
    def stop(self) -> None:
        """Lets go of the process. One more `take` gives the rest."""

    @abstractmethod
    def close(self) -> None:
        """Stops, and lets go of the binaries too, so their symbols can no longer be opened."""

    @property
    @abstractmethod
    def ended(self) -> bool:
        """Whether no sampled thread is left."""


def unsampled_notices(unsampled_ns: int, cpu_ns: int, reason: str) -> list[str]:
    """Tells of CPU time that no sample stands for, if there is enough to matter."""
    if unsampled_ns <= max(50_000_000, cpu_ns // 20):
        return []
    return [f"{unsampled_ns / 1e9:.2f} s of CPU time is in no function, because {reason}"]
