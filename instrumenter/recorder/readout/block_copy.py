"""A copy of one thread's figures, with the calls that are still running counted up to now."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import (
    CONSTANTS,
    COSTS,
    FIELD_BYTES,
    FRAME,
    FUNCTION_SLOTS,
    HISTOGRAM,
    LINE_SLOTS,
    NODE,
    RECORD,
    SLOW_CALL,
    THREAD,
)
from instrumenter.arrays import Numbers, among, sums
from instrumenter.recorder.arena import MOST, MOST_NESTED, Arena, Fields, check_range, impossible
from instrumenter.recorder.readout.durations import BUCKET
from instrumenter.recorder.readout.site_counts import SITE_CALLS, copy_site_counts, copy_target_counts
from instrumenter.recorder.readout.slots import Slots
from instrumenter.rewriter.plan import SITE_COUNTER

_CHUNK_NODES = CONSTANTS["CHUNK_NODES"]
_SLOWEST_DURATIONS = [
    RECORD["slowest"] + place * SLOW_CALL.words + SLOW_CALL["duration"]
    for place in range(CONSTANTS["SLOWEST_CALLS"])
]
_HISTOGRAMS_AT_A_TIME = 512
_ATTEMPTS = 3
# If a call this long ends while the thread is copied, its time may be missed, so the copy is made again.
_NOTICEABLE_TICKS = 20_000_000


@dataclass(frozen=True)
class ProbeCosts:
    """What the probes cost, as the agent has measured it."""

    sums: Numbers  # over all calibrations, in the order of layout.h's Costs
    calibrations: int

    @classmethod
    def of_block(cls, block: Fields) -> "ProbeCosts":
        return cls(block.array("cost_sums", COSTS.words).copy(), block["calibrations"])

    @classmethod
    def merge(cls, *parts: "ProbeCosts") -> "ProbeCosts":
        sums = sum((part.sums for part in parts), np.zeros(COSTS.words, np.int64))
        return cls(sums, sum(part.calibrations for part in parts))

    def mean(self, kind: str) -> float:
        """In ticks."""
        return float(self.sums[COSTS[kind]]) / max(1, self.calibrations)


@dataclass(frozen=True)
class OpenCalls:
    """The shadow stack, outermost first."""

    nodes: Numbers
    elapsed: Numbers
    entered: Numbers
    marks: Numbers
    depths: Numbers

    @classmethod
    def none(cls) -> "OpenCalls":
        return cls(*np.zeros((len(fields(cls)), 0), np.int64))

    def counted(self) -> "OpenCalls":
        """Those that began with a call that the probes saw."""
        return self.where(self.marks & CONSTANTS["MARK_UNCOUNTED"] == 0)

    def since(self, tick: int) -> "OpenCalls":
        return self.where(self.entered >= tick)

    def where(self, condition: NDArray[np.bool_]) -> "OpenCalls":
        return OpenCalls(*(getattr(self, field.name)[condition] for field in fields(self)))


@dataclass(frozen=True)
class BlockCopy:
    words: Numbers  # the whole block; a function's slot holds all of its calls
    nodes: Numbers  # rows of NODE
    record_slots: Numbers  # the functions that have a record, in order
    records: Numbers  # rows of RECORD
    buckets: Numbers  # of their calls: rows of BUCKET, none of which is empty
    site_counts: Numbers  # of SiteCalls
    target_counts: Numbers  # likewise
    discarded: Numbers | None  # under --inside, the words of the block that counts while collection is off
    open_calls: OpenCalls
    costs: ProbeCosts


def _stack(arena: Arena, block: Fields) -> Numbers:
    frames, top = block["frames"], block["top"]
    is_still = frames <= top <= block["last_frame"] and frames == block["frames"]  # it moves as it grows
    count = (top - frames) // FRAME.size if is_still else 0
    if count > CONSTANTS["MAX_DEPTH"]:
        raise impossible("depths of calls")
    return arena.table(frames + FRAME.size, FRAME, count).copy()


def copy_nodes(arena: Arena, block: Fields, slots: Slots) -> Numbers:
    """The first is the root. Each other is of a hooked function, and refers to none that comes later."""
    count = block["node_count"]
    if not 1 <= count <= CONSTANTS["MAX_CHUNKS"] * _CHUNK_NODES:
        raise impossible("sizes of call trees")
    chunks = block.array("chunks", -(-count // _CHUNK_NODES)).tolist()
    parts = [
        arena.table(chunk, NODE, min(_CHUNK_NODES, count - number * _CHUNK_NODES))
        for number, chunk in enumerate(chunks)
    ]
    nodes, indexes = np.concatenate(parts), np.arange(count)
    parents, contexts, functions = (
        nodes[:, NODE[field]] for field in ("parent_index", "context_index", "function")
    )
    if not (
        np.array_equal(nodes[:, NODE["index"]], indexes)
        and ((parents >= 0) & (parents < np.maximum(indexes, 1))).all()
        and ((contexts >= np.minimum(indexes, 1)) & (contexts <= indexes)).all()
        and functions[0] == 0
        and among(functions[1:] // FIELD_BYTES, slots.function_slots).all()
    ):
        raise impossible("call trees")
    return nodes


def _copy_words(arena: Arena, block: Fields, slots: Slots) -> Numbers:
    """A running thread counts a call at its site and then at its entry. A call that the copy finds between
    the two counts at both, so that a part of the run has the same calls by function as by site."""
    size, callees = len(slots.id_of_slot), slots.callee_slots
    entered = arena.copy(block.address, size)[slots.function_slots] if len(callees) else None
    words = arena.copy(block.address, size)
    if entered is not None:
        made = words[slots.site_counters[:, SITE_COUNTER.slot]]
        taken = np.flatnonzero(made)
        made = sums(np.searchsorted(slots.function_slots, callees[taken]), made[taken], len(entered))
        begun = np.maximum(entered, made)
        words[slots.function_slots[begun > 0]] = begun[begun > 0]
    return words


def _copy_records(arena: Arena, addresses: Numbers) -> tuple[Numbers, Numbers]:
    """Histograms come a few at a time, since they are large and mostly empty."""
    records = arena.gather(addresses, RECORD)
    firsts = records[:, RECORD["first_buckets"] :]
    check_range("times", firsts, 0, HISTOGRAM.words + 1)
    rows, places = np.nonzero(firsts)
    buckets = [np.column_stack([rows, firsts[rows, places] - 1, np.ones_like(rows)])]
    owners = np.flatnonzero(records[:, RECORD["histogram"]])
    for first in range(0, len(owners), _HISTOGRAMS_AT_A_TIME):
        part = owners[first : first + _HISTOGRAMS_AT_A_TIME]
        histograms = arena.gather(records[part, RECORD["histogram"]], HISTOGRAM)
        rows, numbers = np.divmod(np.flatnonzero(histograms != 0), HISTOGRAM.words)
        buckets.append(np.column_stack([part[rows], numbers, histograms[rows, numbers]]))
    return records[:, : RECORD["first_buckets"]], np.concatenate(buckets)


def _first_occurrences(keys: Numbers) -> Numbers:
    return np.unique(keys, return_index=True)[1]


def _add_open_calls(copy: BlockCopy, frames: Numbers, times_lines: bool) -> None:
    nodes, calls = copy.nodes, copy.open_calls
    np.add.at(nodes[:, NODE["inclusive"]], calls.nodes, calls.elapsed)
    outermost = _first_occurrences(calls.nodes)
    nodes[calls.nodes[outermost], NODE["total"]] += calls.elapsed[outermost]
    functions = nodes[calls.nodes, NODE["function"]] // FIELD_BYTES
    outermost = _first_occurrences(functions)
    rows = np.searchsorted(copy.record_slots, functions[outermost])
    copy.records[rows, RECORD["total"]] += calls.elapsed[outermost]
    callers = nodes[np.concatenate([[0], calls.nodes])[:-1], NODE["context_index"]]
    np.add.at(nodes[:, NODE["adjustment"]], callers, -calls.elapsed)
    np.add.at(nodes[:, NODE["adjustment"]], nodes[calls.nodes, NODE["parent_index"]], calls.elapsed)
    if times_lines:
        lines = frames[:, FRAME["line"]] // FIELD_BYTES
        outermost = _first_occurrences(lines)
        copy.words[lines[outermost] + LINE_SLOTS["called"]] += calls.elapsed[outermost]


def _check_figures(copy: BlockCopy) -> None:
    nodes, records, costs = copy.nodes, copy.records, copy.costs
    check_range("counters", copy.words[THREAD.words :], -MOST, MOST)
    if copy.discarded is not None:
        check_range("counters", copy.discarded[THREAD.words :], -MOST, MOST)
    check_range("counts of calls", nodes[:, NODE["calls"]], 0, MOST)
    check_range("counts of calls", copy.buckets[:, BUCKET.calls], 0, MOST)
    for field in ("inclusive", "total", "adjustment", "slow_ticks"):
        check_range("times", nodes[:, NODE[field]], -MOST_NESTED, MOST_NESTED)
    check_range("times", records[:, [RECORD["total"], RECORD["shortest"], *_SLOWEST_DURATIONS]], -MOST, MOST)
    check_range("times", copy.open_calls.elapsed, -MOST, MOST)
    check_range("probe costs", np.append(costs.sums, costs.calibrations), 0, MOST)


def _check_open_calls(copy: BlockCopy, lines: Numbers) -> None:
    nodes, running = copy.nodes, copy.open_calls.nodes
    check_range("running calls", running, 1, len(nodes))
    if not among(nodes[running, NODE["function"]] // FIELD_BYTES, copy.record_slots).all():
        raise impossible("running calls")
    check_range("running lines", lines // FIELD_BYTES, 0, len(copy.words) - LINE_SLOTS.words + 1)


def copy_block(arena: Arena, block: Fields, slots: Slots, reading: int) -> BlockCopy:
    """`reading` is the measuring clock at the thread's end, or now. Raises DamagedArenaError."""
    function_slots = slots.function_slots
    for _ in range(_ATTEMPTS):
        before = _stack(arena, block)
        nodes = copy_nodes(arena, block, slots)
        words = _copy_words(arena, block, slots)
        pointers = (
            words[function_slots + FUNCTION_SLOTS["record"]] if slots.probing.frames else function_slots * 0
        )
        records, buckets = _copy_records(arena, pointers[pointers != 0])
        last, line = block["last"], block["line"]
        now = max(last, min(reading, block["held_at"] or reading) - block["overhead"])
        if not -MOST_NESTED < now < 2**63:
            raise impossible("times")
        starts, later = before[:, FRAME["start"]], _stack(arena, block)[: len(before), FRAME["start"]]
        still_open = int(np.argmin(np.append(starts[: len(later)] == later, False)))
        if still_open == len(before) or now - int(starts[still_open]) < _NOTICEABLE_TICKS:
            break
    frames = before[:still_open]
    calls = OpenCalls(
        arena.gather(frames[:, FRAME["node"]], NODE)[:, NODE["index"]],
        now - frames[:, FRAME["start"]],
        frames[:, FRAME["entered"]],
        frames[:, FRAME["marks"]] * (frames[:, FRAME["sp"]] & 1),
        np.arange(len(frames)),
    )
    sites, targets = copy_site_counts(arena, words, slots), copy_target_counts(arena, words, slots)
    discarded = arena.copy(block["paired"], len(words)) if block["paired"] else None
    costs = ProbeCosts.of_block(block)
    copy = BlockCopy(
        words, nodes, function_slots[pointers != 0], records, buckets, sites, targets, discarded, calls, costs
    )
    _check_figures(copy)
    lines = np.append(frames[:, FRAME["line"]], line)
    _check_open_calls(copy, lines if slots.probing.times_lines else lines[:0])
    if slots.probing.counts_sites:
        np.add.at(words, sites[:, SITE_CALLS.slot], sites[:, SITE_CALLS.calls])
    else:
        np.add.at(words, nodes[1:, NODE["function"]] // FIELD_BYTES, nodes[1:, NODE["calls"]])
    _add_open_calls(copy, frames, slots.probing.times_lines)
    if len(frames) and slots.probing.times_lines:
        if now - last >= MOST:
            raise impossible("times")
        words[line // FIELD_BYTES + LINE_SLOTS["ticks"]] += now - last
    return copy
