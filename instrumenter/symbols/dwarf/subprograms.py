"""Finds the functions that one unit describes."""

import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import At, Language, Tag
from instrumenter.symbols.dwarf.declarations import Declaration, Declarations, origins
from instrumenter.symbols.dwarf.ranges import LinkedCode, stated_entry_point
from instrumenter.symbols.dwarf.units import Entry, Unit, Value
from instrumenter.symbols.linker import SymbolTable
from instrumenter.symbols.model import Range, SourceLine

_FUNCTIONS = frozenset({Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE})
_COMPILED = Language.C | Language.CPP | {Language.RUST}
FirstLine = Callable[[int], SourceLine | None]  # of the code that starts at an address


class Subprogram(NamedTuple):
    """One body of machine code: a function, or a clone or part of one."""

    declaration: Declaration
    ranges: tuple[Range, ...]  # the first is called at its start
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
    unit: Unit, code: LinkedCode, declarations: Declarations, symbols: SymbolTable, first_line: FirstLine
) -> UnitContents:
    definitions, inlined = _find_entries(unit)
    inlined_chains = {_identity(chain): chain for chain in map(origins, inlined)}
    language = unit.root.number(At.LANGUAGE)
    pascal_unit = PureWindowsPath(unit.root.text(At.NAME) or "").stem if language == Language.PASCAL else None
    subprograms, dropped, with_code = [], [], set()
    bodies = []
    true_places: dict[tuple[Unit, int], SourceLine] = {}
    for entry in definitions:
        chain = origins(entry)
        declaration = declarations.of(chain)
        ranges = _disjoint(code.ranges(entry))
        if not ranges:
            dropped.append(declaration)
            continue
        ranges.insert(0, ranges.pop(_entry_range(entry, ranges, code, symbols, first_line)))
        bodies.append((chain, declaration, ranges))
        source = first_line(ranges[0].start) if _may_be_misplaced(declaration, chain) else None
        if source and source.file != declaration.file:
            true_places.setdefault(_identity(chain), source)
    for chain, declaration, ranges in bodies:
        if source := true_places.get(_identity(chain)):
            declaration = declaration._replace(file=source.file, line=source.line)
        with_code.add(_identity(chain))
        subprograms.append(
            Subprogram(
                declaration,
                tuple(ranges),
                unit.skeleton.offset,
                chain[0].offset,
                compiled=is_compiled(unit),
                also_inlined=_identity(chain) in inlined_chains,
                # With link-time optimisation, the switches are those of the unit that it came from.
                throws_on_faults=any(throws_on_faults(link.unit) for link in chain),
                pascal_unit=pascal_unit,
            )
        )
    only_inlined = [declarations.of(chain) for key, chain in inlined_chains.items() if key not in with_code]
    return UnitContents(tuple(subprograms), tuple(dict.fromkeys(only_inlined)), tuple(dropped))


def _disjoint(ranges: list[Range]) -> list[Range]:
    """lld's --optimize-bb-jumps deletes a range's jump to the next one, and leaves its length as it was."""
    ends = dict(sorted(ranges))
    for start, following in pairwise(list(ends)):
        ends[start] = min(ends[start], following)
    return list(dict.fromkeys(Range(start, ends[start]) for start, _ in ranges))


def _entry_range(
    entry: Entry, ranges: list[Range], code: LinkedCode, symbols: SymbolTable, first_line: FirstLine
) -> int:
    """Which of a function's ranges is called. With a section for each block, clang may list it last."""
    if len(ranges) == 1:
        return 0
    starts = [each.start for each in ranges]
    if (stated := stated_entry_point(entry)) and stated - code.link_base in starts:
        return starts.index(stated - code.link_base)
    for index, start in enumerate(starts):
        if symbols.is_called_at(start):
            return index
    if "clang" not in entry.unit.producer:
        return 0
    # The linker discarded the static symbols. The entry point has the line of the function's opening brace.
    first, last = first_line(starts[0]), first_line(starts[-1])
    opens_first = first and (not last or (first.file == last.file and first.line < last.line))
    return 0 if opens_first else len(ranges) - 1


def _may_be_misplaced(declaration: Declaration, chain: list[Entry]) -> bool:
    """gcc places a C function that it has built in, such as `free`, at the prototype in its header."""
    if declaration.file is None:
        return True
    origin = chain[-1]
    is_gnu_c = origin.unit.producer.startswith("GNU ") and origin.unit.root.number(At.LANGUAGE) in Language.C
    return is_gnu_c and At.EXTERNAL in origin.values and declaration.file.endswith(".h")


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
