"""Passes a stopped process from one tracer to another, without letting it run an instruction of its own.

Linux ties it to the thread that traces it. So it is left to sleep in a loop of ours, untraced, and is then
taken up again. A stop signal would do that too, but its parent would hear of that.
"""

import errno
import mmap
import os
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.hosts.linux.ptrace.parking import NO_SYSTEM_CALL

_NUMBERS = {
    X86_64: {"pause": 34, "poll": 7, "tgkill": 234, "execve": 59},
    X86: {"pause": 29, "poll": 168, "tgkill": 270, "execve": 11},
}
# The moves of a word to each argument's register, and then the instruction that calls the kernel.
_MOVES = {X86_64: (b"\x48\xbf", b"\x48\xbe", b"\x48\xba"), X86: (b"\xbb", b"\xb9", b"\xba")}
_ENTER = {X86_64: b"\x0f\x05", X86: b"\xcd\x80"}
_JUMP, _JUMP_UNLESS_EQUAL, _COMPARE_EAX, _FAULT = b"\xeb", b"\x75", b"\x83\xf8", b"\x0f\x0b"
_LOOK_EVERY_MS = 100
_TRIES, _TRY_AGAIN_S = 200, 0.001


class Sleeper(NamedTuple):
    """Signals that it does not catch still end it."""

    pid: int
    registers: ptrace.Registers
    place: int
    covered: bytes  # by the loop there
    signal_mask: int
    since: int  # an instant

    @classmethod
    def briefly(cls, pid: int) -> "Sleeper":
        """Lets go of a process that this thread traces, for another that is about to take it."""
        registers = ptrace.registers(pid)
        return cls._in(pid, registers.rip, _looping(_call(registers.mode, "pause"), _JUMP))

    @classmethod
    def at_exec(cls, pid: int, path: Path, witness: int) -> "Sleeper":
        """For a wait of any length. Should our thread `witness` be gone, it starts anew without us."""
        registers = ptrace.registers(pid)
        look = _call(registers.mode, "poll", 0, 0, _LOOK_EVERY_MS)
        look += _call(registers.mode, "tgkill", os.getpid(), witness, 0) + _COMPARE_EAX + _byte(-errno.ESRCH)
        code = _looping(look, _JUMP_UNLESS_EQUAL) + _exec_again(pid, registers, path)
        return cls._in(pid, registers.rip & -mmap.PAGESIZE, code)

    @classmethod
    def _in(cls, pid: int, place: int, code: bytes) -> "Sleeper":
        registers, mask = ptrace.registers(pid), ptrace.signal_mask(pid)
        registers.orig_rax = NO_SYSTEM_CALL
        ptrace.set_signal_mask(pid, mask | int(procfs.status(pid)["SigCgt"], 16))
        return cls(
            pid, registers, place, _let_go_into(pid, registers, place, code), mask, time.perf_counter_ns()
        )

    def take(self, options: int = 0) -> None:
        """This thread then traces it, stopped as it was. Raises ProcessLookupError if it has ended."""
        seize_patiently(self.pid, options)
        ptrace.halt(self.pid)
        with closing(procfs.Memory(self.pid)) as memory:
            memory.write(self.place, self.covered)
        ptrace.set_registers(self.pid, self.registers)
        ptrace.set_signal_mask(self.pid, self.signal_mask)


def restart_untraced(pid: int, path: Path) -> None:
    """Lets go of a process that is stopped at an exec, and has it repeat that."""
    registers = ptrace.registers(pid)
    _let_go_into(pid, registers, registers.rip & -mmap.PAGESIZE, _exec_again(pid, registers, path))


def seize_patiently(tid: int, options: int) -> None:
    """A sampler may have it for a moment."""
    for _ in range(_TRIES):
        try:
            return ptrace.seize(tid, options)
        except PermissionError:
            time.sleep(_TRY_AGAIN_S)
    return ptrace.seize(tid, options)


def _let_go_into(pid: int, registers: ptrace.Registers, place: int, code: bytes) -> bytes:
    """Returns what the code has covered."""
    with closing(procfs.Memory(pid)) as memory:
        covered = memory.read(place, len(code))
        memory.write(place, code)
    diverted = ptrace.Registers.from_buffer_copy(registers)
    diverted.rip = place
    ptrace.set_registers(pid, diverted)
    ptrace.detach(pid)
    return covered


def _exec_again(pid: int, registers: ptrace.Registers, path: Path) -> bytes:
    """The arguments and the environment are on a new program's stack. The path is put below them."""
    word, sp, name = registers.mode.word_size, registers.rsp, os.fsencode(path) + b"\0"
    with closing(procfs.Memory(pid)) as memory:
        count = int.from_bytes(memory.read(sp, word), "little")
        memory.write(sp - len(name), name)
    return _call(registers.mode, "execve", sp - len(name), sp + word, sp + (count + 2) * word) + _FAULT


def _call(arch: Architecture, name: str, *arguments: int) -> bytes:
    moves = (move + arch.word(value) for move, value in zip(_MOVES[arch], arguments, strict=False))
    return b"".join(moves) + b"\xb8" + _NUMBERS[arch][name].to_bytes(4, "little") + _ENTER[arch]


def _looping(code: bytes, jump: bytes) -> bytes:
    return code + jump + _byte(-len(code) - 2)


def _byte(value: int) -> bytes:
    return value.to_bytes(1, "little", signed=True)
