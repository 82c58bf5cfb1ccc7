"""Some kernels' 32-bit vDSO has no table entries for its C functions, such as clock_gettime.

Each links its frame through ebp, though not with its first instruction, nor until its last. The instructions
that lie ahead tell whether the link is still to be made, or to be undone.
"""

import capstone  # now, since the sampler would miss samples while it loads

from instrumenter.symbols.model import Image, Range
from instrumenter.unwinding.frame_chains import FRAMELESS, LINKED, PUSHED
from instrumenter.unwinding.rules import Rule, UnwindTable

SONAME = "linux-gate.so.1"
_RULE_BEFORE = {
    "push ebp": FRAMELESS,
    "mov ebp, esp": PUSHED,
    "leave": LINKED,
    "pop ebp": LINKED,
    "ret": FRAMELESS,
}
_LONGEST_INSTRUCTION = 15


class VdsoTable(UnwindTable):
    def __init__(self, image: Image, described: UnwindTable) -> None:
        self._image, self._described = image, described

    def entry(self, address: int) -> Range | None:
        return self._described.entry(address)

    def rule(self, address: int, interrupted: bool) -> Rule | None:
        return self._described.rule(address, interrupted) or self._by_what_follows(
            address + (not interrupted)
        )

    def _by_what_follows(self, address: int) -> Rule | None:
        decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_32)
        pending, seen = [address], set()
        while pending:
            if (start := pending.pop()) in seen:
                continue
            seen.add(start)
            code = self._image.read(start, _LONGEST_INSTRUCTION)
            for _, size, mnemonic, operands in decoder.disasm_lite(code, start, 1):
                if rule := _RULE_BEFORE.get(f"{mnemonic} {operands}".strip()):
                    return rule
                if mnemonic.startswith("j") and operands.startswith("0x"):
                    pending.append(int(operands, 16))
                if mnemonic not in ("jmp", "ud2", "int3"):
                    pending.append(start + size)
        return None
