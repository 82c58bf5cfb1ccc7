"""An executable or library that a sampled process has loaded."""

from collections.abc import Callable, Sequence
from pathlib import Path

from instrumenter.symbols.loading import open_image, open_module
from instrumenter.symbols.model import Module
from instrumenter.unwinding.tables import code_of


class Binary:
    def __init__(self, path: Path, locate: Callable[[], Path]) -> None:
        """`path` is the program's name for it, and `locate` says where it can be read at the moment.

        Raises SymbolError if it is no binary.
        """
        self.path = path
        self.image = open_image(locate(), path)
        self.code = code_of(self.image)
        self.is_program = not getattr(self.image, "is_library", True)
        self._locate = locate

    def prepare_unwinding(self) -> None:
        """gcc's tables for 32-bit Windows have no index. Reading them later would miss the first waits."""
        if (self.image.system, self.image.word_size) == ("windows", 4):
            self.code.rule(0, False)

    def open_module(self, symbol_dirs: Sequence[Path], source_dirs: Sequence[Path]) -> Module:
        return open_module(self._locate(), symbol_dirs, source_dirs, self.path)
