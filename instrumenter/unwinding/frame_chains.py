"""32-bit Windows code has no unwind tables. Its frames are linked through ebp."""

import re
from collections.abc import Callable

from instrumenter.symbols.model import Range
from instrumenter.unwinding.rules import PlainRule, Rule, UnwindTable

LINKED = PlainRule(from_fp=True, offset=8, fp_offset=-8)
PUSHED = PlainRule(from_fp=False, offset=8, fp_offset=-8)
FRAMELESS = PlainRule(from_fp=False, offset=4, fp_offset=0)
_PUSH_EBP = b"\x55"
_MOV_EBP_ESP = (b"\x8b\xec", b"\x89\xe5")
_MOV_EDI_EDI = b"\x8b\xff"  # room for a hot patch
# Before the link is made; at a `ret`; in an import thunk.
_UNLINKED = (
    *(patch + _PUSH_EBP + move for patch in (b"", _MOV_EDI_EDI) for move in _MOV_EBP_ESP),
    b"\xc2",
    b"\xc3",
    b"\xff\x25",
)
# mov eax, NUMBER; mov edx, GATE; call edx; ret
_SYSTEM_CALL_STUB = re.compile(rb"\xb8....\xba....\xff\xd2[\xc2\xc3]", re.DOTALL)


class FrameChainTable(UnwindTable):
    def __init__(self, read: Callable[[int, int], bytes], described: UnwindTable) -> None:
        """`described` is the call frame information that gcc leaves in its 32-bit programs."""
        self._read = read
        self._described = described

    def entry(self, address: int) -> Range | None:
        return self._described.entry(address)

    def rule(self, address: int, interrupted: bool) -> Rule | None:
        if rule := self._described.rule(address, interrupted):
            return rule
        if not interrupted and _SYSTEM_CALL_STUB.match(self._read(address - 11, 13)):
            return FRAMELESS
        if interrupted:
            code = self._read(address, 5)
            if code.startswith(_UNLINKED):
                return FRAMELESS
            if code.startswith(_MOV_EBP_ESP) and self._read(address - 1, 1) == _PUSH_EBP:
                return PUSHED
        return LINKED
