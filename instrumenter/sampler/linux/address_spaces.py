"""Keeps track of the code that is loaded in one process."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from instrumenter.architecture import X86_64, Architecture, Registers
from instrumenter.chores import Chore
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.procfs import Mapping
from instrumenter.hosts.linux.ptrace.users import may_use_ptrace
from instrumenter.places.binaries import Binary
from instrumenter.sampler.linux.mapped_files import VDSO, MappedFiles
from instrumenter.sampler.linux.moved_code import MovedCode
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.unwinding.code_map import CodeMap, Region
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.stacks import Stack
from instrumenter.unwinding.unwinder import Translate, Unwinder

# Reading /proc/PID/maps may take one part in this many of our time.
_REFRESH_SHARE = 20

_ptrace_use: WeakKeyDictionary[Binary, bool] = WeakKeyDictionary()


class AddressSpace:
    def __init__(self, files: MappedFiles, translate: Translate | None) -> None:
        self.code_map: CodeMap[Binary] = CodeMap(())
        self.arch: Architecture = X86_64
        # In a program with probes, the module that rules out stopping its threads.
        self.ptrace_user: Binary | None = None
        self.is_wine = False
        self.stale = True  # whether the map may lack something
        self._files = files
        self._translate = translate
        self._unwinder = Unwinder(self.code_map, self.arch)
        self._reading = Chore(_REFRESH_SHARE)
        self._listing: bytes | None = None  # the text that the map was made from

    @property
    def has_probes(self) -> bool:
        return self._translate is not None

    def fork(self) -> "AddressSpace":
        child = AddressSpace(self._files, self._translate)
        child.code_map, child.arch, child.stale = self.code_map, self.arch, self.stale
        child._unwinder, child.ptrace_user, child.is_wine = self._unwinder, self.ptrace_user, self.is_wine
        return child

    def unwind(self, registers: Registers, memory: StackMemory) -> Stack | None:
        stack = self._unwinder.unwind(registers, memory)
        if stack and stack.cut and not self.code_map.find(stack.sites[-1]):
            self.stale = True
        return stack

    def add(self, tid: int, mapping: Mapping) -> None:
        """Takes in memory that has become executable. By now the process may have unmapped it, or ended."""
        self._listing = None
        # A file without a name that is mapped over code may be that code's new home.
        may_be_moved = mapping.name != mapping.path and any(
            old.start < mapping.end and mapping.start < old.end for old in self.code_map.regions
        )
        region = None if may_be_moved else self._elf_region(tid, mapping)
        if region is None:
            self.stale = True
            return
        regions = self.code_map.regions
        if not any(_covers(other, region) for other in regions):
            self._use([region, *(r for r in regions if r.end <= region.start or r.start >= region.end)])

    def refresh(self, tid: int) -> None:
        """Reads the whole map again if it is stale, unless that has taken too much time."""
        if not self.stale or not self._reading.is_allowed:
            return
        with self._reading.doing():
            try:
                listing = procfs.maps_listing(tid)
            except OSError:
                return
            # Parsing is most of the cost, and a long pause would hide a library that takes another's place.
            mappings = None if listing == self._listing else procfs.parse_mappings(listing)
        if not listing:  # the thread is ending
            return
        self.stale, self._listing = False, listing
        if mappings is None:
            return
        executable = [mapping for mapping in mappings if "x" in mapping.permissions]
        regions: list[Region[Binary]] = []
        moved = MovedCode(self._files, tid, mappings, self.code_map)
        found = (moved.region(mapping) or self._elf_region(tid, mapping) for mapping in executable)
        for region in filter(None, found):
            # Patching code splits its mapping.
            if regions and regions[-1].end == region.start and regions[-1].code is region.code:
                region = replace(region, start=regions.pop().start)
            regions.append(region)
        self.is_wine = any(region.owner.path.name == "ntdll.so" for region in regions)
        if self.is_wine:
            regions += self._windows_regions(tid, mappings, executable)
        if set(regions) != set(self.code_map.regions):
            self._use(regions)

    def _use(self, regions: list[Region[Binary]]) -> None:
        self.code_map = CodeMap(regions)
        if regions:
            self.arch = regions[0].owner.image.arch
        self._unwinder = Unwinder(self.code_map, self.arch, self._translate)
        if self.has_probes:
            self.ptrace_user = next(filter(_may_use_ptrace, (region.owner for region in regions)), None)

    def _elf_region(self, tid: int, mapping: Mapping) -> Region[Binary] | None:
        binary = self._files.binary(tid, mapping) if mapping.inode or mapping.path == VDSO else None
        if binary is None or not isinstance(binary.image, ElfImage):
            return None
        address = binary.image.address_of_offset(0 if mapping.path == VDSO else mapping.offset)
        if address is None:
            return None
        return Region(mapping.start, mapping.end, mapping.start - address, binary.code, binary)

    def _windows_regions(
        self, tid: int, mappings: list[Mapping], executable: list[Mapping]
    ) -> Iterator[Region[Binary]]:
        """Wine maps an image's headers from its file, but often reads its code into anonymous memory."""
        for mapping in mappings:
            binary = self._files.binary(tid, mapping) if mapping.inode and not mapping.offset else None
            if binary and binary.image.system == "windows":
                base = mapping.start
                if any(
                    part.start <= base + binary.image.code_ranges[0].start < part.end for part in executable
                ):
                    yield Region(base, base + binary.image.size, base, binary.code, binary)


def _may_use_ptrace(binary: Binary) -> bool:
    if binary not in _ptrace_use:
        _ptrace_use[binary] = may_use_ptrace(binary.image, is_program=binary.is_program)
    return _ptrace_use[binary]


def _covers(old: Region[Binary], new: Region[Binary]) -> bool:
    return (old.code, old.base) == (new.code, new.base) and old.start <= new.start and new.end <= old.end
