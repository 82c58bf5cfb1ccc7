"""An ELF executable or library, as the loader would map it."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from instrumenter.architecture import X86, X86_64
from instrumenter.errors import SymbolError
from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.elf import dynamic
from instrumenter.symbols.elf.container import PT_GNU_EH_FRAME, PT_INTERP, PT_LOAD, ElfFile
from instrumenter.symbols.elf.dynamic import STT_TLS
from instrumenter.symbols.elf.libraries import Dependencies, find_libraries
from instrumenter.symbols.frame_index import read_frame_index
from instrumenter.symbols.landing_pads import EncodedData, ExceptionFrames
from instrumenter.symbols.model import Image, Import, Range

_PAGE = 0x1000
_ET_EXEC, _ET_DYN = 2, 3
_PF_EXECUTE, _PF_WRITE = 1, 2
_PT_GNU_RELRO = 0x6474E552
_SHF_ALLOC, _SHF_EXECUTE = 2, 4
_STT_OBJECT, _STT_GNU_IFUNC = 1, 10
_PROGRAM_STARTERS = {
    *("execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe"),
    *("posix_spawn", "posix_spawnp", "system", "popen"),
}
# The C library's own, then GLib's and libtool's.
_LIBRARY_LOADERS = {"dlopen", "dlmopen", "g_module_open", "g_module_open_full", "lt_dlopen", "lt_dlopenext"}
_STUB_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt")
# A stub, up to its slot's operand: perhaps endbr, perhaps mold's load of the stub's number, and then a jump,
# perhaps marked bnd. Against speculation, lld can load the slot into r11 instead.
_STUBS = {
    X86_64: re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb.{4})?(?:\xf2?\xff\x25|\x4c\x8b\x1d)", re.DOTALL),
    X86: re.compile(rb"(?:\xf3\x0f\x1e\xfb)?(?:\xb9.{4})?\xff[\x25\xa3]", re.DOTALL),
}
_STUB_SIZE = 16


class Section(NamedTuple):
    address: int  # 0 for one that is not loaded
    data: bytes


class ElfImage(Image):
    system = "linux"

    def __init__(self, path: Path, display_path: Path | None = None) -> None:
        self.path = display_path or path
        self.opened_path = path  # differs from `path` when the file is read through /proc
        self.file = file = ElfFile(path, display_path)
        self.arch = file.arch
        self._loads = [segment for segment in file.segments if segment.type == PT_LOAD]
        if file.type not in (_ET_EXEC, _ET_DYN) or not self._loads:
            raise SymbolError(
                f"{self.path} is an object file or a core dump, not a program or library. "
                "Name the executable that your build links."
            )
        self.link_base = min(segment.address for segment in self._loads) & -_PAGE
        self.size = max(segment.address + segment.memory_size for segment in self._loads) - self.link_base
        self.entry = file.entry - self.link_base if file.entry else None
        self.position_independent = file.type == _ET_DYN
        self.build_id = file.build_id or f"{file.identity} {file.quick_checksum:08x}".replace(" ", "-")
        self.code_ranges = self._find_code()
        with reporting_damage(self.path, "segments"):
            for segment in self._loads:
                file.bytes_at(segment.offset + segment.file_size - 1, min(segment.file_size, 1))
            self._dynamic = dynamic.Dynamic(file, lambda at, size: self.read(at - self.link_base, size))
            names = [file.bytes_at(s.offset, s.file_size) for s in file.segments if s.type == PT_INTERP]
        self.interpreter = Path(names[0].partition(b"\0")[0].decode(errors="replace")) if names else None
        self.is_static = self.interpreter is None and not self.is_library

    @property
    def is_go(self) -> bool:
        return any(name in self.file.sections for name in (".go.buildinfo", ".note.go.buildid", ".gopclntab"))

    @property
    def has_glibc_loader(self) -> bool:
        return self.interpreter is not None and "musl" not in self.interpreter.name

    @property
    def is_library(self) -> bool:
        return self.position_independent and not self._dynamic.number(dynamic.FLAGS_1) & dynamic.FLAG_1_PIE

    def view(self, address: int, size: int) -> memoryview:
        for segment in self._loads:
            within = address + self.link_base - segment.address
            if 0 <= within < segment.file_size:
                return self.file.view(segment.offset + within, max(0, min(size, segment.file_size - within)))
        return memoryview(b"")

    def address_of_offset(self, offset: int, executable: bool = True) -> int | None:
        """The address of a file offset from /proc/PID/maps.

        Segments may share a page of the file, so it matters whether the mapping is executable.
        """
        holders = [s for s in self._loads if s.offset & -_PAGE <= offset < s.offset + s.file_size]
        holders.sort(key=lambda segment: bool(segment.flags & _PF_EXECUTE) != executable)
        return holders[0].address - holders[0].offset + offset - self.link_base if holders else None

    def section(self, name: str) -> Section | None:
        if header := self.file.sections.get(name):
            loaded = header.flags & _SHF_ALLOC
            return Section(header.address - self.link_base if loaded else 0, self.file.section(name))
        if name in (".eh_frame", ".eh_frame_hdr"):
            with reporting_damage(self.path, "exception tables"):
                return self._frames_by_segment(name)
        return None

    def pointer_at(self, address: int) -> int | None:
        linked = address + self.link_base
        relocations = self._relocations
        if linked in relocations:
            target = relocations[linked]
        else:
            target = None if self.position_independent else self._dynamic.stored(linked) or None
        return (
            target - self.link_base
            if target is not None and 0 <= target - self.link_base < self.size
            else None
        )

    def is_constant(self, address: int) -> bool:
        """Whether only the loader writes to the word there."""
        linked, table = address + self.link_base, self.file.sections.get(".got")
        return bool(table and 0 <= linked - table.address < table.size) or any(
            segment.type == _PT_GNU_RELRO or (segment.type == PT_LOAD and not segment.flags & _PF_WRITE)
            for segment in self.file.segments
            if 0 <= linked - segment.address < segment.file_size
        )

    def pointers_into_code(self) -> Sequence[int]:
        if self.position_independent:
            return [target - self.link_base for target in self._relocations.values() if target]
        data = (h for h in self.file.sections.values() if h.flags & (_SHF_ALLOC | _SHF_EXECUTE) == _SHF_ALLOC)
        return self._words_that_read_as_code(
            Range(h.address - self.link_base, h.address - self.link_base + h.size) for h in data
        )

    def relocations(self, code: Range) -> Sequence[int]:
        if not self._dynamic.relocates_code:
            return ()
        places = self._relocated_places
        return places[bisect_left(places, code.start) : bisect_left(places, code.end)]

    def landing_pads(self, code: Range) -> Sequence[int]:
        with reporting_damage(self.path, "exception tables"):
            return self._frames.landing_pads(code)

    def frame_extent(self, address: int) -> Range | None:
        """The code around the address that one entry of the unwind tables covers."""
        with reporting_damage(self.path, "exception tables"):
            return self._frames.extent_at(address)

    def imports(self) -> frozenset[str]:
        return frozenset(each.name for each in self._symbols if each.value is None and _may_be_function(each))

    def versioned_imports(self) -> frozenset[str]:
        with reporting_damage(self.path, "dynamic symbols"):
            return self._dynamic.versioned_imports

    def import_through(self, address: int) -> Import | None:
        return self._import_slots.get(self._slot_behind(address))

    def resolver_through(self, address: int) -> int | None:
        """Likewise, the resolver of an ifunc of this module that the loader does not look up by name."""
        with reporting_damage(self.path, "relocations"):
            resolver = self._dynamic.resolver_slots.get(self._slot_behind(address) + self.link_base)
        return resolver and resolver - self.link_base

    def stub_around(self, address: int) -> int | None:
        """The start of the procedure linkage table's entry that holds the address. Some are half the size."""
        starts = (address & -size for size in (_STUB_SIZE // 2, _STUB_SIZE))
        return next((start for start in starts if self._slot_behind(start) != start), None)

    def _slot_behind(self, address: int) -> int:
        """The slot that a stub jumps through; else the address.

        Only its section tells a stub from a function that is nothing but a tail call.
        """
        if not any(start <= address < end for start, end in self._stub_ranges):
            return address
        code = self.read(address, _STUB_SIZE)
        if not (found := _STUBS[self.arch].match(code)):
            return address
        end = found.end() + 4
        operand = int.from_bytes(code[found.end() : end], "little", signed=True)
        if self.arch is X86_64:
            return address + end + operand
        is_from_ebx = found[0].endswith(b"\xa3")
        table = self._dynamic.number(dynamic.GLOBAL_OFFSET_TABLE) if is_from_ebx else 0
        return (table + operand & self.arch.word_mask) - self.link_base

    def loads_libraries(self) -> bool:
        return not self.imports().isdisjoint(_LIBRARY_LOADERS)

    def starts_programs(self) -> bool:
        return not self.imports().isdisjoint(_PROGRAM_STARTERS)

    def export(self, name: str) -> int | None:
        return self._exports.get(name)

    def exports_at(self, address: int) -> Sequence[str]:
        """Of every version. An ifunc is exported at its resolver."""
        return self._export_names.get(address, ())

    def resolvers(self) -> frozenset[int]:
        return self._resolvers

    def initialisers(self) -> list[int]:
        """The functions that the loader and the C library run before main, in their order."""
        number = self._dynamic.number
        if self.is_static and not self.position_independent:  # it has no dynamic section
            arrays = filter(None, map(self.file.sections.get, (".preinit_array", ".init_array")))
            return [address for each in arrays for address in self._pointers(each.address, each.size)]
        first = [number(dynamic.INIT) - self.link_base] if number(dynamic.INIT) else []
        return [
            *self._pointers(number(dynamic.PREINIT_ARRAY), number(dynamic.PREINIT_ARRAY_SIZE)),
            *first,
            *self._pointers(number(dynamic.INIT_ARRAY), number(dynamic.INIT_ARRAY_SIZE)),
        ]

    def thread_local_offsets(self) -> list[int] | None:
        """As `Dynamic` gives them, at their linked addresses."""
        with reporting_damage(self.path, "dynamic symbols"):
            return self._dynamic.thread_local_offsets()

    def libraries(self) -> Sequence[Path]:
        return find_libraries(self.needs(), self.interpreter, lambda path: ElfImage(path).needs())

    def needs(self) -> Dependencies:
        texts = self._dynamic.texts
        with reporting_damage(self.path, "list of libraries"):
            rpath, runpath = (
                [folder for text in texts(tag) for folder in text.split(":")]
                for tag in (dynamic.RPATH, dynamic.RUNPATH)
            )
            soname = next(iter(texts(dynamic.SONAME)), None)
            return Dependencies(self.path, self.arch, soname, texts(dynamic.NEEDED), rpath, runpath)

    def _find_code(self) -> tuple[Range, ...]:
        """By section where possible: an executable segment may hold the headers and constants too."""
        flags = _SHF_ALLOC | _SHF_EXECUTE
        extents = [(h.address, h.size) for h in self.file.sections.values() if h.flags & flags == flags]
        extents = extents or [(s.address, s.file_size) for s in self._loads if s.flags & _PF_EXECUTE]
        ranges = (Range(at - self.link_base, at - self.link_base + size) for at, size in extents)
        return tuple(sorted(code for code in ranges if code.start >= 0 and code.end <= self.size))

    def _frames_by_segment(self, name: str) -> Section | None:
        """The unwinder needs no section headers, so they may have been stripped."""
        segment = next((segment for segment in self.file.segments if segment.type == PT_GNU_EH_FRAME), None)
        if segment is None:
            return None
        address = segment.address - self.link_base
        header = self.read(address, segment.file_size)
        if name == ".eh_frame_hdr":
            return Section(address, header)
        frames, _ = EncodedData(self, address, header).pointer(4, header[1])
        return None if frames is None else Section(frames, self.read(frames, self.size))

    def _pointers(self, linked: int, size: int) -> list[int]:
        start = linked - self.link_base
        places = range(start, start + len(self.read(start, size)), self.arch.word_size)
        return [target for place in places if (target := self.pointer_at(place))]

    @cached_property
    def _symbols(self) -> list[dynamic.DynamicSymbol]:
        with reporting_damage(self.path, "dynamic symbols"):
            return self._dynamic.symbols

    @cached_property
    def _exports(self) -> dict[str, int]:
        return {s.name: s.value - self.link_base for s in self._symbols if s.value and s.type != STT_TLS}

    @cached_property
    def _export_names(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for symbol in self._symbols:
            if symbol.value and _may_be_function(symbol):
                names.setdefault(symbol.value - self.link_base, []).append(symbol.name)
        return names

    @cached_property
    def _import_slots(self) -> dict[int, Import]:
        with reporting_damage(self.path, "relocations"):
            slots = self._dynamic.symbol_slots.items()
        return {at - self.link_base: Import(each.name, None) for at, each in slots if _may_be_function(each)}

    @cached_property
    def _stub_ranges(self) -> Sequence[Range]:
        if not self.file.sections:
            return self.code_ranges
        headers = filter(None, map(self.file.sections.get, _STUB_SECTIONS))
        return [Range(h.address - self.link_base, h.address - self.link_base + h.size) for h in headers]

    @cached_property
    def _resolvers(self) -> frozenset[int]:
        # A resolver that is neither exported nor named by a relocation is never called by the loader.
        exported = [s.value for s in self._symbols if s.type == _STT_GNU_IFUNC and s.value]
        with reporting_damage(self.path, "relocations"):
            private = self._dynamic.resolver_slots.values()
        return frozenset(linked - self.link_base for linked in (*exported, *private))

    @cached_property
    def _relocations(self) -> dict[int, int | None]:
        with reporting_damage(self.path, "relocations"):
            return self._dynamic.relocations

    @cached_property
    def _relocated_places(self) -> list[int]:
        return sorted(place - self.link_base for place in self._relocations)

    @cached_property
    def _frames(self) -> ExceptionFrames:
        header = self.section(".eh_frame_hdr")
        index = read_frame_index(*header) if header else None
        start, data = (not index and self.section(".eh_frame")) or (0, b"")
        return ExceptionFrames(self, Range(start, start + len(data)), index)


def _may_be_function(symbol: dynamic.DynamicSymbol) -> bool:
    return bool(symbol.name) and symbol.type not in (_STT_OBJECT, STT_TLS)
