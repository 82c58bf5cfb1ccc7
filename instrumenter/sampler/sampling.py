"""Drives the system's source of samples, also while earlier samples are being worked on."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from instrumenter.errors import InstrumenterError
from instrumenter.sampler.samples import Batch, SampleSource
from instrumenter.unwinding.unwinder import Translate

Result = TypeVar("Result")

# After each system call the sampling thread waits this long for the interpreter; the default is 5 ms.
_SWITCH_INTERVAL_S = 0.0001


def open_source(pid: int, rate: int, *, children: bool, translate: Translate | None = None) -> SampleSource:
    """With `translate`, samples inside probes are dropped, and a process is not followed past an exec."""
    if sys.platform != "linux":
        raise InstrumenterError("sampling needs a Linux host; choose what to measure with --only instead")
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
