"""Finds the functions that one unit describes."""

import re
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import At, Language, Tag
from instrumenter.symbols.dwarf.declarations import Declaration, Declarations, origins
from instrumenter.symbols.dwarf.ranges import CodeMap
from instrumenter.symbols.dwarf.units import Entry, Unit, Value
from instrumenter.symbols.model import Range, SourceLine

_FUNCTIONS = frozenset({Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE})
_COMPILED = Language.C | Language.CPP | {Language.RUST}


class Subprogram(NamedTuple):
    """One body of machine code: a function, or a clone or part of one."""

    declaration: Declaration
    ranges: tuple[Range, ...]
    unit: int  # the offsets of its unit and its entry
    entry: int
    compiled: bool
    also_inlined: bool
    throws_on_faults: bool
    pascal_unit: str | None


class UnitContents(NamedTuple):
    subprograms: tuple[Subprogram, ...]
    # Inlined somewhere in this unit, which has no code of theirs.
    inlined: tuple[Declaration, ...]
    # Defined, but without code: unused, or folded into an identical function.
    dropped: tuple[Declaration, ...]


def read_contents(
    unit: Unit, code: CodeMap, declarations: Declarations, first_line: Callable[[int], SourceLine | None]
) -> UnitContents:
    definitions, inlined = _find_entries(unit)
    inlined_chains = {_identity(chain): chain for chain in map(origins, inlined)}
    language = unit.root.number(At.LANGUAGE)
    pascal_unit = PureWindowsPath(unit.root.text(At.NAME) or "").stem if language == Language.PASCAL else None
    subprograms, dropped, with_code = [], [], set()
    for entry in definitions:
        chain = origins(entry)
        declaration = declarations.of(chain)
        ranges = code.ranges(entry)
        if not ranges:
            dropped.append(declaration)
            continue
        if declaration.file is None and (source := first_line(ranges[0].start)):
            declaration = declaration._replace(file=source.file, line=source.line)
        with_code.add(_identity(chain))
        subprograms.append(
            Subprogram(
                declaration,
                tuple(ranges),
                unit.skeleton.offset,
                entry.offset,
                compiled=is_compiled(unit),
                also_inlined=_identity(chain) in inlined_chains,
                # With link-time optimisation, the switches are those of the unit that it came from.
                throws_on_faults=any(throws_on_faults(link.unit) for link in chain),
                pascal_unit=pascal_unit,
            )
        )
    only_inlined = [declarations.of(chain) for key, chain in inlined_chains.items() if key not in with_code]
    return UnitContents(tuple(subprograms), tuple(dict.fromkeys(only_inlined)), tuple(dropped))


def is_compiled(unit: Unit) -> bool:
    return unit.root.number(At.LANGUAGE) in _COMPILED


def throws_on_faults(unit: Unit) -> bool:
    return " -fnon-call-exceptions" in unit.producer


def marks_statements(unit: Unit) -> bool:
    """Whether gcc optimised the unit, and so marked where statements begin."""
    producer = unit.producer
    levels = re.findall(r" -O(\S*)", producer)
    optimised = producer.startswith("GNU ") and bool(levels) and levels[-1] != "0"
    return optimised and "-gno-statement-frontiers" not in producer


def _find_entries(unit: Unit) -> tuple[list[Entry], list[Entry]]:
    """The definitions of functions, and the abstract functions that were inlined."""
    definitions = []
    inlined: set[Value] = set()
    is_definition: dict[int, bool] = {}
    origin_fields: dict[int, tuple[int, int, int] | None] = {}
    for offset, code, _ in unit.walk(unit.first_entry, _FUNCTIONS):
        if code not in is_definition:
            entry = unit.entry(offset)
            is_definition[code] = entry.tag == Tag.SUBPROGRAM and (
                At.LOW_PC in entry.values or not entry.values.keys() & {At.DECLARATION, At.INLINE}
            )
            if entry.tag == Tag.INLINED_SUBROUTINE:
                origin_fields[code] = _leading_origin(unit, code)
        if is_definition[code]:
            definitions.append(unit.entry(offset))
        elif code in origin_fields:
            if field := origin_fields[code]:
                form, start, end = field
                inlined.add((form, int.from_bytes(unit.data[offset + start : offset + end], "little")))
            elif origin := unit.entry(offset).values.get(At.ABSTRACT_ORIGIN):
                inlined.add(origin)
    return definitions, list(filter(None, map(unit.referenced, sorted(inlined))))


def _leading_origin(unit: Unit, code: int) -> tuple[int, int, int] | None:
    """The form and place of an origin that comes first, as it does from every compiler: one quick read."""
    attribute, form, _ = unit.abbreviations[code].attributes[0]
    if attribute != At.ABSTRACT_ORIGIN or form not in unit.sizes:
        return None
    start = (code.bit_length() + 6) // 7
    return form, start, start + unit.sizes[form]


def _identity(chain: list[Entry]) -> tuple[Unit, int]:
    return chain[-1].unit, chain[-1].offset
