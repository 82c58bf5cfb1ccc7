"""Drives the system's source of samples, also while earlier samples are being worked on."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

from instrumenter.hosts.model import Process
from instrumenter.sampler.samples import Batch, SampleSource
from instrumenter.unwinding.machine import Registers
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.stacks import Stack
from instrumenter.unwinding.unwinder import Translate

Result = TypeVar("Result")

# After each system call the sampling thread waits this long for the interpreter; the default is 5 ms.
_SWITCH_INTERVAL_S = 0.0001


def open_source(pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> SampleSource:
    """With `translate`, samples inside probes are dropped, and a process is not followed past an exec."""
    if sys.platform == "win32":
        from instrumenter.sampler.windows.source import WindowsSource

        return WindowsSource(pid, rate, children=children, translate=translate)
    from instrumenter.sampler.linux.source import LinuxSource

    return LinuxSource(pid, rate, children=children, translate=translate)


def digest(source: SampleSource, work: Callable[[Batch], Result]) -> Result:
    """Runs `work` on the source's next batch, in another thread: reading symbols can take seconds."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(work, source.take())
            while not result.done():
                wait([result], source.poll())
            return result.result()
    finally:
        sys.setswitchinterval(interval)


@contextmanager
def stack_reader(process: Process) -> Iterator[Callable[[int, Registers], Stack | None]]:
    """Unwinds the threads of a process that is held still, given each one's id and registers."""
    if sys.platform == "win32":
        from instrumenter.sampler.windows.address_spaces import stack_reader_of

        yield stack_reader_of(process)
        return
    from instrumenter.hosts.linux.live_memory import read_memory
    from instrumenter.sampler.linux.address_spaces import AddressSpace
    from instrumenter.sampler.linux.mapped_files import MappedFiles

    with closing(MappedFiles()) as files:
        space = AddressSpace(files, None)

        def read_stack(tid: int, registers: Registers) -> Stack | None:
            space.refresh(tid)
            return space.unwind(registers, StackMemory(0, b"", partial(read_memory, tid)))

        yield read_stack
