"""A Windows program under Wine. It is also a Linux process, which we adopt as our child."""

import ctypes
import mmap
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from instrumenter.architecture import X86
from instrumenter.errors import InstrumenterError, ProgramNotRunnableError
from instrumenter.hosts.frida_link import FridaLink
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.injection.frida_visit import frida_visit
from instrumenter.hosts.linux.relay import SignalRelay
from instrumenter.hosts.linux.system_calls import memfd_create
from instrumenter.hosts.linux.watching import EndWatch, ending_of
from instrumenter.hosts.model import Ending, LoadedImage
from instrumenter.hosts.windows.launched import WindowsProgram
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.starting import create
from instrumenter.hosts.windows.system import (
    PAGE_READWRITE,
    Argument,
    Reply,
    SharedMemory,
    WindowsSystem,
    narrow,
    wide,
)
from instrumenter.hosts.wine.launcher import Launcher, descriptor_path
from instrumenter.symbols.pe.image import PeImage
from instrumenter.ulimits import WINE_PROBES, make_room

_SET_CHILD_SUBREAPER = 36
_READ_AND_WRITE, _SHARE_ALL, _OPEN_EXISTING = 0xC0000000, 7, 3
_NO_SUCH_FILE = 0xFFFFFFFF
_LONGEST_PATH_BYTES = 8192
_WINE_NOTICES_WITHIN_MS = 1000


class WineSystem(WindowsSystem):
    is_wine = True
    # Of the program. Wine would reach its memory by ptrace, and collide with Frida.
    linux_pid: int
    memory: procfs.Memory

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def call(self, function: str, *arguments: Argument, library: str = "kernel32") -> Reply:
        return self._launcher.call(function, *arguments, library=library)

    def read(self, process: int, address: int, size: int) -> bytes:
        return self.memory.read(address, size)

    def peek(self, process: int, address: int, size: int) -> bytes:
        with suppress(OSError, OverflowError):  # callers take no bytes to mean unmapped memory
            return self.memory.read(address, size)
        return b""

    def write(self, process: int, address: int, data: bytes) -> None:
        self.memory.write(address, data)

    def _converted(self, function: str, path: bytes, copy: str) -> bytearray:
        result = bytearray(_LONGEST_PATH_BYTES)
        if text := self.call(function, path).value:
            self.call(copy, result, text, len(result) // 2)
            self.call("HeapFree", self.call("GetProcessHeap").value, 0, text)
        return result

    def windows_path(self, path: Path) -> str:
        return narrow(self._converted("wine_get_dos_file_name", os.fsencode(path) + b"\0", "lstrcpynW"))

    def local_path(self, path: str) -> Path:
        name = self._converted("wine_get_unix_file_name", wide(path), "lstrcpynA").partition(b"\0")[0]
        # The drives are links, and the rest of the path may hold the user's own.
        parts = Path(os.fsdecode(bytes(name)) or path.replace("\\", "/")).parts
        drive = parts.index("dosdevices") + 2 if "dosdevices" in parts else 1
        return Path(os.path.realpath(Path(*parts[:drive])), *parts[drive:])

    def create_section(self, size: int, committed: int) -> SharedMemory:
        descriptor = memfd_create("instrumenter")
        try:
            os.fchmod(descriptor, 0o600)
            os.ftruncate(descriptor, size)
            path = wide(descriptor_path(descriptor))
            file = self.handle("CreateFileW", path, _READ_AND_WRITE, _SHARE_ALL, 0, _OPEN_EXISTING, 0, 0)
            section = self.handle("CreateFileMappingW", file, 0, PAGE_READWRITE, 0, 0, 0)
            self.call("CloseHandle", file)
            return SharedMemory(section, mmap.mmap(descriptor, size), False)
        finally:
            os.close(descriptor)

    def frida(self, process: WindowsProcess, holds_loader_lock: bool) -> AbstractContextManager[FridaLink]:
        """Linux's Frida, whose threads Wine knows nothing of. Wine's handlers for faults are back in place
        only once it has left."""
        return frida_visit(self.linux_pid)


def _children() -> set[int]:
    return {pid for pid, parent in procfs.parents(procfs.process_ids()).items() if parent == os.getpid()}


@contextmanager
def _adopting() -> Iterator[set[int]]:
    """Wine starts a process as an orphan. The set then holds those that it started meanwhile."""
    prctl, before, adopted = ctypes.CDLL(None).prctl, _children(), set[int]()
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield adopted
    finally:
        prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    adopted |= _children() - before


def _runs(pid: int, program: Path) -> bool:
    with suppress(OSError):  # it has ended
        return any(mapping.path == os.path.realpath(program) for mapping in procfs.mappings(pid))
    return False


def _require_32_bits(system: WineSystem, program: Path) -> None:
    """Without its 32-bit half, Wine starts the program and lets it die in silence."""
    folder = bytearray(_LONGEST_PATH_BYTES)
    system.call("GetSystemWow64DirectoryW", folder, len(folder) // 2)
    if system.call("GetFileAttributesW", wide(rf"{narrow(folder)}\ntdll.dll")).low == _NO_SUCH_FILE:
        raise ProgramNotRunnableError(
            f"{program} is a 32-bit program, and this Wine runs only 64-bit ones. Install 32-bit Wine (on "
            "Debian and Ubuntu: dpkg --add-architecture i386; apt update; apt install wine32:i386), "
            "then run `wineboot --update`."
        )


class WineProgram(WindowsProgram):
    def __init__(
        self,
        image: PeImage,
        argv: Sequence[str],
        directory: Path,
        is_hooked: Callable[[LoadedImage], bool] | None,
    ) -> None:
        if is_hooked:
            make_room(WINE_PROBES)
        # Where `wine` is the 32-bit loader, the launcher is an orphan too.
        with _adopting():
            self._launcher = Launcher(image.path, image.subsystem, directory)
        system = WineSystem(self._launcher)
        try:
            if image.arch is X86:
                _require_32_bits(system, image.path)
            with _adopting() as adopted:
                created = create(system, image, argv, directory, debugged=is_hooked is not None)
            # A console may have been started with it.
            if len(adopted) > 1:
                adopted = {pid for pid in adopted if _runs(pid, image.path)}
            if len(adopted) != 1:
                raise InstrumenterError(
                    f"Wine started {image.path} out of the profiler's reach. Use a Wine without a sandbox."
                )
        except BaseException:
            self._launcher.close()
            raise
        self.linux_pid = system.linux_pid = adopted.pop()
        self._memory = system.memory = procfs.Memory(self.linux_pid)
        self._end = EndWatch(self.linux_pid)
        self._relay = SignalRelay(self.linux_pid)
        super().__init__(created, image, is_hooked)

    @property
    def host_pid(self) -> int:
        return self.linux_pid

    def wait(self, timeout: float) -> Ending | None:
        if (instant := self._end.wait(timeout)) is None:
            return None
        result = os.waitid(os.P_PID, self.linux_pid, os.WEXITED | os.WNOWAIT)
        assert result is not None
        on_linux = ending_of(instant, result.si_status * (1 if result.si_code == os.CLD_EXITED else -1))
        # Linux keeps the low byte of the code alone, but Windows knows nothing of signals.
        with suppress(ProcessLookupError):  # Wine's server has gone too, so Linux's status must do
            if on_linux.status == "complete" and self._process.has_ended(_WINE_NOTICES_WITHIN_MS):
                ending = self._ending(instant)
                # Wine turns a code whose low byte is 0 into 1, so that it still means failure.
                is_kept = (ending.exit_code or 0) % 256 == on_linux.exit_code
                return ending if is_kept else ending._replace(exit_code=on_linux.exit_code)
        return on_linux

    def pass_on(self, signal_number: int) -> None:
        self._relay.pass_on(signal_number)

    def close(self) -> None:
        self._end.close()
        super().close()
        self._memory.close()
        self._relay.close()
        self._launcher.close()
        if not self._is_released:
            os.kill(self.linux_pid, signal.SIGKILL)
        os.waitpid(self.linux_pid, os.WNOHANG if self._is_released else 0)
