"""Indirect jumps. The program still computes an original address; a table turns that into the clone's.

The table has an entry for every byte of the function. A known target's entry leads to a stub that restores
the scratch register. Any other instruction's is negative, and is reached more slowly. Zero, or an address
outside the function, means a tail call.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from instrumenter.rewriter.flow import FlowGraph
from instrumenter.rewriter.instructions import Instruction
from instrumenter.rewriter.probes import ProbeWriter
from instrumenter.rewriter.relocation import Mover
from instrumenter.rewriter.target import CX, RED_ZONE_BYTES

_ABOVE_OR_EQUAL, _ZERO, _LESS_OR_EQUAL = 0x3, 0x4, 0xE


class JumpTable:
    def __init__(
        self, graph: FlowGraph, probes: ProbeWriter, mover: Mover, red_zone: bool, flags: bool
    ) -> None:
        self._graph, self._probes, self._mover = graph, probes, mover
        self._cache = probes.cache
        self._red_zone, self._flags = red_zone, flags
        self._name = ("table", graph.function.address)
        self._first_move = len(mover.moves)

    def write_jump(self, jump: Instruction, leave: Callable[[], None]) -> None:
        cache = self._cache
        pushed: int = cache.target.word_size
        if self._red_zone:
            cache.put("skip_red_zone")
            pushed += RED_ZONE_BYTES
        cache.put("spill", CX)
        if self._flags:
            cache.put("push_flags")
            pushed += cache.target.word_size
        self._mover.load_target(jump, CX, pushed)
        first = self._graph.function.pieces[0]
        cache.put("measure_from", place=cache.module_constant(first.start))
        cache.put("compare_with", value=first.end - first.start)
        cache.jump(("other piece", jump.address), _ABOVE_OR_EQUAL)
        cache.label(("look up", jump.address))
        cache.put("look_up", place=cache.cache_constant(self._name))
        cache.jump(("unknown", jump.address), _LESS_OR_EQUAL)
        cache.put("add_base", place=cache.cache_constant(None))
        cache.put("jump_to_stub")
        self._probes.defer(lambda: self._write_rare_cases(jump.address, leave))

    def _write_rare_cases(self, address: int, leave: Callable[[], None]) -> None:
        cache, pieces = self._cache, self._graph.function.pieces
        cache.label(("unknown", address))
        cache.jump(("leave", address), _ZERO)
        cache.put("negate")
        cache.put("add_base", place=cache.cache_constant(None))
        if self._flags:
            cache.put("pop_flags")
        if cache.target.shadow_stack:
            cache.put("unspill_and_jump")
        else:
            cache.put("jump_and_unspill_over_red_zone" if self._red_zone else "jump_and_unspill")
        cache.label(("other piece", address))
        position = 0
        for previous, piece in pairwise(pieces):
            position += previous.end - previous.start
            cache.put("shift_by", value=previous.start - piece.start)
            cache.put("compare_with", value=piece.end - piece.start)
            cache.jump(("past", address, piece), _ABOVE_OR_EQUAL)
            cache.put("shift_by", value=position)
            cache.jump(("look up", address))
            cache.label(("past", address, piece))
        cache.label(("leave", address))
        self._restore()
        leave()

    def _restore(self) -> None:
        if self._flags:
            self._cache.put("pop_flags")
        self._cache.put("unspill", CX)
        if self._red_zone:
            self._cache.put("unskip_red_zone")

    def write_landing(self, target: int) -> None:
        self._cache.label(("landing", target))
        self._restore()

    def entries(self) -> tuple[tuple[str, int], bytes]:
        """The table and its label, once the function is written."""
        function = self._graph.function
        parts = {piece: np.zeros(piece.end - piece.start, "<i4") for piece in function.pieces}

        def fill(address: int, values: Sequence[int]) -> None:
            for piece, part in parts.items():
                low, high = max(address, piece.start), min(address + len(values), piece.end)
                if low < high:
                    part[low - piece.start : high - piece.start] = values[low - address : high - address]

        for address, offset, size in self._mover.moves[self._first_move :]:
            fill(address, range(-offset, -offset - size, -1))
        for piece in function.pieces:
            if piece.kind != "cold":
                fill(piece.start, [0])
        for target in self._graph.indirect_targets:
            fill(target, [self._cache.labels["landing", target]])
        return self._name, b"".join(part.tobytes() for part in parts.values())
