"""Frida's stay in a Linux process, up to its very end.

After a detach its threads restore the hooks and signal handlers that it set. Then it takes over one of the
program's threads once more, to unmap its loader, and reads any fault meanwhile as the end of that call.
So the program must not run, nor be patched, until the loader is gone.
"""

import mmap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.frida_link import FridaLink, frida_link
from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.log import ignoring
from instrumenter.ulimits import PROBES, make_room

_LEAVES_WITHIN_S = 10
_TRIES_UNMAPPING_WITHIN_S = 0.3
_WRITABLE_CODE = (
    "memory that is both writable and executable, which Frida needs to build the agent. Lift the ban "
    "(systemd's MemoryDenyWriteExecute, PR_SET_MDWE or SELinux's execmem), or use --sample."
)
_ENTRY_NAME = b"frida_agent_main\0"


def _writable_code(pid: int) -> list[procfs.Mapping]:
    return [mapping for mapping in procfs.mappings(pid) if mapping.permissions == "rwxp" and not mapping.path]


def _find_loader(pid: int, earlier: list[procfs.Mapping]) -> list[int]:
    """It holds the name of the function that it started."""
    with closing(procfs.Memory(pid)) as memory:
        return [
            mapping.start + offset
            for mapping in set(_writable_code(pid)) - set(earlier)
            if (offset := memory.read(mapping.start, mapping.end - mapping.start).find(_ENTRY_NAME)) >= 0
        ]


@contextmanager
def _keeping_loader(pid: int, visitors: set[int]) -> Iterator[None]:
    """In another pid namespace Frida looks for its last thread under the wrong id, and unmaps the loader
    while that still runs there. It cannot while we trace the main thread, so those few pages stay."""
    is_traced, is_over = threading.Event(), threading.Event()

    def trace() -> None:  # the end of this thread lets go, with no stop
        with ignoring(OSError, doing="tracing the main thread while Frida leaves"):
            try:
                ptrace.seize(pid)
            finally:
                is_traced.set()
            while not is_over.wait(0.0005):
                if (signal := ptrace.poll_for_stop(pid)) is not None:
                    ptrace.resume(pid, signal)

    threading.Thread(target=trace, daemon=True).start()
    is_traced.wait()
    try:
        yield
    finally:
        try:
            _wait_for_frida(pid, lambda: visitors.isdisjoint(procfs.thread_ids(pid)))
            time.sleep(_TRIES_UNMAPPING_WITHIN_S)
        finally:
            is_over.set()


def _wait_for_frida(pid: int, has_left: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _LEAVES_WITHIN_S
    with suppress(OSError):  # the process has ended, as the next step will find
        while not has_left():
            if time.monotonic() > deadline:
                raise InstrumenterError(
                    f"Frida had not left process {pid} after {_LEAVES_WITHIN_S} s, so no probes were put in. "
                    "Check that the process is neither stopped nor in a debugger, or use --sample."
                )
            time.sleep(0.001)


def check_frida_can_run() -> None:
    """Frida would crash the profiler where memory may not be both writable and executable."""
    make_room(PROBES)
    try:
        mmap.mmap(-1, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC).close()
    except PermissionError:
        raise InstrumenterError(f"the profiler may not have {_WRITABLE_CODE}") from None


@contextmanager
def _explaining_refused_memory(pid: int) -> Iterator[None]:
    try:
        yield
    except InstrumenterError as error:
        if "trying to allocate memory" not in str(error.__cause__):
            raise
        raise InstrumenterError(
            f"process {pid} has no room for, or may not have, {_WRITABLE_CODE}"
        ) from error


@contextmanager
def frida_visit(pid: int) -> Iterator[FridaLink]:
    check_frida_can_run()
    earlier = _writable_code(pid)
    is_nested, own_threads = len(procfs.status(pid).get("NSpid", "").split()) > 1, procfs.thread_ids(pid)
    with _explaining_refused_memory(pid), ExitStack() as leaving, frida_link(pid) as link:
        loader = [] if is_nested else _find_loader(pid, earlier)
        visitors = set(procfs.thread_ids(pid)).difference(own_threads)
        try:
            yield link
        finally:
            if is_nested:
                leaving.enter_context(_keeping_loader(pid, visitors))

    def has_left() -> bool:
        is_mapped = any(
            each.start <= address < each.end for each in _writable_code(pid) for address in loader
        )
        return not is_mapped and procfs.status(pid)["TracerPid"] == "0"

    _wait_for_frida(pid, has_left)
