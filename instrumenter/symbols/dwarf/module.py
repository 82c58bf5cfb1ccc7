"""A module whose symbols come from DWARF and the linker's table; either may be missing."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.dwarf.declarations import Declaration
from instrumenter.symbols.dwarf.folding import Folding
from instrumenter.symbols.dwarf.line_tables import read_line_table
from instrumenter.symbols.dwarf.ranges import CodeMap
from instrumenter.symbols.dwarf.reader import Reader, SplitFinder
from instrumenter.symbols.dwarf.subprograms import Subprogram
from instrumenter.symbols.dwarf.units import DebugFile, Sections
from instrumenter.symbols.linker import LinkerSymbol, SymbolTable
from instrumenter.symbols.mangling import split_suffixes
from instrumenter.symbols.model import Function, FunctionList, Image, LineTable, Location, Module, Range

_NO_UNIT = -1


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
        self.has_lines = bool(self.source_files())
        self.has_symbols = self.has_lines or bool(self._symbols.addresses)

    def source_files(self) -> Sequence[str]:
        with self._reading():
            return [path for path in self._reader.index.files if path and not path.endswith(">")]

    def missing_split_files(self) -> list[str]:
        """The .dwo files that are missing or stale. Their functions are known by symbols and lines alone."""
        with self._reading():
            units = self._reader.index.units.items()
            return [
                unit.split_file for at, unit in units if unit.split_file and not self._reader.full_unit(at)
            ]

    def functions(self, wanted_file: Callable[[str], bool] | None = None) -> FunctionList:
        with self._reading():
            index = self._reader.index
            if wanted_file is None:
                functions, folding = self._fold(set(index.units), self._symbols.addresses)
                return FunctionList(tuple(functions), tuple(folding.inlined_everywhere()))
            paths = {path for path in index.files if path and wanted_file(path)}
            numbers = {number for number, path in enumerate(index.files) if path in paths}
            units = {offset for offset, unit in index.units.items() if not numbers.isdisjoint(unit.files)}
            folded = {unit for at in self._folded_away(units, paths) for unit in self._reader.units_at(at)}
            functions, folding = self._fold(units | folded, self._symbols_in(units), paths)
            inlined = [function for function in folding.inlined_everywhere() if function.file in paths]
            return FunctionList(tuple(functions), tuple(inlined))

    def function_at(self, address: int) -> Function | None:
        with self._reading():
            start = self._piece_start(address)
            if start is None:
                return None
            if start not in self._known:
                # Its other pieces may be in other units; their symbols say which.
                relatives = self._relatives(start)
                self._fold(
                    {unit for at in relatives for unit in self._reader.units_at(at)}, relatives, at=start
                )
            function = self._known.get(start)
            holds = function and any(piece.start <= address < piece.end for piece in function.pieces)
            return function if holds else None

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

    def _fold(
        self, units: set[int], starts: Iterable[int], paths: set[str] | None = None, at: int | None = None
    ) -> tuple[list[Function], Folding]:
        """Keep only what is sure to have all its pieces here: the functions of `paths`, or the one `at`."""
        contents = [self._reader.contents(unit) for unit in sorted(units)]
        folding = Folding(contents, self._bare_bodies(starts), self._symbols)
        functions = []
        for function, bodies in folding.functions():
            if paths is not None and paths.isdisjoint([function.file, *(a.file for a in function.aliases)]):
                continue
            if at is not None and all(piece.start != at for piece in function.pieces):
                continue
            functions.append(function)
            self._known.update((piece.start, function) for piece in function.pieces)
            self._bodies.update((code.start, body) for body in bodies for code in body.ranges)
        return sorted(functions, key=lambda function: function.address), folding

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

    def _piece_start(self, address: int) -> int | None:
        start = self._described_start(address)
        return self._symbols.start_of(address) if start is None else start

    def _described_start(self, address: int) -> int | None:
        for unit in self._reader.units_at(address):
            if unit not in self._unit_pieces:
                bodies = self._reader.contents(unit).subprograms
                self._unit_pieces[unit] = sorted(code for body in bodies for code in body.ranges)
            pieces = self._unit_pieces[unit]
            index = bisect_right(pieces, address, key=lambda code: code.start) - 1
            if index >= 0 and address < pieces[index].end:
                return pieces[index].start
        return None

    def _relatives(self, start: int) -> list[int]:
        bases = {split_suffixes(symbol.name)[0] for symbol in self._symbols.at(start)}
        return sorted({start, *(symbol.address for base in bases for symbol in self._symbols.family(base))})

    def _symbols_in(self, units: set[int]) -> list[int]:
        addresses = self._symbols.addresses
        starts: set[int] = set()
        for start, end in (code for unit in units for code in self._reader.index.units[unit].ranges):
            starts.update(addresses[bisect_right(addresses, start - 1) : bisect_right(addresses, end - 1)])
        return sorted(starts)

    def _folded_away(self, units: set[int], paths: set[str]) -> Iterator[int]:
        """Where the symbols of wanted functions point that have no code in their own unit."""
        shared = self._shared_addresses
        for unit in units:
            for declaration in self._reader.contents(unit).dropped:
                if declaration.file in paths:
                    yield from shared.get(declaration.symbol, ())

    @cached_property
    def _shared_addresses(self) -> dict[str, list[int]]:
        shared: dict[str, list[int]] = {}
        for symbols in map(self._symbols.at, self._symbols.addresses):
            for symbol in symbols if len(symbols) > 1 else ():
                shared.setdefault(split_suffixes(symbol.name)[0], []).append(symbol.address)
        return shared

    def _line_table(self, body: Subprogram) -> LineTable:
        if body.unit == _NO_UNIT:
            return LineTable(())
        if body not in self._line_tables:
            with self._reading():
                self._line_tables[body] = read_line_table(self._reader, body)
        return self._line_tables[body]

    def _reading(self) -> AbstractContextManager[None]:
        return reporting_damage(self.debug_path or self.image.path, "debug information")
