"""A module whose symbols come from DWARF and the linker's table; either may be missing."""

import json
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from instrumenter.progress import Progress
from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.dwarf.copies import InlinedCopies
from instrumenter.symbols.dwarf.declarations import definition_of
from instrumenter.symbols.dwarf.folding import is_code_of
from instrumenter.symbols.dwarf.gathering import NO_UNIT, Gatherer
from instrumenter.symbols.dwarf.line_tables import LineTables
from instrumenter.symbols.dwarf.ranges import LinkedCode
from instrumenter.symbols.dwarf.reader import Reader, SplitFinder
from instrumenter.symbols.dwarf.stored import subprogram_from
from instrumenter.symbols.dwarf.subprograms import Subprogram
from instrumenter.symbols.dwarf.units import DebugFile, Sections
from instrumenter.symbols.inlining import concatenated
from instrumenter.symbols.linker import SymbolTable
from instrumenter.symbols.model import (
    Checksum,
    Definition,
    Function,
    FunctionList,
    Image,
    InlinedCopy,
    LineTable,
    Location,
    Module,
    Variable,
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
        symbols: SymbolTable,
        debug_path: Path | None,
        *,
        supplement: Sections | None = None,
        find_split: SplitFinder | None = None,
        code: LinkedCode | None = None,
        identity: str,  # of the files behind `sections`, for the cache
        variables: Callable[[], Iterable[Variable]] = tuple,
    ) -> None:
        self.image, self._variables = image, variables
        self.debug_path = debug_path
        self.problem = None
        self._symbols = symbols
        file = DebugFile(sections, supplement and DebugFile(supplement))
        self._reader = Reader(
            file, code or LinkedCode(image), self._symbols, find_split, f"{image.build_id} {identity}"
        )
        self._gatherer = Gatherer(self._reader, self._symbols)
        self._known: dict[int, Function] = {}  # by the start of each piece
        self._listed_starts: list[int] = []  # in order, so that these are found without reading their units
        self._bodies: dict[int, Subprogram] = {}  # by the start of each piece
        # As JSON, by their function's address. A run whose plan is in the cache needs few of them.
        self._unread_bodies: dict[int, str] = {}
        self._compiled_forms: dict[Definition, Function | None] = {}
        self._copies = InlinedCopies(self._reader)
        self._line_tables = LineTables(self._reader, self._copies)
        self.has_lines = bool(self.source_files())
        self.has_symbols = self.has_lines or not self._symbols.is_empty

    def variables(self) -> Iterable[Variable]:
        return self._variables()

    def source_files(self) -> Sequence[str]:
        with self._reading():
            # gcc also lists "<built-in>" and "<artificial>".
            return [path for path in dict.fromkeys(self._reader.index.files) if path and path[-1] != ">"]

    def source_checksums(self, file: str) -> Collection[Checksum]:
        with self._reading():
            md5s = map(bytes.fromhex, self._reader.index.md5s.get(file, ()))
        # The GNU assembler writes the bytes in reverse.
        return {Checksum("md5", digest) for md5 in md5s for digest in (md5, md5[::-1])}

    def missing_split_files(self) -> list[str]:
        """The .dwo files that are missing or stale. Their functions are known by symbols and lines alone."""
        with self._reading():
            return self._reader.missing_split_files

    def functions(self, wanted_file: Callable[[str], bool] | None = None) -> FunctionList:
        with self._reading():
            paths = set(filter(wanted_file, self.source_files())) if wanted_file else None
            if paths is not None and not paths:
                return FunctionList(())
            part = f"functions {paths and sorted(paths)}"
            rows, bodies, inlined_rows = self._reader.remembered_of_all(
                part, lambda: self._list_functions(paths)
            )
        functions = [
            *map(Function.from_row, Progress("loading symbols", len(rows), "functions").through(rows))
        ]
        self._known.update({piece.start: function for function in functions for piece in function.pieces})
        self._listed_starts = sorted(self._known)
        self._unread_bodies.update(zip((function.address for function in functions), bodies, strict=True))
        inlined = tuple(Definition(*row) for row in inlined_rows)
        self._compiled_forms.update(dict.fromkeys(inlined))
        self._compiled_forms.update((each.inlined_as, each) for each in functions[::-1] if each.inlined_as)
        return FunctionList(tuple(functions), inlined)

    def files_defining(self, identifier: str) -> set[str] | None:
        with self._reading():
            starts = self._symbols.containing(identifier)
            described = self._reader.files_defining(identifier) if len(starts) <= _MOST_LOOKUPS else None
        if described is None:
            return None
        return {*described, *(function.file for function in self._at_symbols(identifier) if function.file)}

    def functions_without_file(self, identifier: str) -> Sequence[Function]:
        return [function for function in self._at_symbols(identifier) if not function.file]

    def _at_symbols(self, identifier: str) -> Iterable[Function]:
        with self._reading():
            return dict.fromkeys(filter(None, map(self.function_at, self._symbols.containing(identifier))))

    def function_at(self, address: int) -> Function | None:
        return self._described_at(address)

    def _described_at(self, address: int) -> Function | None:
        if address in self._known:
            return self._known[address]
        after = bisect_right(self._listed_starts, address)
        with self._reading():
            for start in chain(
                self._listed_starts[after - 1 : after], self._gatherer.possible_starts(address)
            ):
                if start not in self._known and (folded := self._gatherer.for_piece(start)):
                    self._keep(*folded)
                function = self._known.get(start)
                if function and any(piece.start <= address < piece.end for piece in function.pieces):
                    return function
        return None

    def line_table(self, function: Function) -> LineTable:
        tables = [self._line_table(body) for body in self._bodies_of(function)]
        spans = tuple(sorted(span for table in tables for span in table.spans))
        if any(table.statements is None for table in tables):
            return LineTable(spans)
        statements = [statement for table in tables for statement in table.statements or ()]
        return LineTable(spans, tuple(sorted(statements, key=lambda statement: statement.address)))

    def inlined_copies(self, host: Function) -> Sequence[InlinedCopy]:
        with self._reading():
            parts = [self._copies.within(body).copies for body in self._bodies_of(host)]
        return parts[0] if len(parts) == 1 else concatenated(parts)

    def hosts(self, definitions: Collection[Definition]) -> Sequence[Function]:
        if not definitions:
            return ()
        part = f"hosts {sorted(f'{each.signature} {each.file} {each.line}' for each in definitions)}"
        with self._reading():
            rows = self._reader.remembered_of_all(part, lambda: self._list_hosts(set(definitions)))
        for start, row, bodies in rows:
            if start not in self._known:
                self._keep(Function.from_row(row), map(subprogram_from, bodies))
        found = {host.address: host for start, _, _ in rows if (host := self.function_at(start))}
        return [found[address] for address in sorted(found)]

    def compiled_form(self, definition: Definition) -> Function | None:
        if definition not in self._compiled_forms:
            with self._reading():
                self._compiled_forms[definition] = self._find_compiled_form(definition)
        function = self._compiled_forms[definition]
        return function and self.function_at(function.address)

    def locate(self, address: int) -> Location:
        function = self.function_at(address)
        if function is None:
            return Location(None, ())
        piece = next(piece for piece in function.pieces if piece.start <= address < piece.end)
        body = self._body_at(piece.start)
        with self._reading():
            return Location(
                function,
                () if not body or body.unit == NO_UNIT else self._line_tables.chain_at(body, address),
            )

    def _list_functions(self, paths: set[str] | None) -> tuple[list[Any], list[str], list[Any]]:
        """As rows for the cache. The bodies are text within that, which takes no time to load."""
        folding = self._gatherer.everything() if paths is None else self._gatherer.for_files(paths)

        def is_wanted(*files: str | None) -> bool:
            return paths is None or not paths.isdisjoint(files)

        listed = [
            (function, bodies)
            for function, bodies in Progress("listing symbols", len(folding), "functions").through(
                folding.functions()
            )
            if is_wanted(function.file, *(alias.file for alias in function.aliases))
        ]
        with_code = {function.inlined_as for function, _ in listed}
        inlined = [each.to_row() for each in folding.inlined(is_wanted) if each not in with_code]
        listed.sort(key=lambda each: each[0].address)
        as_text = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
        return [function.to_row() for function, _ in listed], [as_text(each) for _, each in listed], inlined

    def _list_hosts(self, definitions: set[Definition]) -> list[Any]:
        """As rows for the cache."""
        files = {definition.file for definition in definitions}
        hosts = {}
        for contents in self._reader.contents_of(sorted(self._reader.units_naming(files))):
            positions = {
                position
                for declaration, _, holders in contents.inlined
                if declaration.file in files and definition_of(declaration) in definitions
                for position in holders
            }
            for body in (contents.subprograms[position] for position in positions):
                start = body.ranges[0].start
                # Code that the linker folded has several descriptions, of which one counts.
                if (host := self._described_at(start)) and self._body_at(start) == body:
                    hosts[host.address] = host
        return [(start, host.to_row(), self._bodies_of(host)) for start, host in sorted(hosts.items())]

    def _find_compiled_form(self, definition: Definition) -> Function | None:
        for start in self._gatherer.starts_defined_as(definition):
            function, body = self._described_at(start), self._body_at(start)
            if (
                function
                and body
                and not function.inlined_as
                and is_code_of(definition, function.signature, body)
            ):
                function = self._keep(replace(function, inlined_as=definition), ())
            if function and function.inlined_as == definition:
                return function
        return None

    def _bodies_of(self, function: Function) -> list[Subprogram]:
        starts = [piece.start for piece in function.pieces if self._described_at(piece.start)]
        return list(dict.fromkeys(filter(None, map(self._body_at, starts))))

    def _keep(self, function: Function, bodies: Iterable[Subprogram]) -> Function:
        self._known.update((piece.start, function) for piece in function.pieces)
        self._note_bodies(chain(self._take_unread(function), bodies))
        return function

    def _body_at(self, start: int) -> Subprogram | None:
        if (function := self._known.get(start)) and function.address in self._unread_bodies:
            self._note_bodies(self._take_unread(function))
        return self._bodies.get(start)

    def _take_unread(self, function: Function) -> Iterable[Subprogram]:
        return map(subprogram_from, json.loads(self._unread_bodies.pop(function.address, "[]")))

    def _note_bodies(self, bodies: Iterable[Subprogram]) -> None:
        self._bodies.update((code.start, body) for body in bodies for code in body.ranges)

    def _line_table(self, body: Subprogram) -> LineTable:
        if body.unit == NO_UNIT:
            return LineTable(())
        with self._reading():
            return self._line_tables.of(body)

    def _reading(self) -> AbstractContextManager[None]:
        return reporting_damage(self.debug_path or self.image.path, "debug information")
