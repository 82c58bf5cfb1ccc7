"""How attribute values are laid out, and the abbreviations that list them."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import FORMS_BY_SIZE, Form
from instrumenter.symbols.encoding import fixed, signed_leb, unsigned_leb

_BLOCK_PREFIXES = {Form.BLOCK1: 1, Form.BLOCK2: 2, Form.BLOCK4: 4}


class Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    attributes: tuple[tuple[int, int, int], ...]  # attribute, form, implicit constant
    # To step over an entry: for each value of variable size, the fixed bytes before it and its form;
    # then `tail` more bytes.
    steps: tuple[tuple[int, int], ...]
    tail: int


@cache
def form_sizes(version: int, address_size: int, offset_size: int) -> Mapping[int, int]:
    """The size of every form that has a fixed one."""
    sizes = {form: size for size, forms in FORMS_BY_SIZE.items() for form in forms}
    sizes.update(dict.fromkeys(Form.OFFSETS, offset_size))
    sizes[Form.ADDR] = address_size
    sizes[Form.REF_ADDR] = address_size if version == 2 else offset_size
    return sizes


def read_value(data: bytes, position: int, form: int, sizes: Mapping[int, int]) -> tuple[int, int]:
    """A value and the position after it. An inline string or block is given by its position."""
    size = sizes.get(form)
    if size is not None:
        return fixed(data, position, size)
    if form == Form.SDATA:
        return signed_leb(data, position)
    if form in Form.LEB_NUMBERS:
        return unsigned_leb(data, position)
    if form == Form.STRING:
        return position, data.index(0, position) + 1
    if form in (Form.EXPRLOC, Form.BLOCK):
        length, position = unsigned_leb(data, position)
    elif form in _BLOCK_PREFIXES:
        length, position = fixed(data, position, _BLOCK_PREFIXES[form])
    elif form == Form.INDIRECT and data[position] != Form.INDIRECT:
        form, position = unsigned_leb(data, position)
        if form != Form.INDIRECT:
            return read_value(data, position, form, sizes)
        raise ValueError("an indirect form names itself")
    else:
        raise ValueError(f"unknown DWARF form {form:#x}")
    return position, position + length


@lru_cache(maxsize=4096)
def _shared(abbreviation: Abbreviation) -> Abbreviation:
    """Each unit has a table of its own, and they are much alike."""
    return abbreviation


class Abbreviations(dict[int, Abbreviation]):
    """One abbreviation table by code, read only as far as it is used."""

    def __init__(self, data: bytes, position: int, sizes: Mapping[int, int]) -> None:
        super().__init__()
        self._data = data
        self._position = position
        self._sizes = sizes
        self._starts: dict[int, int] = {}

    def __missing__(self, wanted: int) -> Abbreviation:
        data = self._data
        while wanted not in self._starts:
            code, start = unsigned_leb(data, self._position)
            if code == 0:
                raise ValueError(f"unknown abbreviation {wanted}")
            self._starts[code] = start
            attributes = unsigned_leb(data, start)[1] + 1
            end = data.index(b"\0\0", attributes)
            # An implicit constant that ends in a zero byte looks like the start of the terminator.
            ambiguous = data[end + 2 : end + 3] == b"\0"
            self._position = self._read(start)[1] if ambiguous else end + 2
        self[wanted] = abbreviation = _shared(self._read(self._starts[wanted])[0])
        return abbreviation

    def _read(self, position: int) -> tuple[Abbreviation, int]:
        data, sizes = self._data, self._sizes
        tag, position = unsigned_leb(data, position)
        has_children = data[position] != 0
        position += 1
        attributes: list[tuple[int, int, int]] = []
        steps: list[tuple[int, int]] = []
        run = 0
        while True:
            attribute, form = data[position], data[position + 1]
            if attribute | form < 0x80:
                position += 2
            else:
                attribute, position = unsigned_leb(data, position)
                form, position = unsigned_leb(data, position)
            if not attribute:
                return Abbreviation(tag, has_children, tuple(attributes), tuple(steps), run), position
            constant = 0
            if form == Form.IMPLICIT_CONST:
                constant, position = signed_leb(data, position)
            attributes.append((attribute, form, constant))
            if form in sizes:
                run += sizes[form]
            else:
                steps.append((run, form))
                run = 0
