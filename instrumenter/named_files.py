"""Opens the files that a program leads us to: its binaries, their debug files and its sources.

The program chooses these names. So only regular files are opened, and if the program is another user's,
only with that user's rights: see `hosts/linux/rights.py`.
"""

import errno
import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from weakref import WeakValueDictionary

from instrumenter.errors import LimitError
from instrumenter.selection.installed import is_installed
from instrumenter.ulimits import limit_behind

_LARGEST_SOURCE = 64 << 20
_LARGEST_COPIED = 128 << 20
_WITHOUT_WAITING = getattr(os, "O_NONBLOCK", 0)
_copies = WeakValueDictionary[tuple[int, ...], mmap.mmap]()


class Rights:
    """Decides which files may be read. These are the profiler's own rights."""

    @property
    def other_users(self) -> list[int]:
        """The ids of those who have a say in what is read, besides the profiler's own user."""
        return []

    def open(self, path: Path, flags: int) -> int:
        """Returns a descriptor of a regular file."""
        require_regular(path.stat(), path)  # merely opening a device can set it off
        descriptor = os.open(path, flags)
        try:
            require_regular(os.fstat(descriptor), path)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def note_loaded(self, pid: int, file: os.stat_result) -> None:
        """The process has loaded a file, and so has a say in what is read from now on."""

    def vouch_for(self, link: Path) -> None:
        """The path is no mere name: it is the kernel's link to a loaded file, or a download of ours."""

    def forget(self, link: Path) -> None:
        """The link may lead elsewhere from now on."""

    def is_vouched_for(self, path: Path) -> bool:
        return False


_current = Rights()


def rights() -> Rights:
    return _current


@contextmanager
def reading_with(new: Rights) -> Iterator[None]:
    """For all of the profiler's threads."""
    global _current
    earlier, _current = _current, new
    try:
        yield
    finally:
        _current = earlier


@contextmanager
def open_file(path: Path) -> Iterator[BufferedReader]:
    """Raises OSError, whose `strerror` gives the reason, or LimitError where the file is not at fault."""
    try:
        with open(path, "rb", opener=lambda _, flags: _current.open(path, flags | _WITHOUT_WAITING)) as file:
            yield file
    except OSError as error:
        if limit := limit_behind(error):
            raise LimitError(limit.too_low()) from error
        raise


def contents_of(file: BufferedReader) -> mmap.mmap:
    """Of a binary or a debug file from `open_file`, to be read for as long as the run lasts.

    The command may write over one that it has built. A mapping would then change under us, or on Windows
    make the writing fail, so the user's own files are copied.
    """
    status = os.fstat(file.fileno())
    if not 0 < status.st_size <= _LARGEST_COPIED or is_installed(Path(file.name)):
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if (copy := _copies.get(version)) is None:
        copy = mmap.mmap(-1, status.st_size)
        file.seek(0)
        file.readinto(copy)
        _copies[version] = copy
    return copy


@contextmanager
def held_file(descriptor: int) -> Iterator[Path]:
    """A path to a binary that we have open already, on Linux. The descriptor is closed afterwards."""
    link = Path(f"/proc/self/fd/{descriptor}")
    _current.vouch_for(link)
    try:
        yield link
    finally:
        _current.forget(link)
        os.close(descriptor)


def is_readable(path: Path) -> bool:
    try:
        with open_file(path):
            return True
    except (OSError, ValueError):
        return False


def read_source_file(path: Path) -> bytes:
    """A source file. No more than its size says: some of the kernel's files claim none, and never end."""
    if _current.is_vouched_for(path.absolute()):  # its user may be allowed to run it, and no more
        raise OSError(errno.EINVAL, "it is a binary", str(path))
    with open_file(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > _LARGEST_SOURCE:
            raise OSError(errno.EOVERFLOW, f"it is larger than {_LARGEST_SOURCE >> 20} MB", str(path))
        return file.read(size) or b""


def require_regular(status: os.stat_result, path: Path) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file", str(path))
