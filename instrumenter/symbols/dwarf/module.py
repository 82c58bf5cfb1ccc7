"""A module whose symbols come from DWARF and the linker's table; either may be missing."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.dwarf.codes import At, Tag
from instrumenter.symbols.dwarf.declarations import origins
from instrumenter.symbols.dwarf.folding import definition_of
from instrumenter.symbols.dwarf.gathering import NO_UNIT, Gatherer
from instrumenter.symbols.dwarf.line_tables import LineTables
from instrumenter.symbols.dwarf.ranges import LinkedCode, stated_entry_point
from instrumenter.symbols.dwarf.reader import Reader, SplitFinder
from instrumenter.symbols.dwarf.stored import subprogram_from
from instrumenter.symbols.dwarf.subprograms import Subprogram
from instrumenter.symbols.dwarf.units import DebugFile, Sections
from instrumenter.symbols.linker import LinkerSymbol, SymbolTable
from instrumenter.symbols.model import (
    Definition,
    Function,
    FunctionList,
    Image,
    InlinedCopy,
    LineTable,
    Location,
    Module,
    SourceLine,
)

# Beyond this many symbols, decoding everything is quicker than looking each one up.
_MOST_LOOKUPS = 200


class DwarfModule(Module):
    """The entry point for every container.

    Addresses in `sections` assume `image.link_base`; those of `symbols` are offsets from it. The loader
    of the container sets `problem`, and corrects `has_symbols` where it passed only exports.
    """

    def __init__(
        self,
        image: Image,
        sections: Sections,
        symbols: Iterable[LinkerSymbol],
        debug_path: Path | None,
        *,
        supplement: Sections | None = None,
        find_split: SplitFinder | None = None,
        code: LinkedCode | None = None,
        identity: str = "",  # of the files behind `sections`, for the cache; by default that of `debug_path`
    ) -> None:
        self.image = image
        self.debug_path = debug_path
        self.problem = None
        self._symbols = SymbolTable(symbols)
        file = DebugFile(sections, supplement and DebugFile(supplement))
        if not identity and debug_path:
            identity = f"{debug_path.stat().st_size} {debug_path.stat().st_mtime_ns}"
        self._reader = Reader(
            file, code or LinkedCode(image), self._symbols, find_split, f"{image.build_id} {identity}"
        )
        self._gatherer = Gatherer(self._reader, self._symbols)
        self._known: dict[int, Function] = {}  # by the start of each piece
        self._bodies: dict[int, Subprogram] = {}  # likewise
        self._line_tables = LineTables(self._reader)
        self.has_lines = bool(self.source_files())
        self.has_symbols = self.has_lines or bool(self._symbols.addresses)

    def source_files(self) -> Sequence[str]:
        with self._reading():
            # gcc also lists "<built-in>" and "<artificial>".
            return [path for path in dict.fromkeys(self._reader.index.files) if path and path[-1] != ">"]

    def missing_split_files(self) -> list[str]:
        """The .dwo files that are missing or stale. Their functions are known by symbols and lines alone."""
        with self._reading():
            return self._reader.missing_split_files

    def functions(self, wanted_file: Callable[[str], bool] | None = None) -> FunctionList:
        with self._reading():
            index = self._reader.index
            paths = set(filter(wanted_file, self.source_files())) if wanted_file else None
            if paths is not None and not paths:
                return FunctionList(())
            part = f"functions {paths and sorted(paths)} {self._reader.missing_split_files}"
            size = sum(unit.size for unit in index.units.values())
            rows, inlined = self._reader.remembered(part, size, lambda: self._list_functions(paths))
        functions = [self._keep(Function.from_row(row), map(subprogram_from, bodies)) for row, bodies in rows]
        functions.sort(key=lambda function: function.address)
        return FunctionList(tuple(functions), tuple(Definition(row[0], *row) for row in inlined))

    def files_defining(self, identifier: str) -> set[str] | None:
        with self._reading():
            starts = self._symbols.containing(identifier)
        if len(starts) > _MOST_LOOKUPS:
            return None
        functions = [function for start in starts if (function := self.function_at(start))]
        files = {function.file for function in functions}
        return None if None in files else set(filter(None, files))

    def function_at(self, address: int) -> Function | None:
        if address in self._known:
            return self._known[address]
        with self._reading():
            for start in self._gatherer.possible_starts(address):
                if start not in self._known and (folded := self._gatherer.for_piece(start)):
                    self._keep(*folded)
                function = self._known.get(start)
                if function and any(piece.start <= address < piece.end for piece in function.pieces):
                    return function
        return None

    def line_table(self, function: Function) -> LineTable:
        starts = [piece.start for piece in function.pieces if self.function_at(piece.start)]
        bodies = dict.fromkeys(self._bodies[start] for start in starts if start in self._bodies)
        tables = [self._line_table(body) for body in bodies]
        spans = tuple(sorted(span for table in tables for span in table.spans))
        if any(table.statements is None for table in tables):
            return LineTable(spans)
        statements = [statement for table in tables for statement in table.statements or ()]
        return LineTable(spans, tuple(sorted(statements, key=lambda statement: statement.address)))

    def inlined_copies(self, host: Function) -> Sequence[InlinedCopy]:
        reader, copies = self._reader, list[InlinedCopy]()
        starts = [piece.start for piece in host.pieces if self.function_at(piece.start)]
        for body in dict.fromkeys(self._bodies[start] for start in starts if start in self._bodies):
            unit = reader.full_unit(body.unit) if body.entry else None
            positions = {body.entry: -1}
            functions = frozenset({Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE})
            for child, _, parent in unit.walk(body.entry, functions) if unit else ():
                assert unit
                entry = unit.entry(child)
                if parent in positions and entry.tag == Tag.INLINED_SUBROUTINE:
                    file, line = reader.declarations.file(entry, At.CALL_FILE), entry.number(At.CALL_LINE)
                    stated = stated_entry_point(entry)
                    positions[child] = len(copies)
                    copies.append(
                        InlinedCopy(
                            definition_of(reader.declarations.of(origins(entry)[1:] or [entry])),
                            positions[parent],
                            SourceLine(file, line) if file and line else None,
                            tuple(reader.code.ranges(entry)),
                            stated and stated - reader.code.link_base,
                        )
                    )
        return copies

    def hosts(self, definitions: Collection[Definition]) -> Sequence[Function]:
        return [
            each
            for each in (self.functions().functions if definitions else ())
            if any(copy.definition in definitions for copy in self.inlined_copies(each))
        ]

    def locate(self, address: int) -> Location:
        function = self.function_at(address)
        if function is None:
            return Location(None, ())
        piece = next(piece for piece in function.pieces if piece.start <= address < piece.end)
        body = self._bodies.get(piece.start)
        with self._reading():
            return Location(
                function,
                () if not body or body.unit == NO_UNIT else self._line_tables.chain_at(body, address),
            )

    def _list_functions(self, paths: set[str] | None) -> tuple[list[Any], list[Any]]:
        """As rows for the cache."""
        folding = self._gatherer.everything() if paths is None else self._gatherer.for_files(paths)

        def is_wanted(*files: str | None) -> bool:
            return paths is None or not paths.isdisjoint(files)

        rows = [
            (function.to_row(), bodies)
            for function, bodies in folding.functions()
            if is_wanted(function.file, *(alias.file for alias in function.aliases))
        ]
        return rows, [row for row in folding.inlined_everywhere() if is_wanted(row[1])]

    def _keep(self, function: Function, bodies: Iterable[Subprogram]) -> Function:
        self._known.update((piece.start, function) for piece in function.pieces)
        self._bodies.update((code.start, body) for body in bodies for code in body.ranges)
        return function

    def _line_table(self, body: Subprogram) -> LineTable:
        if body.unit == NO_UNIT:
            return LineTable(())
        with self._reading():
            return self._line_tables.of(body)

    def _reading(self) -> AbstractContextManager[None]:
        return reporting_damage(self.debug_path or self.image.path, "debug information")
