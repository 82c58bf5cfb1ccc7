"""The program's modules and what is selected in each, opened once however often they are loaded."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.hosts.model import LoadedImage
from instrumenter.options import Options
from instrumenter.selection.selector import ModuleSelection, Selector, removed_amounts
from instrumenter.selection.third_party import is_system_library
from instrumenter.symbols.loading import open_module
from instrumenter.symbols.model import Image, Module

_LIBRARY_LOADERS = frozenset(
    {"dlopen", "dlmopen", *(f"LoadLibrary{form}" for form in ("A", "W", "ExA", "ExW"))}
)
_LIBRARY_LOADERS |= {"LoadPackagedLibrary"}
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
        return not any(selection.functions for selection in self.selections)

    @property
    def may_load_more(self) -> bool:
        own = [each.module.image for each in self.selections if self._is_own(each.module.image.path)]
        return any(_LIBRARY_LOADERS & image.imports() for image in (self._program, *own))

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


def _key(path: Path) -> FileKey | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns
