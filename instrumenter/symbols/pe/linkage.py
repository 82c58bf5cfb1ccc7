"""Imports, exports and base relocations: what the loader connects."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from instrumenter.symbols.model import Import, Range
from instrumenter.symbols.pe.headers import Directory, PeFile

_PAGE = 0x1000
_POINTER_RELOCATIONS = {3, 10}  # HIGHLOW and DIR64
_MAX_IMPORTS = 500_000
_MAX_EXPORTS = 0x10000


class ImportSlot(NamedTuple):
    library: str
    name: str  # "#12" for an import by ordinal
    slot: int  # where the loader stores the function's address
    delayed: bool


def read_imports(file: PeFile) -> list[ImportSlot]:
    imports: list[ImportSlot] = []
    for library, names, slots, delayed in _import_descriptors(file):
        for offset in range(0, file.size, file.arch.word_size):
            entry = file.integer(names + offset, file.arch.word_size)
            if not entry:
                break
            if len(imports) == _MAX_IMPORTS:
                raise file.damaged("its import table has no end")
            by_ordinal = entry >> (8 * file.arch.word_size - 1)
            name = f"#{entry & 0xFFFF}" if by_ordinal else file.text(entry + 2)
            imports.append(ImportSlot(library, name, slots + offset, delayed))
    return imports


def _import_descriptors(file: PeFile) -> Iterator[tuple[str, int, int, bool]]:
    address = file.directory(Directory.IMPORT).start
    while address and len(fields := file.dwords(address, 5)) == 5 and fields[3]:
        # Borland's linker leaves out the name table; the slots hold the same until they are bound.
        yield file.text(fields[3]), fields[0] or fields[4], fields[4], False
        address += 20
    address = file.directory(Directory.DELAY_IMPORT).start
    while address and len(fields := file.dwords(address, 8)) == 8 and fields[0] == 1:
        yield file.text(fields[1]), fields[4], fields[3], True
        address += 32


def read_exports(file: PeFile) -> Iterator[tuple[str, int | Import]]:
    """Each under its names and as "#ordinal", with its address or the other library's export that it is."""
    directory = file.directory(Directory.EXPORT)
    header = file.dwords(directory.start, 10)
    if not directory.start or len(header) < 10:
        return
    first_ordinal, address_count, name_count, address_table, name_table, ordinal_table = header[4:]
    addresses = file.dwords(address_table, min(address_count, _MAX_EXPORTS))
    names = [(f"#{first_ordinal + index}", index) for index in range(len(addresses))]
    for index, name in enumerate(file.dwords(name_table, min(name_count, _MAX_EXPORTS))):
        names.append((file.text(name), file.integer(ordinal_table + 2 * index, 2)))
    for symbol, index in names:
        address = addresses[index] if index < len(addresses) else 0
        if directory.start <= address < directory.end:
            library, _, forwarded = file.text(address).rpartition(".")
            yield symbol, Import(forwarded, library if "." in library else f"{library}.dll")
        elif address:
            yield symbol, address


class Relocations:
    """The addresses of the pointers that move with the image. A page is decoded when first asked for."""

    def __init__(self, file: PeFile) -> None:
        start, end = file.directory(Directory.RELOCATION)
        table = file.read(start, end - start)
        self._blocks: dict[int, list[tuple[int, bytes]]] = {}
        self._pages: dict[int, frozenset[int]] = {}
        position = 0
        while position + 8 <= len(table):
            base, size = struct.unpack_from("<II", table, position)
            if size < 8:
                break
            # A block need not start on a page, and then reaches into the next.
            for page in {base // _PAGE, (base + _PAGE - 1) // _PAGE}:
                self._blocks.setdefault(page, []).append((base, table[position + 8 : position + size]))
            position += size

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def __contains__(self, address: int) -> bool:
        return address in self._page(address // _PAGE)

    def within(self, code: Range) -> list[int]:
        pages = range(code.start // _PAGE, (code.end + _PAGE - 1) // _PAGE)
        return sorted({at for page in pages for at in self._page(page) if code.start <= at < code.end})

    def _page(self, page: int) -> frozenset[int]:
        if page not in self._blocks:
            return frozenset()
        if page not in self._pages:
            self._pages[page] = frozenset(
                base + (entry & 0xFFF)
                for base, block in self._blocks[page]
                for entry in memoryview(block)[: len(block) & ~1].cast("H")
                if entry >> 12 in _POINTER_RELOCATIONS
            )
        return self._pages[page]
