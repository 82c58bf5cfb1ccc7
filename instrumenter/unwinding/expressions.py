"""DWARF expressions, as far as call frame information may use them."""

import operator
from collections.abc import Callable

from instrumenter.architecture import Architecture, Registers
from instrumenter.unwinding.cursor import Cursor
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.rules import BadTableError, Formula, known, register_plus

_MOST_STEPS = 256
_DEREF, _CONST1U, _CONST8S, _CONSTU, _CONSTS = 0x06, 0x08, 0x0F, 0x10, 0x11
_DUP, _DROP, _OVER, _PICK, _SWAP, _ROT = range(0x12, 0x18)
_PLUS_UCONST, _BRA, _SKIP, _LIT0, BREG0 = 0x23, 0x28, 0x2F, 0x30, 0x70
_SHR, _BREGX, _DEREF_SIZE, _NOP = 0x25, 0x92, 0x94, 0x96
_UNARY: dict[int, Callable[[int], int]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1B: lambda left, right: abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1),
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda left, right: left << min(right, 64),
    0x26: operator.rshift,
    0x27: operator.xor,
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}


def compile_expression(code: bytes, arch: Architecture) -> Formula:
    # A signal frame has one "register plus offset" for each register, so that form is not interpreted.
    if code and 0 <= code[0] - BREG0 < len(arch.dwarf_registers):
        cursor = Cursor(code, 1)
        offset = cursor.leb(signed=True)
        if not cursor.more():
            return register_plus(code[0] - BREG0, offset)

    def evaluate(registers: Registers, cfa: int, memory: StackMemory) -> int:
        try:
            return _run(Cursor(code), [cfa], registers, memory, arch.word_size)
        except (IndexError, ValueError, ZeroDivisionError) as error:
            raise BadTableError from error

    return evaluate


def _run(cursor: Cursor, stack: list[int], registers: Registers, memory: StackMemory, word_size: int) -> int:
    mask = (1 << 8 * word_size) - 1

    def pop_signed() -> int:
        value = stack.pop() & mask
        return value - mask - 1 if value > mask >> 1 else value

    for _ in range(_MOST_STEPS):
        if not cursor.more():
            return stack[-1] & mask
        code = cursor.fixed(1)
        if _LIT0 <= code < _LIT0 + 32:
            stack.append(code - _LIT0)
        elif BREG0 <= code < BREG0 + 32 or code == _BREGX:
            register = cursor.leb() if code == _BREGX else code - BREG0
            stack.append(known(registers[register]) + cursor.leb(signed=True))
        elif code in _BINARY:
            right = pop_signed()
            stack.append(_BINARY[code](pop_signed(), right))
        elif code in _UNARY:
            stack.append(_UNARY[code](pop_signed()))
        elif code in (_DEREF, _DEREF_SIZE):
            stack.append(memory.read(stack.pop() & mask, word_size if code == _DEREF else cursor.fixed(1)))
        elif _CONST1U <= code <= _CONST8S:
            stack.append(cursor.fixed(1 << (code - _CONST1U) // 2, signed=bool(code & 1)))
        elif code in (_CONSTU, _CONSTS):
            stack.append(cursor.leb(signed=code == _CONSTS))
        elif code == _PLUS_UCONST:
            stack[-1] += cursor.leb()
        elif code == _SHR:
            count = stack.pop()
            stack.append((stack.pop() & mask) >> count)
        elif code in (_DUP, _OVER, _PICK):
            stack.append(stack[-1 - (cursor.fixed(1) if code == _PICK else int(code == _OVER))])
        elif code == _DROP:
            stack.pop()
        elif code in (_SWAP, _ROT):
            stack.insert(-1 if code == _SWAP else -2, stack.pop())
        elif code in (_SKIP, _BRA):
            distance = cursor.fixed(2, signed=True)
            if code == _SKIP or stack.pop() & mask:
                cursor.position += distance
        elif code != _NOP:
            break
    raise BadTableError
