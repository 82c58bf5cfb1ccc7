"""Names the library functions that a program calls, as its source does."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places import call_instructions
from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.places.source_names import obscurity, source_name
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.file_finder import FileFinder
from instrumenter.symbols.model import Function, Image, Import, Module

if TYPE_CHECKING:
    from instrumenter.symbols.pe.image import PeImage

# Windows maps these names to real libraries.
_API_SETS, _C_RUNTIME_SETS = ("api-ms-", "ext-ms-"), "api-ms-win-crt-"
_MOST_FORWARDS = 4


class Callee(NamedTuple):
    name: str
    module_name: str | None  # None where no module is known to export it


class Callees:
    """Addresses count from the module's start. Damaged symbols become a problem of `modules`."""

    def __init__(self, modules: Modules, places: Places) -> None:
        self._modules, self._places = modules, places
        self._finder = FileFinder()
        self._binary_at = cache(lambda path: Binary(path, lambda: path))
        self._imported_names = cache(lambda image: frozenset(map(source_name, image.imports())))
        self._libraries = cache(self._find_libraries)
        self._routes = cache(self._find_routes)
        self._reached = cache(self._find_reached)
        self._target_before = cache(call_instructions.target_before)
        self._ifuncs = cache(lambda module: module.ifuncs())

    def linked(self, caller: Module, target: int, loaded: Iterable[Binary]) -> Callee:
        """`target` is an import's slot or stub, or a function of the caller's. `loaded` is in load order."""
        image = caller.image
        try:
            if imported := image.import_through(target):
                return _imported(imported, loaded)
            if not isinstance(image, ElfImage):
                target = _pe(image).skip_thunk(target)
            if name := self._name_at(caller, caller, target):
                return Callee(name, caller.name)
        except SymbolError as error:
            self._modules.note(str(error))
        return Callee(f"{caller.name}+0x{target:x}", caller.name)

    def reached(self, caller: Module, binary: Binary, offset: int) -> Callee:
        """The function at or around an address that a call through a pointer, or a sample, reached."""
        return self._reached(caller, binary, offset)

    def target_before(self, caller: Module, return_offset: int) -> int | None:
        """The `target` of the call that returns there, if it is direct or goes through an import's slot."""
        try:
            return self._target_before(caller, return_offset)
        except SymbolError as error:
            self._modules.note(str(error))
            return None

    def calls_through_pointer(self, caller: Binary, return_offset: int) -> bool:
        module = self._modules.module(caller)
        return not module or self.target_before(module, return_offset) is None

    def _find_reached(self, caller: Module, binary: Binary, offset: int) -> Callee:
        try:
            if module := self._modules.module(binary):
                image = module.image
                if isinstance(image, ElfImage):
                    offset = image.stub_around(offset) or offset
                else:
                    offset = _pe(image).skip_thunk(offset)
                if imported := image.import_through(offset):
                    return _imported(imported, self._libraries(image))
                if callee := self._as_windows_import(caller, module, offset):
                    return callee
                if name := self._name_at(caller, module, offset):
                    return Callee(name, binary.path.name)
        except SymbolError as error:
            self._modules.note(str(error))
        return Callee(self._places.symbol_at(binary, offset).name, binary.path.name)

    def _name_at(self, caller: Module, module: Module, offset: int) -> str | None:
        image = module.image
        resolver = image.resolver_through(offset) if isinstance(image, ElfImage) else None
        ifuncs = [
            ifunc
            for ifunc in self._ifuncs(module)
            if ifunc.resolver == resolver or any(start <= offset < end for start, end in ifunc.variants)
        ]
        function = self._places.function_in(module, offset)
        is_own = function is not None and self._modules.selector.is_own(module, function)
        starts = [_start(function, offset), *(ifunc.resolver for ifunc in ifuncs)]
        symbols = (each for start in starts for each in _exports_at(image, start) if not each.startswith("#"))
        public = {source_name(symbol, module.name) for symbol in symbols}
        imported = public & self._imported_names(caller.image) if module is not caller else set()
        private = {source_name(name.name) for ifunc in ifuncs for name in ifunc.names}
        if function and is_own and not imported and not private:
            return function.name  # as in its other rows
        if function and not private:
            private = {source_name(function.by_plainest_name().name)}
        return min(imported or public or private, key=obscurity, default=None)

    def _as_windows_import(self, caller: Module, module: Module, offset: int) -> Callee | None:
        """By what the caller asked for: kernel32's HeapAlloc is ntdll's RtlAllocateHeap."""
        if caller.image.system != "windows" or module.image.system != "windows":
            return None
        routes = self._routes(caller.image, module.image.path.parent)
        callees = [
            _imported(imported, [self._binary_at(module.image.path), *filter(None, [first])])
            for symbol in _exports_at(module.image, _start(self._places.function_in(module, offset), offset))
            for library, imported, first in routes.get(symbol, ())
            if _may_be(library, module.name)
        ]
        return min(callees, key=lambda callee: obscurity(callee.name), default=None)

    def _find_routes(self, image: Image, folder: Path) -> dict[str, list[tuple[str, Import, Binary | None]]]:
        """By each export that an import leads to: its library, the import, and the library that this names.

        A library that forwards is looked for in the folder, where the one that it forwards to lies.
        """
        routes: dict[str, list[tuple[str, Import, Binary | None]]] = {}
        beside = cache(partial(self._library_in, folder))
        for slot in _pe(image).import_slots.values():
            imported = Import(slot.name, slot.library)
            step: Import | None = imported
            for _ in range(_MOST_FORWARDS):
                if step and step.library:
                    routes.setdefault(step.symbol, []).append((step.library, imported, beside(slot.library)))
                    library = beside(step.library)
                    step = _pe(library.image).forwarded(step.symbol) if library else None
        return routes

    def _library_in(self, folder: Path, name: str) -> Binary | None:
        path = self._finder.find(folder, name)
        readable = _readable([self._binary_at(path)] if path else [])
        return next((binary for binary in readable if binary.image.system == "windows"), None)

    def _find_libraries(self, image: Image) -> list[Binary]:
        """For want of those that are loaded, the module and those that it asks for."""
        paths = (Path(os.path.realpath(path)) for path in (image.path, *image.libraries()))
        return [self._binary_at(path) for path in paths]


def _imported(imported: Import, loaded: Iterable[Binary]) -> Callee:
    symbol, library = imported
    if library is None:
        files = (each for each in loaded if each.path.is_absolute())  # the loader passes over the vDSO
        exporter = next((each for each in _readable(files) if each.image.export(symbol) is not None), None)
        return Callee(source_name(symbol), exporter.path.name if exporter else None)
    candidates = [each for each in loaded if _may_be(library, each.path.name)]
    is_set = library.lower().startswith(_API_SETS)
    if is_set:  # kernel32 has many of their names too, but only to forward them
        candidates.sort(key=lambda each: each.path.name.lower() != "kernelbase.dll")
    libraries = (each for each in _readable(candidates) if each.image.system == "windows")
    exporter = next((each for each in libraries if not is_set or each.image.export(symbol)), None)
    if exporter:
        library = exporter.path.name
    elif library.lower().startswith(_C_RUNTIME_SETS):
        library = "ucrtbase.dll"
    if symbol.startswith("#"):
        symbol = (exporter and _pe(exporter.image).name_of_ordinal(symbol)) or library + symbol
    return Callee(source_name(symbol, library), library)


def _may_be(library: str, file_name: str) -> bool:
    """Whether a Windows import from this library may come from a file of this name."""
    library, file_name = library.lower(), file_name.lower()
    if library.startswith(_C_RUNTIME_SETS):
        return file_name == "ucrtbase.dll"
    return library.startswith(_API_SETS) or file_name in (library, f"{library}.dll")


def _readable(binaries: Iterable[Binary]) -> Iterator[Binary]:
    for binary in binaries:
        image = None
        with ignoring(SymbolError, doing="reading a library's exports"):
            binary.image.export("")  # damage to the exports shows when they are first read
            image = binary.image
        if image:
            yield binary


def _start(function: Function | None, offset: int) -> int:
    return function.address if function else offset


def _exports_at(image: Image, address: int) -> Sequence[str]:
    return (image if isinstance(image, ElfImage) else _pe(image)).exports_at(address)


def _pe(image: Image) -> "PeImage":
    """Its module is slow to import, and of no use for a Linux program."""
    return cast("PeImage", image)
