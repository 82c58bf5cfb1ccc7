"""The headers, sections and symbol tables of an ELF file, at the addresses that it was linked for."""

import os
import struct
import zlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.architecture import X86, X86_64
from instrumenter.errors import SymbolError
from instrumenter.named_files import contents_of, open_file
from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.encoding import string

# A compressed section may claim any size; the largest real ones are a fraction of this.
SECTION_SIZE_LIMIT = 8 << 30

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR, PT_TLS = 1, 2, 3, 4, 6, 7
PT_GNU_EH_FRAME, PT_GNU_STACK = 0x6474E550, 0x6474E551
_SHT_NOTE, _SHT_NOBITS = 7, 8
_SHF_COMPRESSED = 0x800
_MOST_SUMMED = 16 << 20
_ZLIB, _ZSTD = 1, 2
_NT_GNU_BUILD_ID = 3
_ARCHITECTURES = {(3, False): X86, (62, True): X86_64}  # by machine, and whether the class is 64-bit
_KIND = [("info", "u1"), ("other", "u1"), ("section", "<u2")]
_SYMBOLS = {
    X86_64: np.dtype([("name", "<u4"), *_KIND, ("value", "<u8"), ("size", "<u8")]),
    X86: np.dtype([("name", "<u4"), ("value", "<u4"), ("size", "<u4"), *_KIND]),
}
_OTHER_MACHINES = {8: "MIPS", 20: "PowerPC", 21: "PowerPC", 22: "IBM Z", 40: "ARM", 62: "x32", 183: "ARM64"}


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class SectionHeader(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class ElfFile:
    def __init__(self, path: Path, display_path: Path | None = None) -> None:
        self.path = display_path or path
        with reporting_damage(self.path, "ELF headers"):
            try:
                with open_file(path) as file:
                    self._data = memoryview(contents_of(file)).toreadonly()
                    status = os.fstat(file.fileno())
            except OSError as error:
                raise SymbolError(
                    f"cannot read {self.path}: {error.strerror}. Check its permissions."
                ) from error
            self.identity = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            self._read_headers()

    def _read_headers(self) -> None:
        data = self._data
        if data[:4].tobytes() != b"\x7fELF":
            raise ValueError("it does not start as an ELF file")
        wide = data[4] == 2
        self.type, machine = struct.unpack_from(">HH" if data[5] == 2 else "<HH", data, 16)
        if (machine, wide) not in _ARCHITECTURES:
            raise SymbolError(
                f"{self.path} is built for {_OTHER_MACHINES.get(machine, f'ELF machine {machine}')}, "
                "and only x86-64 and x86 programs can be profiled. Build it for one of those."
            )
        self.arch = _ARCHITECTURES[machine, wide]
        header = struct.unpack_from("<QQQIHHHHHH" if wide else "<IIIIHHHHHH", data, 24)
        self.entry, segments_at, sections_at, _, _, _, segment_count, _, section_count, names_index = header
        layout = struct.Struct("<IIQQ8xQQQ" if wide else "<III4xIIII")
        rows = layout.iter_unpack(self.bytes_at(segments_at, segment_count * layout.size))
        order = range(7) if wide else (0, 5, 1, 2, 3, 4, 6)  # 32-bit files have the flags further back
        self.segments = [Segment._make(row[index] for index in order) for row in rows]
        self.section_headers: list[SectionHeader] = []
        self.sections: dict[str, SectionHeader] = {}
        if sections_at:
            layout = struct.Struct("<IIQQQQI20x" if wide else "<IIIIIII12x")
            first = SectionHeader(*layout.unpack(self.bytes_at(sections_at, layout.size)))
            table = self.bytes_at(sections_at, (section_count or first.size) * layout.size)
            self.section_headers = [SectionHeader(*row) for row in layout.iter_unpack(table)]
            names = self.contents(self.section_headers[first.link if names_index == 0xFFFF else names_index])
            self.sections = {
                string(names, header.name)[0]: header
                for header in self.section_headers
                if header.type != _SHT_NOBITS and header.size
            }

    def bytes_at(self, offset: int, size: int) -> bytes:
        return self.view(offset, size).tobytes()

    def view(self, offset: int, size: int) -> memoryview:
        if size and offset + size > len(self._data):
            raise ValueError("a part of it lies beyond the end of the file")
        return self._data[offset : offset + size]

    def has_section(self, name: str) -> bool:
        return name in self.sections or ".z" + name[1:] in self.sections

    def section(self, name: str) -> bytes:
        """A section's uncompressed bytes; empty when there is none."""
        with reporting_damage(self.path, f"{name} section"):
            if name in self.sections:
                return self.contents(self.sections[name])
            if header := self.sections.get(".z" + name[1:]):  # GNU's compression before the standard one
                data = self.contents(header)
                return _decompress(_ZLIB, data[12:], int.from_bytes(data[4:12], "big"))
            return b""

    def contents(self, header: SectionHeader) -> bytes:
        data = self.bytes_at(header.offset, header.size)
        if not header.flags & _SHF_COMPRESSED:
            return data
        layout = struct.Struct("<I4xQ8x" if self.arch is X86_64 else "<II4x")
        method, size = layout.unpack_from(data)
        return _decompress(method, data[layout.size :], size)

    def symbols(self, table: bytes) -> NDArray[np.void]:
        """Rows with the fields name (an offset), info (the type and binding), section, value and size."""
        return np.frombuffer(table, _SYMBOLS[self.arch])

    @cached_property
    def build_id(self) -> str | None:
        # A separate debug file keeps its program's segment headers, with offsets that no longer hold.
        places = [(header.offset, header.size) for header in self.section_headers if header.type == _SHT_NOTE]
        places = places or [(s.offset, s.file_size) for s in self.segments if s.type == PT_NOTE]
        with reporting_damage(self.path, "build id"):
            for offset, size in places:
                notes, position = self.bytes_at(offset, size), 0
                while position + 12 <= size:
                    name_size, value_size, kind = struct.unpack_from("<III", notes, position)
                    value = position + 12 + (name_size + 3 & ~3)
                    if kind == _NT_GNU_BUILD_ID and notes[position + 12 : value] == b"GNU\0":
                        return notes[value : value + value_size].hex()
                    position = value + (value_size + 3 & ~3)
        return None

    @property
    def quick_checksum(self) -> int:
        """Tells apart two builds that were made within one step of the file system's clock, and so are
        small."""
        return zlib.crc32(self._data[:_MOST_SUMMED])

    @cached_property
    def checksum(self) -> int:
        """As .gnu_debuglink records it."""
        return zlib.crc32(self._data)


def _decompress(method: int, data: bytes, size: int) -> bytes:
    if not 0 < size <= SECTION_SIZE_LIMIT:
        raise ValueError(f"it claims {size} bytes, and the limit is {SECTION_SIZE_LIMIT >> 30} GiB")
    if method == _ZLIB:
        result = zlib.decompressobj().decompress(data, size)
    elif method == _ZSTD:
        result = _decompress_zstd(data, size)
    else:
        raise ValueError(f"unknown compression {method}")
    if len(result) != size:
        raise ValueError("it is shorter than it claims")
    return result


def _decompress_zstd(data: bytes, size: int) -> bytes:
    import zstandard

    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    chunks = []
    try:
        # In steps, so that memory follows what is really there and not what is claimed.
        while size > 0 and (chunk := reader.read(min(size, 1 << 24))):
            chunks.append(chunk)
            size -= len(chunk)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
    return b"".join(chunks)
