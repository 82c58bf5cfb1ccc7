"""The size of an x86-64 frame, proven from the function's code.

Linux shows a waiting thread's stack pointer but not its rbp. Where a function's frame has a fixed size,
rbp is not needed, and the thread can be left undisturbed.
"""

import capstone  # now, since the sampler would miss samples while it loads

_LONGEST_FUNCTION = 1 << 16
_ENDS_PATH = ("ret", "jmp", "ud2", "hlt", "int3")


def frame_size(code: bytes, address: int) -> int | None:
    """How far the stack pointer lies below the CFA, at an offset into a function's code.

    None unless every path from the function's start to that instruction gives the same distance.
    """
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    instructions = {
        start: (start + size, mnemonic.rpartition(" ")[2], operands)
        for start, size, mnemonic, operands in decoder.disasm_lite(code[:_LONGEST_FUNCTION], 0)
    }
    sizes: dict[int, int | None] = {}
    pending: list[tuple[int, int | None]] = [(0, 8)]
    leaves_sight = False
    while pending:
        start, size = pending.pop()
        if start not in instructions or (start in sizes and sizes[start] in (size, None)):
            continue
        size = sizes[start] = None if start in sizes else size
        end, mnemonic, operands = instructions[start]
        if mnemonic.startswith(("j", "loop")):
            target = _constant(operands)
            leaves_sight |= target not in instructions
            if target is not None:
                pending.append((target, size))
        if mnemonic not in _ENDS_PATH:
            change = _growth(mnemonic, operands)
            pending.append((end, None if size is None or change is None else size + change))
    # A switch or a cold part may lead back here by a path that was not followed, and through an alloca.
    if leaves_sight and any(
        mnemonic == "sub" and _growth(mnemonic, operands) is None
        for _, mnemonic, operands in instructions.values()
    ):
        return None
    return next((size for start, size in sizes.items() if start <= address < instructions[start][0]), None)


def _growth(mnemonic: str, operands: str) -> int | None:
    """By how much an instruction lowers the stack pointer."""
    target, _, source = operands.partition(", ")
    if mnemonic.startswith("push"):
        return 8
    if mnemonic in ("leave", "enter") or (mnemonic == "xchg" and source == "rsp"):
        return None
    if target in ("rsp", "esp") and mnemonic not in ("cmp", "test"):
        amount = _constant(source)
        if amount is None or mnemonic not in ("add", "sub"):
            return None
        return amount if mnemonic == "sub" else -amount
    return -8 if mnemonic in ("pop", "popfq") else 0


def _constant(operand: str) -> int | None:
    try:
        return int(operand, 0)
    except ValueError:
        return None
