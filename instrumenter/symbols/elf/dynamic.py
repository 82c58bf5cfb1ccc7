"""What an ELF file tells the dynamic loader: libraries, symbols, relocations and initialisers."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.architecture import X86, X86_64
from instrumenter.symbols.elf.container import PT_DYNAMIC, ElfFile
from instrumenter.symbols.encoding import string, strings

NEEDED, INIT, SONAME, RPATH, RUNPATH = 1, 12, 14, 15, 29
INIT_ARRAY, INIT_ARRAY_SIZE, PREINIT_ARRAY, PREINIT_ARRAY_SIZE = 25, 27, 32, 33
GLOBAL_OFFSET_TABLE = 3
FLAGS_1, FLAG_1_PIE = 0x6FFFFFFB, 0x08000000
_STRTAB, _SYMTAB, _RELA, _RELA_SIZE, _STRTAB_SIZE, _REL, _REL_SIZE = 5, 6, 7, 8, 10, 17, 18
_TEXTREL, _FLAGS, _RELR_SIZE, _RELR, _VERSYM = 22, 30, 35, 36, 0x6FFFFFF0
_PLT_RELOCATIONS, _PLT_RELOCATIONS_SIZE = 23, 2
_FLAG_TEXTREL = 4
# The same numbers on x86 and x86-64.
_R_WORD, _R_GLOB_DAT, _R_JUMP_SLOT, _R_RELATIVE = 1, 6, 7, 8
_R_IRELATIVE = {X86_64: 37, X86: 42}
_R_THREAD_LOCAL = {X86_64: (16, 17, 18, 36), X86: (14, 35, 36, 37, 41)}
STT_TLS = 6
_TYPE_BITS = {X86_64: 32, X86: 8}  # a relocation has its symbol's number above them

_Relocations = NDArray[np.uint64]  # with these columns; the second has the type and the symbol
_PLACE, _INFO, _ADDEND = range(3)


class DynamicSymbol(NamedTuple):
    name: str
    type: int
    value: int | None  # None when another module defines it

    @property
    def is_thread_local_export(self) -> bool:
        return self.type == STT_TLS and self.value is not None


class Dynamic:
    """Addresses are as linked, and `read` takes such an address."""

    def __init__(self, file: ElfFile, read: Callable[[int, int], bytes]) -> None:
        self._file = file
        self._read = read
        self._word = file.arch.word_format
        self._tags: dict[int, list[int]] = defaultdict(list)
        for segment in file.segments:
            if segment.type == PT_DYNAMIC:
                for tag, value in self._words(read(segment.address, segment.file_size), 2):
                    if not tag:
                        break
                    self._tags[tag].append(value)

    def number(self, tag: int) -> int:
        return self._tags[tag][0] if tag in self._tags else 0

    def texts(self, tag: int) -> list[str]:
        return [string(self._strings, offset)[0] for offset in self._tags.get(tag, ())]

    @property
    def relocates_code(self) -> bool:
        return _TEXTREL in self._tags or bool(self.number(_FLAGS) & _FLAG_TEXTREL)

    @cached_property
    def symbols(self) -> list[DynamicSymbol]:
        start = self.number(_SYMTAB)
        if ".dynsym" in self._file.sections:
            table = self._file.section(".dynsym")
        else:  # without section headers, it reaches to whichever table follows
            following = [self.number(tag) for tag in (_STRTAB, _VERSYM) if self.number(tag) > start]
            entry_size = 24 if self._file.arch is X86_64 else 16
            table = self._read(start, (min(following, default=start) - start) // entry_size * entry_size)
        rows = self._file.symbols(table)
        values = np.where(rows["section"] != 0, rows["value"].astype(object), np.array(None))
        names = strings(self._strings, rows["name"].tolist())
        return [*map(DynamicSymbol, names, (rows["info"] & 0xF).tolist(), values.tolist())]

    @cached_property
    def versioned_imports(self) -> frozenset[str]:
        table = self._read(self.number(_VERSYM), 2 * len(self.symbols)) if self.number(_VERSYM) else b""
        versions = zip(self.symbols, struct.iter_unpack("<H", table), strict=False)
        return frozenset(each.name for each, (version,) in versions if each.value is None and version > 1)

    @cached_property
    def relocations(self) -> dict[int, int | None]:
        """For each word that the loader changes, the address in this module that it comes to hold."""
        targets: dict[int, int | None] = {place: self.stored(place) for place in self._packed_places()}
        shift, mask, rows = _TYPE_BITS[self._file.arch], self._file.arch.word_mask, self._listed_relocations
        is_relative = self._kinds(rows) == _R_RELATIVE  # nearly all are
        targets.update(zip(*rows[is_relative][:, [_PLACE, _ADDEND]].T.tolist(), strict=True))
        for place, info, addend in rows[~is_relative].tolist():
            kind = info & (1 << shift) - 1
            if kind in (_R_WORD, _R_GLOB_DAT) and (value := self.symbols[info >> shift].value):
                targets[place] = value + addend & mask
            elif kind:
                targets[place] = None
        return targets

    @cached_property
    def resolver_slots(self) -> dict[int, int]:
        """For each word that the loader fills by calling an ifunc's resolver here, that resolver."""
        rows = self._all_relocations()
        rows = rows[rows[:, _INFO] == _R_IRELATIVE[self._file.arch]]
        return {place: addend for place, _, addend in rows.tolist()}

    @cached_property
    def symbol_slots(self) -> dict[int, DynamicSymbol]:
        """The words of the global offset table that the loader fills by looking up a symbol."""
        shift, rows = _TYPE_BITS[self._file.arch], self._all_relocations()
        rows = rows[np.isin(self._kinds(rows), (_R_GLOB_DAT, _R_JUMP_SLOT))]
        return {place: self.symbols[info >> shift] for place, info, _ in rows.tolist()}

    def thread_local_offsets(self) -> list[int] | None:
        """The words that say where in this module's thread-local block an exported variable lies.

        None if relocations refer to the block without a symbol, since its code then holds such offsets too.
        """
        arch = self._file.arch
        if np.isin(self._all_relocations()[:, _INFO], _R_THREAD_LOCAL[arch]).any():
            return None
        first, size = self.number(_SYMTAB) + arch.word_size, 24 if arch is X86_64 else 16
        exported = (number for number, each in enumerate(self.symbols) if each.is_thread_local_export)
        return [first + number * size for number in exported]

    def stored(self, address: int) -> int:
        return int.from_bytes(self._read(address, self._file.arch.word_size), "little")

    def _all_relocations(self) -> _Relocations:
        # A static executable has no dynamic segment: its C library finds the table by the linker's symbols.
        table = self._table(_PLT_RELOCATIONS, _PLT_RELOCATIONS_SIZE) if self._tags else self._static_table()
        return np.vstack([self._listed_relocations, self._rows(table, has_addends=self._file.arch is X86_64)])

    @cached_property
    def _listed_relocations(self) -> _Relocations:
        with_addends, without = self._table(_RELA, _RELA_SIZE), self._table(_REL, _REL_SIZE)
        return np.vstack([self._rows(with_addends, has_addends=True), self._rows(without, has_addends=False)])

    def _rows(self, table: bytes, has_addends: bool) -> _Relocations:
        words = np.frombuffer(table, f"<u{self._file.arch.word_size}").astype(np.uint64)
        if has_addends:
            return words.reshape(-1, 3)
        addends = np.fromiter(map(self.stored, words[::2].tolist()), np.uint64)
        return np.column_stack([words.reshape(-1, 2), addends])

    def _kinds(self, rows: _Relocations) -> NDArray[np.uint64]:
        return np.asarray(rows[:, _INFO] & (1 << _TYPE_BITS[self._file.arch]) - 1)

    def _static_table(self) -> bytes:
        prefix = ".rela" if self._file.arch is X86_64 else ".rel"
        return b"".join(self._file.section(prefix + name) for name in (".plt", ".iplt", ".dyn"))

    def _packed_places(self) -> Iterator[int]:
        size, place = self._file.arch.word_size, 0
        for (word,) in self._words(self._table(_RELR, _RELR_SIZE), 1):
            if word & 1:
                yield from (
                    place + (bit - 1) * size for bit in range(1, word.bit_length()) if word >> bit & 1
                )
                place += (8 * size - 1) * size
            else:
                yield word
                place = word + size

    @cached_property
    def _strings(self) -> bytes:
        return self._table(_STRTAB, _STRTAB_SIZE)

    def _table(self, address_tag: int, size_tag: int) -> bytes:
        return self._read(self.number(address_tag), self.number(size_tag))

    def _words(self, data: bytes, per_row: int) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(f"<{per_row}{self._word}", data)
