"""The code that an entry covers."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from instrumenter.symbols.dwarf.codes import At, Form
from instrumenter.symbols.dwarf.units import Entry, Unit, Value
from instrumenter.symbols.encoding import fixed, unsigned_leb
from instrumenter.symbols.model import Image, Range

_END, _BASE_INDEX, _INDEX_PAIR, _INDEX_LENGTH, _OFFSET_PAIR, _BASE, _START_END, _START_LENGTH = range(8)
# The one-byte nop and the longer forms, with their prefixes.
_NOPS = re.compile(rb"(?:[\x66\x2e]*(?:\x90|\x0f\x1f(?:\0|\x40\0|\x44\0\0|\x80\0{4}|\x84\0{5})))+")
_WIDEST_ALIGNMENT = 64
_JUMP_SIZE = 5


class LinkedCode:
    """Tells the image's code from what the linker dropped, which it leaves described at 0, 1 or -1."""

    def __init__(self, image: Image) -> None:
        self.link_base = image.link_base
        self._image = image
        self._ranges = sorted(image.code_ranges)
        self._starts = [code.start for code in self._ranges]

    def live(self, low: int, high: int) -> Range | None:
        start, end = low - self.link_base, high - self.link_base
        index = bisect_right(self._starts, start) - 1
        inside = low > 1 and index >= 0 and start < end <= self._ranges[index].end
        return Range(start, end) if inside else None

    def is_alignment(self, start: int, end: int) -> bool:
        """Whether only nops lie between two ranges. The first may still count a jump that was deleted."""
        return 0 < end - start < _WIDEST_ALIGNMENT and any(
            _NOPS.fullmatch(self._image.read(first, end - first)) for first in (start, start - _JUMP_SIZE)
        )

    def ranges(self, entry: Entry) -> list[Range]:
        """In the compiler's order, in which a function's entry point may be anywhere."""
        return [code for low, high in _stored_ranges(entry) if (code := self.live(low, high))]


def stated_entry_point(entry: Entry) -> int | None:
    """Where a function with several ranges or an inlined copy begins, as linked, if the compiler says so."""
    stated = entry.values.get(At.ENTRY_PC) or entry.values.get(At.LOW_PC)
    if stated is None or _is_address(stated[0]):
        return stated and entry.unit.address(stated)
    return next((low + stated[1] for low, _ in _stored_ranges(entry)), None)


def _is_address(form: int) -> bool:
    return form == Form.ADDR or form in Form.ADDRESS_INDEXES


def _stored_ranges(entry: Entry) -> Iterator[tuple[int, int]]:
    unit, values = entry.unit, entry.values
    if At.RANGES in values:
        base = unit.skeleton.root.values.get(At.LOW_PC)
        read = _range_list if unit.version == 5 else _address_pairs
        yield from read(unit, values[At.RANGES], unit.skeleton.address(base) if base else 0)
    elif At.LOW_PC in values and At.HIGH_PC in values:
        low = unit.address(values[At.LOW_PC])
        form, high = values[At.HIGH_PC]
        yield low, unit.address((form, high)) if _is_address(form) else low + high


def _address_pairs(unit: Unit, value: Value, base: int) -> Iterator[tuple[int, int]]:
    data, size = unit.skeleton.file.section(".debug_ranges"), unit.address_size
    position = value[1]
    if unit.skeleton is not unit:
        position += unit.skeleton.root.number(At.GNU_RANGES_BASE) or 0
    dropped = False
    while True:
        low, position = fixed(data, position, size)
        high, position = fixed(data, position, size)
        if low == high == 0:
            return
        if low == (1 << 8 * size) - 1:
            base, dropped = high, high == 1
        elif not dropped:
            yield base + low, base + high


def _range_list(unit: Unit, value: Value, base: int) -> Iterator[tuple[int, int]]:
    data, size = unit.file.section(".debug_rnglists"), unit.address_size
    form, position = value
    if form == Form.RNGLISTX:
        table = unit.root.number(At.RNGLISTS_BASE) or 2 * unit.offset_size + 4
        position = table + fixed(data, table + position * unit.offset_size, unit.offset_size)[0]
    dropped = False  # offsets from a dropped function's base could reach live code
    while (kind := data[position]) != _END:
        if kind > _START_LENGTH:
            raise ValueError(f"unknown kind of range {kind}")
        first, position = (
            fixed(data, position + 1, size) if kind >= _BASE else unsigned_leb(data, position + 1)
        )
        if kind <= _INDEX_LENGTH:
            first = unit.indexed_address(first)
        if kind in (_BASE, _BASE_INDEX):
            base, dropped = first, first == 0
            continue
        second, position = fixed(data, position, size) if kind == _START_END else unsigned_leb(data, position)
        if kind == _OFFSET_PAIR:
            if not dropped:
                yield base + first, base + second
        elif kind in (_INDEX_LENGTH, _START_LENGTH):
            yield first, first + second
        else:
            yield first, unit.indexed_address(second) if kind == _INDEX_PAIR else second
