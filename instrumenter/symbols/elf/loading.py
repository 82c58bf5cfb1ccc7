"""Puts an ELF image together with the best symbols that can be found for it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.elf.container import ElfFile
from instrumenter.symbols.elf.debug_files import DebugSearch
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.elf.module import RESOLVER_SUFFIX, ElfModule
from instrumenter.symbols.encoding import strings
from instrumenter.symbols.linker import SymbolColumns, SymbolTable
from instrumenter.symbols.mangling import jumped_to_from
from instrumenter.symbols.model import Variable

_STT_NOTYPE, _STT_OBJECT, _STT_FUNC, _STT_FILE, _STT_GNU_IFUNC = 0, 1, 2, 4, 10
_STB_LOCAL = 0


def open_elf_module(image: ElfImage, symbol_dirs: Sequence[Path]) -> ElfModule:
    search = DebugSearch(image, symbol_dirs)
    debug = search.debug_file()
    table = _with_symbol_table(debug, image.file)
    place = table or image.file, ".symtab" if table else ".dynsym"
    symbols = SymbolTable(partial(_function_symbols, *place, image.link_base))
    supplement = missing_supplement = None
    try:
        supplement = search.supplement(debug)
    except FileNotFoundError as error:
        missing_supplement = str(error)
    module = ElfModule(
        image,
        (lambda name: b"") if missing_supplement else debug.section,
        symbols,
        debug.path if table or debug.has_section(".debug_info") else None,
        supplement=supplement.section if supplement else None,
        find_split=search.split_files,
        variables=partial(_variables, *place, image.link_base),
        identity=f"{debug.identity} {supplement.identity if supplement else missing_supplement}",
    )
    module.has_symbols &= module.has_lines or table is not None
    module.problem = _problem(module, search, missing_supplement)
    return module


def function_addresses(image: ElfImage, symbol_dirs: Sequence[Path]) -> dict[str, int]:
    """By the linker's names, whether exported or not. A global function wins over a static namesake."""
    table = _with_symbol_table(image.file, DebugSearch(image, symbol_dirs).debug_file()) or image.file
    addresses, _, names, scopes = _function_symbols(table, ".symtab", image.link_base)
    return {names[at]: addresses[at] for at in sorted(range(len(names)), key=lambda at: not scopes[at])}


def _with_symbol_table(*files: ElfFile) -> ElfFile | None:
    return next((file for file in files if file.has_section(".symtab")), None)


def _problem(module: ElfModule, search: DebugSearch, missing_supplement: str | None) -> str | None:
    path = module.image.path
    missing = module.missing_split_files()
    if module.has_lines and not missing:
        return None
    refusals = "".join(f" {refusal}." for refusal in dict.fromkeys(search.refusals))
    if missing:
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        return (
            f"{path} keeps its debug information in {missing[0]}{others}, missing or from another build, "
            f"so inlined code is not told apart there.{refusals} Rebuild, or name the folder with --symbols."
        )
    if missing_supplement:
        return (
            f"{path} has no line table: its debug information needs {missing_supplement}, "
            f"which was not found.{refusals} Install its package, or name its folder with --symbols."
        )
    lack = "has symbols but no line table" if module.has_symbols else "has no symbols"
    places = ", ".join(map(str, dict.fromkeys(search.looked_in))) or "the file itself"
    return (
        f"{path} {lack}.{refusals} Looked for its debug file in {places}. Build it with -g and do not "
        "strip it, install its debug package, or name the debug file's folder with --symbols."
    )


def _table(file: ElfFile, name: str) -> tuple[NDArray[np.void], bytes]:
    """Its symbols, and the text of their names, each of which ends before its version."""
    if name not in file.sections:
        return file.symbols(b""), b""
    names = file.contents(file.section_headers[file.sections[name].link])
    return file.symbols(file.section(name)), names.replace(b"@", b"\0")


def _variables(file: ElfFile, table: str, link_base: int) -> list[Variable]:
    with reporting_damage(file.path, "symbol table"):
        rows, text = _table(file, table)
        rows = rows[(rows["info"] & 0xF == _STT_OBJECT) & (rows["section"] != 0) & (rows["size"] != 0)]
        addresses = [value - link_base for value in rows["value"].tolist()]
        return [*map(Variable, addresses, rows["size"].tolist(), strings(text, rows["name"].tolist()))]


def _function_symbols(file: ElfFile, table: str, link_base: int) -> SymbolColumns:
    with reporting_damage(file.path, "symbol table"):
        rows, text = _table(file, table)
        kinds, numbers = rows["info"] & 0xF, np.arange(len(rows))
        # Of the symbols without a type, only clang's pieces of functions are code.
        is_code = (kinds == _STT_FUNC) | (kinds == _STT_GNU_IFUNC)
        untyped = np.flatnonzero((kinds == _STT_NOTYPE) & (rows["size"] != 0))
        is_code[untyped] = [
            bool(jumped_to_from(each)) for each in strings(text, rows["name"][untyped].tolist())
        ]
        # After a file without a name come the hidden globals that the linker made local.
        files = np.flatnonzero(kinds == _STT_FILE)
        scopes = np.append(0, files * (np.frombuffer(text, np.uint8)[rows["name"][files]] != 0))
        scopes = scopes[np.searchsorted(files, numbers)] * (rows["info"] >> 4 == _STB_LOCAL)
        kept = np.flatnonzero(is_code & (rows["section"] != 0) & (rows["value"] >= link_base))
        kept = kept[np.argsort(rows["value"][kept], kind="stable")]
        names = strings(text, rows["name"][kept].tolist())
    for at in np.flatnonzero(kinds[kept] == _STT_GNU_IFUNC).tolist():  # that code only chooses the function
        names[at] += RESOLVER_SUFFIX
    addresses = (rows["value"][kept] - link_base).tolist()
    return SymbolColumns(addresses, rows["size"][kept].tolist(), names, scopes[kept].tolist())
