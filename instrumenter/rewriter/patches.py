"""The changes to the original code: traps over what is dead, and jumps and calls into the cache."""

from collections.abc import Hashable, Mapping

import numpy as np

from instrumenter.rewriter.code_cache import INT32, TRAP
from instrumenter.rewriter.flow import FlowGraph
from instrumenter.rewriter.linkage import Linkage
from instrumenter.rewriter.plan import Numbers
from instrumenter.rewriter.reentries import LONG_JUMP, NOP, SHORT_JUMP, Placement

_LONG_JUMP, _SHORT_JUMP = b"\xe9", b"\xeb"


class Patches:
    def __init__(self, size: int, labels: Mapping[Hashable, int]) -> None:
        self._labels = labels
        self._bytes = bytearray(size)
        self._changed = bytearray(size)
        self._distances: list[int] = []
        self.detours: list[tuple[int, int]] = []

    def _write(self, address: int, data: bytes) -> None:
        self._bytes[address : address + len(data)] = data
        self._changed[address : address + len(data)] = b"\x01" * len(data)

    def _point(self, field: int, label: Hashable) -> None:
        self._write(field, INT32.pack(self._labels[label] - field - INT32.size))
        self._distances.append(field)

    def fill_dead(self, graph: FlowGraph, placement: Placement) -> None:
        """For every function first, since jumps may go into a neighbour's dead bytes."""
        for start, end in placement.dead:
            self._write(start, TRAP * (end - start))
        for block in graph.blocks.values():
            if block.last.address in placement.kept_calls:
                self._changed[block.last.address : block.last.end] = bytes(len(block.last.code))

    def add_jumps(self, graph: FlowGraph, placement: Placement, linkage: Linkage) -> None:
        kept = (block.last for block in graph.blocks.values() if block.last.address in placement.kept_calls)
        for call in (*kept, *graph.uncloned_calls):
            if callee := linkage.callee_label(graph, call):
                self._point(call.end - INT32.size, callee)
        for block in graph.blocks.values():
            call = block.last
            if block.falls_to is not None and block.falls_to != call.end:
                self._write(call.end, NOP)
                self.detours.append((call.end, block.falls_to))
        for reentry in placement.reentries:
            door = ("door", reentry.address)
            self._write(reentry.address, reentry.prefix)
            jump = reentry.address + len(reentry.prefix)
            places = set(range(reentry.address, jump + 1))
            if reentry.island is not None:
                self._write(jump, _SHORT_JUMP + (reentry.island - jump - SHORT_JUMP).to_bytes(1, signed=True))
                jump = reentry.island
            self._write(jump, _LONG_JUMP)
            self._point(jump + LONG_JUMP - INT32.size, door)
            self.detours += [(place, reentry.address) for place in places | {jump}]

    def finish(self) -> tuple[Numbers, np.typing.NDArray[np.uint8], Numbers]:
        addresses = np.flatnonzero(np.frombuffer(self._changed, np.uint8))
        values = np.frombuffer(self._bytes, np.uint8)[addresses]
        return addresses, values, np.searchsorted(addresses, np.array(self._distances, np.int64))
