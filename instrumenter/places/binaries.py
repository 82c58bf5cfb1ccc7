"""An executable or library that a process has loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from instrumenter.selection.installed import is_installed
from instrumenter.symbols.loading import open_image
from instrumenter.symbols.model import Image
from instrumenter.ulimits import OPEN_FILES
from instrumenter.unwinding.tables import code_of


def too_many_files_notice() -> str:
    return f"Some code has no names, because {OPEN_FILES.too_low('all of its libraries')}"


FileKey = tuple[int, int, int] | Path


def key_of(path: Path) -> FileKey | None:
    """It changes when the file does. None if that is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns


class ModuleFile(Protocol):
    @property
    def path(self) -> Path:
        """As the program knows it."""

    @property
    def readable(self) -> Path:
        """Where we can open it."""


class Binary:
    """It is opened when first needed: a program may load a hundred libraries, and run in three."""

    def __init__(self, path: Path, locate: Callable[[], Path]) -> None:
        """`path` is the program's name for it, and `locate` says where it can be read at the moment."""
        self.path = path
        self.code = code_of(lambda: self.image)
        self.may_change = path.is_absolute() and not is_installed(path)  # as the user's own builds do
        self._locate = locate
        self._key: FileKey | None = None
        self._image: Image | None = None

    @property
    def readable(self) -> Path:
        return self._locate()

    @property
    def key(self) -> FileKey:
        """It is one loaded file, whatever becomes of that on the disk."""
        self._key = self._key or key_of(self.readable) or self.path
        return self._key

    def is_written_over(self) -> bool:
        """Whether the user has copied another build over the file, so that what is loaded now is that."""
        return self.may_change and self._key is not None and key_of(self.readable) not in (self._key, None)

    def open(self) -> Image:
        """Raises SymbolError if it is no binary that we can read."""
        if self._image is None:
            self._key, self._image = self.key, open_image(self.readable, self.path)
        return self._image

    @property
    def image(self) -> Image:
        return self.open()

    @property
    def is_program(self) -> bool:
        return not getattr(self.image, "is_library", True)
