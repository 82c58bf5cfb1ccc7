"""Keeps track of the code that is loaded in one Windows process."""

import os
import time
from pathlib import Path

from instrumenter.architecture import X86_64, Registers
from instrumenter.errors import SymbolError
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.running import ImageList
from instrumenter.places.binaries import Binary
from instrumenter.unwinding.code_map import CodeMap, Region
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.stacks import Stack
from instrumenter.unwinding.unwinder import Translate, Unwinder

# Reading the list of libraries may take one part in this many of our time: when a stack ends in unknown
# code, and when nothing is amiss, since a library may have taken another's place.
_URGENT_SHARE, _ROUTINE_SHARE = 10, 100
_ROUTINE_INTERVAL_S = 0.05
_IN_EVERY_STACK = ("ntdll.dll", "kernel32.dll", "kernelbase.dll")
_SYSTEM_CALL_LIBRARIES = ("ntdll.dll", "win32u.dll")
# What precedes the `ret` of a stub: syscall, int 0x2e, WOW64's `call edx`, and Wine's call of its dispatcher.
_SYSTEM_CALLS = (b"\x0f\x05", b"\xcd\x2e", b"\xff\xd2", b"\x00\x10\xfe\x7f")


class Binaries(dict[Path, Binary]):
    def __getitem__(self, path: Path) -> Binary:
        if (known := self.get(path)) is None or known.is_written_over():
            known = self[path] = Binary(path, lambda: path)
        return known


class AddressSpace:
    def __init__(self, process: WindowsProcess, binaries: Binaries, translate: Translate | None) -> None:
        self.arch = process.arch
        self.code_map: CodeMap[Binary] = CodeMap(())
        self._images = ImageList(process)
        self._process, self._binaries, self._translate = process, binaries, translate
        self._unwinder = Unwinder(self.code_map, self.arch, translate)
        self._refreshed_at = self._refresh_s = 0.0

    def unwind(self, registers: Registers, memory: StackMemory) -> Stack | None:
        since = time.perf_counter() - self._refreshed_at
        if since > max(_ROUTINE_INTERVAL_S, _ROUTINE_SHARE * self._refresh_s):
            self._refresh()
            since = 0
        stack = self._unwinder.unwind(registers, memory)
        is_lost = stack and stack.cut and not self.code_map.find(stack.sites[-1])
        if is_lost and since > _URGENT_SHARE * self._refresh_s:
            self._refresh()
            return self._unwinder.unwind(registers, memory)
        return stack

    def prepare(self, program: Path) -> None:
        """Reads the tables that every stack needs. A program that has not begun lists no libraries yet."""
        folder = Path(os.environ["SYSTEMROOT"], "System32" if self._process.arch is X86_64 else "SysWOW64")
        for path in (program, *(folder / name for name in _IN_EVERY_STACK)):
            self._binaries[path].code.rule(0, False)
        self._refresh()

    def is_in_system_call(self, pc: int) -> bool:
        region = self.code_map.find(pc)
        if region is None or region.owner.path.name.lower() not in _SYSTEM_CALL_LIBRARIES:
            return False
        try:
            code = region.owner.image.read(pc - region.base - 4, 5)
        except SymbolError:
            return False
        return code[4:] in (b"\xc2", b"\xc3") and code[:4].endswith(_SYSTEM_CALLS)

    def _refresh(self) -> None:
        started = time.perf_counter()
        self._images.refresh()
        # Finding new files is no measure of the next look.
        self._refresh_s = min(time.perf_counter() - started, 2 * self._refresh_s + 0.001)
        loaded = ((image, self._binaries[image.path]) for image in self._process.images())
        regions = {Region(image.start, image.end, image.start, each.code, each) for image, each in loaded}
        if regions != set(self.code_map.regions):
            self.code_map = CodeMap(regions)
            self._unwinder = Unwinder(self.code_map, self.arch, self._translate)
        self._refreshed_at = time.perf_counter()
