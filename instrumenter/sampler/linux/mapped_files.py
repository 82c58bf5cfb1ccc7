"""Opens the binaries that a process has mapped, from their files or else from its memory."""

import errno
import os
from contextlib import ExitStack
from pathlib import Path

from instrumenter.errors import LimitError, SymbolError
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.live_memory import read_memory
from instrumenter.hosts.linux.procfs import Mapping
from instrumenter.hosts.linux.system_calls import memfd_create
from instrumenter.named_files import held_file, rights
from instrumenter.places.binaries import Binary, too_many_files_notice
from instrumenter.sampler.linux.descriptors import may_hold_binary
from instrumenter.ulimits import OPEN_FILES, limit_behind

VDSO = "[vdso]"
# Where the ELF header says how to find the section headers, which are not loaded; by ELF class.
_SECTION_TABLE_FIELD = {b"\x7fELF\x01": (32, 4), b"\x7fELF\x02": (40, 8)}
_MOST_COPIED_BYTES = 1 << 30


class MappedFiles:
    """Each file is held open, since its symbols are read later, when its name may mean something else."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self._binaries: dict[tuple[str, int], Binary | None] = {}
        self._earlier: list[Binary] = []  # whose files have been written over
        self._asked_for: set[tuple[str, int]] = set()
        self._held = ExitStack()

    def all(self) -> list[Binary | None]:
        """With None if the file of some code could not be opened."""
        opened = [*self._earlier, *filter(None, self._binaries.values())]
        return [*opened] if self._asked_for <= self._binaries.keys() else [*opened, None]

    def binary(self, tid: int, mapping: Mapping) -> Binary | None:
        path = mapping.name
        # 32-bit and 64-bit processes have different vDSOs.
        key = path, (mapping.start >> 32 > 0) if path == VDSO else mapping.inode
        if "x" in mapping.permissions and path != VDSO:
            self._asked_for.add(key)
        if (known := self._binaries.get(key)) and known.is_written_over():
            self._earlier.append(known)
            del self._binaries[key]
        if key not in self._binaries:
            try:
                with ExitStack() as opened:
                    binary = self._open(opened, tid, mapping, path)
                    if binary is None:  # a mapping of its code may still give a copy
                        return None
                    self._binaries[key] = binary if binary.image.code_ranges else None
                    if binary.image.code_ranges:
                        self._held.push(opened.pop_all())
            except (SymbolError, LimitError, OSError) as error:
                if limit_behind(error) is OPEN_FILES:
                    self.notices.append(too_many_files_notice())
                elif isinstance(
                    error, OSError
                ):  # the process has just ended, and another may show us the file
                    return None
                self._binaries[key] = None
        return self._binaries[key]

    def close(self) -> None:
        self._held.close()

    def _open(self, opened: ExitStack, tid: int, mapping: Mapping, path: str) -> Binary | None:
        if path == VDSO:
            return self._copy(opened, tid, [mapping], path)
        if file := procfs.mapped_file(tid, mapping):
            held = _hold(opened, rights().open(file, os.O_RDONLY | os.O_NONBLOCK))
            return Binary(Path(path), lambda: file if mapping.is_of(file) else held)
        if "x" not in mapping.permissions:
            return None
        parts = [part for part in procfs.mappings(tid) if part.inode == mapping.inode]
        binary = self._copy(opened, tid, parts, path)
        self.notices.append(
            f"{path} was replaced since the program loaded it, or cannot be read, so its functions have no "
            "names. Run the profiler as root, or name the folder of its debug file with --symbols."
        )
        return binary

    def _copy(self, opened: ExitStack, tid: int, parts: list[Mapping], path: str) -> Binary:
        """Puts the loaded part of an ELF file together again. It holds the code and the unwind tables."""
        if not parts or not (magic := read_memory(tid, parts[0].start, 5)):
            raise ProcessLookupError
        if magic not in _SECTION_TABLE_FIELD:
            raise SymbolError(f"{path} is not an ELF file")
        if sum(part.end - part.start for part in parts) > _MOST_COPIED_BYTES:
            raise SymbolError(f"{path} is too large to copy")
        descriptor = memfd_create("mapped")
        held = _hold(opened, descriptor)
        for part in reversed(parts):  # where segments share a page, the read-only copy is the true one
            os.pwrite(descriptor, read_memory(tid, part.start, part.end - part.start), part.offset)
        if path != VDSO:
            offset, size = _SECTION_TABLE_FIELD[magic]
            os.pwrite(descriptor, bytes(size), offset)
        return Binary(Path(path), lambda: held)


def _hold(opened: ExitStack, descriptor: int) -> Path:
    link = opened.enter_context(held_file(descriptor))
    if not may_hold_binary(descriptor):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    return link
