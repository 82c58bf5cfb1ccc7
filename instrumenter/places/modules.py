"""The program's modules and what is selected in each, opened once however often they are loaded."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from instrumenter.errors import LimitError, SymbolError
from instrumenter.log import log, step
from instrumenter.options import Options
from instrumenter.places.binaries import Binary, FileKey, ModuleFile, key_of, too_many_files_notice
from instrumenter.places.fetching import Fetcher
from instrumenter.selection.selector import ModuleSelection, Selector, removed_amounts
from instrumenter.selection.third_party import (
    is_installed_with,
    is_runtime_library,
    is_system_library,
)
from instrumenter.symbols.loading import check_profilable, open_image, open_module
from instrumenter.symbols.model import Image, Module
from instrumenter.ulimits import OPEN_FILES, limit_behind

# The loader is at work whenever the agent is asked to rewrite something; on Windows the probes call the rest.
_NEVER_REWRITTEN = ("ld-", "ntdll.dll", "kernel32.dll", "kernelbase.dll")
File = TypeVar("File", bound=ModuleFile)


class _FileOnDisk(NamedTuple):
    path: Path
    readable: Path


class Modules:
    """A run has one, which its collectors share. A file is *offered* when the selector first sees it."""

    def __init__(self, options: Options, program: Path | None, say: Callable[[str], None] = log.info) -> None:
        """`program` is None for a launcher. `say` tells how the wait for a symbol server goes."""
        self.selector = Selector(options, program)
        self.problems: dict[str, None] = {}  # with symbols, in the order in which they were met
        # Only sampling without a pattern measures all code, the system's too.
        self.is_narrowed = not options.sample or options.has_patterns
        self._options, self._program = options, program
        self._folders = [*map(Path, options.symbols)], [*map(Path, options.source_dir)]
        self.fetcher = Fetcher(self._folders[0], say)
        self._modules: dict[FileKey, Module | None] = {}
        self._selections: dict[FileKey, ModuleSelection | None] = {}
        self._by_module: dict[Module, ModuleSelection] = {}
        self._offered: list[ModuleFile] = []

    @classmethod
    def before_launch(
        cls, options: Options, program: Image, say: Callable[[str], None] = log.info
    ) -> "Modules":
        """With the program, and the libraries that it will load as it starts, found without running it."""
        modules = cls(options, program.path, say)
        modules.open_program(program, program.path)
        paths = (Path(os.path.realpath(path)) for path in program.libraries())
        modules.fetch_and_offer([_FileOnDisk(path, path) for path in paths])
        return modules

    def open_program(self, program: Image, readable: Path) -> None:
        """For probes. Trouble with the program's own symbols is an error; with a library's, a notice."""
        check_profilable(program)
        file = _FileOnDisk(program.path, readable)
        self._fetch([file])
        self._modules[key_of(readable) or file.path] = self._open(file)
        self.select(file)

    def fetch_and_offer(self, files: Sequence[ModuleFile]) -> None:
        """Waits for symbol servers, so the program must not be waiting for us."""
        self._fetch(files)
        self.offer(files)

    def _fetch(self, files: Iterable[ModuleFile]) -> None:
        self.request_selectable(files)
        self.fetcher.wait()

    def request_selectable(self, files: Iterable[ModuleFile]) -> None:
        """Not for the system libraries that a pattern merely searches: a typo would fetch them all."""
        self.fetcher.request(
            file for file in files if self.selector.is_in_scope(file.path) and self._may_select(file)
        )

    def _may_select(self, file: ModuleFile) -> bool:
        return self._options.sample or not _is_loader(file)

    def offer(self, files: Iterable[ModuleFile]) -> None:
        """Shows them to the selector, in the order that it asks for."""
        for file in self.own_first(files):
            self.select(file)

    def own_first(self, files: Iterable[File]) -> list[File]:
        return sorted(files, key=lambda file: not self.is_own(file.path))

    def module(self, file: ModuleFile) -> Module | None:
        """For naming code, which a run can do without: None if it cannot be opened, for any reason."""
        try:
            return self._opened(file)
        except LimitError as error:
            self._note_failure(error)
            return None

    def _opened(self, file: ModuleFile) -> Module | None:
        """None if its symbols are at fault. Raises LimitError if the profiler's own limits are."""
        if (key := self._key(file)) is None:
            return None
        if key not in self._modules:
            try:
                self._modules[key] = self._open(file)
            except SymbolError as error:
                self._modules[key] = None
                self._note_failure(error)
        return self._modules[key]

    def _note_failure(self, error: SymbolError | LimitError) -> None:
        self.note(too_many_files_notice() if limit_behind(error) is OPEN_FILES else str(error))

    def _key(self, file: ModuleFile) -> FileKey | None:
        """None for a missing file, which probes pass over."""
        return file.key if isinstance(file, Binary) else key_of(file.readable)

    def _open(self, file: ModuleFile) -> Module:
        failure = self.fetcher.note_opened(file.path)
        with step("read the symbols of %s", file.path):
            binary = file.image if isinstance(file, Binary) else file.readable
            module = open_module(binary, *self._folders, file.path)
        if failure and module.problem:
            module.problem += f" Its debug file could not be fetched: {failure}."
        log.debug("debug file: %s; problem: %s", module.debug_path, module.problem)
        return module

    def note(self, problem: str) -> None:
        self.problems[problem] = None

    def select(self, file: ModuleFile) -> ModuleSelection | None:
        """Reads its symbols and applies the patterns, the first time. None if they do not reach it."""
        if (key := self._key(file)) is None:
            return None
        if key not in self._selections:
            self._offered.append(file)
            self.request_selectable([file])
            is_wanted = self.selector.wants(file.path) and self._may_select(file)
            opened = self.module if self._options.sample else self._opened  # counts must be whole
            module = opened(file) if is_wanted else None
            self._selections[key] = self._apply_patterns(module) if module else None
        return self._selections[key]

    def _apply_patterns(self, module: Module) -> ModuleSelection | None:
        try:
            with step("select in %s", module.name):
                selection = self._by_module[module] = self.selector.select(module)
        except SymbolError as error:
            if not self._options.sample:  # counts must be whole, but samples can do without names
                raise
            self.note(str(error))
            return None
        log.debug(
            "functions selected: %d; inlined everywhere: %d", len(selection.functions), len(selection.inlined)
        )
        return selection

    def selected_in(self, module: Module) -> ModuleSelection | None:
        """Of a module that has been offered."""
        return self._by_module.get(module)

    def counts_lines_of(self, module: Module, file: str) -> bool:
        """Whether code inlined from this file keeps its own lines, or belongs to the line that used it."""
        if not self.is_narrowed:
            return self._options.third_party or not self.selector.is_third_party(module, file)
        selection = self.selected_in(module)
        return bool(selection and selection.counts_lines_of(file))

    def has_selected_code(self, file: ModuleFile) -> bool:
        selection = self.select(file)
        return bool(selection and selection.has_code)

    @property
    def selections(self) -> list[ModuleSelection]:
        return list(self._by_module.values())

    @property
    def is_empty(self) -> bool:
        """Whether nothing would be measured, or not what --inside or --phase names. The selector explains
        why."""
        return self.selector.lacks_trigger or not any(selection.has_code for selection in self.selections)

    @property
    def may_load_more(self) -> bool:
        return self._program is not None and self.may_be_loaded_by(self._program, self._offered)

    def may_be_loaded_by(self, program: Path, files: Iterable[ModuleFile]) -> bool:
        """Whether a library that is loaded later could hold what is missing.

        Many system libraries can load others. They count only for a --module that is still missing, so that
        a misspelled file or function is refused at once.
        """
        return any(_loads_libraries(file) for file in files if self._could_load_selection(file, program))

    def _could_load_selection(self, file: ModuleFile, program: Path) -> bool:
        if is_installed_with(file.path, program):
            return True
        is_basic = is_runtime_library(file.path) or _is_loader(file)
        return self.selector.lacks_module and not is_basic

    def is_own(self, path: Path) -> bool:
        return not is_system_library(path, self._program)

    def finish_fetching(self) -> Iterator[str]:
        """Once the recording is over, so that the next run has every file. Returns notices."""
        self.fetcher.finish()
        return self.fetcher.notices(self.is_own)

    def report(self, tell: Callable[[str], None]) -> None:
        """What the user should know about the selection, once it has seen every module."""
        for selection in self.selections:
            module = selection.module
            if module.problem and (selection.has_code or self.is_own(module.image.path)):
                tell(module.problem)
        for reason, amount in removed_amounts(self.selections).items():
            if reason.startswith("--"):
                tell(f"{reason} left out {amount}.")
            else:
                tell(f"Left out {amount} of {reason}; --third-party keeps such code.")
        for message in (*self.problems, *(() if self.is_empty else self.selector.unmatched())):
            tell(message)


def _is_loader(file: ModuleFile) -> bool:
    return file.path.name.lower().startswith(_NEVER_REWRITTEN)


def _loads_libraries(file: ModuleFile) -> bool:
    try:
        return open_image(file.readable, file.path).loads_libraries()
    except SymbolError:
        return False
