"""Finds whose code a mapping holds, after a program has moved its code onto huge pages.

The code keeps its address, but the memory there is anonymous, or belongs to a memfd or a hugetlbfs file.
"""

import os
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.live_memory import read_memory
from instrumenter.hosts.linux.procfs import Mapping
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.sampler.linux.mapped_files import VDSO, MappedFiles
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.unwinding.code_map import CodeMap, Region

_PAGE = 4096
_AT_ENTRY = 9
_NEIGHBOURS = 3  # a module's constants and data may have been moved too, each to a file of its own
_COMPARED_BYTES = 256

_Loaded = tuple[Binary, int]  # with its load base


class MovedCode:
    """Holds for one listing of a process's mappings."""

    def __init__(
        self, files: MappedFiles, tid: int, mappings: list[Mapping], before: CodeMap[Binary]
    ) -> None:
        self._files, self._tid, self._before = files, tid, before
        self._of_files = [mapping for mapping in mappings if mapping.inode]
        self._starts = [mapping.start for mapping in self._of_files]

    def region(self, mapping: Mapping) -> Region[Binary] | None:
        """None for code that is where the loader put it, or is no module's, such as a JIT compiler's."""
        after = bisect_right(self._starts, mapping.start)
        following = self._of_files[after : after + _NEIGHBOURS]
        is_named = mapping.inode and mapping.path == mapping.name
        if mapping.path == VDSO or (is_named and following and following[0].inode == mapping.inode):
            return None
        for binary, base in chain(
            self._by_neighbours(mapping, following), self._program, self._kept(mapping)
        ):
            code = binary.image.code_ranges
            start = max(mapping.start, base + code[0].start & -_PAGE)
            end = min(mapping.end, base + code[-1].end + _PAGE - 1 & -_PAGE)
            if start < end:
                return Region(start, end, base, binary.code, binary)
        return None

    def _by_neighbours(self, mapping: Mapping, following: list[Mapping]) -> Iterator[_Loaded]:
        """A module's data lies after its code, and is unmapped when the module is unloaded."""
        for other in following:
            if other.inode == mapping.inode or not other.offset or "s" in other.permissions:
                continue
            binary = self._files.binary(self._tid, other)
            if binary and isinstance(binary.image, ElfImage):
                address = binary.image.address_of_offset(other.offset, "x" in other.permissions)
                if address is not None:
                    yield binary, other.start - address

    @cached_property
    def _program(self) -> list[_Loaded]:
        """The kernel knows the executable and its entry point, even if no mapping of it is left."""
        with ignoring(OSError, KeyError, doing="looking for remapped code"):
            link = f"/proc/{self._tid}/exe"
            binary = self._files.binary(
                self._tid, Mapping(0, 0, "r--p", 0, os.stat(link).st_ino, os.readlink(link))
            )
            if binary and binary.image.entry:
                entry = procfs.auxiliary_vector(self._tid, binary.image.arch)[_AT_ENTRY]
                return [(binary, entry - binary.image.entry)]
        return []

    def _kept(self, mapping: Mapping) -> Iterator[_Loaded]:
        """A library that was here before, if the memory still holds its code."""
        for region in filter(None, map(self._before.find, (mapping.start, mapping.end - 1))):
            if isinstance(image := region.owner.image, ElfImage):
                address = max(mapping.start - region.base, image.code_ranges[0].start)
                code = image.read(address, _COMPARED_BYTES)
                if any(code) and read_memory(self._tid, region.base + address, len(code)) == code:
                    yield region.owner, region.base
