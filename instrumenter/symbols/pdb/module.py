"""A module whose symbols come from a PDB."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.model import (
    Alias,
    Definition,
    Function,
    FunctionList,
    LineSpan,
    LineTable,
    Range,
)
from instrumenter.symbols.pdb.database import Pdb
from instrumenter.symbols.pdb.inlining import line_spans
from instrumenter.symbols.pdb.layout import CodeLayout, Copy, FunctionCode
from instrumenter.symbols.pdb.linked import LinkedFunctions
from instrumenter.symbols.pdb.records import read_inline_sites
from instrumenter.symbols.pdb.types import Types
from instrumenter.symbols.pe.image import PeImage
from instrumenter.symbols.pe.module import PeModule
from instrumenter.symbols.pe.names import private_convention, tidy

# A function's name without its own template arguments, which an inline site leaves out, and its parameters.
_Identity = tuple[str, str]


class PdbModule(PeModule):
    def __init__(self, image: PeImage, database: Pdb) -> None:
        self.image = image
        self.debug_path = database.path
        self._database = database
        self._layout = CodeLayout(database, image)
        self._functions: dict[int, Function | None] = {}
        self._line_tables: dict[int, LineTable] = {}
        self._inlined_by_file: dict[str, dict[_Identity, Definition]] = {}
        self._with_code: set[tuple[str | None, _Identity]] = set()
        self.has_symbols = True
        with self._reading():
            self.has_lines = any(entry.lines_size for entry in database.compilands) and bool(database.files)
        self.problem = None
        if not self.has_lines:
            self.problem = (
                f"{database.path} has only public symbols, and no line table. "
                "Compile with /Zi (clang: -g -gcodeview), and do not use the file that /PDBSTRIPPED writes."
            )

    def source_files(self) -> Sequence[str]:
        with self._reading():
            return list(self._database.files)

    def functions(self, wanted_file: Callable[[str], bool] | None = None) -> FunctionList:
        with self._reading():
            files = [file for file in self._database.files if wanted_file is None or wanted_file(file)]
            if wanted_file is None:
                starts = set(self._layout.starts())
                starts.update(self._linked.starts(Range(0, self.image.size)))
            else:
                starts = set(self._starts_in(set(files)))
            functions = tuple(filter(None, map(self._starting_at, sorted(starts))))
            inlined = [
                function
                for file in files
                for identity, function in self._inlined_from(file).items()
                if (file, identity) not in self._with_code
            ]
            return FunctionList(functions, tuple(inlined))

    def files_defining(self, identifier: str) -> set[str] | None:
        with self._reading():
            sources = [copy.opening_line for copy in self._layout.copies_named(identifier)]
        return {source.file for source in sources if source} if sources and all(sources) else None

    def function_at(self, address: int) -> Function | None:
        with self._reading():
            if part := self._layout.part_at(address):
                return self._holder(address, self._layout.owner(part.start), self._starting_at)
            return self._holder(address, self._linked.nearest_start(address), self._starting_at)

    def line_table(self, function: Function) -> LineTable:
        if function.address not in self._line_tables:
            with self._reading():
                self._line_tables[function.address] = LineTable(tuple(sorted(self._spans(function))))
        return self._line_tables[function.address]

    def _starts_in(self, files: set[str]) -> Iterator[int]:
        for index in {index for file in files for index in self._database.files[file]}:
            compiland = self._layout.compiland(index)
            for procedure in compiland.procedures:
                source = Copy(compiland, procedure).opening_line
                if source and source.file in files:
                    yield procedure.code.start
            for code in () if compiland.procedures else compiland.lines.covered_code():
                yield from self._linked.starts(code)

    def _starting_at(self, start: int) -> Function | None:
        if start not in self._functions:
            body = self._layout.body(start)
            self._functions[start] = self._describe(body) if body else self._linked.starting_at(start)
        return self._functions[start]

    def _describe(self, body: FunctionCode) -> Function:
        named: dict[tuple[Alias, str], None] = {}
        inlined_as = None
        for copy in body.copies:
            name, source = tidy(copy.procedure.name), copy.opening_line
            parameters = tidy(self._types.parameters(copy.procedure.type_index))
            named[Alias(name, *(source or (None, None))), parameters] = None
            if source:
                self._with_code.add((source.file, _identity(name, parameters)))
                inlined_as = inlined_as or self._inlined_from(source.file).get(_identity(name, parameters))
        (first, parameters), *others = named
        aliases = [alias for alias, _ in others]
        aliases += self._undescribed_aliases(body, {first.name, *(alias.name for alias in aliases)})
        reasons = [private_convention(alias.name) for alias in (first, *aliases)]
        reasons.append("it shares code with another function" if body.shares_code else None)
        return Function(
            first.name,
            first.name + parameters,
            first.file,
            first.line,
            body.pieces,
            tuple(dict.fromkeys(aliases)),
            compiled=not any(copy.procedure.hand_written for copy in body.copies),
            inlined_as=inlined_as,
            unsafe_reason=next(filter(None, reasons), None),
        )

    def _undescribed_aliases(self, body: FunctionCode, described: set[str]) -> Iterable[Alias]:
        """Functions that were folded in, and of which only a public symbol is left."""
        publics = self._linked.publics_at(body.pieces[0].start)
        if len(publics) <= len(body.copies):
            return ()
        known = {name.replace(" ", "") for name in described}
        names = (self._linked.name(public).name for public in publics)
        # The compiler's own deleting destructors are spelt one way here and another there.
        return [
            Alias(name, None, None)
            for name in names
            if name.replace(" ", "") not in known and "`" not in name
        ]

    def _inlined_from(self, file: str) -> dict[_Identity, Definition]:
        if file not in self._inlined_by_file:
            inlinees: dict[int, int] = {}
            for index in self._database.files.get(file, ()):
                inlinees |= self._layout.compiland(index).lines.inlinees_by_file.get(file, {})
            found = {}
            for inlinee, line in inlinees.items():
                if described := self._types.inlinee(inlinee):
                    name, parameters = map(tidy, described)
                    found[_identity(name, parameters)] = Definition(name, name + parameters, file, line)
            self._inlined_by_file[file] = found
        return self._inlined_by_file[file]

    def _spans(self, function: Function) -> Iterator[LineSpan]:
        body = self._layout.body(function.address)
        if body is None:
            rows = (row for piece in function.pieces for row in self._linked.rows(piece))
            yield from (LineSpan(start, end, (source,)) for start, end, source in rows if start < end)
            return
        for copy in (body.copies[0], *body.funclets):
            compiland, procedure = copy
            parts = [procedure.code, *procedure.cold]
            sites = read_inline_sites(compiland.symbols, procedure)
            spans = line_spans(
                [row for part in parts for row in copy.rows(part)], sites, parts, compiland.lines
            )
            for start, end, chain in spans:
                for piece in function.pieces:
                    if piece.start < end and start < piece.end:
                        yield LineSpan(max(start, piece.start), min(end, piece.end), chain)

    @cached_property
    def _types(self) -> Types:
        return Types(self._database.msf)

    @cached_property
    def _linked(self) -> LinkedFunctions:
        return LinkedFunctions(self._database, self.image, self._layout)

    def _reading(self) -> AbstractContextManager[None]:
        return reporting_damage(self._database.path, "symbols")


def _identity(name: str, parameters: str) -> _Identity:
    depth = 0
    for index in reversed(range(len(name)) if name.endswith(">") else ()):
        depth += (name[index] == ">") - (name[index] == "<")
        if not depth:
            return name[:index].rstrip(), parameters
    return name, parameters
