"""The program's modules and what is selected in each, opened once however often they are loaded."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.hosts.model import LoadedImage
from instrumenter.options import Options
from instrumenter.selection.selector import ModuleSelection, Selector, removed_amounts
from instrumenter.selection.third_party import is_installed_with, is_runtime_library, is_system_library
from instrumenter.symbols.loading import open_image, open_module
from instrumenter.symbols.model import Image, Module

# The loader is at work whenever the agent is asked to rewrite something; on Windows the probes call the rest.
_NEVER_REWRITTEN = ("ld-", "ntdll.dll", "kernel32.dll", "kernelbase.dll")
FileKey = tuple[int, int, int]


class Modules:
    def __init__(self, options: Options, program: Image, readable: Path | None = None) -> None:
        self.selector = Selector(options, program.path)
        self.problems: list[str] = []
        self._program = program
        self._folders = [*map(Path, options.symbols)], [*map(Path, options.source_dir)]
        self._modules: dict[FileKey | None, Module | None] = {}
        self._selections: dict[FileKey, ModuleSelection | None] = {}
        self._offered: list[LoadedImage] = []
        # Trouble with the program's own symbols is an error; with a library's, a notice.
        readable = readable or program.path
        self._modules[_key(readable)] = open_module(readable, *self._folders, program.path)
        self.selection(LoadedImage(program.path, readable, 0, 0))

    def offer_libraries(self) -> None:
        """Those that the program will load as it starts, found without running it."""
        paths = (Path(os.path.realpath(path)) for path in self._program.libraries())
        self.offer(LoadedImage(path, path, 0, 0) for path in paths)

    def offer(self, images: Iterable[LoadedImage]) -> None:
        for image in self.own_first(images):
            self.selection(image)

    def own_first(self, images: Iterable[LoadedImage]) -> list[LoadedImage]:
        return sorted(images, key=lambda image: is_system_library(image.path, self._program.path))

    def module(self, image: LoadedImage) -> Module | None:
        if (key := _key(image.readable)) is None:
            return None
        if key not in self._modules:
            try:
                self._modules[key] = open_module(image.readable, *self._folders, image.path)
            except SymbolError as error:
                self._modules[key] = None
                self.problems.append(str(error))
        return self._modules[key]

    def selection(self, image: LoadedImage) -> ModuleSelection | None:
        """None for a module that the selection does not reach."""
        if (key := _key(image.readable)) is None:
            return None
        if key not in self._selections:
            self._offered.append(image)
            wanted = self.selector.wants(image.path) and not image.path.name.lower().startswith(
                _NEVER_REWRITTEN
            )
            module = self.module(image) if wanted else None
            self._selections[key] = self.selector.select(module) if module else None
        return self._selections[key]

    def is_hooked(self, image: LoadedImage) -> bool:
        selection = self.selection(image)
        return bool(selection and selection.functions)

    @property
    def selections(self) -> list[ModuleSelection]:
        return [selection for selection in self._selections.values() if selection]

    @property
    def is_empty(self) -> bool:
        """Whether nothing would be measured, or not what --inside asks for. The selector explains why."""
        return self.selector.lacks_inside or not any(selection.functions for selection in self.selections)

    @property
    def may_load_more(self) -> bool:
        """Whether a library that is loaded later could hold what is missing.

        Many system libraries can load others. They count only for a --module that is still missing, so that
        a misspelled file or function is refused at once.
        """
        return any(map(_loads_libraries, filter(self._could_load_selection, self._offered)))

    def _could_load_selection(self, image: LoadedImage) -> bool:
        if is_installed_with(image.path, self._program.path):
            return True
        is_basic = is_runtime_library(image.path) or image.path.name.lower().startswith(_NEVER_REWRITTEN)
        return self.selector.lacks_module and not is_basic

    def _is_own(self, path: Path) -> bool:
        return not is_system_library(path, self._program.path)

    def report(self, tell: Callable[[str], None]) -> None:
        """What the user should know about the selection, once it has seen every module."""
        for selection in self.selections:
            module = selection.module
            if module.problem and (selection.functions or self._is_own(module.image.path)):
                tell(module.problem)
        for reason, amount in removed_amounts(self.selections).items():
            if reason.startswith("--"):
                tell(f"{reason} left out {amount}.")
            else:
                tell(f"Left out {amount} of {reason}; --third-party keeps such code.")
        for message in (*self.problems, *(() if self.is_empty else self.selector.unmatched())):
            tell(message)


def _loads_libraries(image: LoadedImage) -> bool:
    try:
        return open_image(image.readable, image.path).loads_libraries()
    except SymbolError:
        return False


def _key(path: Path) -> FileKey | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns
