"""Hands out the ids of functions, lines, call sites and the like, and stores what they stand for at the next
commit."""

import sqlite3
from collections.abc import Callable, Collection, Hashable
from pathlib import PureWindowsPath
from typing import NamedTuple
from weakref import WeakKeyDictionary

from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places.symbol import Symbol
from instrumenter.store.rows import insertion
from instrumenter.store.sources import Source, SourceFinder
from instrumenter.store.text import storable
from instrumenter.symbols.model import Checksum, Definition, Function, Module, SourceLine

# A linker can fold hundreds of functions into one. The signature names them all.
_ALIASES_NAMED = 4
_FILES_NAMED = 5


class _FunctionRow(NamedTuple):
    id: int
    module_id: int | None
    name: str
    signature: str
    file_id: int | None = None
    line: int | None = None
    measured: bool = False
    own: bool = False
    also_inlined: bool = False
    only_inlined: bool = False


class Catalog:
    def __init__(self, sources: SourceFinder, notice: Callable[[str], None]) -> None:
        self._sources = sources
        self._notice = notice
        self._modules: dict[str, int] = {}
        self._modules_by_id: dict[int | None, Module] = {}
        self._module_ids = WeakKeyDictionary[Module, int]()
        self._files: dict[str, int] = {}
        self._function_ids: dict[Hashable, int] = {}
        self._functions: dict[int, _FunctionRow] = {}
        self._lines: dict[tuple[int, SourceLine], int] = {}
        self._sites: dict[tuple[int, SourceLine | None], int] = {}
        self._line_keys: list[tuple[int, SourceLine | None]] = [(0, None)]  # by the lines' ids
        self._site_callers = [0]  # functions' ids, by those of sites
        self._causes: dict[tuple[str, str | None, int | None], int] = {}
        self._phase_names: dict[str, int] = {}
        self._new_causes: list[tuple[int, str, str | None, int | None]] = []
        self._new_phase_names: list[tuple[int, str]] = []
        self.phases_lacking_threads: set[int] = set()  # the ids of their names
        self._files_with_text: set[tuple[str, str | None]] = set()  # each with a build that has used it
        self._texts: dict[int, Source] = {}
        self._new_modules: list[tuple[int, str, str, str | None]] = []
        self._new_files: list[tuple[int, str, str]] = []
        self._new_functions: dict[int, _FunctionRow] = {}
        self._new_lines: list[tuple[int, int, int, int]] = []
        self._new_sites: list[tuple[int, int, int | None, int | None]] = []
        self._wanted_texts: list[tuple[str, Module | None]] = []
        self._new_texts: list[tuple[str, Source]] = []

    def function_id(
        self, module: Module | None, function: Function | Definition, *, measured: bool, own: bool
    ) -> int:
        """One id for each module path, address, name and source file, or definition: a module may be rebuilt
        during a run. A later call can turn `measured` and `own` on."""
        module_id = self._module_id(module) if module else None
        key = (
            (module_id, function.address, function.name, function.file)
            if isinstance(function, Function)
            else (module_id, function)
        )
        if key in self._function_ids:
            row = self._promote(key, measured, own)
        else:
            name, signature = _names(function, own)
            row = _FunctionRow(
                len(self._functions) + 1,
                module_id,
                storable(name),
                storable(signature),
                self._file_id(function.file) if function.file else None,
                function.line,
                bool(measured),
                bool(own),
                also_inlined=isinstance(function, Function) and function.inlined_as is not None,
                only_inlined=isinstance(function, Definition),
            )
            self._add_function(key, row)
        if function.file:
            self._keep_text(function.file, row)
        return row.id

    def symbol_id(self, symbol: Symbol, *, measured: bool) -> int:
        if symbol.module and symbol.function:
            return self.function_id(symbol.module, symbol.function, measured=measured, own=symbol.is_own)
        return self.named_function_id(symbol.name, symbol.module_name, measured=measured)

    def name_of(self, function_id: int) -> str:
        return self._functions[function_id].name

    def knows(self, module: Module) -> bool:
        """Whether any function of the module is measured already, as by another process's collector."""
        id = self._modules.get(str(module.image.path))
        return id is not None and any(
            row.measured and row.module_id == id for row in self._functions.values()
        )

    def named_function_id(self, name: str, module_name: str | None = None, *, measured: bool) -> int:
        """A marker such as "[cut stack]", a library call's callee, or an address in a module without
        symbols."""
        if (key := (module_name, name)) not in self._function_ids:
            module_id = self._module_named(module_name) if module_name else None
            text = storable(name)
            self._add_function(key, _FunctionRow(len(self._functions) + 1, module_id, text, text))
        return self._promote(key, measured, own=False).id

    def line_id(self, function_id: int, source: SourceLine) -> int:
        key = (function_id, source)
        if key not in self._lines:
            self._lines[key] = id = len(self._lines) + 1
            self._line_keys.append(key)
            self._new_lines.append((id, int(function_id), self._file_id(source.file), int(source.line)))
        self._keep_text(source.file, self._functions[function_id])
        return self._lines[key]

    def call_site_id(self, caller_id: int, source: SourceLine | None) -> int:
        key = (caller_id, source)
        if key not in self._sites:
            self._sites[key] = id = len(self._sites) + 1
            file_id, line = (self._file_id(source.file), int(source.line)) if source else (None, None)
            self._site_callers.append(int(caller_id))
            self._new_sites.append((id, int(caller_id), file_id, line))
        return self._sites[key]

    def owner_of_line(self, line_id: int) -> int:
        return int(self._line_keys[line_id][0])

    def source_of_line(self, function_id: int, line_id: int) -> SourceLine | None:
        """None if it is another function's."""
        owner, source = self._line_keys[line_id]
        return source if owner == function_id else None

    def site_on_line(self, line_id: int) -> int:
        """0 if it has none."""
        return self._sites.get(self._line_keys[line_id], 0)

    def caller_at(self, site_id: int) -> int:
        return self._site_callers[site_id]

    def cause_id(self, kind: str, name: str | None = None, holder_id: int | None = None) -> int:
        """Of a wait."""
        if (key := (kind, name, holder_id)) not in self._causes:
            self._causes[key] = id = len(self._causes) + 1
            self._new_causes.append((id, kind, name and storable(name), holder_id))
        return self._causes[key]

    def phase_name_id(self, name: str) -> int:
        if (name := storable(name)) not in self._phase_names:
            self._phase_names[name] = id = len(self._phase_names) + 1
            self._new_phase_names.append((id, name))
        return self._phase_names[name]

    def read_sources(self) -> None:
        """Find the texts that the next `flush` stores."""
        for file, module in self._wanted_texts:
            checksums: Collection[Checksum] = ()
            with ignoring(SymbolError, doing="reading a source file's checksum"):
                checksums = module.source_checksums(file) if module else ()
            if source := self._sources.read(file, module.image.path if module else None, checksums):
                self._new_texts.append((file, source))
        self._wanted_texts.clear()

    def flush(self, connection: sqlite3.Connection) -> None:
        connection.executemany(insertion("module", "id", "name", "path", "build_id"), self._new_modules)
        connection.executemany(insertion("source_file", "id", "path", "filename"), self._new_files)
        connection.executemany(
            f"{insertion('function', *_FunctionRow._fields)} ON CONFLICT (id)"
            " DO UPDATE SET measured = max(measured, excluded.measured), own = excluded.own",
            self._new_functions.values(),
        )
        connection.executemany(insertion("call_site", "id", "caller_id", "file_id", "line"), self._new_sites)
        connection.executemany(insertion("wait_cause", "id", "kind", "object", "holder_id"), self._new_causes)
        connection.executemany(insertion("phase_name", "id", "name"), self._new_phase_names)
        connection.executemany(
            "UPDATE phase_name SET lacks_threads = 1 WHERE id = ?", zip(self.phases_lacking_threads)
        )
        self._store_texts(connection)
        connection.executemany(
            insertion("code_line", "id", "function_id", "file_id", "line", "source"),
            ((*row, self._source_line(*row[2:])) for row in self._new_lines),
        )
        for pending in (
            self._new_modules,
            self._new_files,
            self._new_functions,
            self._new_lines,
            self._new_sites,
            self._new_texts,
            self._new_causes,
            self._new_phase_names,
        ):
            pending.clear()

    def _add_function(self, key: Hashable, row: _FunctionRow) -> None:
        self._function_ids[key] = row.id
        self._functions[row.id] = self._new_functions[row.id] = row

    def _promote(self, key: Hashable, measured: bool, own: bool) -> _FunctionRow:
        row = self._functions[self._function_ids[key]]
        if measured > row.measured or own > row.own:
            row = row._replace(measured=bool(measured or row.measured), own=bool(own or row.own))
            self._add_function(key, row)
        return row

    def _module_id(self, module: Module) -> int:
        if module not in self._module_ids:
            self._module_ids[module] = self._add_module(
                module.name, str(module.image.path), module.image.build_id
            )
        self._modules_by_id[id := self._module_ids[module]] = module
        return id

    def _module_named(self, name: str) -> int:
        paths = (path for path in self._modules if PureWindowsPath(path).name == name)
        return self._add_module(name, next(paths, name), None)

    def _add_module(self, name: str, path: str, build_id: str | None) -> int:
        if path not in self._modules:
            self._modules[path] = id = len(self._modules) + 1
            self._new_modules.append((id, storable(name), storable(path), build_id))
        return self._modules[path]

    def _file_id(self, path: str) -> int:
        if path not in self._files:
            self._files[path] = id = len(self._files) + 1
            self._new_files.append((id, storable(path), storable(PureWindowsPath(path).name)))
        return self._files[path]

    def _keep_text(self, file: str, user: _FunctionRow) -> None:
        if user.measured and user.own:
            module = self._modules_by_id.get(user.module_id)
            if (key := (file, module.image.build_id if module else None)) not in self._files_with_text:
                self._files_with_text.add(key)
                self._wanted_texts.append((file, module))

    def _source_line(self, file_id: int, line: int) -> str | None:
        return self._texts[file_id].line(line) if file_id in self._texts else None

    def _store_texts(self, connection: sqlite3.Connection) -> None:
        edited, newer, found = [], [], set()
        for file, source in self._new_texts:
            if (file_id := self._files[file]) in self._texts:
                if source.text != self._texts[file_id].text:
                    self._notice(
                        f"{source.path} was edited during the run. Its first text is shown, so the figures "
                        "of later builds may stand beside the wrong lines."
                    )
                continue
            found.add(file_id)
            self._texts[file_id] = source
            connection.executemany(
                insertion("source_text", "file_id", "first_line", "last_line", "text"),
                ((file_id, *block) for block in source.blocks()),
            )
            if source.rivals:
                self._notice(
                    f"{file} could be {source.path} or {source.rivals[0]}; the first is shown. "
                    "Give a narrower --source-dir to choose."
                )
            if source.is_edited:
                edited.append(str(source.path))
            if source.newer_than_binary:
                newer.append(source.path.name)
        for notice in self._sources.take_notices():
            self._notice(notice)
        if found:  # code that is not the user's may have had lines in these files before
            earlier = connection.execute("SELECT id, file_id, line FROM code_line WHERE source IS NULL")
            connection.executemany(
                "UPDATE code_line SET source = ? WHERE id = ?",
                [(self._source_line(file_id, line), id) for id, file_id, line in earlier if file_id in found],
            )
        if edited:
            self._notice(
                f"Source differs from what was compiled: {_some(edited, _FILES_NAMED, ', ')}. Figures may "
                "stand beside the wrong lines; rebuild, or name the original's folder with --source-dir."
            )
        if newer:
            self._notice(
                f"Source newer than the program: {_some(newer, _FILES_NAMED, ', ')}. "
                "If it was edited, figures may stand beside the wrong lines; rebuild and run again."
            )


def _names(function: Function | Definition, own: bool) -> tuple[str, str]:
    if isinstance(function, Definition) or not function.aliases:
        return function.name, function.signature
    function = function if own else function.by_plainest_name()
    names = list(dict.fromkeys([function.name, *(alias.name for alias in function.aliases)]))
    return _some(names, _ALIASES_NAMED, " / "), " / ".join([function.signature, *names[1:]])


def _some(names: list[str], most: int, separator: str) -> str:
    rest = len(names) - most
    return separator.join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
