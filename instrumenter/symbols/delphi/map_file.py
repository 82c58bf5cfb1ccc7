"""The text of a Delphi or C++Builder map. Opening it finds its parts; the rest is read as it is needed."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from instrumenter.errors import SymbolError
from instrumenter.named_files import contents_of, open_file
from instrumenter.symbols.model import Range

_PLACE = rb"([0-9A-Fa-f]{4}):([0-9A-Fa-f]{8,16})"
_NAME = rb"[ \t]+([^\r\n]*)"
_HEADING = re.compile(rb"(?:\xef\xbb\xbf)?\s*Start\s+Length\s+Name\s+Class")
_ROW = re.compile(rb"\S[^\r\n]*")
_SEGMENT = re.compile(_PLACE + rb"\s+([0-9A-Fa-f]{1,16})H\s+(\S+)\s+(\S+)\s*")
_UNIT = re.compile(_PLACE + rb"\s+([0-9A-Fa-f]{1,16})\s+[CS]=.*?\sM=(\S.*?)(?:\s+(?:ACBP|ALIGN)=\S*)?\s*")
_PUBLIC = re.compile(_PLACE + _NAME)
_LINES_HEADING = re.compile(
    rb"Line numbers for ([^(\r\n]{1,1024})\(([^\r\n]{0,4096})\)[ \t]+segment[ \t]+\S+"
)
_LINE = re.compile(rb"\b(\d{1,9})[ \t]+" + _PLACE)
_ENTRY = re.compile(rb"Program entry point at[ \t]+" + _PLACE)
_UNITS_TITLE = b"Detailed map of segments"
_LINES_TITLE = b"Line numbers for "
_LONGEST_ROW = 8192
_POSITION_BITS = 40


class Place(NamedTuple):
    segment: int
    offset: int


class Segment(NamedTuple):
    number: int
    start: int  # as the linker assumed it; 0 up to Delphi 7
    size: int
    name: str
    kind: str  # CODE, ICODE, DATA, PDATA and so on

    @property
    def is_code(self) -> bool:
        return self.kind.endswith("CODE") and self.size > 0


class UnitRange(NamedTuple):
    place: Place
    size: int
    unit: str


class LineBlock(NamedTuple):
    unit: str  # whose code it describes
    file: str  # another unit's, for a generic
    text: Range


class MapFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with open_file(path) as file:
                heading = self._heading(file.read(4096))
                self._text = text = contents_of(file)
        except OSError as error:
            raise SymbolError(f"cannot read {path}: {error.strerror}") from error
        entry = _ENTRY.search(text, max(len(text) - 4096, 0))
        self.entry = _place(entry[1], entry[2]) if entry else None
        end = entry.start() if entry else len(text)
        # Each part may be missing, and ends where a later one begins.
        end = self._find(b"Bound resource files", end)
        lines = self._find(_LINES_TITLE, end)
        by_value = self._find(b"Publics by Value", lines)
        by_name = self._find(b"Publics by Name", by_value)
        units = self._find(_UNITS_TITLE, by_name)
        self._publics = Range(by_value, lines) if by_value < lines else Range(by_name, by_value)
        heaps = self._find(b"Heap", units)  # ilink64 lists its own
        self._by_name = Range(by_name, by_value)
        self.segments = [
            Segment(int(number, 16), int(start, 16), int(size, 16), _decode(name), _decode(kind))
            for number, start, size, name, kind in self._table(_SEGMENT, Range(heading, heaps), "segment")
        ]
        self.unit_ranges = [
            UnitRange(_place(segment, offset), int(size, 16), _decode(unit))
            for segment, offset, size, unit in self._table(
                _UNIT, Range(units + len(_UNITS_TITLE), by_name), "unit"
            )
        ]
        self.line_blocks = list(self._line_blocks(Range(lines, end)))

    @property
    def is_from_cpp_builder(self) -> bool:
        return not self.line_blocks and any(segment.name == "_TEXT" for segment in self.segments)

    @property
    def is_truncated(self) -> bool:
        """Delphi ends with the entry point. C++Builder ends with its second list of the same publics."""
        if not self.is_from_cpp_builder:
            return self.entry is None
        if self._publics == self._by_name:
            return bool(self.unit_ranges) or self.has_publics
        by_name, by_value = (
            sum(1 for _ in _PUBLIC.finditer(self._text, *part)) for part in (self._by_name, self._publics)
        )
        return by_value < by_name or not by_value

    @property
    def has_publics(self) -> bool:
        return _PUBLIC.search(self._text, *self._publics) is not None

    def publics(self, start: Place, size: int) -> Iterator[tuple[int, str]]:
        """The offsets and names of the publics in a stretch of a code or .pdata segment, by offset."""
        index = self._public_index.get(start.segment, [])
        first, last = (bisect_left(index, at << _POSITION_BITS) for at in (start.offset, start.offset + size))
        for key in index[first:last]:
            offset, position = divmod(key, 1 << _POSITION_BITS)
            if row := _ROW.match(self._text, position, position + _LONGEST_ROW):
                yield offset, _decode(row[0].rstrip())

    def data_publics(self) -> Iterator[tuple[Segment, int, str]]:
        """Each with its offset in its segment."""
        segments = {each.number: each for each in self.segments if each.kind in ("DATA", "BSS")}
        for row in _PUBLIC.finditer(self._text, *self._publics):
            if (segment := segments.get(int(row[1], 16))) and (name := _ROW.match(self._text, row.start(3))):
                yield segment, int(row[2], 16), _decode(name[0].rstrip())

    def places_named(self, text: str) -> Iterator[Place]:
        """Of the publics whose name holds this ASCII text, in any letter case."""
        pattern = re.compile(
            _PLACE + rb"[^\r\n]{0,%d}?" % _LONGEST_ROW + re.escape(text.encode()), re.IGNORECASE
        )
        return (_place(row[1], row[2]) for row in pattern.finditer(self._text, *self._publics))

    def lines(self, block: LineBlock) -> Iterator[tuple[Place, int]]:
        for line, segment, offset in _LINE.findall(self._text, *block.text):
            yield _place(segment, offset), int(line)

    @cached_property
    def _public_index(self) -> dict[int, list[int]]:
        """By segment, each public's offset joined with the position of its name."""
        index: dict[int, list[int]] = {
            each.number: [] for each in self.segments if each.is_code or each.kind == "PDATA"
        }
        for row in _PUBLIC.finditer(self._text, *self._publics):
            keys = index.get(int(row[1], 16))
            if keys is not None:
                keys.append(int(row[2], 16) << _POSITION_BITS | row.start(3))
        for keys in index.values():
            keys.sort()
        return index

    def _heading(self, head: bytes) -> int:
        if heading := _HEADING.match(head):
            return heading.end()
        cause = (
            "it is in UTF-16" if b"S\0t\0a\0r\0t" in head else "it does not begin with a table of segments"
        )
        raise SymbolError(
            f"{self.path} is not a map as Delphi or C++Builder writes it: {cause}. Use the linker's own file."
        )

    def _find(self, title: bytes, end: int) -> int:
        position = self._text.find(title, 0, end)
        return end if position < 0 else position

    def _table(self, pattern: re.Pattern[bytes], text: Range, kind: str) -> Iterator[tuple[bytes, ...]]:
        for row in _ROW.finditer(self._text, *text):
            if fields := pattern.fullmatch(row[0][:_LONGEST_ROW]):
                yield fields.groups()
            elif row[0].strip() != b"Address":  # the start of the next part's heading
                number = len(self._text[: row.start() + 1].splitlines())
                raise SymbolError(
                    f"{self.path} is damaged: line {number} should describe a {kind}, but reads "
                    f"{_decode(row[0][:100])!r}. Build the program again."
                )

    def _line_blocks(self, text: Range) -> Iterator[LineBlock]:
        position, end = text
        while position < end:
            following = self._text.find(_LINES_TITLE, position + 1, end)
            following = end if following < 0 else following
            if heading := _LINES_HEADING.match(self._text, position, following):
                yield LineBlock(
                    _decode(heading[1].strip()), _decode(heading[2]), Range(heading.end(), following)
                )
            position = following


def _place(segment: bytes, offset: bytes) -> Place:
    return Place(int(segment, 16), int(offset, 16))


def _decode(name: bytes) -> str:
    """Delphi has written both UTF-8 and the ANSI code page, and does not say which."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp1252", "replace")
