"""One thread's samples, summed by their stacks of hooked functions.

The stacks are kept, since a sample's worth depends on which functions have rested by the end.
"""

from array import array
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers, positions, sums, table
from instrumenter.recorder.readout.edges import NO_EDGE, Edges
from instrumenter.recorder.readout.tree import ProbedTree
from instrumenter.recorder.sharing.hooked_code import HookedCode, Spot
from instrumenter.recorder.sharing.tail_calls import Frame, TailCalls
from instrumenter.sampler.samples import Sample, SampledThread
from instrumenter.store.call_tree import ROOT

Floats = NDArray[np.float64]

# Beyond this many frames in all of a thread's stacks, a new stack keeps only its innermost one.
_MOST_FRAMES = 500_000
_MOST_SEEN = 20_000
_NO_CALLER = Spot(0, 0, 0)
_LONGEST_WAIT_STEP_NS = 4_000_000  # how often waits are looked at


class _Stack(NamedTuple):
    function_id: int  # these two are its innermost frame's
    timer: int
    path: int


class _Member(NamedTuple):
    """A function, timer or edge that is in a stack, once or more."""

    stack: int
    key: int


class _Frame(NamedTuple):
    stack: int
    function_id: int
    timer: int


STACK, MEMBER, FRAME = positions(_Stack), positions(_Member), positions(_Frame)


class SampledTimes(NamedTuple):
    """In nanoseconds, by stack."""

    cpu: Floats
    probes: Floats  # CPU time in counters, guards and jumps of ours
    wait: Floats
    cpu_squares: Floats  # the sum of each sample's square, those in probes too
    wait_squares: Floats


class Account(NamedTuple):
    """What the system knows of the thread's time, in nanoseconds."""

    cpu: float | None
    off_cpu: float  # less the waits in the agent, and those outside all hooked functions
    ready: float
    held: float
    ready_per_cpu: float
    period: float  # of the samples


class SampledStacks:
    def __init__(self, code: HookedCode, edges: Edges, tree: ProbedTree) -> None:
        self.edges, self.tree = edges, tree
        self._code, self._tail_calls = code, TailCalls(code, edges)
        self._numbers: dict[tuple[Frame, ...], int] = {}
        self._stacks, self._frames, self._functions, self._edge_members = (array("i") for _ in range(4))
        self._times: list[list[float]] = [[] for _ in SampledTimes._fields]
        self._seen: dict[Hashable, int | None] = {}
        self._frame_count = 0
        self._outside_wait_ns = 0
        self._threads: set[SampledThread] = set()
        self._ended = SampledThread(0, 0, "")  # the sums of those that have ended

    def add(self, samples: Sequence[Sample], rested: set[int]) -> None:
        if not samples:
            return
        self._code.update()
        widest = max((each.code_map for each in samples), key=lambda each: len(each.regions))
        if self._tail_calls.update(widest, rested) or len(self._seen) > _MOST_SEEN:
            self._seen.clear()
        cpu, probes, wait, cpu_squares, wait_squares = self._times
        for sample in samples:
            self._threads.add(sample.thread)
            if (number := self._number(sample)) is None:
                self._outside_wait_ns += sample.wait_ns
                continue
            (probes if sample.in_probe else cpu)[number] += sample.cpu_ns
            cpu_squares[number] += sample.cpu_ns**2
            wait[number] += sample.wait_ns
            wait_squares[number] += sample.wait_ns * min(sample.wait_ns, _LONGEST_WAIT_STEP_NS)

    def _number(self, sample: Sample) -> int | None:
        """Samples mostly differ only in their innermost address."""
        innermost = [spot[:2] for spot in self._code.spots(sample.code_map, sample.sites[:1])]
        if (key := (sample.code_map, *innermost, sample.sites[1:], sample.root)) not in self._seen:
            self._seen[key] = self._find_number(sample)
        return self._seen[key]

    def _find_number(self, sample: Sample) -> int | None:
        frames = self._hooked_frames(sample)
        if not frames:
            return None
        if sample.root:
            frames += self._usual_callers(frames[-1].function_id)
        if frames not in self._numbers and self._frame_count > _MOST_FRAMES:
            frames = frames[:1] + self._usual_callers(frames[0].function_id)
        if frames not in self._numbers:
            self._add_stack(frames)
        return self._numbers[frames]

    def _hooked_frames(self, sample: Sample) -> tuple[Frame, ...]:
        """Innermost first."""
        spots, link, frames = self._code.spots(sample.code_map, sample.sites), self._tail_calls.link, []
        for (function_id, timer, _), (_, _, site) in pairwise((*spots, _NO_CALLER)):
            edge, between = link(site, function_id)
            if function_id:
                frames.append(Frame(function_id, timer, edge))
            frames += between
        return tuple(frames)

    def _usual_callers(self, function_id: int) -> tuple[Frame, ...]:
        """For a stack that is cut: those of the function's first timed call."""
        paths = self.tree.paths
        _, *above = *paths.ancestry(self.tree.first_paths.get(function_id, ROOT)), ROOT
        callers = (paths.function(path) for path in above[:-1])
        return tuple(Frame(id, 0, NO_EDGE) for id in callers if id in self.tree.first_paths)

    def _add_stack(self, frames: tuple[Frame, ...]) -> None:
        number = self._numbers[frames] = len(self._numbers)
        self._frame_count += len(frames)
        path = ROOT
        for frame in reversed(frames):
            path = self.tree.paths.enter(path, frame.function_id)
        self._stacks.extend(_Stack(frames[0].function_id, frames[0].timer, path))
        for function_id, timer in dict.fromkeys(frame[:2] for frame in frames):
            self._frames.extend((number, function_id, timer))
        for function_id in {frame.function_id for frame in frames}:
            self._functions.extend((number, function_id))
        for edge in {frame.edge for frame in frames}:
            self._edge_members.extend((number, edge))
        for times in self._times:
            times.append(0)

    def stacks(self) -> Numbers:
        return table(self._stacks, STACK)

    def frames(self) -> Numbers:
        """Each stack's distinct ones, innermost first."""
        return table(self._frames, FRAME)

    def function_members(self) -> Numbers:
        return table(self._functions, MEMBER)

    def edge_members(self) -> Numbers:
        return table(self._edge_members, MEMBER)

    def calls_by_timer(self, count: int) -> Numbers:
        """The calls of hooked functions that each line timer's code has made."""
        edges, timers = np.array([*self._tail_calls.timer_of_edge.items()], np.int64).reshape(-1, 2).T
        return sums(timers, self.edges.calls[edges], count)

    def times(self) -> SampledTimes:
        return SampledTimes._make(np.array(times, np.float64) for times in self._times)

    def account(self, wall_ns: int | None, cpu_ns: int | None, stalled_ns: int, period_ns: float) -> Account:
        """Given the probed thread's own times. A block that threads have shared has none."""
        for thread in [each for each in self._threads if each.ended]:
            self._threads.remove(thread)
            for name in ("cpu_ns", "wall_ns", "ready_ns", "held_ns"):
                setattr(self._ended, name, getattr(self._ended, name) + getattr(thread, name))
        cpu, wall, ready, held = (
            sum(getattr(each, name) for each in (self._ended, *self._threads))
            for name in ("cpu_ns", "wall_ns", "ready_ns", "held_ns")
        )
        off_cpu = wall - cpu if wall_ns is None or cpu_ns is None else wall_ns - cpu_ns
        return Account(
            cpu_ns,
            max(0, off_cpu - self._outside_wait_ns - stalled_ns),
            ready,
            held,
            ready / max(cpu, 1),
            period_ns,
        )
