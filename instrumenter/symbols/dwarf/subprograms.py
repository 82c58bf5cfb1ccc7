"""Finds the functions that one unit describes."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import At, Language, Tag
from instrumenter.symbols.dwarf.declarations import Declaration, Declarations
from instrumenter.symbols.dwarf.ranges import LinkedCode, stated_entry_point
from instrumenter.symbols.dwarf.scopes import origins
from instrumenter.symbols.dwarf.units import Entry, Unit, Value
from instrumenter.symbols.linker import SymbolTable
from instrumenter.symbols.model import Range, SourceLine

FUNCTIONS = frozenset({Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE})
_COMPILED = Language.C | Language.CPP | {Language.RUST}
FirstLine = Callable[[int], SourceLine | None]  # of the code that starts at an address


class Subprogram(NamedTuple):
    """One body of machine code: a function, or a clone or part of one."""

    declaration: Declaration
    ranges: tuple[Range, ...]  # the first is called at its start
    unit: int  # the offsets of its unit and its entry
    entry: int
    compiled: bool
    throws_on_faults: bool
    pascal_unit: str | None


class Inlinee(NamedTuple):
    """A function that was inlined somewhere in a unit."""

    declaration: Declaration
    origin: Value  # how its copies refer to it
    hosts: list[int]  # the positions of the subprograms that hold them


class UnitContents(NamedTuple):
    subprograms: tuple[Subprogram, ...]
    inlined: tuple[Inlinee, ...]
    # Defined, but without code: unused, or folded into an identical function.
    dropped: tuple[Declaration, ...]


def read_contents(
    unit: Unit, code: LinkedCode, declarations: Declarations, symbols: SymbolTable, first_line: FirstLine
) -> UnitContents:
    definitions, origins_by_host = _find_entries(unit)
    language = unit.root.number(At.LANGUAGE)
    pascal_unit = PureWindowsPath(unit.root.text(At.NAME) or "").stem if language == Language.PASCAL else None
    subprograms: list[Subprogram] = []
    dropped = []
    bodies = []
    true_places: dict[tuple[Unit, int], SourceLine] = {}
    for entry in definitions:
        chain = origins(entry)
        declaration = declarations.of(chain, unit)
        ranges = _disjoint(code.ranges(entry))
        if not ranges:
            dropped.append(declaration)
            continue
        ranges.insert(0, ranges.pop(_entry_range(entry, ranges, code, symbols, first_line)))
        bodies.append((chain, declaration, ranges))
        source = first_line(ranges[0].start) if _may_be_misplaced(declaration, chain) else None
        if source and source.file != declaration.file:
            true_places.setdefault(_identity(chain), source)

    def placed(declaration: Declaration, chain: list[Entry]) -> Declaration:
        source = true_places.get(_identity(chain))
        return declaration._replace(file=source.file, line=source.line) if source else declaration

    hosts = defaultdict(list)
    for chain, declaration, ranges in bodies:
        for origin in origins_by_host.get(chain[0].offset, ()):
            hosts[origin].append(len(subprograms))
        subprograms.append(
            Subprogram(
                placed(declaration, chain),
                tuple(ranges),
                unit.skeleton.offset,
                chain[0].offset,
                compiled=is_compiled(unit),
                # With link-time optimisation, the switches are those of the unit that it came from.
                throws_on_faults=any(throws_on_faults(link.unit) for link in chain),
                pascal_unit=pascal_unit,
            )
        )
    inlined = []
    for origin in sorted(hosts):
        if abstract := unit.referenced(origin):
            chain = origins(abstract)
            declaration = placed(declarations.of(chain, unit), chain)
            if declaration.name:
                inlined.append(Inlinee(declaration, origin, hosts[origin]))
    return UnitContents(tuple(subprograms), tuple(inlined), tuple(dropped))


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


def _find_entries(unit: Unit) -> tuple[list[Entry], dict[int, set[Value]]]:
    """The definitions of functions, and by the offset of each, the abstract functions inlined into it."""
    definitions = []
    inlined: dict[int, set[Value]] = {}  # a copy shares the set of its host
    is_definition: dict[int, bool] = {}
    origin_fields: dict[int, tuple[int, int, int] | None] = {}
    for offset, code, parent in unit.walk(unit.first_entry, FUNCTIONS):
        if code not in is_definition:
            entry = unit.entry(offset)
            is_definition[code] = entry.tag == Tag.SUBPROGRAM and (
                At.LOW_PC in entry.values or not entry.values.keys() & {At.DECLARATION, At.INLINE}
            )
            if entry.tag == Tag.INLINED_SUBROUTINE:
                origin_fields[code] = _leading_origin(unit, code)
        if is_definition[code]:
            definitions.append(unit.entry(offset))
            inlined[offset] = set()
        elif code in origin_fields and parent in inlined:
            inlined[offset] = in_host = inlined[parent]
            if field := origin_fields[code]:
                form, start, end = field
                in_host.add((form, int.from_bytes(unit.data[offset + start : offset + end], "little")))
            elif origin := unit.entry(offset).values.get(At.ABSTRACT_ORIGIN):
                in_host.add(origin)
    return definitions, inlined


def _leading_origin(unit: Unit, code: int) -> tuple[int, int, int] | None:
    """The form and place of an origin that comes first, as it does from every compiler: one quick read."""
    attribute, form, _ = unit.abbreviations[code].attributes[0]
    if attribute != At.ABSTRACT_ORIGIN or form not in unit.sizes:
        return None
    start = (code.bit_length() + 6) // 7
    return form, start, start + unit.sizes[form]


def _identity(chain: list[Entry]) -> tuple[Unit, int]:
    return chain[-1].unit, chain[-1].offset
