"""Finds the entry for an address in .eh_frame or .debug_frame."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from instrumenter.log import ignoring
from instrumenter.symbols.frame_index import FrameIndex, read_frame_index
from instrumenter.symbols.model import Range
from instrumenter.unwinding.cursor import Cursor
from instrumenter.unwinding.rules import BadTableError

_USUAL_ENTRY = struct.Struct("<iIii")  # length, link to the CIE, start and size of the code
_RELATIVE_WORD = 0x1B


class FrameSection(NamedTuple):
    address: int
    data: bytes


@dataclass(frozen=True)
class CommonEntry:
    """A CIE: what many functions' entries share."""

    code_factor: int
    data_factor: int
    return_register: int
    pointer_encoding: int
    augmented: bool
    signal_frame: bool
    program: bytes


@dataclass(frozen=True)
class FrameEntry:
    """An FDE."""

    code: Range
    common: CommonEntry
    program: bytes


class _Record(NamedTuple):
    common_offset: int | None  # None in a CIE
    body: Cursor
    origin: int  # the address of the body's first byte
    end: int


class FrameEntries:
    def __init__(
        self,
        section: FrameSection,
        word_size: int,
        link_base: int,
        *,
        debug: bool = False,
        header: FrameSection | None = None,
    ) -> None:
        """`debug` marks .debug_frame. `header` is .eh_frame_hdr, which saves reading every entry."""
        self._section = section
        self._word_size = word_size
        self._link_base = link_base
        self._debug = debug
        self._header = header
        self._common: dict[int, CommonEntry] = {}

    def find(self, address: int) -> FrameEntry | None:
        origin, starts, places = self._index
        index = bisect_right(starts, address - origin) - 1
        if index < 0:
            return None
        try:
            entry = self._entry(self._record(origin + places[index] - self._section.address))
        except BadTableError:
            return None
        return entry if entry.code.start <= address < entry.code.end else None

    @cached_property
    def _index(self) -> FrameIndex:
        if index := self._header and read_frame_index(*self._header):
            return index
        # Code that the linker dropped is left at address 0.
        found = sorted((start, offset) for start, end, offset in self._all_code() if 0 < start < end)
        return FrameIndex(0, [start for start, _ in found], [self._section.address + at for _, at in found])

    def _all_code(self) -> Iterator[tuple[int, int, int]]:
        """Each entry's code and offset. A first sample waits for this, so the usual form has a short cut."""
        (address, data), offset = self._section, 0
        with ignoring(BadTableError, struct.error, doing="reading unwind tables"):
            while True:
                length, link, start, size = _USUAL_ENTRY.unpack_from(data, offset)
                common = None if self._debug else self._common.get(offset + 4 - link)
                if common and common.pointer_encoding == _RELATIVE_WORD and _USUAL_ENTRY.size <= length:
                    start += address + offset + 8
                    yield start, start + size, offset
                    offset += 4 + length
                    continue
                record = self._record(offset)
                with ignoring(BadTableError, doing="reading an unwind entry"):
                    yield *self._entry(record).code, offset
                offset = record.end

    def _record(self, offset: int) -> _Record:
        cursor = Cursor(self._section.data, offset)
        length, id_size = cursor.fixed(4), 4
        if length == 0xFFFFFFFF:
            length, id_size = cursor.fixed(8), 8 if self._debug else 4
        start = cursor.position
        body = Cursor(cursor.take(length))
        link = body.fixed(id_size, signed=self._debug)
        is_common = link == (-1 if self._debug else 0)
        common_offset = None if is_common else link if self._debug else start - link
        return _Record(common_offset, body, self._section.address + start, cursor.position)

    def _entry(self, record: _Record) -> FrameEntry:
        if record.common_offset is None:
            raise BadTableError
        if record.common_offset not in self._common:
            self._common[record.common_offset] = self._common_entry(self._record(record.common_offset))
        common, body = self._common[record.common_offset], record.body
        start = body.pointer(common.pointer_encoding, self._word_size, record.origin, self._link_base)
        size = body.number(common.pointer_encoding, self._word_size)
        if common.augmented:
            body.block()
        return FrameEntry(Range(start, start + size), common, body.data[body.position :])

    def _common_entry(self, record: _Record) -> CommonEntry:
        body = record.body
        version = body.fixed(1)
        letters = body.data[body.position :].partition(b"\0")[0]
        if record.common_offset is not None or letters[:1] not in (b"", b"z"):
            raise BadTableError
        body.take(len(letters) + (3 if version >= 4 else 1))
        code_factor, data_factor = body.leb(), body.leb(signed=True)
        return_register = body.fixed(1) if version == 1 else body.leb()
        extra = Cursor(body.block() if letters else b"")
        encoding = 0
        for letter in letters[1:].decode("latin-1"):
            if letter == "R":
                encoding = extra.fixed(1)
            elif letter == "P":
                extra.number(extra.fixed(1), self._word_size)
            elif letter == "L":
                extra.take(1)
        program = body.data[body.position :]
        return CommonEntry(
            code_factor, data_factor, return_register, encoding, bool(letters), b"S" in letters, program
        )
