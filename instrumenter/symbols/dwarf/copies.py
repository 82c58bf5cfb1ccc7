"""Reads the tree of inlined calls within a body of machine code."""

from instrumenter.symbols.dwarf.codes import At, Tag
from instrumenter.symbols.dwarf.declarations import Declaration, definition_of
from instrumenter.symbols.dwarf.ranges import stated_entry_point
from instrumenter.symbols.dwarf.reader import Reader
from instrumenter.symbols.dwarf.scopes import origins
from instrumenter.symbols.dwarf.subprograms import FUNCTIONS, Subprogram
from instrumenter.symbols.dwarf.units import Entry, Value
from instrumenter.symbols.inlining import HOST, Inlining
from instrumenter.symbols.model import InlinedCopy, SourceLine


class InlinedCopies:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._bodies: dict[tuple[int, int], Inlining] = {}
        self._origins: dict[int, dict[Value, Declaration]] = {}

    def within(self, body: Subprogram) -> Inlining:
        key = body.unit, body.entry
        if key not in self._bodies:
            self._bodies[key] = Inlining(self._read(body) if body.entry else ())
        return self._bodies[key]

    def _read(self, body: Subprogram) -> list[InlinedCopy]:
        reader, copies = self._reader, list[InlinedCopy]()
        unit = reader.full_unit(body.unit)
        if unit is None:
            return copies
        if body.unit not in self._origins:
            inlined = reader.contents(body.unit).inlined
            self._origins[body.unit] = {each.origin: each.declaration for each in inlined}
        declarations = self._origins[body.unit]
        positions = {body.entry: HOST}
        for offset, _, parent in unit.walk(body.entry, FUNCTIONS):
            if parent not in positions:
                continue
            entry = unit.entry(offset)
            if entry.tag == Tag.SUBPROGRAM:  # a nested function's code is not ours
                continue
            origin = entry.values.get(At.ABSTRACT_ORIGIN)
            if origin not in declarations:  # what has no name passes for a part of its caller
                positions[offset] = positions[parent]
                continue
            file, line = reader.declarations.file(entry, At.CALL_FILE), entry.number(At.CALL_LINE)
            stated = stated_entry_point(entry)
            begins = reader.code.live(stated, stated + 1) if stated else None
            positions[offset], definition = len(copies), definition_of(declarations[origin])
            copies.append(
                InlinedCopy(
                    definition,
                    positions[parent],
                    SourceLine(file, line) if file and line else None,
                    tuple(reader.code.ranges(entry)),
                    begins and begins.start,
                    (file, line) == (definition.file, definition.line) and _is_at_names_column(entry),
                )
            )
        return copies


def _is_at_names_column(call: Entry) -> bool:
    columns = (each.number(At.DECL_COLUMN) for each in origins(call))
    return call.number(At.CALL_COLUMN) in (None, next(filter(None, columns), None))
