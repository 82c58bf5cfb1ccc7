"""Indirect jumps. The program still computes an original address; tables turn that into the clone's.

Each piece of the function has a quick table, with a pointer for every byte from its first known target to its
last. A known target's pointer leads to a landing, which undoes what the look-up did to the registers.

Any other address is looked for in the full table, which has an offset for every byte of the function. Zero
there, or an address outside the function, means a tail call.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, spread
from instrumenter.rewriter.analysis.effects import FLAGS
from instrumenter.rewriter.analysis.flow import FlowGraph
from instrumenter.rewriter.analysis.instructions import Condition, Instruction, goes_through_table
from instrumenter.rewriter.analysis.liveness import Liveness
from instrumenter.rewriter.emitting.probes import ProbeWriter
from instrumenter.rewriter.emitting.relocation import Mover
from instrumenter.rewriter.plan import MOVE
from instrumenter.rewriter.target import CX, RED_ZONE_BYTES, SP
from instrumenter.symbols.model import Piece, Range

Tables = dict[Hashable, Numbers]  # by label


class _Save(NamedTuple):
    """Two pieces of probes.s."""

    save: str
    restore: str
    size: int  # on the stack


class JumpTables:
    """Where all of a function's jumps go through the same register, the look-up works in that one, and needs
    no stack. Otherwise it saves cx."""

    def __init__(
        self, graph: FlowGraph, liveness: Liveness, probes: ProbeWriter, mover: Mover, red_zone: bool
    ) -> None:
        self._graph, self._probes, self._mover, self._red_zone = graph, probes, mover, red_zone
        self._cache, self._live = probes.cache, liveness.at_start
        self._scoped = partial(self._cache.scoped, scope=self._cache.scope)
        self._pieces = graph.function.pieces
        self._flags = bool(liveness.outside & FLAGS) or any(
            self._live[target] & FLAGS for target in graph.indirect_targets
        )
        self._spans = {
            piece: Range(min(within), max(within) + 1)
            for piece in self._pieces
            if (within := [each for each in graph.indirect_targets if piece.start <= each < piece.end])
        }
        names = self._cache.target.arch.register_names
        operand, *others = {
            each.last.operands for each in graph.blocks.values() if goes_through_table(each.last)
        }
        self._in_place = operand in names and operand != names[SP] and not others and not self._flags
        word_size = self._cache.target.arch.word_size
        self._saves = [
            *[_Save("skip_red_zone", "unskip_red_zone", RED_ZONE_BYTES)] * red_zone,
            _Save("spill", "unspill", word_size),
            *[_Save("push_flags", "pop_flags", word_size)] * self._flags,
        ]
        self._pushed = sum(each.size for each in self._saves)
        # The processor does most of a look-up alongside the program's work. Only throttling sorts that out.
        self._start = partial(probes.spots.start, is_free=not probes.probing.throttles)
        self._amid = partial(probes.spots.amid, is_free=not probes.probing.throttles)
        self._register = names.index(operand) if self._in_place else CX

    def write_jump(self, jump: Instruction, leave: Callable[[], None]) -> None:
        self._mover.note(jump.address, 1)
        if self._cache.target.unwinds_faults and jump.may_fault:
            self._touch_target(jump)
        if self._in_place:
            self._amid(jump.address, 0)
        else:
            self._save_and_load(jump)
        own_first = sorted(self._spans, key=lambda piece: not piece.start <= jump.address < piece.end)
        self._look_up(jump, [self._spans[piece] for piece in own_first], leave)

    def _touch_target(self, jump: Instruction) -> None:
        """Reads the jump's operand, so that a fault there finds the registers and the stack as they were."""
        self._mover.push_target(jump, 0)
        self._amid(jump.address, self._cache.target.arch.word_size)
        self._cache.put("drop_word")
        self._amid(jump.address, 0)

    def _save_and_load(self, jump: Instruction) -> None:
        """Samples here are mostly the program's own wait for the jump's operand."""
        pushed = 0
        for each in self._saves:
            self._cache.put(each.save, CX)
            self._amid(jump.address, pushed := pushed + each.size, is_free=True)
        self._mover.load_target(jump, CX, pushed)
        self._amid(jump.address, pushed)

    def _restore(self) -> None:
        pushed = self._pushed
        for each in reversed(self._saves):
            self._cache.put(each.restore, CX)
            self._probes.spots.within(pushed := pushed - each.size)

    def _go_restored(self) -> None:
        self._probes.spots.unknown()
        if self._flags:
            self._cache.put("pop_flags")
        if self._cache.target.shadow_stack:
            self._cache.put("unspill_and_jump")
        else:
            self._cache.put("jump_and_unspill_over_red_zone" if self._red_zone else "jump_and_unspill")

    def _look_up(self, jump: Instruction, spans: list[Range], leave: Callable[[], None]) -> None:
        if not spans:
            if self._in_place:
                self._save_and_load(jump)
            self._search(jump, leave)
            return
        cache, register, span = self._cache, self._register, spans[0]
        start, table = (
            cache.module_constant(span.start),
            cache.cache_constant(self._scoped(("quick table", span))),
        )
        cache.put("subtract_word", register, place=start)
        cache.put("compare_with", register, value=span.end - span.start)
        cache.jump(("miss", jump.address, span), Condition.ABOVE_OR_EQUAL)
        cache.put("jump_through_table", register, place=table)

        def write_miss() -> None:
            if not cache.has_label(("unknown", span)):  # where these lead does not depend on the jump
                cache.label(("not cloned", span))
                cache.put("back_to_index", register, place=table)
                cache.put("add_word", register, place=start)
                if self._in_place:
                    self._mover.copy_again(jump)
                else:
                    self._go_restored()
                cache.label(("unknown", span))
                cache.put("back_to_index", register, place=table)
            cache.label(("miss", jump.address, span))
            self._amid(jump.address, 0 if self._in_place else self._pushed)
            cache.put("add_word", register, place=start)
            self._look_up(jump, spans[1:], leave)

        self._probes.defer(write_miss)

    def _search(self, jump: Instruction, leave: Callable[[], None]) -> None:
        """In the full table, with the target in cx. A tail call runs straight through."""
        cache, origin = self._cache, self._pieces[0].start
        cache.put("subtract_word", CX, place=cache.module_constant(origin))
        for piece in self._pieces:
            if piece.start != origin:
                cache.put("add_value", CX, value=origin - piece.start)
            origin = piece.start
            cache.put("compare_with", CX, value=piece.end - piece.start)
            cache.jump(("within", jump.address, piece), Condition.BELOW)
            self._probes.defer(partial(self._write_within, jump.address, piece))
        cache.label(("leave", jump.address))
        self._restore()
        leave()

    def _write_within(self, address: int, piece: Piece) -> None:
        cache = self._cache
        cache.label(("within", address, piece))
        cache.put("read_offset", place=cache.cache_constant(self._scoped(("full table", piece))))
        cache.jump(("leave", address), Condition.ZERO)
        cache.put("add_word", CX, place=cache.cache_constant(None))
        self._go_restored()

    def needs_landing(self, target: int) -> bool:
        is_free = self._in_place and self._register in self._cache.target.scratch_registers
        return not is_free or bool(self._live[target] >> self._register & 1)

    def write_landing(self, target: int) -> None:
        """The wait for a mispredicted jump lands on its first instruction, and is the program's."""
        self._cache.label(("landing", target))
        if not self._in_place:
            self._start(target, self._pushed)
            self._restore()
        elif self.needs_landing(target):
            self._start(target)
            self._cache.put("load_word", self._register, place=self._cache.module_constant(target))
        self._cache.label(("landed", target))

    def _offset(self, name: str, target: int) -> int:
        return self._cache.labels.get(self._scoped((name, target)), self._cache.labels[self._scoped(target)])

    def tables(self, moves: Numbers) -> tuple[Tables, Tables]:
        """The quick and the full tables, as offsets in the cache, given the function's moves."""
        addresses, offsets, sizes = moves[:, MOVE.address], moves[:, MOVE.offset], moves[:, MOVE.length]
        addresses, offsets = spread(addresses, sizes), spread(offsets, sizes)
        quick: Tables = {}
        full: Tables = {}
        for piece in self._pieces:
            full[self._scoped(("full table", piece))] = entries = np.zeros(piece.end - piece.start, np.int64)
            within = (piece.start <= addresses) & (addresses < piece.end)
            entries[addresses[within] - piece.start] = offsets[within]
            if piece.kind != "cold":
                entries[0] = 0
            if span := self._spans.get(piece):
                is_cloned = entries[span.start - piece.start : span.end - piece.start] != 0
                defaults = (
                    self._cache.labels[self._scoped((name, span))] for name in ("unknown", "not cloned")
                )
                quick[self._scoped(("quick table", span))] = pointers = np.where(is_cloned, *defaults)
                for target in self._graph.indirect_targets:
                    if span.start <= target < span.end:
                        pointers[target - span.start] = self._offset("landing", target)
                        entries[target - piece.start] = self._offset("landed", target)
        return quick, full
