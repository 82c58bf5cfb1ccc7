"""The two ways to get a thread of a Linux process, on which to install the agent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from instrumenter.agent.source import runtime_source
from instrumenter.architecture import Architecture
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.frida_link import FridaLink, frida_link
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.injection.frida_visit import check_frida_can_run, frida_visit
from instrumenter.hosts.linux.process import Libc, LinuxProcess
from instrumenter.hosts.linux.ptrace.parking import Parking
from instrumenter.hosts.model import RemoteCall
from instrumenter.symbols.elf.image import ElfImage

_FUNCTIONS = (
    *("mmap", "munmap", "madvise", "memfd_create", "close", "dlopen", "execve", "_exit", "__errno_location"),
    *("__register_atfork", "pthread_key_create", "pthread_key_delete", "pthread_setspecific"),
)
_SEPARATE_BEFORE_GLIBC_2_34 = (b"libdl.so.2", b"libpthread.so.0")


class Entrance(NamedTuple):
    libc: Libc
    runtime: tuple[int, bytes]  # the agent's C code, compiled


def _prepare(link: FridaLink, call: RemoteCall, arch: Architecture) -> Entrance:
    addresses = link.resolve(_FUNCTIONS)
    if missing := [name for name, address in addresses.items() if not address]:
        raise InstrumenterError(f"the program's C library has no {missing[0]}. Use --sample.")
    return Entrance(Libc(arch, addresses, call), link.compile(runtime_source("linux", arch)))


@contextmanager
def through_frida(pid: int, arch: Architecture) -> Iterator[Entrance]:
    """For a running process, whose own threads may hold any lock."""
    with frida_visit(pid) as link:
        yield _prepare(link, link.call, arch)


@contextmanager
def through_parked_thread(process: LinuxProcess, parking: Parking, arch: Architecture) -> Iterator[Entrance]:
    """For a new program. Frida works in a copy of it, where everything has the same address.

    In the program itself, its threads would leave 400 MB of malloc arenas and cached stacks behind, and make
    glibc take locks from then on. That is accepted only where a library's constructor has started a thread:
    a lock which that holds at the fork would stay taken in the copy.
    """
    check_frida_can_run()
    _complete_c_library(process, parking)
    is_alone = len(procfs.thread_ids(process.pid)) == 1
    sleeping, visit = (parking.sleeping_copy, frida_link) if is_alone else (parking.sleeping, frida_visit)
    with sleeping() as pid, visit(pid) as link:
        entrance = _prepare(link, parking.call, arch)
    errno = entrance.libc("__errno_location")
    before = process.read(errno, 4)
    yield entrance
    process.write(errno, before)


def _complete_c_library(process: LinuxProcess, parking: Parking) -> None:
    """An old glibc has some functions in other libraries, which Frida would load into the copy alone."""
    for loaded in process.images():
        is_libc = loaded.path.name.startswith(("libc.so.", "libc-2."))
        if is_libc and (load := ElfImage(loaded.readable, loaded.path).export("__libc_dlopen_mode")):
            for name in _SEPARATE_BEFORE_GLIBC_2_34:
                parking.call(loaded.start + load, name, os.RTLD_NOW | os.RTLD_GLOBAL)
