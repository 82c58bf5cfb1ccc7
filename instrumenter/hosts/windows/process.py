"""A Windows process's modules and memory, reached from outside."""

import struct
from collections.abc import Iterator

from instrumenter.agent.layout import PROCESS, SHARED, WINDOWS
from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Agent, LoadedImage, Process
from instrumenter.hosts.windows import installed
from instrumenter.hosts.windows.system import (
    CURRENT_PROCESS,
    MEM_COMMIT,
    MEM_RESERVE,
    PAGE_EXECUTE_READ,
    PAGE_READWRITE,
    WindowsSystem,
    number,
)
from instrumenter.symbols.model import Range

_REACH = 2**31 - 2**20
_GRANULE = 0x10000
_MEM_RELEASE, _MEM_FREE = 0x8000, 0x10000
_REGION = struct.Struct("<Q16xQI12x")  # MEMORY_BASIC_INFORMATION: start, size, state
_VIEW = struct.Struct("<8xQ20xII4x")  # the same: the start of the allocation, protection, type
_MEM_MAPPED = 0x40000
_SAME_ACCESS = 2
_BASIC_INFORMATION, _WOW64_INFORMATION = 0, 26
_WINE_32_BIT_BLOCK = 0x1000  # behind the 64-bit one
_SIGNATURE_POLICY, _USER_SHADOW_STACK_POLICY = 8, 15
_MICROSOFT_OR_STORE_ONLY = 3
_IMAGE_BASE_FIELD, _LOADER_FIELD = 2, 3  # of the PEB, in words
_LARGE_ADDRESS_AWARE = 0x20  # in the characteristics, which end where the optional header begins
_PE_MAGIC = {X86: 0x10B, X86_64: 0x20B}


class WindowsProcess(Process):
    def __init__(self, system: WindowsSystem, handle: int, pid: int, arch: Architecture) -> None:
        self.system, self.handle, self.pid, self.arch = system, handle, pid, arch
        self._images: dict[int, LoadedImage] = {}

    def images(self) -> list[LoadedImage]:
        return list(self._images.values())

    def add_image(self, start: int, windows_path: str) -> LoadedImage | None:
        """None for the 64-bit modules of a 32-bit process."""
        magic, size = struct.unpack("<H54xI", self.read(self.optional_header(start), 60))
        if magic != _PE_MAGIC[self.arch]:
            return None
        path = self.system.local_path(windows_path)
        return self.put_image(LoadedImage(path, path, start, start + size))

    def put_image(self, image: LoadedImage) -> LoadedImage:
        return self._images.setdefault(image.start, image)

    def remove_image(self, start: int) -> None:
        self._images.pop(start, None)

    def optional_header(self, image_start: int) -> int:
        return image_start + number(self.read(image_start + 0x3C, 4)) + 24

    def is_large_address_aware(self) -> bool:
        """If not, even a 64-bit program has only 2 GB of address space."""
        executable = self.word(self.environment_blocks()[-1] + _IMAGE_BASE_FIELD * self.arch.word_size)
        return bool(self.read(self.optional_header(executable) - 2, 1)[0] & _LARGE_ADDRESS_AWARE)

    def environment_blocks(self) -> list[int]:
        """Its PEBs. A 32-bit process has a 64-bit one too, which comes first."""
        blocks: list[int] = []
        for kind, size, field in ((_BASIC_INFORMATION, 48, 8), (_WOW64_INFORMATION, 8, 0)):
            if found := number(self._information(kind, size)[field : field + 8]):
                # Wine may only say that there is a 32-bit block.
                blocks.append(blocks[0] + _WINE_32_BIT_BLOCK if found == 1 else found)
        return blocks

    def parent_pid(self) -> int:
        return number(self._information(_BASIC_INFORMATION, 48)[40:])

    def _information(self, kind: int, size: int) -> bytearray:
        answer = bytearray(size)
        self.system.call("NtQueryInformationProcess", self.handle, kind, answer, size, 0, library="ntdll")
        return answer

    def has_begun(self) -> bool:
        """Whether its loader has."""
        size = self.arch.word_size
        return bool(self.word(self.environment_blocks()[-1] + _LOADER_FIELD * size))

    def word(self, address: int) -> int:
        return number(self.read(address, self.arch.word_size))

    def read(self, address: int, size: int) -> bytes:
        return self.system.read(self.handle, address, size)

    def peek(self, address: int, size: int) -> bytes:
        return self.system.peek(self.handle, address, size)

    def arenas(self) -> list[int]:
        found, address, region = [], 0, bytearray(_REGION.size)
        while self.system.call("VirtualQueryEx", self.handle, address, region, len(region)).value:
            start, length, state = _REGION.unpack(region)
            address = start + length
            if state == MEM_COMMIT and _VIEW.unpack(region) == (start, PAGE_READWRITE, _MEM_MAPPED):
                head = self.peek(start, SHARED.offset("block_size"))
                if SHARED.unpack(head, "size") in installed.ARENA_BYTES:
                    owner = self.peek(SHARED.unpack(head, "process"), PROCESS.size)
                    found += [start] * (PROCESS.unpack(owner, "shared") == start)
        return found

    def restore_system_code(self, process_address: int) -> None:
        installed.restore_resumptions(self, process_address)

    def has_calls_from_probes(self, arena_address: int) -> bool:
        return installed.has_calls_from_probes(self, arena_address)

    def widen_blocks(self, agent: Agent, size: int) -> bool:
        rooms = installed.block_rooms(self, agent.arena_address)
        if any(room < size for room in rooms.values()):
            return False
        fields = installed.windows_fields(self, agent.process_address)
        return not WINDOWS.unpack(fields, "virtual_alloc") or all(
            self.system.call("VirtualAllocEx", self.handle, block, size, MEM_COMMIT, PAGE_READWRITE).value
            for block in rooms
        )

    def write(self, address: int, data: bytes) -> None:
        self.system.write(self.handle, address, data)

    def has_ended(self, within_ms: int) -> bool:
        return self.system.call("WaitForSingleObject", self.handle, within_ms).low == 0

    def exit_code(self) -> int:
        code = bytearray(4)
        self.system.require("GetExitCodeProcess", self.handle, code)
        return number(code)

    def give(self, handle: int) -> int:
        """The process's own copy of one of our handles."""
        copy = bytearray(8)
        self.system.require("DuplicateHandle", CURRENT_PROCESS, handle, self.handle, copy, 0, 0, _SAME_ACCESS)
        return number(copy)

    def has_shadow_stacks(self) -> bool:
        return bool(self._mitigation(_USER_SHADOW_STACK_POLICY) & 1)

    def refuses_unsigned_code(self) -> bool:
        """Exploit protection calls this Code integrity guard."""
        return bool(self._mitigation(_SIGNATURE_POLICY) & _MICROSOFT_OR_STORE_ONLY)

    def _mitigation(self, policy: int) -> int:
        flags = bytearray(4)
        self.system.call("GetProcessMitigationPolicy", self.handle, policy, flags, len(flags))
        return number(flags)

    def allocate_code(self, size: int, near: Range | None = None) -> int:
        """Control-flow guard takes all of such memory for valid targets."""
        return self._allocate(size, PAGE_EXECUTE_READ, near if self.arch is X86_64 else None)

    def allocate_data(self, size: int) -> int:
        return self._allocate(size, PAGE_READWRITE, None)

    def protect(self, address: int, size: int, protection: int) -> int:
        """Returns the earlier protection."""
        earlier = bytearray(4)
        self.system.require("VirtualProtectEx", self.handle, address, size, protection, earlier)
        return number(earlier)

    def free(self, address: int, size: int) -> None:
        self.system.call("VirtualFreeEx", self.handle, address, 0, _MEM_RELEASE)

    def _allocate(self, size: int, protection: int, near: Range | None) -> int:
        for wish in self._gaps_near(size, near) if near else (0,):
            flags = MEM_COMMIT | MEM_RESERVE
            if address := self.system.call(
                "VirtualAllocEx", self.handle, wish, size, flags, protection
            ).value:
                return address
        raise InstrumenterError(
            f"the program has no room for {size >> 10:,} KB of rewritten code, or may not map any. "
            "Select fewer functions, and check that Exploit protection allows it dynamic code."
        )

    def _gaps_near(self, size: int, near: Range) -> Iterator[int]:
        """Above the module first, where the search is short."""
        for address, limit in (
            (near.end, near.start + _REACH),
            (max(near.end - _REACH, _GRANULE), near.start),
        ):
            region = bytearray(_REGION.size)
            while address < limit:
                if not self.system.call("VirtualQueryEx", self.handle, address, region, len(region)).value:
                    break
                start, length, state = _REGION.unpack(region)
                wish, address = address + -address % _GRANULE, start + length
                if state == _MEM_FREE and wish + size <= min(address, limit):
                    yield wish
