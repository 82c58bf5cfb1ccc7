"""The size of an x86-64 frame, proven from the function's code.

Linux shows a waiting thread's stack pointer but not its rbp. Where a function's frame has a fixed size,
rbp is not needed, and the thread can be left undisturbed.
"""

import capstone  # now, since the sampler would miss samples while it loads

_LONGEST_FUNCTION = 1 << 16
_ENDS_PATH = ("ret", "jmp", "ud2", "hlt", "int3")
_PADDING = ("nop", "int3")
_RETURN_ADDRESS = 8  # bytes

_Instructions = dict[int, tuple[int, str, str]]  # by offset: the end, the mnemonic and the operands


def frame_size(code: bytes, address: int) -> int | None:
    """How far the stack pointer lies below the CFA, at an offset into a function's code.

    None unless every path from the function's start to that instruction gives the same distance.
    """
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    instructions = {
        start: (start + size, mnemonic.rpartition(" ")[2], operands)
        for start, size, mnemonic, operands in decoder.disasm_lite(code[:_LONGEST_FUNCTION], 0)
    }
    wanted = next((start for start, (end, _, _) in instructions.items() if start <= address < end), -1)
    sizes: dict[int, int | None] = {}
    leaves_sight = _follow(instructions, sizes, 0, _RETURN_ADDRESS)
    # A switch or a cold part may lead back here by a path that was not followed, and through an alloca.
    if leaves_sight and any(
        mnemonic == "sub" and _growth(mnemonic, operands) is None
        for _, mnemonic, operands in instructions.values()
    ):
        return None
    # The cases of a switch begin with the frame that its jump has. A tail call's has none left.
    at_switches = {
        size
        for start, size in sizes.items()
        if instructions[start][1] == "jmp" and _constant(instructions[start][2]) is None
    } - {_RETURN_ADDRESS}
    if wanted not in sizes and len(at_switches) == 1:
        for start, (_, mnemonic, _) in instructions.items():
            if start not in sizes and mnemonic not in _PADDING:
                _follow(instructions, sizes, start, *at_switches)
    return sizes.get(wanted)


def _follow(instructions: _Instructions, sizes: dict[int, int | None], first: int, size: int | None) -> bool:
    """Adds the sizes on all paths from the first instruction. Returns whether one leads out of sight."""
    pending, leaves_sight = [(first, size)], False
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
    return leaves_sight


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
