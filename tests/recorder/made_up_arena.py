"""A thread's block, filled as the probes would fill it, from calls and times that a test chooses."""

from types import SimpleNamespace

import numpy as np

from instrumenter.agent.layout import (
    CONSTANTS,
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
from instrumenter.architecture import X86_64
from instrumenter.arrays import table
from instrumenter.hosts.model import Agent
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.readout.block_copy import copy_block
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.ticks import Ticks
from instrumenter.rewriter.plan import HIT_TERM, LIBRARY_SITE, SCOPE, TIME_TERM
from instrumenter.rewriter.target import Probing, Target
from tests.store.folding import folded

START = 0x7000_0000
FUNCTIONS = range(1, 6)  # their ids
TICKS = Ticks("monotonic")  # a tick is a nanosecond
_SLOT_WORDS = FUNCTION_SLOTS["first_line"] + LINE_SLOTS.words


def empty_arena(size):
    return Arena(Agent(Target("linux", X86_64), memoryview(bytearray(size)), START, 0, 0, 0, {}))


def slot_of(function):
    """In words."""
    return THREAD.words + function * _SLOT_WORDS


def timer_of(line):
    return slot_of(FUNCTIONS.stop) + line * LINE_SLOTS.words


def bucket_of(ticks):
    return ticks if ticks < 8 else 8 * (ticks.bit_length() - 3) + (ticks >> ticks.bit_length() - 4) % 8


class MadeUpThread:
    def __init__(self):
        self.arena, self._unused, self.now = empty_arena(1 << 20), START + 0x1000, 1000
        words = timer_of(8)
        self.block = Fields(self.arena, THREAD, self._allocate(words * FIELD_BYTES))
        self.words = self.arena.words[self.arena.index(self.block.address) :][:words]
        self.block["frames"] = self.block["top"] = self._allocate(256 * FRAME.size)
        self.block["last_frame"] = self.block["frames"] + 255 * FRAME.size
        self._nodes, self._by_key, self._stack = [], {}, []
        self._add_node()
        self.slots = SimpleNamespace(
            probing=Probing(frames=True, lines=False),
            function_slots=np.array([slot_of(function) for function in FUNCTIONS]),
            id_of_slot=np.zeros(words, np.int64),
            function_count=FUNCTIONS.stop,
            inside_ids=set(),
            partly_counted=set(),
            library_sites=table([], LIBRARY_SITE),
            callee_slots=np.zeros(0, np.int64),
            scopes=np.zeros((1, len(SCOPE)), np.int64),
            nesting=lambda scope: (),  # nothing is inlined
            run_terms=table([], HIT_TERM),
            doubt_terms=table([], HIT_TERM),
            counters=table([], HIT_TERM),
            counter_laps=np.zeros(0, np.int64),
            hit_terms=table([], HIT_TERM),
            instruction_terms=table([], HIT_TERM),
            time_terms=table([], TIME_TERM),
            function_of_line=np.zeros(1, np.int64),
        )
        self.slots.id_of_slot[self.slots.function_slots] = FUNCTIONS

    def _allocate(self, size):
        self._unused += size
        return self._unused - size

    def _add_node(self):
        index = len(self._nodes)
        chunk, place = divmod(index, CONSTANTS["CHUNK_NODES"])
        chunks = self.block.array("chunks", chunk + 1)
        chunks[chunk] = chunks[chunk] or self._allocate(CONSTANTS["CHUNK_NODES"] * NODE.size)
        node = Fields(self.arena, NODE, int(chunks[chunk]) + place * NODE.size)
        node["index"] = node["context_index"] = index
        self._nodes.append(node)
        self.block["node_count"] = len(self._nodes)
        return node

    def _record(self, function):
        pointer = slot_of(function) + FUNCTION_SLOTS["record"]
        if not self.words[pointer]:
            self.words[pointer] = self._allocate(RECORD.size)
            Fields(self.arena, RECORD, int(self.words[pointer]))["shortest"] = -1
        return Fields(self.arena, RECORD, int(self.words[pointer]))

    def _count_in_bucket(self, record, bucket):
        firsts = record.array("first_buckets", CONSTANTS["FIRST_CALLS"])
        if not firsts.all():
            firsts[np.count_nonzero(firsts)] = bucket + 1
            return
        record["histogram"] = record["histogram"] or self._allocate(HISTOGRAM.size)
        self.arena.table(record["histogram"], HISTOGRAM, 1)[0, bucket] += 1

    def enter(self, function, site=1):
        parent = self._nodes[self._stack[-1][1]["context_index"] if self._stack else 0]
        if not (node := self._by_key.get((parent["index"], site, function))):
            node = self._by_key[parent["index"], site, function] = self._add_node()
            node["site"], node["function"] = site, slot_of(function) * FIELD_BYTES
            node["parent"], node["parent_index"] = parent.address, parent["index"]
            above = [parent]
            while above[0]["index"]:
                above.insert(0, self._nodes[above[0]["parent_index"]])
            depth = len(folded([each["function"] for each in (*above[1:], node)]))
            node["context_index"] = (*above, node)[depth]["index"]
        node["calls"] += 1
        self._record(function)
        self._stack.append((function, node, self.now))
        self.block["top"] += FRAME.size
        frame = Fields(self.arena, FRAME, self.block["top"])
        frame["node"], frame["start"], frame["entered"] = node.address, self.now, self.now

    def leave(self):
        function, node, start = self._stack.pop()
        record, ticks = self._record(function), self.now - start
        self.block["top"] -= FRAME.size
        node["inclusive"] += ticks
        node["total"] += ticks * all(each is not node for _, each, _ in self._stack)
        record["total"] += ticks * all(each != function for each, _, _ in self._stack)
        self._count_in_bucket(record, bucket_of(ticks))
        record["shortest"] = ticks if record["shortest"] < 0 else min(ticks, record["shortest"])
        slowest = record.array("slowest", 3 * SLOW_CALL.words).reshape(3, -1)
        call = np.frombuffer(
            SLOW_CALL.pack(duration=ticks, entered=start, node_index=node["index"]), np.int64
        )
        slowest[:] = sorted([*slowest.tolist(), call.tolist()], key=lambda row: -row[SLOW_CALL["duration"]])[
            :3
        ]

    def totals(self):
        return BlockTotals(copy_block(self.arena, self.block, self.slots, self.now), self.slots, TICKS)
