"""Finds where functions of one name are defined, decoding only the units whose bytes spell that name."""

import re
from collections.abc import Iterator

from instrumenter.symbols.dwarf.codes import At, Tag, UnitType
from instrumenter.symbols.dwarf.declarations import Declarations
from instrumenter.symbols.dwarf.scopes import origins, plain_name
from instrumenter.symbols.dwarf.units import DebugFile, Unit
from instrumenter.symbols.encoding import initial_length

# Beyond this many strings that may be the name, decoding everything is quicker than looking for each.
_MOST_STRINGS = 200


class NameSearch:
    def __init__(self, identifier: str, declarations: Declarations) -> None:
        self._identifier = identifier.lower()
        self._spelled = re.compile(re.escape(identifier.encode().lower()) + rb"[\0<]")
        self._declarations = declarations
        self._strings: dict[DebugFile, list[int]] = {}

    def files(self, units: list[Unit]) -> list[str] | None:
        """None if it is not quick to say."""
        found: set[str | None] = set()
        for unit in units:
            if len(self._offsets_for(unit)) > _MOST_STRINGS:
                return None
            if unit.type != UnitType.TYPE and self._mentions(unit):
                found.update(self._files_in(unit))
        return None if None in found else sorted(filter(None, found))

    def _files_in(self, unit: Unit) -> Iterator[str | None]:
        is_shared = unit.root.tag == Tag.PARTIAL_UNIT
        for offset, _, _ in unit.walk(unit.first_entry, {Tag.SUBPROGRAM}):
            entry = unit.entry(offset)
            is_declaration = At.DECLARATION in entry.values
            if is_declaration and not (is_shared and At.OBJECT_POINTER in entry.values):
                continue
            chain = origins(entry)
            if (plain_name(chain) or "").partition("<")[0].lower() == self._identifier:
                # dwz shares a class between units, and any of them may define its method without naming it.
                yield None if is_declaration else self._declarations.place(chain)[0]

    def _mentions(self, unit: Unit) -> bool:
        entries = unit.data[unit.offset : unit.end]
        indexed = _string_table(unit)
        references = (offset.to_bytes(unit.offset_size, "little") for offset in self._offsets_for(unit))
        return any(each in entries or each in indexed for each in references) or bool(
            self._spelled.search(entries.lower())
        )

    def _offsets_for(self, unit: Unit) -> list[int]:
        """Linkers store one string as the tail of another, so the name may begin anywhere."""
        files = [file for file in (unit.file, unit.file.supplement) if file]
        for file in files:
            if file not in self._strings:
                strings = file.section(".debug_str").lower()
                self._strings[file] = [found.start() for found in self._spelled.finditer(strings)]
        return [offset for file in files for offset in self._strings[file]]


def _string_table(unit: Unit) -> bytes:
    """The offsets of the strings that the unit gives by index."""
    table = unit.file.section(".debug_str_offsets")
    if unit.skeleton is not unit:
        return table
    base = unit.root.number(At.STR_OFFSETS_BASE)
    return table[base : initial_length(table, base - 2 * unit.offset_size)[1]] if base else b""
