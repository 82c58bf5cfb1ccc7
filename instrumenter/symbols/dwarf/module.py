"""A module whose symbols come from DWARF and the linker's table; either may be missing."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.dwarf.declarations import Declaration
from instrumenter.symbols.dwarf.folding import Folding
from instrumenter.symbols.dwarf.line_tables import read_line_table
from instrumenter.symbols.dwarf.ranges import CodeMap
from instrumenter.symbols.dwarf.reader import Reader, SplitFinder
from instrumenter.symbols.dwarf.stored import function_from, function_row, subprogram_from
from instrumenter.symbols.dwarf.subprograms import Subprogram
from instrumenter.symbols.dwarf.units import DebugFile, Sections
from instrumenter.symbols.linker import LinkerSymbol, SymbolTable
from instrumenter.symbols.mangling import split_suffixes
from instrumenter.symbols.model import (
    Function,
    FunctionList,
    Image,
    InlinedFunction,
    LineTable,
    Location,
    Module,
    Range,
)

_NO_UNIT = -1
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
        code: CodeMap | None = None,
        identity: str = "",  # of the files behind `sections`, for the cache; by default that of `debug_path`
    ) -> None:
        self.image = image
        self.debug_path = debug_path
        self.problem = None
        self._symbols = SymbolTable(symbols)
        self._code = code or CodeMap(image)
        file = DebugFile(sections, supplement and DebugFile(supplement))
        if not identity and debug_path:
            identity = f"{debug_path.stat().st_size} {debug_path.stat().st_mtime_ns}"
        self._reader = Reader(file, self._code, find_split, f"{image.build_id} {identity}")
        self._known: dict[int, Function] = {}  # by the start of each piece
        self._bodies: dict[int, Subprogram] = {}  # likewise
        self._line_tables: dict[Subprogram, LineTable] = {}
        self._unit_pieces: dict[int, list[Range]] = {}
        self._foldings: dict[frozenset[int], dict[int, tuple[Function, Sequence[Subprogram]]]] = {}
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
            paths = (
                None if wanted_file is None else {path for path in index.files if path and wanted_file(path)}
            )
            if paths is not None and not paths:
                return FunctionList(())
            part = f"functions {paths and sorted(paths)} {self._reader.missing_split_files}"
            size = sum(unit.size for unit in index.units.values())
            rows, inlined = self._reader.remembered(part, size, lambda: self._list_functions(paths))
        functions = [self._keep(function_from(row), map(subprogram_from, bodies)) for row, bodies in rows]
        functions.sort(key=lambda function: function.address)
        return FunctionList(tuple(functions), tuple(InlinedFunction(*row) for row in inlined))

    def files_defining(self, identifier: str) -> set[str] | None:
        with self._reading():
            starts = self._symbols.containing(identifier)
        if len(starts) > _MOST_LOOKUPS:
            return None
        functions = [function for start in starts if (function := self.function_at(start))]
        files = {function.file for function in functions}
        return None if None in files else set(filter(None, files))

    def function_at(self, address: int) -> Function | None:
        with self._reading():
            for start in self._possible_starts(address):
                if start not in self._known:
                    self._fold_around(start)
                function = self._known.get(start)
                if function and any(piece.start <= address < piece.end for piece in function.pieces):
                    return function
        return None

    def line_table(self, function: Function) -> LineTable:
        self.function_at(function.address)
        bodies = dict.fromkeys(self._bodies[piece.start] for piece in function.pieces)
        tables = [self._line_table(body) for body in bodies]
        spans = tuple(sorted(span for table in tables for span in table.spans))
        if any(table.statements is None for table in tables):
            return LineTable(spans)
        statements = [statement for table in tables for statement in table.statements or ()]
        return LineTable(spans, tuple(sorted(statements, key=lambda statement: statement.address)))

    def locate(self, address: int) -> Location:
        function = self.function_at(address)
        if function is None:
            return Location(None, ())
        piece = next(piece for piece in function.pieces if piece.start <= address < piece.end)
        spans = self._line_table(self._bodies[piece.start]).spans
        index = bisect_right(spans, address, key=lambda span: span.start) - 1
        return Location(function, spans[index].chain if index >= 0 and address < spans[index].end else ())

    def _list_functions(self, paths: set[str] | None) -> tuple[list[Any], list[Any]]:
        """The rows of the functions in these files. Those of other files may lack pieces, and are left out."""
        index = self._reader.index
        if paths is None:
            folding = self._fold(set(index.units), self._symbols.addresses)
        else:
            numbers = {number for number, path in enumerate(index.files) if path in paths}
            units = {offset for offset, unit in index.units.items() if not numbers.isdisjoint(unit.files)}
            sharing = {
                unit for at in self._folded_addresses(units, paths) for unit in self._reader.units_at(at)
            }
            folding = self._fold(units | sharing, self._symbols_in(units))
        rows = [
            (function_row(function), bodies)
            for function, bodies in folding.functions()
            if paths is None
            or function.file in paths
            or any(alias.file in paths for alias in function.aliases)
        ]
        return rows, [row for row in folding.inlined_everywhere() if paths is None or row[1] in paths]

    def _fold_around(self, start: int) -> None:
        """Find the function of one piece. Its other pieces may be in other units; their symbols say which."""
        relatives = self._relatives(start)
        units = set()
        for at in relatives:
            # Every unit that uses an inline function may claim its one copy, and the first will do.
            claiming = self._reader.units_at(at)
            first = next(([unit] for unit in claiming if self._start_in(unit, at) is not None), [])
            units.update(claiming if self._symbols.is_folded(at) else first)
        # Folding a large unit for each of its functions would be quadratic.
        key = frozenset(units)
        if key not in self._foldings or start not in self._foldings[key]:
            found = self._fold(units, {*relatives, *self._symbols_in(units)}).functions()
            self._foldings[key] = {piece.start: each for each in found for piece in each[0].pieces}
        if start in self._foldings[key]:
            self._keep(*self._foldings[key][start])

    def _fold(self, units: set[int], starts: Iterable[int]) -> Folding:
        contents = [self._reader.contents(unit) for unit in sorted(units)]
        return Folding(contents, self._bare_bodies(sorted(starts)), self._symbols)

    def _keep(self, function: Function, bodies: Iterable[Subprogram]) -> Function:
        self._known.update((piece.start, function) for piece in function.pieces)
        self._bodies.update((code.start, body) for body in bodies for code in body.ranges)
        return function

    def _bare_bodies(self, starts: Iterable[int]) -> Iterator[Subprogram]:
        """Stand-ins for the symbols that no entry describes: assembly, thunks, code built without -g."""
        link_base = self.image.link_base
        for start in starts:
            code = self._code.live(link_base + start, link_base + start + self._symbols.size_at(start))
            if (
                code is None
                or self._described_start(start) is not None
                or self._symbols.start_of(start) != start
            ):
                continue
            unit = next(iter(self._reader.units_at(start)), _NO_UNIT)
            source = self._reader.first_line(unit, start) if unit != _NO_UNIT else None
            name = self._symbols.at(start)[0].name
            declaration = Declaration(name, name, source and source.file, source and source.line)
            yield Subprogram(declaration, (code,), unit, 0, False, False, False, None)

    def _possible_starts(self, address: int) -> Iterator[int]:
        if address in self._known:
            yield address
        if (start := self._described_start(address)) is not None:
            yield start
        if (start := self._symbols.start_of(address)) is not None:
            yield start

    def _described_start(self, address: int) -> int | None:
        starts = (self._start_in(unit, address) for unit in self._reader.units_at(address))
        return next((start for start in starts if start is not None), None)

    def _start_in(self, unit: int, address: int) -> int | None:
        if unit not in self._unit_pieces:
            bodies = self._reader.contents(unit).subprograms
            self._unit_pieces[unit] = sorted(code for body in bodies for code in body.ranges)
        pieces = self._unit_pieces[unit]
        index = bisect_right(pieces, address, key=lambda code: code.start) - 1
        return pieces[index].start if index >= 0 and address < pieces[index].end else None

    def _relatives(self, start: int) -> list[int]:
        bases = {split_suffixes(symbol.name)[0] for symbol in self._symbols.at(start)}
        return sorted({start, *(symbol.address for base in bases for symbol in self._symbols.family(base))})

    def _symbols_in(self, units: set[int]) -> list[int]:
        addresses = self._symbols.addresses
        starts: set[int] = set()
        for start, end in (code for unit in units for code in self._reader.index.units[unit].ranges):
            starts.update(addresses[bisect_right(addresses, start - 1) : bisect_right(addresses, end - 1)])
        return sorted(starts)

    def _folded_addresses(self, units: set[int], paths: set[str]) -> Iterator[int]:
        """Where wanted functions share their code with others, which may be described in other units."""
        for contents in map(self._reader.contents, units):
            starts = [body.ranges[0].start for body in contents.subprograms if body.declaration.file in paths]
            for declaration in contents.dropped:
                if declaration.file in paths:
                    starts += (symbol.address for symbol in self._symbols.family(declaration.symbol))
            yield from filter(self._symbols.is_folded, starts)

    def _line_table(self, body: Subprogram) -> LineTable:
        if body.unit == _NO_UNIT:
            return LineTable(())
        if body not in self._line_tables:
            with self._reading():
                self._line_tables[body] = read_line_table(self._reader, body)
        return self._line_tables[body]

    def _reading(self) -> AbstractContextManager[None]:
        return reporting_damage(self.debug_path or self.image.path, "debug information")
