"""One thread's samples, summed by their stacks of measured functions.

The stacks are kept, since a sample's worth depends on which functions have rested by the end.
"""

from array import array
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain
from operator import attrgetter
from typing import Literal, NamedTuple, get_args
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers, SparseRows, positions, table
from instrumenter.recorder.readout.edges import NO_EDGE, Edges
from instrumenter.recorder.readout.library_calls import LibraryCalls
from instrumenter.recorder.readout.links import Link
from instrumenter.recorder.readout.tree import ProbedTree
from instrumenter.recorder.sharing.frames import Forked, Frame, FrameFinder
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.sampler.samples import Sample, SampledThread
from instrumenter.store.call_tree import ROOT

Floats = NDArray[np.float64]
# What a stack can hold. The called functions are those that were not inlined.
Kind = Literal["called", "timers", "edges", "library calls"]

# Beyond this many distinct frames, summed over a thread's stacks, a new stack keeps only its innermost
# compiled function.
_MOST_FRAMES = 1_000_000
_MOST_SEEN = 2_000
_STACKS_AT_A_TIME = 512
_LONGEST_WAIT_STEP_NS = 4_000_000  # how often waits are looked at


class _Stack(NamedTuple):
    """All but the path are its innermost frame's."""

    function_id: int
    host_id: int
    timer: int
    library_call: int
    path: int


class Members:
    """What each stack holds of one kind, once or more. There are many, so they are kept small."""

    def __init__(self) -> None:
        self._keys, self._counts = array("i"), array("i")  # stack after stack

    def add_stack(self, distinct_keys: Sequence[int]) -> None:
        self._keys.extend(distinct_keys)
        self._counts.append(len(distinct_keys))

    def sums_by_key(self, by_stack: Floats, count: int) -> Floats:
        """Over the stacks that hold it."""
        totals = np.zeros(count)
        for stacks, keys in self._some_at_a_time():
            np.add.at(totals, keys, by_stack[stacks])
        return totals

    def sums_by_stack(self, by_key: Numbers) -> Numbers:
        totals = np.zeros(len(self._counts), np.int64)
        for stacks, keys in self._some_at_a_time():
            np.add.at(totals, stacks, by_key[keys])
        return totals

    def _some_at_a_time(self) -> Iterator[tuple[Numbers, Numbers]]:
        """Each key with its stack. All at once, they would set the profiler's peak of memory."""
        start = 0
        for first in range(0, len(self._counts), _STACKS_AT_A_TIME):
            counts = self._counts[first : first + _STACKS_AT_A_TIME]
            stacks = np.repeat(np.arange(first, first + len(counts)), counts)
            yield stacks, np.array(self._keys[start : (start := start + len(stacks))], np.int64)


class _Call(NamedTuple):
    """The innermost frame of a function that was not inlined, and may yet be an anchor."""

    stack: int
    function_id: int
    timer: int
    path: int


class _Content(NamedTuple):
    """All that is kept of a stack. Recursion makes ever new sequences of frames, but few new contents."""

    stack: _Stack
    calls: list[tuple[int, int, int]]  # of _Call, without the stack; outermost first
    members: list[list[int]]  # of each Kind

    @property
    def digest(self) -> bytes:
        parts = self.stack, [*map(len, self.members)], *self.calls, *self.members
        return blake2b(array("i", chain.from_iterable(parts)), digest_size=16).digest()


STACK, CALL = positions(_Stack), positions(_Call)


class SampledTimes(NamedTuple):
    """In nanoseconds, by stack."""

    cpu: Floats
    probes: Floats  # CPU time in counters, guards and jumps of ours
    wait: Floats
    brief_wait: Floats  # the part that may stand for waits that were missed
    ready: Floats
    cpu_squares: Floats  # the sum of each sample's square, those in probes too
    wait_squares: Floats


@dataclass(frozen=True)
class SampledSums:
    """Of some of a thread's samples."""

    by_stack: SparseRows[np.float64]  # a column for each field of SampledTimes
    outside_wait_ns: int = 0  # in no hooked function
    outside_cpu_ns: int = 0

    @classmethod
    def none(cls) -> "SampledSums":
        return cls(SparseRows.of(np.zeros((0, len(SampledTimes._fields)))))

    def __add__(self, other: "SampledSums") -> "SampledSums":
        return SampledSums(
            self.by_stack.plus(other.by_stack),
            self.outside_wait_ns + other.outside_wait_ns,
            self.outside_cpu_ns + other.outside_cpu_ns,
        )

    def times(self, stack_count: int) -> SampledTimes:
        return SampledTimes._make(self.by_stack.dense(stack_count).T)


class Clocks(NamedTuple):
    """A thread's, in nanoseconds."""

    wall: int  # these three by the probes. A block that threads have shared has only the third.
    cpu: int
    left_out: int  # of the thread's own clock
    sampled_wall: int  # these by the sampler
    sampled_cpu: int
    ready: int
    held: int


class Account(NamedTuple):
    """What the system knows of the thread's time, in nanoseconds."""

    cpu: float | None
    off_cpu: float  # less the waits in the agent, and those outside all hooked functions
    ready: float
    held: float
    ready_per_cpu: float
    period: float  # of the samples
    cpu_per_sampled: float = 1  # over 1 for threads that end before their last period is full
    is_blind: bool = False  # no samples can be had
    brief_threads: int = 0  # how many its block has served, if they were brief

    @classmethod
    def of(
        cls, clocks: Clocks, has_own_clocks: bool, sampled: SampledSums, probe_cost_ns: int, pool: SamplePool
    ) -> "Account":
        off_cpu = clocks.wall - clocks.cpu if has_own_clocks else clocks.sampled_wall - clocks.sampled_cpu
        # The rest of what the thread's clock leaves out was spent waiting for the recorder, or for a
        # processor. Or it was the agent's page faults, so it does not explain the waits for a processor away.
        stalled, ready = max(0, clocks.left_out - probe_cost_ns), max(0, clocks.ready)
        off_cpu -= sampled.outside_wait_ns
        # The sampler's clocks lag, so a brief part's samples may stand for more than they show.
        times = sampled.times(0)
        found_ns = max(times.cpu.sum() + times.probes.sum() + sampled.outside_cpu_ns, 1)
        cpu_ns = max(clocks.sampled_cpu, found_ns)
        return cls(
            max(0, clocks.cpu) if has_own_clocks else None,
            max(0, off_cpu - stalled, min(off_cpu, ready)),
            ready,
            clocks.held * pool.stops_threads,  # an occasional stop stays in the timers' totals, as waiting
            ready / cpu_ns,
            pool.period.ns,
            max(1, (clocks.cpu + pool.period.ns) / found_ns) if has_own_clocks else 1,
            pool.is_blind,
        )

    @property
    def is_brief(self) -> bool:
        """Much of `ready` may then have come after it was last read."""
        return self.brief_threads > 0

    def unexplained(self, sampled: SampledTimes) -> float:
        """The time off the CPU in which no sample found the thread waiting."""
        return max(0, self.off_cpu - sampled.wait.sum())


class SampledStacks:
    def __init__(
        self, finder: FrameFinder, edges: Edges, library_calls: LibraryCalls, tree: ProbedTree
    ) -> None:
        self.edges, self.library_calls, self.tree, self._finder = edges, library_calls, tree, finder
        self._numbers: dict[bytes, int] = {}  # by their contents' digests
        self._stacks, self._calls = array("i"), array("i")
        self.members: dict[Kind, Members] = {kind: Members() for kind in get_args(Kind)}
        self.rested: Container[int] = ()  # the functions that are known to have, which is for good
        self._seen: dict[Hashable, int | Forked | None] = {}
        self._seen_version = self._frame_count = 0
        self._threads: set[SampledThread] = set()
        self._summed: WeakSet[SampledThread] = WeakSet()  # their last samples may yet come
        self._ended = SampledThread(0, 0, "")  # the sums of those that have ended

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def has_thread(self) -> bool:
        return bool(self._threads)

    def note_threads(self, threads: set[SampledThread]) -> None:
        self._threads |= {each for each in threads if each not in self._summed}

    def add(self, samples: Sequence[Sample]) -> tuple[list[int | None], SampledSums]:
        """Returns each one's stack, unless it lies outside all measured code, and their sums."""
        if self._finder.links.version != self._seen_version:
            self._seen, self._seen_version = {}, self._finder.links.version
        numbers = [*map(self._number, samples)]
        stacks = np.array([-1 if number is None else number for number in numbers], np.int64)
        cpu, in_probe, wait, is_long, ready = (
            np.fromiter(map(attrgetter(field), samples), np.float64)
            for field in ("cpu_ns", "in_probe", "wait_ns", "is_long", "ready_ns")
        )
        times = SampledTimes(
            cpu * (1 - in_probe),
            cpu * in_probe,
            wait,
            wait * (1 - is_long),
            ready,
            cpu**2,
            wait * np.minimum(wait, _LONGEST_WAIT_STEP_NS),
        )
        by_stack = np.column_stack([np.bincount(stacks + 1, each) for each in times])
        return numbers, SampledSums(
            SparseRows.of(by_stack[1:].astype(np.float64)),
            int(wait[stacks < 0].sum()),
            int(cpu[stacks < 0].sum()),
        )

    def _number(self, sample: Sample) -> int | None:
        seen, finder = self._seen, self._finder
        if len(seen) > _MOST_SEEN:
            seen.clear()
        if (key := finder.key(sample)) not in seen:
            seen[key] = finder.forks(sample) or self._find_number(sample, {})
        if isinstance(forks := seen[key], tuple) and (key := (key, links := finder.draw(forks))) not in seen:
            seen[key] = self._find_number(sample, dict(zip(forks, links, strict=True)))
        number = seen[key]
        assert not isinstance(number, tuple)
        return number

    def _find_number(self, sample: Sample, drawn: Mapping[tuple[int, int], Link]) -> int | None:
        frames = self._finder.frames(sample, drawn)
        return self._number_of_frames(frames, is_cut=bool(sample.root)) if frames else None

    def number_of_copy(self, scope: int) -> int:
        """The stack that a sample in an inlined copy would have, with nothing measured above its host."""
        return self._number_of_frames(self._finder.frames_of_copy(scope), is_cut=False)

    def _number_of_frames(self, frames: tuple[Frame, ...], *, is_cut: bool) -> int:
        # A stack may also seem to end early, as it does while an exception changes the registers.
        outermost = frames[-1]
        is_known = outermost.edge or self.tree.paths.find(ROOT, outermost.function_id) is not None
        if is_cut or not is_known:
            frames += self._usual_callers(frames[-1].function_id)
        content = self._content(frames, may_add_paths=self._frame_count <= _MOST_FRAMES)
        if self._frame_count > _MOST_FRAMES and not (content and content.digest in self._numbers):
            kept = next(
                (index + 1 for index, frame in enumerate(frames) if not frame.is_inlined), len(frames)
            )
            frames = frames[:kept] + self._usual_callers(frames[kept - 1].function_id)
            content = self._content(frames, may_add_paths=True)
        assert content
        if (number := self._numbers.get(digest := content.digest)) is None:
            number = self._numbers[digest] = len(self._numbers)
            self._frame_count += len(set(frames))
            self._keep(number, content)
        return number

    def _usual_callers(self, function_id: int) -> tuple[Frame, ...]:
        """For a stack that is cut: those of the function's first timed call."""
        paths, first_paths = self.tree.paths, self.tree.first_paths
        above = [*paths.ancestry(first_paths.get(function_id, ROOT))][1:]
        callers = ((paths.function(path), paths.is_inlined(path)) for path in above)
        return tuple(
            Frame(id, id, 0, NO_EDGE, is_inlined)
            for id, is_inlined in callers
            if is_inlined or id in first_paths
        )

    def _content(self, frames: tuple[Frame, ...], *, may_add_paths: bool) -> _Content | None:
        """None if the tree lacks one of its paths, and may not get it."""
        paths = self.tree.paths
        path, goes_on, calls = ROOT, False, dict[int, tuple[int, int, int]]()
        for frame in reversed(frames):
            # A function that is entered from itself, but not by a call, goes on in another of its pieces.
            is_same = path != ROOT and paths.function(path) == frame.function_id
            if not goes_on and not (is_same and not frame.is_inlined and not self.edges.calls[frame.edge]):
                if not may_add_paths and paths.find(path, frame.function_id) is None:
                    return None
                path = paths.enter(path, frame.function_id, is_inlined=frame.is_inlined)
            if not frame.is_inlined:
                calls.pop(frame.function_id, None)
                calls[frame.function_id] = frame.function_id, frame.timer, path
            goes_on = frame.goes_on
        top = frames[0]
        _, _, timers, edges, _, library_calls, _ = zip(*frames, strict=True)
        return _Content(
            _Stack(top.function_id, top.host_id, top.timer, top.library_call, path),
            [call for function_id, call in calls.items() if function_id not in self.rested],
            [sorted(set(keys) - {0}) for keys in (calls, timers, edges, library_calls)],
        )

    def _keep(self, number: int, content: _Content) -> None:
        self._stacks.extend(content.stack)
        for call in content.calls:
            self._calls.extend(_Call(number, *call))
        for members, keys in zip(self.members.values(), content.members, strict=True):
            members.add_stack(keys)

    def stack(self, number: int) -> _Stack:
        return _Stack._make(self._stacks[number * len(STACK) : (number + 1) * len(STACK)])

    def stacks(self) -> Numbers:
        return table(self._stacks, STACK)

    def innermost_calls(self, is_wanted: NDArray[np.bool_]) -> Numbers:
        """By stack, a row of CALL, or of zeros. `is_wanted` is by function id."""
        innermost, step = np.zeros((len(self), len(CALL)), np.int64), 16 * _STACKS_AT_A_TIME * len(CALL)
        for start in range(0, len(self._calls), step):
            calls = table(self._calls[start : start + step], CALL)
            calls = calls[is_wanted[calls[:, CALL.function_id]]]
            innermost[calls[:, CALL.stack]] = calls  # the last to be written stays
        return innermost

    def clocks(self, wall_ns: int, cpu_ns: int, left_out_ns: int) -> Clocks:
        """Adds the sampler's to those of the probes."""
        names = "wall_ns", "cpu_ns", "ready_ns", "held_ns"
        for thread in [each for each in self._threads if each.ended]:
            self._threads.remove(thread)
            self._summed.add(thread)
            for name in names:
                setattr(self._ended, name, getattr(self._ended, name) + getattr(thread, name))
        sampled = (sum(getattr(each, name) for each in (self._ended, *self._threads)) for name in names)
        return Clocks(wall_ns, cpu_ns, left_out_ns, *sampled)
