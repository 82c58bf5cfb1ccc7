"""Holds a new program before its own code, and has it make calls for us there."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.hosts.linux.loader import AT_ENTRY, Loader
from instrumenter.hosts.linux.process import LinuxProcess
from instrumenter.hosts.model import LoadedImage, Process
from instrumenter.symbols.elf.image import ElfImage

PR_SET_PDEATHSIG = 1
_TRAP = b"\xcc"
NO_SYSTEM_CALL = 2**64 - 1
# `mov eax, pause; syscall; jmp` back to the start
_PAUSE_LOOP = {X86_64: b"\xb8\x22\0\0\0\x0f\x05\xeb\xf7", X86: b"\xb8\x1d\0\0\0\xcd\x80\xeb\xf7"}
_SYSTEM_CALL = {X86_64: b"\x0f\x05", X86: b"\xcd\x80"}
_CALL = b"\xff\xd0"  # call rax
_SYSTEM_CALL_ARGUMENTS = {X86_64: ("rdi", "rsi"), X86: ("rbx", "rcx")}
_CALL_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")  # a 32-bit function finds them on the stack
_RED_ZONE = 128
_CLONE, _PRCTL = {X86_64: 56, X86: 120}, {X86_64: 157, X86: 172}
_CLONE_PTRACE, _CLONE_PARENT = 0x2000, 0x8000
_PR_SET_PTRACER, _PR_SET_PTRACER_ANY = 0x59616D61, -1
_FAULTS = (signal.SIGILL, signal.SIGTRAP, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
ASYNCHRONOUS_SIGNALS = 2**64 - 1 - sum(1 << number - 1 for number in _FAULTS)


def _run_to(process: Process, addresses: Iterable[int]) -> int:
    """Runs the traced program to the first of the addresses, and returns that."""
    originals = {address: process.read(address, 1) for address in addresses}
    if ptrace.registers(process.pid).rip in originals:
        ptrace.step(process.pid)
        ptrace.wait_for_stop(process.pid)
    for address in originals:
        process.write(address, _TRAP)
    registers = ptrace.run_to_trap(process.pid)
    for address, original in originals.items():
        process.write(address, original)
    registers.rip -= len(_TRAP)
    ptrace.set_registers(process.pid, registers)
    return int(registers.rip)


def run_to_first_hooked_code(
    process: Process, arch: Architecture, is_hooked: Callable[[LoadedImage], bool]
) -> None:
    """Stops at the first initialiser of a hooked library, or else at the entry point."""
    entry = procfs.auxiliary_vector(process.pid, arch)[AT_ENTRY]
    loader = Loader.of(process, arch)
    while _run_to(process, (entry, loader.notifier)) != entry:
        if not any(process.read(loader.state, 4)):
            stops = {entry}
            for loaded in process.images():
                if not loaded.start <= entry < loaded.end and is_hooked(loaded):
                    image = ElfImage(loaded.readable, loaded.path)
                    # Installing the agent needs the C library to have initialised itself.
                    if image.export("__libc_start_main") is None:
                        stops.update(loaded.start + address for address in image.initialisers())
            _run_to(process, stops)
            return


class Parking:
    """A traced thread, stopped. Whatever it runs for us leaves its registers and signal mask as they were."""

    def __init__(self, process: Process, arch: Architecture) -> None:
        self._process, self._arch, pid = process, arch, process.pid
        self._place = procfs.auxiliary_vector(pid, arch)[AT_ENTRY]
        self._registers = ptrace.registers(pid)
        self._registers.orig_rax = NO_SYSTEM_CALL
        self._mask = ptrace.signal_mask(pid)

    def _divert(self, code: bytes, values: dict[str, int]) -> None:
        """The code goes over the entry point."""
        registers = ptrace.Registers.from_buffer_copy(self._registers)
        for name, value in {"rip": self._place, **values}.items():
            setattr(registers, name, value)
        self._process.write(self._place, code)
        ptrace.set_registers(self._process.pid, registers)
        ptrace.set_signal_mask(self._process.pid, ASYNCHRONOUS_SIGNALS)

    def _run(self, code: bytes, values: dict[str, int]) -> int:
        pid, original = self._process.pid, self._process.read(self._place, len(code + _TRAP))
        self._divert(code + _TRAP, values)
        result = int(ptrace.run_call_to_trap(pid).rax)
        self._put_back(original)
        return result

    def _put_back(self, original: bytes) -> None:
        self._process.write(self._place, original)
        ptrace.set_registers(self._process.pid, self._registers)
        ptrace.set_signal_mask(self._process.pid, self._mask)

    def call(self, address: int, *arguments: int | bytes) -> int:
        """Bytes are passed as a C string."""
        size, stack, words = self._arch.word_size, self._registers.rsp - _RED_ZONE, []
        for argument in arguments:
            if isinstance(argument, bytes):
                stack -= len(argument) + 1
                self._process.write(stack, argument + b"\0")
            words.append(stack if isinstance(argument, bytes) else argument % 2 ** (8 * size))
        stack = stack - len(words) * size & -16
        self._process.write(stack, b"".join(word.to_bytes(size, "little") for word in words))
        return self._run(
            _CALL, {"rax": address, "rsp": stack, **dict(zip(_CALL_ARGUMENTS, words, strict=False))}
        )

    def _system_call(self, numbers: dict[Architecture, int], first: int, second: int) -> int:
        arch = self._arch
        values = dict(zip(_SYSTEM_CALL_ARGUMENTS[arch], (first, second), strict=True))
        return (self._run(_SYSTEM_CALL[arch], {"rax": numbers[arch], **values}) + 2**31) % 2**32 - 2**31

    def _fall_asleep(self) -> None:
        """Untraced, so that Frida can take the thread."""
        # Yama lets only ancestors trace it, and Frida's helper for 32-bit programs is none. Naming the
        # profiler would not do: the helper is started by a double fork, and so is no descendant.
        if self._arch is X86:
            self._system_call(_PRCTL, _PR_SET_PTRACER, _PR_SET_PTRACER_ANY)
        self._divert(_PAUSE_LOOP[self._arch], {})
        ptrace.detach(self._process.pid)

    @contextmanager
    def sleeping(self) -> Iterator[int]:
        """Gives the program's id, and does not trace it meanwhile. After a failure it can only be killed."""
        original = self._process.read(self._place, len(_PAUSE_LOOP[self._arch]))
        self._fall_asleep()
        yield self._process.pid
        ptrace.stop(self._process.pid)
        self._put_back(original)
        if self._arch is X86:
            self._system_call(_PRCTL, _PR_SET_PTRACER, 0)

    @contextmanager
    def sleeping_copy(self) -> Iterator[int]:
        """Gives the id of a fork of the program, and kills it afterwards. It is our child, and untraced."""
        pid = self._system_call(_CLONE, _CLONE_PARENT | _CLONE_PTRACE | signal.SIGCHLD, 0)
        if pid < 0:
            raise InstrumenterError(
                f"cannot start the process in which the agent is built: {os.strerror(-pid)}. "
                "Raise `ulimit -u`, free some memory, or use --sample."
            )
        try:
            ptrace.wait_for_stop(pid)
            with closing(LinuxProcess(pid)) as process:
                copy = Parking(process, self._arch)
                copy._system_call(_PRCTL, PR_SET_PDEATHSIG, signal.SIGKILL)
                copy._fall_asleep()
            yield pid
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # Frida collects one that dies in its hands
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def leave(self) -> None:
        """Lets the program run. From here on it can outlive us."""
        self._system_call(_PRCTL, PR_SET_PDEATHSIG, 0)
        ptrace.detach(self._process.pid)
