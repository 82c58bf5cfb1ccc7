"""The few pieces of an ELF file that linkers and C libraries leave without a table entry."""

import re

from instrumenter.symbols.model import Image, Range
from instrumenter.unwinding.rules import Outermost, PlainRule, Rule, UnwindTable

# At these the return address is on top: a `ret`, a PLT entry's jump, and i386's get_pc_thunk.
_FRAMELESS = re.compile(rb"\xc3|(\xf3\x0f\x1e[\xfa\xfb])?\xf2?\xff[\x25\xa3]|\x8b.\x24\xc3", re.DOTALL)
_PUSH_FROM_GOT = (b"\xff\x35", b"\xff\xb3")
_START_CODE_SIZE = 0x60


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
            return PlainRule(False, self._image.word_size, 0) if frameless else None
        # The dynamic loader's and musl's first instructions.
        start = self._image.entry
        if start and 0 <= address - start < _START_CODE_SIZE and self.entry(start) is None:
            return Outermost()
        return None
