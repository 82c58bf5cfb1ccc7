"""Holds a finished plan against the module's bytes: no patch may touch what the program reads as data.

It is a second opinion, so it uses nothing of the flow graphs that the plan was made from. It searches all the
module's code, selected or not, for four bytes that may name a patched place, and only then decodes them.
"""

import re
from collections.abc import Iterator
from itertools import count, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from instrumenter.architecture import X86, X86_64
from instrumenter.arrays import Numbers, places_where
from instrumenter.rewriter.analysis.instructions import Instruction, decode
from instrumenter.rewriter.analysis.operands import has_absolute_addresses, memory_operand
from instrumenter.rewriter.analysis.reentries import PATCHABLE_BYTES, may_patch_itself
from instrumenter.symbols.model import Module, Range

_LEA = 0x8D
_WIDEST_READ = 64 + 4  # an immediate may follow the displacement
_LONGEST_TABLE = 1 << 14
_LONGEST_INSTRUCTION = 15
_RUN_UP_BYTES = 64  # wherever decoding starts, it nearly always finds the true boundaries within this many
_STORES = re.compile(r"v?mov\w* \w+ ptr \[.*")
_LAST_NUMBER = re.compile(r".*, (0x[0-9a-f]+|\d)")


def patches_on_data(module: Module, patched: Numbers) -> list[int]:
    """Those of the patched addresses, which are in order, that hold data."""
    found: set[int] = set()
    for start, end in module.image.code_ranges if len(patched) else ():
        for data in _Section(module, Range(start, end), patched).data():
            first, last = np.searchsorted(patched, data)
            found.update(patched[first:last].tolist())
    return sorted(found)


class _Section:
    """A *field* is the address of four bytes that may be an operand's displacement."""

    def __init__(self, module: Module, code: Range, patched: Numbers) -> None:
        self._module, self._image, self._start, self._patched = module, module.image, code.start, patched
        content = self._image.view(code.start, code.end - code.start)
        content = content if len(content) >= 8 else memoryview(content.tobytes().ljust(8, b"\0"))
        self._bytes = np.frombuffer(content, np.uint8)
        self._words = np.ndarray(len(content) - 3, "<u4", content, strides=(1,))
        self._swept: dict[Range, set[int]] = {}

    def data(self) -> Iterator[Range]:
        if self._image.arch is X86_64:
            tables = [*self._indexed_from_image_base()] if self._image.system == "windows" else []
            yield from tables
            yield from self._read_relative_to_rip({place for table in tables for place in range(*table)})
        if has_absolute_addresses(self._image):
            yield from self._read_by_address()

    def _places_that_name_code(self, base: int) -> Numbers:
        """Offsets in the section, of the words that name a patch or a table which may reach one."""
        low = min(code.start for code in self._image.code_ranges)
        size = np.uint32(max(int(self._patched[-1]) + 1 - low, 0))
        places = np.flatnonzero(self._words - np.uint32(base + low) < size)
        places = places[places >= 2]
        return places[self._is_near_patch(self._words[places].astype(np.int64) - base, _LONGEST_TABLE)]

    def _is_near_patch(self, addresses: Numbers, reach: int = _WIDEST_READ) -> NDArray[np.bool_]:
        return np.searchsorted(self._patched, addresses) < np.searchsorted(self._patched, addresses + reach)

    def _read_relative_to_rip(self, in_tables: set[int]) -> Iterator[Range]:
        """A table's bytes may decode as such an operand too."""
        places = (
            places_where(lambda code: (code[1:] & 0xC7 == 5) & (code[:-1] != _LEA), self._bytes[:-4], 2) + 2
        )
        ends = places + self._start + 4
        for field in (ends[self._is_near_patch(ends + self._words[places].view("<i4"))] - 4).tolist():
            reader = None if field in in_tables else next(reversed(self._code_up_to(field)), None)
            is_operand = reader and reader.rip_field and reader.address + reader.rip_field == field
            if reader and is_operand and (operand := memory_operand(reader)):
                yield from self._read_by(reader, reader.target, operand.size)

    def _read_by_address(self) -> Iterator[Range]:
        image = self._image
        places = self._places_that_name_code(image.link_base)
        if image.arch is X86 and image.system == "windows":
            yield from self._runs_of_pointers(places)
        # Ahead of an address in memory lies a ModRM, a SIB, or the opcode of a load into eax.
        before, modrm = self._bytes[places - 1], self._bytes[places - 2]
        is_operand = (modrm & 0xC7 == 4) & (before & 7 == 5) | (modrm & 0xC7 == 0x84)
        if image.arch is X86:  # in 64-bit code the first of these is relative to rip
            is_operand |= (before & 0xC7 == 5) | (before & 0xFE == 0xA0)
        if image.system == "windows":
            is_operand |= before & 0xC0 == 0x80
        for place in places[is_operand].tolist():
            field, address = self._start + place, int(self._words[place]) - image.link_base
            if image.system == "windows" and image.pointer_at(field) is None:
                continue
            if self._bytes[place - 2] == _LEA:
                yield from self._checked_variables(address)
            else:
                yield from self._read_through_field(field, address)

    def _read_through_field(self, field: int, address: int) -> Iterator[Range]:
        code = self._code_up_to(field)
        operand = code and memory_operand(code[-1])
        if not operand or code[-1].rip_field or operand.offset != address + self._image.link_base:
            return
        if code[-1].mnemonic != "jmp" and self._is_code_pointer(field + 4):
            return
        if not operand.registers:
            yield from self._read_by(code[-1], address, operand.size)
        elif operand.scale == operand.size > 2:
            yield Range(address, self._end_of_entries(address, operand.size, self._image.link_base))
        elif self._image.system == "windows":  # elsewhere nothing says that the number is an address
            yield from self._read_by(code[-1], address, operand.size * _cases_allowed(code))

    def _indexed_from_image_base(self) -> Iterator[Range]:
        """MSVC's 64-bit tables of cases. A table of bytes, which picks the entry, lies right behind one."""
        places = self._places_that_name_code(0)
        places = places[self._bytes[places - 2] & 0xC7 == 0x84]
        ends = set()
        for place in sorted(places.tolist(), key=self._words.__getitem__):
            table = int(self._words[place])
            end = self._end_of_entries(table, 4, 0)
            code = self._code_up_to(self._start + place) if end >= table + 8 or table in ends else []
            if code and (operand := memory_operand(code[-1])) and operand.offset == table:
                if operand.scale == operand.size == 4 and code[-1].mnemonic == "mov":
                    ends.add(end)
                    yield Range(table, end)
                elif operand.size == 1 and table in ends:
                    yield from self._read_by(code[-1], table, _cases_allowed(code))

    def _end_of_entries(self, table: int, size: int, base: int) -> int:
        """Those that lead into the function which holds the table."""
        function = self._module.function_at(table)

        def is_entry(place: int) -> bool:
            goal = int.from_bytes(self._image.read(place, size), "little") - base
            return any(start <= goal < end for start, end, _ in (function.pieces if function else ()))

        return table + size * len([*takewhile(is_entry, count(table, size))])

    def _runs_of_pointers(self, places: Numbers) -> Iterator[Range]:
        """An instruction holds two at most, and the first may be that of a jump through the table behind it.
        Equal words may be nops that only read as addresses."""
        firsts = places[np.isin(places + 4, places) & np.isin(places + 8, places)]
        firsts = firsts[self._is_near_patch(firsts + self._start)]
        for place in firsts.tolist():
            first = self._start + place
            goals = {self._image.pointer_at(first + offset) for offset in (0, 4, 8)}
            if None not in goals and len(goals) > 1:
                yield Range(first + 4, first + 12)

    def _checked_variables(self, address: int) -> Iterator[Range]:
        """A /RTC1 descriptor. The first variable's name comes last."""
        image = self._image
        if image.pointer_at(address + 4) == address + 8 and (name := image.pointer_at(address + 16)):
            variables = int.from_bytes(image.read(address, 4), "little")
            function = self._module.function_at(address)
            if function and address < name < function.pieces[0].end:
                yield Range(
                    address, max(address + 8 + 12 * variables, name + image.read(name, 256).find(0) + 1)
                )

    def _code_up_to(self, field: int) -> list[Instruction]:
        """The last instruction holds the field. Empty where the bytes are not of a function's code.

        Most fields are no operands, which a short run-up shows. Only decoding from the start is sure, though.
        """
        function = self._module.function_at(field)
        pieces = [each for each in (function.pieces if function else ()) if each.start <= field < each.end]
        if not pieces or self._is_code_pointer(field - 4):
            return []
        start, end, _ = pieces[0]
        run_up = Range(max(start, field - _RUN_UP_BYTES), min(end, field + _LONGEST_INSTRUCTION))
        code = [each for each in self._decoded(run_up) if each.address < field]
        is_operand = code and code[-1].end >= field + 4 and memory_operand(code[-1])
        return code if is_operand and code[-1].address in self._boundaries(Range(start, end)) else []

    def _decoded(self, code: Range) -> Iterator[Instruction]:
        """Steps over bytes that do not decode."""
        start, end = code
        while start < end:
            for each in decode(self._image.read(start, end - start), start, self._image.arch):
                yield each
                start = each.end
            start += 1

    def _boundaries(self, piece: Range) -> set[int]:
        if piece not in self._swept:
            self._swept[piece] = {each.address for each in self._decoded(piece)}
        return self._swept[piece]

    def _is_code_pointer(self, place: int) -> bool:
        """A field beside one is an entry of a table, whose bytes may decode as anything."""
        image = self._image
        goal = image.pointer_at(place) if image.arch is X86 and image.system == "windows" else None
        return goal is not None and any(start <= goal < end for start, end in image.code_ranges)

    def _read_by(self, reader: Instruction, address: int, size: int) -> Iterator[Range]:
        """A program that patches an entry first saves what is there, which then has to be our jump."""
        if reader.mnemonic in ("lea", "nop") or _STORES.fullmatch(f"{reader.mnemonic} {reader.operands}"):
            return
        function = self._module.function_at(address)
        is_entry = function is not None and 0 <= address - function.address < PATCHABLE_BYTES
        if not is_entry or not may_patch_itself(self._image):
            yield Range(address, address + size)


def _cases_allowed(code: list[Instruction]) -> int:
    """By the last `cmp index, highest; ja default`; 1 if there is none."""
    limits = [
        int(highest[1], 0) + 1
        for comparison, branch in pairwise(code[-8:])
        if (comparison.mnemonic, branch.mnemonic) == ("cmp", "ja")
        if (highest := _LAST_NUMBER.fullmatch(comparison.operands))
    ]
    return limits[-1] if limits else 1
