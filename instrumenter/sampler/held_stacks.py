"""Unwinds the threads of a process that is held still."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from instrumenter.architecture import Registers
from instrumenter.hosts.model import Process
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.stacks import Stack

ReadStack = Callable[[int, Registers], Stack | None]  # given a thread's id and registers

_PAGE = 4096

if sys.platform == "win32":
    from instrumenter.hosts.windows.process import WindowsProcess
    from instrumenter.sampler.windows.address_spaces import AddressSpace, Binaries

    @contextmanager
    def stack_reader(process: Process) -> Iterator[ReadStack]:
        assert isinstance(process, WindowsProcess)
        space = AddressSpace(process, Binaries(), None)

        def fetch(address: int, size: int) -> bytes:
            """Windows reads all or nothing, and the stack may end after any page."""
            return process.peek(address, _PAGE - address % _PAGE)

        yield lambda tid, registers: space.unwind(registers, StackMemory(0, b"", fetch))

else:
    from instrumenter.hosts.linux.live_memory import read_memory
    from instrumenter.sampler.linux.address_spaces import AddressSpace
    from instrumenter.sampler.linux.mapped_files import MappedFiles

    @contextmanager
    def stack_reader(process: Process) -> Iterator[ReadStack]:
        with closing(MappedFiles()) as files:
            space = AddressSpace(files, None)

            def read_stack(tid: int, registers: Registers) -> Stack | None:
                space.refresh(tid)
                return space.unwind(registers, StackMemory(0, b"", partial(read_memory, tid)))

            yield read_stack
