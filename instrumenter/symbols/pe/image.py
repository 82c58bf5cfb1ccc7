"""A Windows executable or library, as the loader would map it."""

import hashlib
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from instrumenter.architecture import X86, X86_64
from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.file_finder import FileFinder
from instrumenter.symbols.landing_pads import ExceptionFrames, read_lsda
from instrumenter.symbols.model import HandlerStub, Image, Import, Range
from instrumenter.symbols.pe import borland_tables, handlers32
from instrumenter.symbols.pe.directories import (
    ControlFlowGuard,
    read_guard,
    read_pdb_reference,
    read_tls_callbacks,
)
from instrumenter.symbols.pe.handlers64 import Handlers, read_handlers
from instrumenter.symbols.pe.headers import PeFile
from instrumenter.symbols.pe.linkage import ImportSlot, Relocations, read_exports, read_imports
from instrumenter.symbols.pe.unwind import FunctionTable, RuntimeFunction

_DLL = 0x2000
# gcc's and clang's table: no base for the pads, perhaps a list of types, then the call sites' encoding.
_LSDA_HEADER = re.compile(rb"\xff(?:\xff|[^\xff][\x80-\xff]{0,4}[\x00-\x7f])[\x01\x03]")
# Windows' own, then those of COM and WinRT, which load an object's server, and that of Delphi's packages.
_LIBRARY_LOADERS = re.compile(
    r"LoadLibrary(Ex)?[AW]|LoadPackagedLibrary|LdrLoadDll"
    r"|Co(CreateInstance(Ex|FromApp)?|Get(Class)?Object|LoadLibrary)|Ro(ActivateInstance|GetActivationFactory)"
    r"|.*[Uu]tils.*LoadPackage.*"
)
_PROGRAM_STARTERS = re.compile(
    r"CreateProcess\w*|ShellExecute(Ex)?[AW]|WinExec|_?w?(system|popen|(spawn|exec)[lv]p?e?)"
)
# What a system library may have ahead of the jump with which an export leads on to another library: room
# for a hot patch, or the prefix of a tail call.
_BEFORE_ONWARD_JUMP = re.compile(rb"\x48\x8d\xa4\x24\0\0\0\0\x48?|\x8b\xff\x55\x8b\xec\x5d|\x48")


class PeImage(Image):
    def __init__(self, path: Path) -> None:
        self.file = file = PeFile(path)
        self.path = path
        self.system = "windows"
        self.arch = file.arch
        self.link_base = file.base
        self.size = file.size
        self.entry = file.entry or None
        self.code_ranges = tuple(Range(each.start, each.end) for each in file.sections if each.executable)
        self.subsystem = file.subsystem
        self.is_library = bool(file.characteristics & _DLL)
        self.pdb_reference = read_pdb_reference(file)
        self.function_table = FunctionTable(file)
        self._handlers: dict[RuntimeFunction, Handlers] = {}

    @cached_property
    def build_id(self) -> str:  # type: ignore[override]
        if self.pdb_reference and self.pdb_reference.identity.guid.int:
            return str(self.pdb_reference.identity)
        code = hashlib.sha256()
        for start, end in self.code_ranges:
            code.update(self.read(start, end - start))
        return code.hexdigest()[:40]

    @cached_property
    def guard(self) -> ControlFlowGuard:
        return read_guard(self.file)

    @cached_property
    def tls_callbacks(self) -> tuple[int, ...]:
        return read_tls_callbacks(self.file)

    @cached_property
    def exports(self) -> dict[str, int]:
        """Addresses by name. Exports that another library provides are left out."""
        named = (each for each in self._all_exports.items() if not each[0].startswith("#"))
        return {name: address for name, address in named if isinstance(address, int)}

    @cached_property
    def import_slots(self) -> dict[int, ImportSlot]:
        return {entry.slot: entry for entry in read_imports(self.file)}

    def view(self, address: int, size: int) -> memoryview:
        return self.file.view(address, size)

    def pointers_into_code(self) -> Sequence[int]:
        sections = (each for each in self.file.sections if not each.name.startswith(".debug"))
        data = [Range(each.start, each.end) for each in sections if not each.executable]
        if not self._relocations:
            return self._words_that_read_as_code(data)
        return [self.pointer_at(place) or 0 for each in data for place in self._relocations.within(each)]

    def pointer_at(self, address: int) -> int | None:
        # Nothing marks the pointers of an image that can load at one address only.
        if self._relocations and address not in self._relocations:
            return None
        target = self.file.pointer(address)
        return target if 0 <= target < self.size else None

    def relocations(self, code: Range) -> Sequence[int]:
        return self._relocations.within(code)

    @cached_property
    def is_from_cpp_builder(self) -> bool:
        """Its start-up code exports this, in programs and libraries alike."""
        return not self.exports.keys().isdisjoint(("___CPPdebugHook", "__CPPdebugHook"))

    def landing_pads(self, code: Range) -> Sequence[int]:
        pads: set[int] = set()
        if self.arch is X86:
            with reporting_damage(self.path, "exception tables"):
                pads.update(handlers32.landing_pads(self.file, code), self._frame_pads.landing_pads(code))
                pads.update(borland_tables.landing_pads(self.file, code) if self.is_from_cpp_builder else ())
        for handlers in self._handlers_of(code):
            pads |= handlers.pads
            pads.update(funclet for funclet in handlers.funclets if code.start < funclet < code.end)
        for table in self.guard:
            pads.update(table[bisect_left(table, code.start) : bisect_left(table, code.end)])
        return sorted(pads)

    def handler_stubs(self, code: Range) -> Sequence[HandlerStub]:
        return handlers32.handler_stubs(self.file, code) if self.arch is X86 else ()

    def funclets(self, code: Range) -> set[int]:
        """The filters, catch blocks and cleanups that the x64 exception tables of this code call."""
        return {funclet for handlers in self._handlers_of(code) for funclet in handlers.funclets}

    def imports(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.import_slots.values())

    def import_through(self, address: int) -> Import | None:
        entry = self.import_slots.get(address) or self._jumped_through(self.skip_thunk(address))
        return entry and Import(entry.name, entry.library)

    def starts_programs(self) -> bool:
        return any(map(_PROGRAM_STARTERS.fullmatch, self.imports()))

    def loads_libraries(self) -> bool:
        return any(
            each.delayed or _LIBRARY_LOADERS.fullmatch(each.name) for each in self.import_slots.values()
        )

    def export(self, name: str) -> int | None:
        return self.exports.get(name)

    def exports_at(self, address: int) -> Sequence[str]:
        """With their ordinals, as in "#12"."""
        return self._export_names.get(address, ())

    def name_of_ordinal(self, ordinal: str) -> str | None:
        wanted = self._all_exports.get(ordinal)
        names = (name for name, each in self._all_exports.items() if each == wanted)
        return min((name for name in names if not name.startswith("#")), key=len, default=None)

    def forwarded(self, symbol: str) -> Import | None:
        """The other library's function that an export stands for, or does nothing but jump to."""
        export = self._all_exports.get(symbol)
        if not isinstance(export, int):
            return export
        padding = _BEFORE_ONWARD_JUMP.match(self.read(export, 9))
        return self.import_through(export + padding.end() if padding else export)

    def libraries(self) -> Sequence[Path]:
        return list(filter(None, self.find_libraries().values()))

    def find_libraries(self) -> dict[str, Path | None]:
        """By name, the DLLs that load with it. None for one that is neither beside it nor on PATH."""
        finder = FileFinder()
        folders = [self.path.parent, *map(Path, filter(None, os.environ.get("PATH", "").split(os.pathsep)))]
        found: dict[str, Path | None] = {}
        images = [self]
        for image in images:
            for name in dict.fromkeys(
                e.library.lower() for e in image.import_slots.values() if not e.delayed
            ):
                # The loader maps these names to other libraries, whatever files there are.
                if name in found or name == self.path.name.lower() or name.startswith(("api-ms-", "ext-ms-")):
                    continue
                found[name] = None
                for path in filter(None, (finder.find(folder, name) for folder in folders)):
                    with ignoring(SymbolError, doing="reading a DLL that the program imports"):
                        if (library := PeImage(path)).arch == self.arch:
                            found[name] = path
                            images.append(library)
                            break
        return found

    def is_import_thunk(self, address: int) -> bool:
        return self._jumped_through(address) is not None

    def _jumped_through(self, address: int) -> ImportSlot | None:
        code = self.read(address, 6)
        if not code.startswith(b"\xff\x25"):
            return None
        operand = int.from_bytes(code[2:], "little", signed=self.arch is X86_64)
        return self.import_slots.get(operand + (address + 6 if self.arch is X86_64 else -self.link_base))

    def skip_thunk(self, address: int) -> int:
        """The function behind an incremental link's thunk, one in a run of jumps; else the address."""
        around = self.read(address - 5, 11)
        if len(around) == 11 and around[5] == 0xE9 and 0xE9 in (around[0], around[10]):
            return address + 5 + int.from_bytes(around[6:10], "little", signed=True)
        return address

    @cached_property
    def _all_exports(self) -> dict[str, int | Import]:
        return dict(read_exports(self.file))

    @cached_property
    def _export_names(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for name, address in self._all_exports.items():
            if isinstance(address, int):
                names.setdefault(self.skip_thunk(address), []).append(name)
        return names

    @cached_property
    def _relocations(self) -> Relocations:
        return Relocations(self.file)

    def _handlers_of(self, code: Range) -> Iterator[Handlers]:
        table = self.function_table
        for function in {table.primary(entry) for entry in table.overlapping(code)}:
            if data := table.unwind_info(function).handler_data:
                if function not in self._handlers:
                    self._handlers[function] = self._read_handlers(function, data)
                yield self._handlers[function]

    def _read_handlers(self, function: RuntimeFunction, data: int) -> Handlers:
        if handlers := read_handlers(self.file, self.function_table, function, data):
            return handlers
        if _LSDA_HEADER.match(self.read(data, 8)):
            with reporting_damage(self.path, "exception tables"):
                return Handlers(set(read_lsda(self, Range(function.start, function.end), data)))
        return Handlers()

    @cached_property
    def _frame_pads(self) -> ExceptionFrames:
        """32-bit mingw keeps exception tables as Linux does. Its linker may cut the section's name."""
        start, end = next(
            ((s.start, s.end) for s in self.file.sections if s.name.startswith(".eh_fram")), (0, 0)
        )
        return ExceptionFrames(self, Range(start, start + len(self.view(start, end - start))))
