"""Holds a new program before its own code, in a state that Frida can attach to."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.hosts.linux.loader import AT_ENTRY, Loader
from instrumenter.hosts.model import LoadedImage, Process
from instrumenter.symbols.elf.image import ElfImage

PR_SET_PDEATHSIG = 1
_TRAP = b"\xcc"
NO_SYSTEM_CALL = 2**64 - 1
# `mov eax, pause; syscall; jmp` back to the start
_PAUSE_LOOP = {8: b"\xb8\x22\0\0\0\x0f\x05\xeb\xf7", 4: b"\xb8\x1d\0\0\0\xcd\x80\xeb\xf7"}
_PRCTL = {8: b"\xb8\x9d\0\0\0\x0f\x05\xcc", 4: b"\xb8\xac\0\0\0\xcd\x80\xcc"}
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
    process: Process, word_size: int, is_hooked: Callable[[LoadedImage], bool]
) -> None:
    """That is the first initialiser of a hooked library, or else the entry point."""
    entry = procfs.auxiliary_vector(process.pid, word_size)[AT_ENTRY]
    loader = Loader.of(process, word_size)
    while _run_to(process, (entry, loader.notifier)) != entry:
        if not any(process.read(loader.state, 4)):
            stops = {entry}
            for loaded in process.images():
                if not loaded.start <= entry < loaded.end and is_hooked(loaded):
                    image = ElfImage(loaded.readable, loaded.path)
                    # Frida needs the C library to have initialised itself.
                    if image.export("__libc_start_main") is None:
                        stops.update(loaded.start + address for address in image.initialisers())
            _run_to(process, stops)
            return


class Parking:
    """The traced thread sleeps in a loop, written over the entry point, with its signals blocked."""

    def __init__(self, process: Process, word_size: int) -> None:
        self._process, self._word_size, pid = process, word_size, process.pid
        self._place = procfs.auxiliary_vector(pid, word_size)[AT_ENTRY]
        self._code = process.read(self._place, len(_PAUSE_LOOP[word_size]))
        self._registers = ptrace.registers(pid)
        self._registers.orig_rax = NO_SYSTEM_CALL
        self._mask = ptrace.signal_mask(pid)

    def _divert(self, code: bytes, **values: int) -> None:
        registers = ptrace.Registers.from_buffer_copy(self._registers)
        for name, value in {"rip": self._place, **values}.items():
            setattr(registers, name, value)
        self._process.write(self._place, code)
        ptrace.set_registers(self._process.pid, registers)

    def stop_tracing(self) -> None:
        ptrace.set_signal_mask(self._process.pid, ASYNCHRONOUS_SIGNALS)
        self._divert(_PAUSE_LOOP[self._word_size])
        ptrace.detach(self._process.pid)

    @contextmanager
    def leaving(self) -> Iterator[None]:
        """Needs the thread stopped. Within, all is as it was; from then on it can outlive us."""
        pid = self._process.pid
        self._divert(_PRCTL[self._word_size], rdi=PR_SET_PDEATHSIG, rsi=0, rbx=PR_SET_PDEATHSIG, rcx=0)
        ptrace.run_to_trap(pid)
        self._process.write(self._place, self._code)
        ptrace.set_registers(pid, self._registers)
        ptrace.set_signal_mask(pid, self._mask)
        yield
        ptrace.detach(pid)
