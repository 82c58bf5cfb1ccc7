"""The symbols that mingw and Free Pascal leave in a PE file: DWARF sections and a COFF symbol table."""

import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.symbols.dwarf.module import DwarfModule
from instrumenter.symbols.file_finder import FileFinder
from instrumenter.symbols.linker import LinkerSymbol, SymbolColumns, SymbolTable
from instrumenter.symbols.model import Module, Variable
from instrumenter.symbols.pe.free_pascal import FreePascalModule, PascalCodeMap, is_free_pascal
from instrumenter.symbols.pe.headers import PeFile
from instrumenter.symbols.pe.image import PeImage
from instrumenter.symbols.pe.names import private_convention, undecorate

_SYMBOL = struct.Struct("<8sIhHBB")
_FUNCTION_TYPE = 0x20
_EXTERNAL, _FILE = 2, 103


def open_dwarf(image: PeImage, symbol_dirs: Sequence[Path]) -> Module:
    file = image.file
    if not file.section(".debug_info") and (link := file.section(".gnu_debuglink")):
        file = _linked_file(image, file.contents(link), symbol_dirs)

    def contents(name: str) -> bytes:
        section = file.section(name)
        return file.contents(section) if section else b""

    is_pascal = is_free_pascal(image)
    symbols = _function_symbols(image, file, all_are_functions=is_pascal)
    module = DwarfModule(
        image,
        contents,
        SymbolTable(partial(SymbolColumns.of, symbols)),
        file.path,
        code=PascalCodeMap(image) if is_pascal else None,
        identity=file.identity,
        variables=lambda: _variables(image, file),
    )
    if not module.has_lines:
        module.problem = f"{image.path} has symbols but no line table. Build it with -g, and do not strip it."
    return FreePascalModule(image, module) if is_pascal else module


def _linked_file(image: PeImage, link: bytes, symbol_dirs: Sequence[Path]) -> PeFile:
    """The file that `objcopy --only-keep-debug`, or Free Pascal's -Xg, moved the symbols to."""
    name = link.partition(b"\0")[0].decode(errors="replace")
    offset = link.find(0) + 4 & ~3
    wanted = int.from_bytes(link[offset : offset + 4], "little")
    finder = FileFinder()
    folders = [image.path.parent, image.path.parent / ".debug", *symbol_dirs]
    refusals = ""
    for path in filter(None, (finder.find(folder, name) for folder in folders)):
        file = PeFile(path)
        if (checksum := zlib.crc32(file.data)) == wanted:
            return file
        refusals += f" {path} is from another build: its checksum is {checksum:08x}, not {wanted:08x}."
    raise SymbolError(
        f"{image.path} keeps its symbols in {name}.{refusals} Looked in {', '.join(map(str, folders))}. "
        "Name the folder that holds it with --symbols."
    )


def _function_symbols(image: PeImage, file: PeFile, all_are_functions: bool) -> Iterator[LinkerSymbol]:
    """COFF records no sizes, but it lists static functions too: each ends before the next symbol."""
    symbols = list(_symbols_in(image, file, executable=True))
    bounds = sorted({*(symbol.address for symbol, _ in symbols), *(code.end for code in image.code_ranges)})
    for symbol, is_function in symbols:
        start = symbol.address
        entry = image.function_table.at(start)
        has_entry = entry is not None and entry.start == start
        if symbol.name.startswith((".", "DEBUGSTART_", "DEBUGEND_")) or not (
            is_function or has_entry or all_are_functions
        ):
            continue
        if entry and has_entry:
            yield symbol._replace(size=entry.end - start)
        elif not image.is_import_thunk(start) and not private_convention(symbol.name):
            yield symbol._replace(size=bounds[bisect_right(bounds, start)] - start)


def _variables(image: PeImage, file: PeFile) -> Iterator[Variable]:
    for symbol, _ in _symbols_in(image, file, executable=False):
        if not symbol.name.startswith((".", "__")):  # sections, and the linker's own marks
            yield Variable(symbol.address, 0, symbol.name)


def _symbols_in(image: PeImage, file: PeFile, *, executable: bool) -> Iterator[tuple[LinkerSymbol, bool]]:
    """Those of code or of data, each with whether it is marked as a function."""
    start, end = file.coff_symbols
    table = file.data[start:end] if start else b""
    wanted = {at: each for at, each in enumerate(image.file.sections, 1) if each.executable == executable}
    scope = position = 0
    while position + _SYMBOL.size <= len(table):
        short_name, value, number, kind, storage, extra = _SYMBOL.unpack_from(table, position)
        position += _SYMBOL.size * (1 + extra)
        if storage == _FILE:
            scope = position
        elif number in wanted and wanted[number].start + value < wanted[number].end:
            name = short_name.rstrip(b"\0").decode(errors="replace")
            if short_name.startswith(bytes(4)):
                name = file.coff_string(int.from_bytes(short_name[4:], "little"))
            name = undecorate(name, image.arch)
            symbol = LinkerSymbol(wanted[number].start + value, 0, name, 0 if storage == _EXTERNAL else scope)
            yield symbol, kind == _FUNCTION_TYPE
