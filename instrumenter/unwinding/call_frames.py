"""DWARF call frame information: runs an entry's program up to an address, and compiles the row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from instrumenter.architecture import Architecture, Registers
from instrumenter.memo import Memo
from instrumenter.symbols.model import Range
from instrumenter.unwinding.cursor import Cursor
from instrumenter.unwinding.expressions import BREG0, compile_expression
from instrumenter.unwinding.frame_entries import FrameEntries, FrameEntry
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.rules import (
    BadTableError,
    ComputedRule,
    Formula,
    Outermost,
    PlainRule,
    Rule,
    UnwindTable,
    cfa_plus,
    known,
    register_plus,
)

_ADVANCE_LOC, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_NOP, _ADVANCE_LOC1, _ADVANCE_LOC4, _OFFSET_EXTENDED, _RESTORE_EXTENDED = 0, 2, 4, 5, 6
_UNDEFINED, _SAME_VALUE, _REGISTER, _REMEMBER_STATE, _RESTORE_STATE = range(7, 12)
_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET, _DEF_CFA_EXPRESSION, _EXPRESSION = range(12, 17)
_OFFSET_EXTENDED_SF, _DEF_CFA_SF, _DEF_CFA_OFFSET_SF, _VAL_OFFSET, _VAL_OFFSET_SF = range(17, 22)
_VAL_EXPRESSION, _GNU_ARGS_SIZE = 0x16, 0x2E

# A register is saved at an offset from the CFA, or at a computed address; or its value is computed.
_Column = int | tuple[Literal["address", "near fp", "value"], Formula] | Literal["undefined"]


@dataclass
class _Row:
    register: int = -1
    offset: int = 0
    expression: Formula | None = None
    columns: dict[int, _Column] = field(default_factory=dict)
    code: range = range(0)  # the addresses that it holds for


class CallFrameTable(UnwindTable):
    def __init__(self, sections: Sequence[FrameEntries], arch: Architecture) -> None:
        self._sections = sections
        self._arch = arch
        self._compiled = Memo[int, list[tuple[range, Rule]]](lambda _: [])  # by their entry's start

    def entry(self, address: int) -> Range | None:
        entry = self._find(address)
        return entry.code if entry else None

    def rule(self, address: int, interrupted: bool) -> Rule | None:
        entry = self._find(address)
        if entry is None:
            return None
        compiled = self._compiled[entry.code.start]
        if rule := next((rule for code, rule in compiled if address in code), None):
            return rule
        try:
            first = self._run(entry, entry.common.program, address, _Row())
            row = self._run(entry, entry.program, address, first)
            compiled.append((row.code, rule := self._compile(entry, row)))
            return rule
        except BadTableError:
            return None

    def _find(self, address: int) -> FrameEntry | None:
        return next(filter(None, (section.find(address) for section in self._sections)), None)

    def _run(self, entry: FrameEntry, program: bytes, address: int, first: _Row) -> _Row:
        row = replace(first, columns=dict(first.columns))
        remembered: list[_Row] = []
        cursor, location = Cursor(program), entry.code.start
        start = location
        while cursor.more() and location <= address:
            start, code = location, cursor.fixed(1)
            if code & 0xC0 == _ADVANCE_LOC:
                location += (code & 0x3F) * entry.common.code_factor
            elif _ADVANCE_LOC1 <= code <= _ADVANCE_LOC4:
                location += cursor.fixed(1 << code - _ADVANCE_LOC1) * entry.common.code_factor
            elif code >= _RESTORE or code in (_RESTORE_EXTENDED, _SAME_VALUE):
                register = code & 0x3F if code >= _RESTORE else cursor.leb()
                row.columns.pop(register, None)
                if code != _SAME_VALUE and register in first.columns:
                    row.columns[register] = first.columns[register]
            elif code == _REMEMBER_STATE:
                remembered.append(replace(row, columns=dict(row.columns)))
            elif code == _RESTORE_STATE and remembered:
                row = remembered.pop()
            elif code == _GNU_ARGS_SIZE:
                cursor.leb()
            elif _DEF_CFA <= code <= _DEF_CFA_EXPRESSION or code in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
                self._define_cfa(row, code, cursor, entry.common.data_factor)
            elif code != _NOP:
                register = code & 0x3F if code >= _OFFSET else cursor.leb()
                row.columns[register] = self._column(code, cursor, entry.common.data_factor)
        row.code = range(start, location) if location > address else range(location, entry.code.end)
        return row

    def _define_cfa(self, row: _Row, code: int, cursor: Cursor, factor: int) -> None:
        if code == _DEF_CFA_EXPRESSION:
            row.expression = compile_expression(cursor.block(), self._arch)
        if code in (_DEF_CFA, _DEF_CFA_SF, _DEF_CFA_REGISTER):
            row.register, row.expression = cursor.leb(), None
        if code in (_DEF_CFA, _DEF_CFA_OFFSET):
            row.offset = cursor.leb()
        if code in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
            row.offset = cursor.leb(signed=True) * factor

    def _column(self, code: int, cursor: Cursor, factor: int) -> _Column:
        if code >= _OFFSET or code in (_OFFSET_EXTENDED, _OFFSET_EXTENDED_SF):
            return cursor.leb(signed=code == _OFFSET_EXTENDED_SF) * factor
        if code == _UNDEFINED:
            return "undefined"
        if code == _REGISTER:
            source = cursor.leb()
            return (
                ("value", register_plus(source, 0))
                if source < len(self._arch.dwarf_registers)
                else "undefined"
            )
        if code in (_VAL_OFFSET, _VAL_OFFSET_SF):
            return "value", cfa_plus(cursor.leb(signed=code == _VAL_OFFSET_SF) * factor)
        if code == _EXPRESSION:
            block = cursor.block()
            near_fp = block[:1] == bytes([BREG0 + self._arch.fp])
            return "near fp" if near_fp else "address", compile_expression(block, self._arch)
        if code == _VAL_EXPRESSION:
            return "value", compile_expression(cursor.block(), self._arch)
        raise BadTableError

    def _compile(self, entry: FrameEntry, row: _Row) -> Rule:
        arch = self._arch
        returns = row.columns.get(entry.common.return_register)
        if returns == "undefined":
            return Outermost()
        if returns is None or not (row.expression or 0 <= row.register < arch.pc):
            raise BadTableError
        columns = {n: column for n, column in row.columns.items() if n < arch.pc and column != "undefined"}
        offsets = {n: column for n, column in columns.items() if isinstance(column, int)}
        if (
            row.expression is None
            and row.register in (arch.sp, arch.fp)
            and returns == -arch.word_size
            and len(offsets) == len(columns)
            and arch.sp not in columns
            and not entry.common.signal_frame
        ):
            fp_offset = offsets.pop(arch.fp, 0)
            return PlainRule(row.register == arch.fp, row.offset, fp_offset, tuple(offsets.items()))
        addresses, values = [], []
        for register, column in (*columns.items(), (arch.pc, returns)):
            if isinstance(column, int):
                addresses.append((register, cfa_plus(column)))
            elif isinstance(column, tuple) and column[0] == "near fp" and row.expression is None:
                values.append((register, _while_framed(register, column[1], arch)))
            elif isinstance(column, tuple):
                (values if column[0] == "value" else addresses).append((register, column[1]))
        cfa = row.expression or register_plus(row.register, row.offset)
        return ComputedRule(cfa, tuple(addresses), tuple(values), entry.common.signal_frame)


def _while_framed(register: int, address: Formula, arch: Architecture) -> Formula:
    """In a realigned frame, gcc's table still counts from the frame pointer after that has been restored."""

    def value(registers: Registers, cfa: int, memory: StackMemory) -> int:
        if known(registers[arch.sp]) <= known(registers[arch.fp]) < cfa:
            return memory.read(address(registers, cfa, memory), arch.word_size)
        return known(registers[register])

    return value
