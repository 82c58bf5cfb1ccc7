"""A PE file's headers and sections, and its bytes by address."""

import os
import struct
from bisect import bisect_right
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import pefile

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.errors import SymbolError
from instrumenter.named_files import contents_of, open_file
from instrumenter.symbols.model import Range

_ARCHITECTURES = {0x14C: X86, 0x8664: X86_64}
_ARM_MACHINES = {0x1C0, 0x1C2, 0x1C4, 0xAA64, 0xA641, 0xA64E}
_EXECUTABLE = 0x20000000
_COFF_SYMBOL_SIZE = 18
_SECTOR = 0x200


class Directory(IntEnum):
    EXPORT = 0
    IMPORT = 1
    EXCEPTION = 3
    RELOCATION = 5
    DEBUG = 6
    TLS = 9
    LOAD_CONFIG = 10
    DELAY_IMPORT = 13
    CLR = 14


class Section(NamedTuple):
    name: str
    start: int
    end: int
    file_offset: int
    file_size: int
    executable: bool


class PeFile:
    """Reads past the file's content give fewer bytes, or zero: tables that point nowhere come out empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with open_file(path) as file:
                self.data, status = contents_of(file), os.fstat(file.fileno())
            self.identity = f"{status.st_size} {status.st_mtime_ns}"
            # pefile builds an object for every table entry, so it is given only the headers to parse.
            parsed = pefile.PE(data=self.data, fast_load=True)
        except OSError as error:
            raise SymbolError(f"cannot read {path}: {error.strerror}") from error
        except (pefile.PEFormatError, ValueError, struct.error) as error:
            raise self.damaged(str(error).strip("'.")) from error
        header, optional = parsed.FILE_HEADER, parsed.OPTIONAL_HEADER
        self.arch = self._architecture(header.Machine)
        self.base: int = optional.ImageBase
        self.size: int = optional.SizeOfImage
        self.entry: int = optional.AddressOfEntryPoint
        self.subsystem: int = optional.Subsystem
        self.characteristics: int = header.Characteristics
        self.coff_symbols = Range(
            header.PointerToSymbolTable,
            header.PointerToSymbolTable + header.NumberOfSymbols * _COFF_SYMBOL_SIZE,
        )
        self._directories = [(entry.VirtualAddress, entry.Size) for entry in optional.DATA_DIRECTORY]
        self.sections = [self._section(section) for section in parsed.sections]
        if not self.sections or len(self.sections) < header.NumberOfSections:
            raise self.damaged("its section table is incomplete")
        headers = Section("", 0, optional.SizeOfHeaders, 0, optional.SizeOfHeaders, False)
        self._mapped = sorted([headers, *self.sections], key=lambda section: section.start)
        self._starts = [section.start for section in self._mapped]
        if self.directory(Directory.CLR).start:
            raise SymbolError(
                f"{path} is a .NET program: its code is compiled as it runs, so there is none to rewrite. "
                "Use a .NET profiler, such as dotnet-trace."
            )

    @property
    def has_coff_symbols(self) -> bool:
        return 0 < self.coff_symbols.start < self.coff_symbols.end <= len(self.data)

    def damaged(self, cause: str) -> SymbolError:
        return SymbolError(f"{self.path} is truncated or damaged: {cause}. Rebuild it, or copy it again.")

    def directory(self, index: Directory) -> Range:
        start, size = self._directories[index] if index < len(self._directories) else (0, 0)
        return Range(start, start + size if start else 0)

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: Section) -> bytes:
        return self.data[section.file_offset : section.file_offset + section.file_size]

    def section_at(self, address: int) -> Section | None:
        section = self._mapped[bisect_right(self._starts, address) - 1]
        return section if section.start <= address < section.end else None

    def is_code(self, address: int) -> bool:
        section = self.section_at(address)
        return section is not None and section.executable

    def read(self, address: int, size: int) -> bytes:
        return self.view(address, size).tobytes()

    def view(self, address: int, size: int) -> memoryview:
        section = self.section_at(address)
        if section is None or size <= 0:
            return memoryview(b"")
        skip = address - section.start
        return memoryview(self.data)[
            section.file_offset + skip : section.file_offset + min(skip + size, section.file_size)
        ]

    def integer(self, address: int, size: int = 4) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def pointer(self, address: int) -> int:
        """A stored absolute address, less the image base."""
        return self.integer(address, self.arch.word_size) - self.base

    def dwords(self, address: int, count: int) -> memoryview:
        data = self.read(address, 4 * count)
        return memoryview(data)[: len(data) & ~3].cast("I")

    def text(self, address: int) -> str:
        data = self.read(address, 128)
        if b"\0" not in data:
            data = self.read(address, 4096)
        return data.partition(b"\0")[0].decode(errors="replace")

    def coff_string(self, offset: int) -> str:
        start = self.coff_symbols.end + offset
        return self.data[start : max(start, self.data.find(b"\0", start, start + 65536))].decode(
            errors="replace"
        )

    def _architecture(self, machine: int) -> Architecture:
        if machine in _ARCHITECTURES:
            return _ARCHITECTURES[machine]
        processor = "ARM" if machine in _ARM_MACHINES else f"another processor (machine {machine:#x})"
        raise SymbolError(
            f"{self.path} is built for {processor}, and only x86 code can be profiled. "
            "Build it for x64 or x86."
        )

    def _section(self, header: pefile.SectionStructure) -> Section:
        name = header.Name.rstrip(b"\0").decode(errors="replace")
        if name.startswith("/") and name[1:].isdecimal():
            name = self.coff_string(int(name[1:]))
        size = header.Misc_VirtualSize or header.SizeOfRawData
        offset = (
            header.PointerToRawData & -_SECTOR if header.VirtualAddress >= 0x1000 else header.PointerToRawData
        )
        stored = min(size, header.SizeOfRawData) if offset else 0
        if offset + stored > len(self.data):
            raise self.damaged(f"section {name!r} reaches past the end of the file")
        start = header.VirtualAddress
        return Section(name, start, start + size, offset, stored, bool(header.Characteristics & _EXECUTABLE))
