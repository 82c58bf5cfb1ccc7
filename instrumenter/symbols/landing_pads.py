"""Where exceptions resume: .eh_frame leads to each function's table of call sites (its LSDA)."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from instrumenter.symbols.encoding import fixed, initial_length, signed_leb, string, unsigned_leb
from instrumenter.symbols.frame_index import FrameIndex
from instrumenter.symbols.model import Image, Range

_OMITTED = 0xFF
_ULEB, _SLEB, _SIGNED = 0x01, 0x09, 0x08
_ABSOLUTE, _PC_RELATIVE, _INDIRECT = 0x00, 0x10, 0x80
_LONGEST_LSDA_HEADER = 64


class EncodedData:
    """Bytes at an address of the image, with numbers in the encodings of exception tables."""

    def __init__(self, image: Image, address: int, data: bytes) -> None:
        self._image = image
        self._address = address
        self.data = data

    def number(self, position: int, encoding: int) -> tuple[int, int]:
        form = encoding & 0x0F
        if form in (_ULEB, _SLEB):
            return (unsigned_leb if form == _ULEB else signed_leb)(self.data, position)
        size = {0: self._image.arch.word_size, 2: 2, 3: 4, 4: 8}[form & ~_SIGNED]
        value, position = fixed(self.data, position, size)
        signed = form & _SIGNED or size == self._image.arch.word_size
        return (value - (1 << 8 * size) if signed and value >> 8 * size - 1 else value), position

    def pointer(self, position: int, encoding: int) -> tuple[int | None, int]:
        value, end = self.number(position, encoding)
        place = self._address + position
        if encoding & 0x70 == _PC_RELATIVE:
            target = place + value if value else None
        elif encoding & 0x70 != _ABSOLUTE:
            raise ValueError(f"unknown pointer encoding {encoding:#x}")
        elif end - position == self._image.arch.word_size:
            target = self._image.pointer_at(place)
        else:
            target = value - self._image.link_base if value else None
        if target is not None and encoding & _INDIRECT:
            target = self._image.pointer_at(target)
        return target, end


class _CoveredCode(NamedTuple):
    start: int
    end: int
    table: int  # of its handlers; 0 if it has none


class ExceptionFrames:
    """The entries of .eh_frame. With an index, only those that are asked for are read."""

    def __init__(self, image: Image, section: Range, index: FrameIndex | None = None) -> None:
        self._image, self._section, self._given_index = image, section, index
        self._encodings: dict[int, tuple[int, int]] = {}  # by the address of the common entry

    def landing_pads(self, code: Range) -> list[int]:
        entries = (each for each in self._covering(code) if each.table)
        return sorted({pad for *own, table in entries for pad in read_lsda(self._image, Range(*own), table)})

    def extent_at(self, address: int) -> Range | None:
        """The code of the entry that holds the address."""
        return max((Range(*each[:2]) for each in self._covering(Range(address, address + 1))), default=None)

    def _covering(self, code: Range) -> Iterator[_CoveredCode]:
        origin, starts, entries = self._index
        first = max(0, bisect_right(starts, code.start - origin) - 1)
        first = bisect_left(starts, starts[first]) if starts else 0  # folded functions have an entry each
        for at in range(first, bisect_left(starts, code.end - origin)):
            entry = self._entry(origin + entries[at])
            if entry and entry.end > code.start:
                yield entry

    @cached_property
    def _index(self) -> FrameIndex:
        if self._given_index:
            return self._given_index
        found = sorted((entry.start, at) for at in self._all_records() if (entry := self._entry(at)))
        return FrameIndex(0, [start for start, _ in found], [at for _, at in found])

    def _all_records(self) -> Iterator[int]:
        address, end = self._section
        while address + 4 <= end and self._image.read(address, 4) != bytes(4):
            yield address
            address += len(self._record(address)[0].data)

    def _entry(self, address: int) -> _CoveredCode | None:
        """None for a common entry, and for one whose code the linker has dropped."""
        record, common, position = self._record(address)
        if common is None:
            return None
        if common not in self._encodings:
            shared, further, fields = self._record(common)
            if further is not None:
                raise ValueError("an entry refers to no common one")
            self._encodings[common] = _read_encodings(shared, fields)
        address_encoding, table_encoding = self._encodings[common]
        start, position = record.pointer(position, address_encoding)
        size, position = record.number(position, address_encoding)
        table = None
        if table_encoding != _OMITTED:
            table, _ = record.pointer(unsigned_leb(record.data, position)[1], table_encoding)
        return _CoveredCode(start, start + size, table or 0) if start is not None and size > 0 else None

    def _record(self, address: int) -> tuple[EncodedData, int | None, int]:
        """Its bytes, the address of its common entry, and where its fields begin.

        An optimiser such as BOLT can leave the index pointing into a second section.
        """
        body, end, _ = initial_length(self._image.view(address, self._image.size), 0)
        data = self._image.read(address, end)
        distance, fields = fixed(data, body, 4)
        return (
            EncodedData(self._image, address, data),
            address + body - distance if distance else None,
            fields,
        )


def read_lsda(image: Image, function: Range, table: int) -> Iterator[int]:
    """The landing pads in the table of one function's code."""
    header = EncodedData(image, table, image.read(table, _LONGEST_LSDA_HEADER))
    base_encoding = header.data[0]
    base, position = (None, 1) if base_encoding == _OMITTED else header.pointer(1, base_encoding)
    position = position + 1 if header.data[position] == _OMITTED else header.number(position + 1, _ULEB)[1]
    encoding = header.data[position]
    length, position = header.number(position + 1, _ULEB)
    first = table + position
    sites = EncodedData(image, first, image.read(first, length))
    position = 0
    while position < length:
        # With basic-block sections, the length takes in the aligned tables of the function's other sections.
        aligned = position + -(first + position) % 4
        if base is not None and aligned + image.arch.word_size < length:
            follows = sites.data[position : aligned + 1] == bytes(aligned - position) + header.data[:1]
            if follows and sites.pointer(aligned + 1, base_encoding)[0] == base:
                return
        position = sites.number(sites.number(position, encoding)[1], encoding)[1]  # the start and the size
        pad, position = sites.number(position, encoding)
        position = sites.number(position, _ULEB)[1]
        if pad:
            yield (function.start if base is None else base) + pad


def _read_encodings(frames: EncodedData, position: int) -> tuple[int, int]:
    """From a common entry (CIE): how its functions give their address, and their table."""
    data = frames.data
    version = data[position]
    augmentation, position = string(data, position + 1)
    address_encoding, table_encoding = _ABSOLUTE, _OMITTED
    if augmentation.startswith("z"):
        position = signed_leb(data, unsigned_leb(data, position)[1])[1]  # the alignment factors
        position = position + 1 if version == 1 else unsigned_leb(data, position)[1]  # the return register
        position = unsigned_leb(data, position)[1]
        for letter in augmentation[1:]:
            if letter == "P":
                position = frames.number(position + 1, data[position])[1]
            elif letter == "L":
                table_encoding, position = fixed(data, position, 1)
            elif letter == "R":
                address_encoding, position = fixed(data, position, 1)
    return address_encoding, table_encoding
