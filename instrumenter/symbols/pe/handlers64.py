"""Where x64 exception handlers resume a function, and which funclets they call.

A handler is often unnamed code that was linked in, so its data is recognised by its shape. Data of no known
shape, such as that of the bare stack cookie check, names no code.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from instrumenter.symbols.pe.headers import PeFile
from instrumenter.symbols.pe.unwind import FunctionTable, RuntimeFunction

FUNC_INFO_MAGICS = {0x19930520, 0x19930521, 0x19930522}
MAX_ENTRIES = 0x4000
_LEA_RAX = re.compile(rb"(?=\x48\x8d\x05(....))", re.DOTALL)
# lea rdx, target; perhaps a move of the frame to rcx; call
_LOCAL_UNWIND = re.compile(rb"(?=\x48\x8d\x15(....)(?:\x48[\x89\x8b\x8d].{1,6})?\xe8)", re.DOTALL)


@dataclass
class Handlers:
    pads: set[int] = field(default_factory=set)
    funclets: set[int] = field(default_factory=set)


class _OtherShapeError(Exception):
    pass


def read_handlers(
    file: PeFile, table: FunctionTable, function: RuntimeFunction, data: int
) -> Handlers | None:
    reader = _Reader(file, table, function)
    for shape in (reader.func_info3, reader.scope_table, reader.pascal_scope_table, reader.func_info4):
        try:
            return shape(data)
        except _OtherShapeError:
            continue
    return None


class _Reader:
    def __init__(self, file: PeFile, table: FunctionTable, function: RuntimeFunction) -> None:
        self._file, self._table, self._function = file, table, function

    def scope_table(self, data: int) -> Handlers:
        """__C_specific_handler's, which Delphi shares. A stack cookie's data may follow it."""
        found = Handlers()
        for start, end, handler, target in self._rows(data + 4, self._file.integer(data), 4, at_least=1):
            _expect(start <= end and self._has_frame(start))
            if handler == 0:  # Delphi's finally
                found.funclets.add(self._code(target))
            elif target:  # an except block, with a filter unless it takes everything
                found.pads.add(self._code(target))
                if handler > 2:
                    found.funclets.add(self._code(handler))
            elif clauses := self._on_clauses(handler):
                found.pads |= clauses
            else:  # C's __finally
                found.funclets.add(self._code(handler))
        return self._with_local_unwinds(found)

    def pascal_scope_table(self, data: int) -> Handlers:
        """Free Pascal's. An except block begins where its try block ends."""
        found = Handlers()
        for kind, start, end, handler in self._rows(data + 4, self._file.integer(data), 4, at_least=1):
            _expect(start <= end and self._has_frame(start))
            if kind in (0, 2):  # finally; the second is a constructor's or safecall routine's, and resumes
                found.funclets.add(self._code(handler))
            if kind in (1, 2):
                found.pads.add(self._code(end))
            elif kind:
                found.pads |= self._on_clauses(kind)
        return self._with_local_unwinds(found)

    def func_info3(self, data: int) -> Handlers:
        """__CxxFrameHandler3's."""
        info = self._file.dwords(self._file.integer(data), 5)
        _expect(len(info) == 5 and info[0] & 0x1FFFFFFF in FUNC_INFO_MAGICS)
        found = Handlers(funclets={action for _, action in self._rows(info[2], info[1], 2) if action})
        for *_, count, catches in self._rows(info[4], info[3], 5):
            for catch in self._rows(catches, count, 5):
                self._add_catch(found, catch[3])
        return found

    def func_info4(self, data: int) -> Handlers:
        """__CxxFrameHandler4's, whose fields are optional and of variable length."""
        info = _Compressed(self._file, self._file.integer(data))
        flags = info.fixed(1)
        _expect(flags < 0x80)
        if flags & 4:
            info.number()
        unwind_map = info.fixed(4) if flags & 8 else 0
        try_map = info.fixed(4) if flags & 16 else 0
        _expect(self._file.section_at(info.fixed(4)) is not None)
        found = Handlers()
        for entry in _Compressed.entries(self._file, unwind_map):
            kind = entry.number() & 3
            action = self._code(entry.fixed(4)) if kind else 0
            if kind == 3:
                found.funclets.add(action)
            elif kind:  # a plain destructor, and its object's place in the frame
                entry.number()
        for block in _Compressed.entries(self._file, try_map):
            for _ in ("first state", "last state", "last state of the catches"):
                block.number()
            for catch in _Compressed.entries(self._file, block.fixed(4)):
                self._add_catch4(found, catch)
        return found

    def _add_catch4(self, found: Handlers, catch: "_Compressed") -> None:
        flags = catch.fixed(1)
        if flags & 1:
            catch.number()
        if flags & 2:
            catch.fixed(4)
        if flags & 4:
            catch.number()
        self._add_catch(found, catch.fixed(4))
        for _ in range(flags >> 4 & 3):
            found.pads.add(self._code(catch.fixed(4) if flags & 8 else self._function.start + catch.number()))

    def _add_catch(self, found: Handlers, funclet: int) -> None:
        """A catch funclet returns the address at which its function goes on."""
        _expect(bool(self._table.pieces(funclet)))
        if funclet in found.funclets:
            return
        found.funclets.add(funclet)
        for target in self._loaded_addresses(funclet, _LEA_RAX):
            if (entry := self._table.at(target)) and self._table.primary(entry).start != target:
                found.pads.add(target)

    def _with_local_unwinds(self, found: Handlers) -> Handlers:
        """To leave a try block early, a function has the system run its finally block and resume it."""
        start = self._function.start
        for target in self._loaded_addresses(start, _LOCAL_UNWIND) if found.funclets else ():
            if (
                target != start
                and (entry := self._table.at(target))
                and self._table.primary(entry).start == start
            ):
                found.pads.add(target)
        return found

    def _loaded_addresses(self, function: int, lea: re.Pattern[bytes]) -> Iterator[int]:
        for start, end, _ in self._table.pieces(function):
            for load in lea.finditer(self._file.read(start, end - start)):
                yield start + load.start() + 7 + int.from_bytes(load[1], "little", signed=True)

    def _on_clauses(self, address: int) -> set[int]:
        """Pascal's `on E: Class do` list: a count, then pairs of class and code."""
        count = self._file.integer(address)
        clauses = set(self._file.dwords(address + 4, 2 * count)[1::2]) if count < 0x100 else set()
        return clauses if all(map(self._has_frame, clauses)) else set()

    def _rows(self, address: int, count: int, width: int, at_least: int = 0) -> Iterator[tuple[int, ...]]:
        _expect(at_least <= count <= MAX_ENTRIES)
        words = self._file.dwords(address, count * width)
        _expect(len(words) == count * width)
        return zip(*(words[column::width] for column in range(width)), strict=True)

    def _has_frame(self, address: int) -> bool:
        """In any function, since a cold part can share a table without being chained to its owner."""
        return self._table.at(address) is not None

    def _code(self, address: int) -> int:
        _expect(self._file.is_code(address))
        return address


class _Compressed:
    def __init__(self, file: PeFile, address: int) -> None:
        self._file, self._address = file, address

    @classmethod
    def entries(cls, file: PeFile, address: int) -> Iterator["_Compressed"]:
        """The same cursor, once for each entry of a counted list."""
        cursor = cls(file, address)
        count = cursor.number() if address else 0
        _expect(count <= MAX_ENTRIES)
        return (cursor for _ in range(count))

    def fixed(self, size: int) -> int:
        data = self._file.read(self._address, size)
        _expect(len(data) == size)
        self._address += size
        return int.from_bytes(data, "little")

    def number(self) -> int:
        """The low one bits of the first byte count the bytes that follow."""
        first = self.fixed(1)
        if first & 15 == 15:
            return self.fixed(4)
        size = (~first & first + 1).bit_length()
        return (first | self.fixed(size - 1) << 8) >> size


def _expect(condition: bool) -> None:
    if not condition:
        raise _OtherShapeError
