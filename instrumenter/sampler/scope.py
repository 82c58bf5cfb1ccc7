"""What the selection options mean for samples. With none, every function is shown, the system's too."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from instrumenter.errors import LimitError, SymbolError
from instrumenter.options import Options
from instrumenter.sampler.binaries import Binary, too_many_files_notice
from instrumenter.selection.globs import split_list
from instrumenter.selection.patterns import ModulePattern
from instrumenter.selection.selector import ModuleSelection, Selector
from instrumenter.selection.third_party import is_system_library, is_third_party_source
from instrumenter.symbols.model import Function, Module, SourceLine
from instrumenter.ulimits import OPEN_FILES, limit_behind

Measured = Callable[[Module, Function], bool]


class Scope:
    def __init__(self, options: Options, selector: Selector, measured: Measured | None = None) -> None:
        """`measured`, if given, says in place of the selection which functions keep their own time."""
        self.selector = selector
        self.problems: set[str] = set()
        self.needs_inside = bool(options.inside)
        patterns = (options.only, options.exclude, options.function, options.exclude_function, options.module)
        self.narrowed = measured is not None or any(patterns)
        self._options = options
        self._measured = measured
        self._modules: dict[Binary, Module | None] = {}
        self._offered: set[Binary] = set()
        self._selections: dict[Module, ModuleSelection] = {}
        self._selected: dict[Module, set[int]] = {}

    def offer(self, binaries: Iterable[Binary]) -> None:
        """Shows a process's binaries to the selector, in the order that it asks for."""
        if not self.narrowed and not self.needs_inside:
            return
        new = [binary for binary in dict.fromkeys(binaries) if binary not in self._offered]
        self._offered.update(new)
        for binary in sorted(new, key=lambda each: is_system_library(each.path, Path())):
            if self.selector.wants(binary.path) and (module := self.module(binary)):
                try:
                    selection = self._selections[module] = self.selector.select(module)
                    self._selected[module] = {function.address for function in selection.functions}
                except SymbolError as error:
                    self.problems.add(str(error))

    @property
    def is_empty(self) -> bool:
        """Whether the binaries that were seen lack what was asked for. The selector explains why."""
        options, selector = self._options, self.selector
        is_unmet = not any(self._selected.values()) and (
            options.only or options.function or selector.lacks_module
        )
        return bool(selector.lacks_inside or is_unmet)

    def module(self, binary: Binary) -> Module | None:
        if binary not in self._modules:
            folders = ([*map(Path, names)] for names in (self._options.symbols, self._options.source_dir))
            try:
                self._modules[binary] = binary.open_module(*folders)
            except (SymbolError, LimitError) as error:
                self._modules[binary] = None
                self.problems.add(
                    too_many_files_notice() if limit_behind(error) is OPEN_FILES else str(error)
                )
        return self._modules[binary]

    def measures(self, module: Module, function: Function) -> bool:
        if self._measured:
            return self._measured(module, function)
        return not self.narrowed or function.address in self._selected.get(module, ())

    def measures_nameless_code_of(self, binary: Binary) -> bool:
        options = self._options
        if not self.narrowed:
            return True
        if self._measured or options.only or options.function:
            return False
        patterns = (ModulePattern("--module", text) for text in split_list(options.module))
        ignore_case = sys.platform == "win32" or binary.image.system == "windows"
        return any(pattern.matches(binary.path, ignore_case) for pattern in patterns)

    def shows_lines_of(self, own: bool, measured: bool) -> bool:
        """A system library's line table is slow to read, and its sources are seldom at hand."""
        return own or self._options.third_party or (self.narrowed and measured)

    def line(self, module: Module, chain: tuple[SourceLine, ...]) -> SourceLine | None:
        """The innermost line of inlined code that is selected, or else the line that used it."""
        selection = self._selections.get(module) if self.narrowed else None
        for source in reversed(chain[1:]):
            if selection is not None:
                if selection.counts_lines_of(source.file):
                    return source
            elif self._options.third_party or not is_third_party_source(source.file):
                return source
        return chain[0] if chain else None
