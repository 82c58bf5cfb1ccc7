"""Reads the call that a return address follows. x86 code cannot be decoded backwards: the last bytes of one
instruction may look like a whole other one."""

from instrumenter.architecture import X86_64
from instrumenter.symbols.model import Image, Module

_DIRECT, _THROUGH_SLOT = b"\xe8", b"\xff\x15"  # each is followed by four bytes
_LONGEST_CALL = 7  # without prefixes


def target_before(module: Module, end: int) -> int | None:
    """Where a direct call leads, or the import's slot that a call goes through."""
    image = module.image
    readings = (image.read(end - size, size) for size in range(2, _LONGEST_CALL + 1))
    calls = [code for size, code in enumerate(readings, 2) if len(code) == size == _call_size(code)]
    for call in calls:
        if (target := _target(image, call, end)) is not None:
            is_certain = len(calls) == 1 or _is_instruction(module, call, end)
            return target if is_certain else None
    return None


def _call_size(code: bytes) -> int | None:
    """Of the call that the code begins with, if it does."""
    if code.startswith(_DIRECT):
        return 5
    if len(code) < 2 or code[0] != 0xFF or code[1] >> 3 & 7 != 2:
        return None
    mode, base = code[1] >> 6, code[1] & 7
    has_index = mode != 3 and base == 4
    if has_index and len(code) > 2:
        base = code[2] & 7
    displacement = (4 if base == 5 else 0, 1, 4, 0)[mode]
    return 2 + has_index + displacement


def _target(image: Image, call: bytes, end: int) -> int | None:
    operand = int.from_bytes(call[-4:], "little", signed=True)
    if call.startswith(_DIRECT):
        target = end + operand
        return target if any(code.start <= target < code.end for code in image.code_ranges) else None
    if call.startswith(_THROUGH_SLOT):
        slot = end + operand if image.arch is X86_64 else (operand & image.arch.word_mask) - image.link_base
        return slot if image.import_through(slot) else None
    return None


def _is_instruction(module: Module, call: bytes, end: int) -> bool:
    """Decodes from the start of the function."""
    import capstone

    function = module.function_at(end - 1)
    pieces = function.pieces if function else ()
    start = next((piece.start for piece in pieces if piece.start < end <= piece.end), end)
    mode = capstone.CS_MODE_64 if module.image.arch is X86_64 else capstone.CS_MODE_32
    code = module.image.read(start, end - start)
    for address, size, _, _ in capstone.Cs(capstone.CS_ARCH_X86, mode).disasm_lite(code, start):
        if address + size == end:
            # Linkers leave addr32 ahead of a call that they made direct, and MSVC may put a REX there.
            return code[-size:].lstrip(b"\x67\x48") == call
    return False
