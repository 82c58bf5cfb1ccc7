"""A copy of one thread's figures, with the calls that are still running counted up to now."""

from dataclasses import dataclass

import numpy as np

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES, FRAME, FUNCTION_SLOTS, LINE_SLOTS, NODE, RECORD
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.calibration import ProbeCosts
from instrumenter.recorder.hooks import Hooks
from instrumenter.rewriter.plan import Numbers

_CHUNK_NODES = CONSTANTS["CHUNK_NODES"]
_ATTEMPTS = 3
# If a call this long ends while the thread is copied, its time may be missed, so the copy is made again.
_NOTICEABLE_TICKS = 20_000_000


@dataclass(frozen=True)
class OpenCalls:
    """The shadow stack, outermost first."""

    nodes: Numbers
    elapsed: Numbers
    entered: Numbers
    marks: Numbers


@dataclass(frozen=True)
class Snapshot:
    slots: Numbers  # the whole block; a function's slot holds all of its calls
    nodes: Numbers  # rows of NODE
    record_slots: Numbers  # the functions that have a record, in order
    records: Numbers  # rows of RECORD
    open_calls: OpenCalls
    costs: ProbeCosts


def _stack(arena: Arena, block: Fields) -> Numbers:
    frames, top = block["frames"], block["top"]
    count = (top - frames) // FRAME.size if frames <= top <= block["last_frame"] else 0  # it may be moving
    return arena.table(frames + FRAME.size, FRAME, count).copy()


def copy_nodes(arena: Arena, block: Fields) -> Numbers:
    count = block["node_count"]
    chunks = block.array("chunks", -(-count // _CHUNK_NODES)).tolist()
    parts = [
        arena.table(chunk, NODE, min(_CHUNK_NODES, count - number * _CHUNK_NODES))
        for number, chunk in enumerate(chunks)
    ]
    return np.concatenate(parts)


def _first_occurrences(keys: Numbers) -> Numbers:
    return np.unique(keys, return_index=True)[1]


def _add_open_calls(snapshot: Snapshot, frames: Numbers, times_lines: bool) -> None:
    nodes, calls = snapshot.nodes, snapshot.open_calls
    np.add.at(nodes[:, NODE["inclusive"]], calls.nodes, calls.elapsed)
    outermost = _first_occurrences(calls.nodes)
    nodes[calls.nodes[outermost], NODE["total"]] += calls.elapsed[outermost]
    functions = nodes[calls.nodes, NODE["function"]] // FIELD_BYTES
    outermost = _first_occurrences(functions)
    rows = np.searchsorted(snapshot.record_slots, functions[outermost])
    snapshot.records[rows, RECORD["total"]] += calls.elapsed[outermost]
    callers = nodes[np.concatenate([[0], calls.nodes])[:-1], NODE["context_index"]]
    np.add.at(nodes[:, NODE["adjustment"]], callers, -calls.elapsed)
    np.add.at(nodes[:, NODE["adjustment"]], nodes[calls.nodes, NODE["parent_index"]], calls.elapsed)
    if times_lines:
        lines = frames[:, FRAME["line"]] // FIELD_BYTES
        outermost = _first_occurrences(lines)
        snapshot.slots[lines[outermost] + LINE_SLOTS["called"]] += calls.elapsed[outermost]


def take_snapshot(arena: Arena, block: Fields, hooks: Hooks, reading: int) -> Snapshot:
    """`reading` is the measuring clock at the thread's end, or now."""
    start = arena.index(block.address)
    function_slots = hooks.functions[:, 0]
    for _ in range(_ATTEMPTS):
        before = _stack(arena, block)
        nodes = copy_nodes(arena, block)
        slots = arena.words[start : start + len(hooks.id_of_slot)].copy()
        pointers = (
            slots[function_slots + FUNCTION_SLOTS["record"]] if hooks.probing.frames else function_slots * 0
        )
        records = arena.gather(pointers[pointers != 0], RECORD)
        last, line = block["last"], block["line"]
        now = max(last, reading - block["skew"])
        starts, later = before[:, FRAME["start"]], _stack(arena, block)[: len(before), FRAME["start"]]
        still_open = int(np.argmin(np.append(starts[: len(later)] == later, False)))
        if still_open == len(before) or now - starts[still_open] < _NOTICEABLE_TICKS:
            break
    frames = before[:still_open]
    calls = OpenCalls(
        arena.gather(frames[:, FRAME["node"]], NODE)[:, NODE["index"]],
        now - frames[:, FRAME["start"]],
        frames[:, FRAME["entered"]],
        frames[:, FRAME["marks"]] * (frames[:, FRAME["sp"]] & 1),
    )
    snapshot = Snapshot(
        slots, nodes, function_slots[pointers != 0], records, calls, ProbeCosts.of_block(block)
    )
    np.add.at(slots, nodes[1:, NODE["function"]] // FIELD_BYTES, nodes[1:, NODE["calls"]])
    np.add.at(slots, hooks.call_terms[:, 0], slots[hooks.call_terms[:, 1]])
    _add_open_calls(snapshot, frames, hooks.probing.times_lines)
    if len(frames) and hooks.probing.times_lines:
        slots[line // FIELD_BYTES + LINE_SLOTS["ticks"]] += now - last
    return snapshot
