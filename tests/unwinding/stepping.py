"""Single-steps a program and keeps its true stack, from the calls that it is seen to make."""

import os
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from instrumenter.hosts.linux import ptrace
from instrumenter.hosts.linux.live_memory import read_memory
from instrumenter.unwinding.memory import StackMemory


@dataclass(frozen=True)
class Step:
    registers: list
    memory: StackMemory
    calls: list  # (return address, its slot), innermost first, since the first breakpoint


@contextmanager
def at_breakpoint(*argv):
    """The pid of a program that has run to its first int3."""
    with subprocess.Popen(argv, preexec_fn=ptrace.trace_me) as process:
        try:
            ptrace.wait_for_stop(process.pid)
            ptrace.run_to_trap(process.pid)
            yield process.pid
        finally:
            os.kill(process.pid, signal.SIGKILL)


def steps(pid, arch):
    """Every instruction up to the next int3."""
    word, calls, before, pending = arch.word_size, [], None, 0

    def top(registers):
        return int.from_bytes(read_memory(pid, registers.rsp, word), "little")

    while True:
        now = ptrace.registers(pid)
        if read_memory(pid, now.rip, 1) == b"\xcc":
            return
        calls = [call for call in calls if call[1] >= now.rsp]
        pushed_pc = before and now.rsp == before.rsp - word and 2 <= top(now) - before.rip <= 8
        # A signal's handler is called too. A call of the next instruction only reads the pc.
        if pending or (pushed_pc and top(now) != now.rip):
            calls.insert(0, (top(now), now.rsp))
        values = [getattr(now, name if name[0] == "r" else f"r{name}") for name in arch.dwarf_registers]
        yield Step(values, StackMemory(0, b"", partial(read_memory, pid)), calls)
        before = now
        ptrace.step(pid)
        pending = 0
        if (stop := ptrace.wait_for_stop(pid)) != signal.SIGTRAP:
            pending = stop
            ptrace.step(pid, pending)
            ptrace.wait_for_stop(pid)
