"""Walks a stack.

Most frames need only the stack and frame pointers, so the inner loop tracks just those two. The other
registers are recovered, from the frames already passed, when a rule asks for them.
"""

import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from instrumenter.architecture import X86_64, Architecture, Registers
from instrumenter.memo import Memo
from instrumenter.unwinding.code_map import CodeMap
from instrumenter.unwinding.memory import StackMemory, UnreadableError
from instrumenter.unwinding.rules import (
    BadTableError,
    ComputedRule,
    Outermost,
    PlainRule,
    Rule,
    UnknownRegisterError,
    known,
)
from instrumenter.unwinding.stacks import Stack, StackEnd


class Origin(NamedTuple):
    """What an address in rewritten code stands for."""

    pc: int  # in the original code
    pushed: int = 0  # bytes that a probe has on the stack there
    in_probe: bool = False


# None where that is not known. Any other code stands for itself.
Translate = Callable[[int], Origin | None]

MOST_FRAMES = 4096
_STRETCH_BYTES = 2048
_SHORTEST_STRETCH = 6
_MOST_STRETCHES, _STRETCHES_KEPT_S = 1024, 2


class _Stretch(NamedTuple):
    """Frames walked before. The same bytes, entered in the same state, give the same frames again."""

    data: bytes
    sites: list[int]
    slots: list[int]
    fp: int | None


def _rule(code_map: CodeMap[object], interrupted: bool, site: int) -> Rule | None:
    region = code_map.find(site)
    return region.code.rule(site - region.base, interrupted) if region else None


class Unwinder:
    def __init__(self, code_map: CodeMap[object], arch: Architecture, translate: Translate | None = None):
        self._code_map = code_map
        self._arch = arch
        self._translate: Translate = translate or Origin
        self._at_call = Memo[int, Rule | None](partial(_rule, code_map, False))
        self._at_interrupt = Memo[int, Rule | None](partial(_rule, code_map, True))
        self._unpack = struct.Struct(f"<{arch.word_format}").unpack_from
        self._stretches: dict[tuple[int, int, int | None], _Stretch] = {}
        self._stretches_until = 0.0
        self._addresses = Memo[int, int](int)

    def unwind(self, registers: Registers, memory: StackMemory) -> Stack | None:
        """The thread's stack; None if it is inside the agent. The pc and stack pointer must be known."""
        registers = list(registers)
        origin = self._origin(registers)
        if origin is None:
            return None
        sites, interrupted = [origin.pc], [0]
        slots: list[int] = []
        try:
            ending = self._walk(registers, memory, sites, slots, interrupted)
        except UnreadableError:
            ending = StackEnd.NO_MEMORY
        except UnknownRegisterError:
            ending = StackEnd.NO_REGISTER
        except BadTableError:
            ending = StackEnd.NO_RULE
        if slots and sites[-1] == -1:  # a return address of zero ends a Windows stack
            del sites[-1], slots[-1]
            ending = StackEnd.COMPLETE
        if ending is StackEnd.NO_RULE and self._translate(sites[-1]) is None:  # a probe called a library
            return None
        return Stack(self._shared(sites), tuple(slots), tuple(interrupted), ending, origin.in_probe)

    def _shared(self, sites: list[int]) -> tuple[int, ...]:
        """Thousands of samples wait for each flush, and an integer takes four times the room of a
        reference."""
        return tuple(map(self._addresses.__getitem__, sites))

    def _origin(self, registers: Registers) -> Origin | None:
        """Also takes a probe's pushes off the stack pointer."""
        if origin := self._translate(known(registers[self._arch.pc])):
            registers[self._arch.sp] = known(registers[self._arch.sp]) + origin.pushed
        return origin

    def _walk(
        self,
        registers: Registers,
        memory: StackMemory,
        sites: list[int],
        slots: list[int],
        interrupted: list[int],
    ) -> StackEnd:
        arch = self._arch
        while len(sites) < MOST_FRAMES:
            first = len(sites) - 1  # the frame that `registers` belongs to
            rules = self._at_interrupt if interrupted[-1] == first else self._at_call
            first_rule = rules[sites[first]]
            sp, fp = known(registers[arch.sp]), registers[arch.fp]
            rule, sp, fp = self._walk_plain(first_rule, sp, fp, memory, sites, slots)
            if type(rule) is not ComputedRule:
                if rule is None:
                    return StackEnd.NO_RULE
                return StackEnd.COMPLETE if type(rule) is Outermost else StackEnd.TOO_DEEP
            registers = list(registers)
            passed = [first_rule, *(self._at_call[site] for site in sites[first + 1 :])]
            self._recover(registers, passed, slots[first:], memory)
            registers[arch.sp], registers[arch.fp] = sp, fp
            registers[arch.pc] = sites[-1] + (interrupted[-1] != len(slots))
            registers, slot = self._step(rule, registers, memory)
            pc = known(registers[arch.pc])
            origin = self._origin(registers) if rule.interrupts else Origin(pc - 1)
            if origin is None or (origin.pc, registers[arch.sp]) == (sites[-1], sp):
                return StackEnd.NO_RULE
            if rule.interrupts:
                interrupted.append(len(sites))
            sites.append(origin.pc)
            slots.append(slot)
        return StackEnd.TOO_DEEP

    def _walk_plain(
        self,
        rule: Rule | None,
        sp: int,
        fp: int | None,
        memory: StackMemory,
        sites: list[int],
        slots: list[int],
    ) -> tuple[Rule | None, int, int | None]:
        """Adds frames while their rules are plain. Returns the rule that ended this, and both pointers."""
        rules, unpack, word = self._at_call, self._unpack, self._arch.word_size
        key = None
        while type(rule) is PlainRule and len(sites) < MOST_FRAMES:
            start, data = memory.start, memory.data
            stretch = self._stretches.get(key) if key else None
            if stretch and sp >= start and data.startswith(stretch.data, sp - start):
                sites += stretch.sites
                slots += stretch.slots
                sp, fp, rule = slots[-1] + word, stretch.fp, rules[sites[-1]]
                key = sites[-1], sp, fp
                continue
            # Stretches end at fixed addresses, so that they line up whatever the inner frames are.
            count, bottom, top = len(slots), sp, sp | _STRETCH_BYTES - 1
            last = start + len(data)
            while type(rule) is PlainRule and sp <= top:
                from_fp, offset, fp_offset, _ = rule
                if not from_fp:
                    cfa = sp + offset
                elif fp:
                    cfa = fp + offset
                elif fp is None:
                    cfa = sp + self._frame_size(sites[-1])
                else:
                    return Outermost(), sp, fp
                slot = cfa - word
                if slot < sp:
                    raise BadTableError
                # In an epilogue the tables still name the slots of registers that are already popped.
                saves_fp = fp_offset and cfa + fp_offset >= sp
                if start <= sp and cfa <= last and (not saves_fp or fp_offset <= -word):
                    if saves_fp:
                        fp = unpack(data, cfa + fp_offset - start)[0]
                    site = unpack(data, slot - start)[0] - 1
                else:
                    if saves_fp:
                        fp = memory.read(cfa + fp_offset, word)
                    site = memory.read(slot, word) - 1
                    start, data, key = memory.start, memory.data, None
                    last = start + len(data)
                sites.append(site)
                slots.append(slot)
                sp, rule = cfa, rules[site]
            if key and len(slots) - count >= _SHORTEST_STRETCH and sp - bottom <= 2 * _STRETCH_BYTES:
                if len(self._stretches) > _MOST_STRETCHES or time.monotonic() > self._stretches_until:
                    self._stretches, self._stretches_until = {}, time.monotonic() + _STRETCHES_KEPT_S
                copy = data[bottom - start : sp - start]
                self._stretches[key] = _Stretch(copy, sites[count + 1 :], slots[count:], fp)
            key = sites[-1], sp, fp
        return rule, sp, fp

    def _frame_size(self, site: int) -> int:
        region = self._code_map.find(site)
        return known(region.code.frame_size(site - region.base) if region and self._arch is X86_64 else None)

    def _recover(
        self, registers: Registers, rules: list[Rule | None], slots: list[int], memory: StackMemory
    ) -> None:
        """Brings the callee-saved registers up to date with plain frames that were passed."""
        word, sp = self._arch.word_size, known(registers[self._arch.sp])
        places = {}
        for rule, slot in zip(rules, slots, strict=False):
            assert isinstance(rule, PlainRule)
            places.update({n: slot + word + offset for n, offset in rule.saved if slot + word + offset >= sp})
        for register, address in places.items():
            registers[register] = None
            with suppress(UnreadableError):  # the register stays unknown
                registers[register] = memory.read(address, word)

    def _step(self, rule: ComputedRule, registers: Registers, memory: StackMemory) -> tuple[Registers, int]:
        """The caller's registers, and where its pc was stored."""
        arch = self._arch
        cfa = rule.cfa(registers, 0, memory)
        caller, slot = list(registers), 0
        caller[arch.sp] = cfa
        for formulas, stored in ((rule.addresses, True), (rule.values, False)):
            for register, formula in formulas:
                try:
                    value = formula(registers, cfa, memory)
                    caller[register] = memory.read(value, arch.word_size) if stored else value
                except (UnreadableError, UnknownRegisterError):
                    if register in (arch.pc, arch.sp):
                        raise
                    caller[register] = None
                if stored and register == arch.pc:
                    slot = value
        return caller, slot
