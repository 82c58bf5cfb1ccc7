"""Units and their entries, read at any offset without decoding what comes before."""

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import At, Form, UnitType
from instrumenter.symbols.dwarf.forms import Abbreviations, form_sizes, read_value
from instrumenter.symbols.encoding import fixed, initial_length, string, unsigned_leb

# A section's uncompressed bytes by name (".debug_info"); empty when there is no such section.
Sections = Callable[[str], bytes]
Value = tuple[int, int]  # the form, and the number stored
_ANY_TAG = range(1 << 16)


class Entry(NamedTuple):
    unit: "Unit"
    offset: int
    tag: int
    values: dict[int, Value]

    def number(self, attribute: int) -> int | None:
        value = self.values.get(attribute)
        return value and value[1]

    def text(self, attribute: int) -> str | None:
        value = self.values.get(attribute)
        return value and self.unit.text(value)

    def follow(self, attribute: int) -> "Entry | None":
        value = self.values.get(attribute)
        return value and self.unit.referenced(value)

    def children(self, tags: Container[int] = _ANY_TAG) -> "list[Entry]":
        unit = self.unit
        return [
            unit.entry(offset)
            for offset, code, parent in unit.walk(self.offset, _ANY_TAG)
            if parent == self.offset and unit.abbreviations[code].tag in tags
        ]


class DebugFile:
    """The DWARF of one file. `supplement` holds what dwz moved into a file shared by several binaries."""

    def __init__(self, sections: Sections, supplement: "DebugFile | None" = None) -> None:
        self._read_section = sections
        self.supplement = supplement
        self._sections: dict[str, bytes] = {}
        self._units: dict[int, Unit] = {}
        self._entries: dict[int, Entry] = {}
        self.abbreviations: dict[tuple[int, ...], Abbreviations] = {}

    def section(self, name: str) -> bytes:
        if name not in self._sections:
            self._sections[name] = self._read_section(name)
        return self._sections[name]

    @cached_property
    def unit_offsets(self) -> list[int]:
        data = self.section(".debug_info")
        offsets, position = [], 0
        while position + 4 < len(data):
            body, end, _ = initial_length(data, position)
            if end > body:  # linkers pad with zeros
                offsets.append(position)
            position = end
        return offsets

    def unit(self, offset: int) -> "Unit":
        if offset not in self._units:
            self._units[offset] = Unit(self, offset)
        return self._units[offset]

    def entry(self, offset: int) -> Entry:
        """One that another unit refers to, as many do to the same after link-time optimisation or dwz."""
        if offset not in self._entries:
            unit = self.unit(self.unit_offsets[bisect_right(self.unit_offsets, offset) - 1])
            self._entries[offset] = unit.entry(offset)
        return self._entries[offset]


class Unit:
    def __init__(self, file: DebugFile, offset: int) -> None:
        self.file = file
        self.offset = offset
        self.data = data = file.section(".debug_info")
        position, self.end, self.offset_size = initial_length(data, offset)
        self.version, position = fixed(data, position, 2)
        if not 2 <= self.version <= 5:
            raise ValueError(f"DWARF version {self.version} is not supported")
        self._header_id = None
        if self.version == 5:
            self.type, self.address_size = data[position], data[position + 1]
            table, position = fixed(data, position + 2, self.offset_size)
            if self.type in (UnitType.SKELETON, UnitType.SPLIT_COMPILE):
                self._header_id, position = fixed(data, position, 8)
            elif self.type in (UnitType.TYPE, UnitType.SPLIT_TYPE):
                position += 8 + self.offset_size
        else:
            table, position = fixed(data, position, self.offset_size)
            self.type, self.address_size = UnitType.COMPILE, data[position]
            position += 1
        if self.address_size not in (4, 8):
            raise ValueError(f"addresses of {self.address_size} bytes")
        self.first_entry = position
        layout = self.version, self.address_size, self.offset_size
        self.sizes = form_sizes(*layout)
        self.abbreviations = file.abbreviations.setdefault(
            (table, *layout), Abbreviations(file.section(".debug_abbrev"), table, self.sizes)
        )
        # The unit that holds the addresses and the line table: another one when this is from a .dwo file.
        self.skeleton = self

    @cached_property
    def root(self) -> Entry:
        return self.entry(self.first_entry)

    @cached_property
    def producer(self) -> str:
        """The compiler, and with gcc its switches."""
        return self.root.text(At.PRODUCER) or ""

    @property
    def split_id(self) -> int | None:
        return self._header_id or self.root.number(At.GNU_DWO_ID)

    def entry(self, offset: int) -> Entry:
        data, sizes = self.data, self.sizes
        code, position = unsigned_leb(data, offset)
        abbreviation = self.abbreviations[code]
        values = {}
        for attribute, form, value in abbreviation.attributes:
            if size := sizes.get(form):
                value = int.from_bytes(data[position : position + size], "little")
                position += size
            elif size is None:
                if form == Form.INDIRECT:
                    form, position = unsigned_leb(data, position)
                value, position = read_value(data, position, form, sizes)
            values[attribute] = form, value
        return Entry(self, offset, abbreviation.tag, values)

    def walk(self, start: int, tags: Container[int]) -> Iterator[tuple[int, int, int]]:
        """The entries with these tags in the tree at `start`: the offset and abbreviation code of each, and
        the offset of the nearest such entry around it, or 0.

        Nearly all the reader's time is spent here, hence the inlined cases.
        """
        data, end, sizes, abbreviations = self.data, self.end, self.sizes, self.abbreviations
        expression, numbers = Form.EXPRLOC, Form.LEB_NUMBERS
        position, parent = start, 0
        outer_parents: list[int] = []
        while position < end:
            offset = position
            code = data[position]
            position += 1
            if not code:
                if len(outer_parents) <= 1:
                    return
                parent = outer_parents.pop()
                continue
            if code > 0x7F:
                code, position = unsigned_leb(data, offset)
            tag, has_children, _, steps, tail = abbreviations[code]
            if tag in tags:
                yield offset, code, parent
            if steps:
                for run, form in steps:
                    position += run
                    if form == expression and data[position] < 0x80:
                        position += data[position] + 1
                    elif form in numbers and data[position] < 0x80:
                        position += 1
                    else:
                        position = read_value(data, position, form, sizes)[1]
            position += tail
            if has_children:
                outer_parents.append(parent)
                if tag in tags:
                    parent = offset
            elif not outer_parents:
                return

    def text(self, value: Value) -> str:
        form, number = value
        file = self.file
        if form == Form.STRING:
            return string(self.data, number)[0]
        if form == Form.LINE_STRP:
            return string(file.section(".debug_line_str"), number)[0]
        if form in Form.STRING_INDEXES:
            header = 2 * self.offset_size if self.version == 5 else 0
            position = (self.root.number(At.STR_OFFSETS_BASE) or header) + number * self.offset_size
            number = fixed(file.section(".debug_str_offsets"), position, self.offset_size)[0]
        elif form in Form.SUPPLEMENT_STRINGS:
            file = self._supplement()
        elif form != Form.STRP:
            raise ValueError(f"a name has form {form:#x}")
        return string(file.section(".debug_str"), number)[0]

    def referenced(self, value: Value) -> Entry | None:
        form, number = value
        if form in Form.UNIT_REFERENCES:
            return self.entry(self.offset + number)
        if form == Form.REF_ADDR:
            return self.file.entry(number)
        return self._supplement().entry(number) if form in Form.SUPPLEMENT_REFERENCES else None

    def address(self, value: Value) -> int:
        form, number = value
        return self.indexed_address(number) if form in Form.ADDRESS_INDEXES else number

    def indexed_address(self, index: int) -> int:
        root = self.skeleton.root
        position = (
            root.number(At.ADDR_BASE) or root.number(At.GNU_ADDR_BASE) or 0
        ) + index * self.address_size
        return fixed(self.skeleton.file.section(".debug_addr"), position, self.address_size)[0]

    def _supplement(self) -> DebugFile:
        if self.file.supplement is None:
            raise ValueError("it refers to a supplementary file that it does not name")
        return self.file.supplement
