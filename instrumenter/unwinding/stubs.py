"""The few pieces of an ELF file that linkers and C libraries leave without a table entry."""

import re

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.symbols.model import Image, Range
from instrumenter.unwinding.rules import ComputedRule, Outermost, PlainRule, Rule, UnwindTable, register_plus

# At these the return address is on top: a `ret`, a PLT entry's jump, and i386's get_pc_thunk.
_FRAMELESS = re.compile(rb"\xc3|(\xf3\x0f\x1e[\xfa\xfb])?\xf2?\xff[\x25\xa3]|\x8b.\x24\xc3", re.DOTALL)
_PUSH_FROM_GOT = (b"\xff\x35", b"\xff\xb3")
_START_CODE_SIZE = 0x60


def _signal_frame(arch: Architecture, offset: int, order: str) -> ComputedRule:
    """The kernel's sigcontext, at an offset from the stack pointer."""
    addresses = tuple(
        (arch.dwarf_registers.index(name), register_plus(arch.sp, offset + index * arch.word_size))
        for index, name in enumerate(order.split())
        if name in arch.dwarf_registers
    )
    return ComputedRule(register_plus(arch.sp, 0), addresses, interrupts=True)


# What a signal handler returns to. No call precedes it, and not every C library or vDSO allows for that.
_I386_CONTEXT = "gs fs es ds di si bp sp bx dx cx ax trapno err ip"
_TRAMPOLINES = {
    bytes.fromhex("48c7c00f0000000f05"): _signal_frame(
        X86_64, 40, "r8 r9 r10 r11 r12 r13 r14 r15 di si bp bx dx ax cx sp ip"
    ),
    bytes.fromhex("58b877000000cd80"): _signal_frame(X86, 4, _I386_CONTEXT),
    bytes.fromhex("b8ad000000cd80"): _signal_frame(X86, 160, _I386_CONTEXT),
}


class StubTable(UnwindTable):
    def __init__(self, image: Image, described: UnwindTable) -> None:
        self._image = image
        self._described = described

    def entry(self, address: int) -> Range | None:
        return self._described.entry(address)

    def rule(self, address: int, interrupted: bool) -> Rule | None:
        if rule := self._described.rule(address, interrupted):
            return rule
        if interrupted:
            # The first PLT entry has pushed two words by the time it jumps.
            binding = self._image.read(address - 6, 2) in _PUSH_FROM_GOT
            frameless = not binding and _FRAMELESS.match(self._image.read(address, 8))
            return PlainRule(False, self._image.arch.word_size, 0) if frameless else None
        following = self._image.read(address + 1, 9)
        for code, frame in _TRAMPOLINES.items():
            if following.startswith(code) and (code[0] == 0x48) == (self._image.arch is X86_64):
                return frame
        # The dynamic loader's and musl's first instructions.
        start = self._image.entry
        if start and 0 <= address - start < _START_CODE_SIZE and self.entry(start) is None:
            return Outermost()
        return None
