"""Windows x64 unwind information: .pdata, and the UNWIND_INFO that it points to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from instrumenter.architecture import X86_64
from instrumenter.symbols.model import Range
from instrumenter.unwinding.cursor import Cursor
from instrumenter.unwinding.rules import (
    BadTableError,
    ComputedRule,
    PlainRule,
    Rule,
    UnwindTable,
    register_plus,
)

if TYPE_CHECKING:  # pefile takes long to import
    from instrumenter.symbols.pe.unwind import FunctionTable

_DWARF_NUMBERS = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16))  # by the processor's register numbers
_PUSH_NONVOL, _ALLOC_LARGE, _ALLOC_SMALL, _SET_FPREG, _SAVE_NONVOL, _SAVE_NONVOL_FAR = range(6)
_EPILOG, _SAVE_XMM128, _SAVE_XMM128_FAR, _PUSH_MACHFRAME = 6, 8, 9, 10
_OPERAND_SIZES = {_SAVE_NONVOL: 2, _SAVE_NONVOL_FAR: 4, _SAVE_XMM128: 2, _SAVE_XMM128_FAR: 4}
_LONGEST_CHAIN = 32
_LONGEST_EPILOGUE = 48


class _Code(NamedTuple):
    done_at: int  # the end of its instruction, from the start of the entry
    operation: int
    info: int
    operand: int


class _Info(NamedTuple):
    code: Range
    prologue_size: int
    frame_register: int
    frame_offset: int
    codes: tuple[_Code, ...]


@dataclass
class _UndoneFrame:
    """The stack pointer as a register plus an offset, while the prologue is undone."""

    register: int = X86_64.sp
    offset: int = 0
    saved: dict[int, int] = field(default_factory=dict)  # offsets from the same register

    def pop(self, register: int) -> None:
        self.saved[_DWARF_NUMBERS[register]] = self.offset
        self.offset += 8

    def rule(self, machine_frame: bool = False) -> Rule:
        cfa = self.offset + 8
        if not machine_frame and self.register in (X86_64.sp, X86_64.fp):
            saved = {register: offset - cfa for register, offset in self.saved.items()}
            return PlainRule(self.register == X86_64.fp, cfa, saved.pop(X86_64.fp, 0), tuple(saved.items()))
        places = {**self.saved, X86_64.pc: self.offset}
        if machine_frame:
            places[X86_64.sp] = self.offset + 24
        addresses = tuple((n, register_plus(self.register, offset)) for n, offset in places.items())
        return ComputedRule(register_plus(self.register, cfa), addresses, interrupts=machine_frame)


class PdataTable(UnwindTable):
    def __init__(self, functions: "FunctionTable", read: Callable[[int, int], bytes]) -> None:
        self._functions = functions
        self._read = read

    def entry(self, address: int) -> Range | None:
        try:
            chain = self._chain(address)
        except BadTableError:
            return None
        return chain[-1].code if chain else None

    def rule(self, address: int, interrupted: bool) -> Rule | None:
        try:
            chain = self._chain(address)
            if not chain:
                # Only a leaf function may lack an entry. Wine's system call stubs call, and return at once.
                return _UndoneFrame().rule() if interrupted or self._read(address + 1, 1) == b"\xc3" else None
            if interrupted and (epilogue := self._epilogue(address)):
                return epilogue.rule()
            return _undo_prologue(chain, address - chain[0].code.start)
        except BadTableError:
            return None

    def _chain(self, address: int) -> list[_Info]:
        """The address's entry, then those that it continues; the function's own entry is the last."""
        chain: list[_Info] = []
        entry = self._functions.at(address)
        while entry:
            if len(chain) == _LONGEST_CHAIN:
                raise BadTableError
            info = self._functions.unwind_info(entry)
            codes = tuple(_codes(Cursor(info.codes)))
            code = Range(entry.start, entry.end)
            chain.append(_Info(code, info.prologue_size, info.frame_register, info.frame_offset, codes))
            entry = info.chained
        return chain

    def _epilogue(self, address: int) -> _UndoneFrame | None:
        """The tables do not describe epilogues: they have a fixed form, and are read from the code."""
        code = self._read(address, _LONGEST_EPILOGUE).ljust(2 * _LONGEST_EPILOGUE, b"\xcc")
        frame, cursor = _UndoneFrame(), Cursor(code)
        if code[:3] in (b"\x48\x83\xc4", b"\x48\x81\xc4"):  # add rsp, N
            frame.offset = cursor.fixed(1 if cursor.take(3)[1] == 0x83 else 4, signed=True)
        elif code[:2] in (b"\x48\x8d", b"\x49\x8d") and code[2] & 0xF8 in (0x60, 0xA0):  # lea rsp, [R + N]
            frame.register = _DWARF_NUMBERS[(code[0] & 1) << 3 | code[2] & 7]
            cursor.take(4 if code[2] & 7 == 4 else 3)
            frame.offset = cursor.fixed(1 if code[2] < 0x80 else 4, signed=True)
        while True:
            opcode, rex = cursor.fixed(1), 0
            if opcode & 0xF0 == 0x40 or opcode in (0xF2, 0xF3):
                opcode, rex = cursor.fixed(1), opcode if opcode < 0xF0 else 0
            if opcode & 0xF8 != 0x58:
                break
            frame.pop((rex & 1) << 3 | opcode & 7)
        if opcode in (0xE9, 0xEB):
            distance = cursor.fixed(4 if opcode == 0xE9 else 1, signed=True)
            return frame if self._is_tail_call(address + cursor.position + distance) else None
        if opcode == 0xFF:  # compilers mark an indirect tail call, unlike a switch, with REX.W
            operand = cursor.fixed(1)
            return frame if operand == 0x25 or (operand & 0x38 == 0x20 and rex & 8) else None
        return frame if opcode in (0xC2, 0xC3) else None

    def _is_tail_call(self, target: int) -> bool:
        """Whether the jump's target expects no frame. A cold part, in an entry of its own, expects one."""
        chain = self._chain(target)
        return not chain or _undo_prologue(chain, target - chain[0].code.start) == _UndoneFrame().rule()


def _codes(cursor: Cursor) -> Iterator[_Code]:
    while cursor.more():
        done_at, packed = cursor.take(2)
        operation, info = packed & 15, packed >> 4
        size = (4 if info else 2) if operation == _ALLOC_LARGE else _OPERAND_SIZES.get(operation, 0)
        operand = cursor.fixed(size) * (8 if size == 2 else 1)
        if operation != _EPILOG:
            yield _Code(done_at, operation, info, operand)


def _undo_prologue(chain: list[_Info], progress: int) -> Rule:
    done = [
        (info, code)
        for info in chain
        for code in info.codes
        if info is not chain[0] or progress >= min(code.done_at, info.prologue_size)
    ]
    # Once a frame register is set, the stack pointer may have moved by any amount: codes that follow
    # SET_FPREG in the prologue, and so precede it here, tell where the register points.
    frame, moved = _UndoneFrame(), 0
    base = 0  # what SAVE_NONVOL counts from
    for info, code in done:
        if code.operation == _SET_FPREG:
            base = -info.frame_offset
            frame = _UndoneFrame(_DWARF_NUMBERS[info.frame_register], base - moved)
            break
        moved += _size(code)
    for _, code in done:
        if code.operation == _PUSH_NONVOL:
            frame.pop(code.info)
        elif code.operation in (_SAVE_NONVOL, _SAVE_NONVOL_FAR):
            frame.saved[_DWARF_NUMBERS[code.info]] = base + code.operand
        elif code.operation == _PUSH_MACHFRAME:
            frame.offset += 8 * code.info  # an error code
            return frame.rule(machine_frame=True)
        else:
            frame.offset += _size(code)
    return frame.rule()


def _size(code: _Code) -> int:
    """By how much the instruction lowered the stack pointer."""
    sizes = {_PUSH_NONVOL: 8, _ALLOC_SMALL: 8 * code.info + 8, _ALLOC_LARGE: code.operand}
    return sizes.get(code.operation, 0)
