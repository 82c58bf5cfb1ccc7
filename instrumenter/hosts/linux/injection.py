"""Installs the agent in a Linux process. Afterwards it holds no descriptor and no thread there."""

import mmap
import os
import resource
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import pairwise

from instrumenter.agent.layout import PROCESS
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.frida_link import FridaLink
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.detours import Detour, prepare_detour
from instrumenter.hosts.linux.frida_visit import frida_visit
from instrumenter.hosts.linux.loader import Loader
from instrumenter.hosts.linux.process import MEMORY_FILE_NAME, Libc, LinuxProcess
from instrumenter.hosts.linux.thread_library import SLOT_OFFSET_ADDRESS, thread_library
from instrumenter.hosts.model import Agent, Call, Injection, Process
from instrumenter.hosts.runtime import (
    ARENA_HEADER_BYTES,
    install_runtime,
    process_field,
    resident_agents,
    set_process_fields,
)
from instrumenter.rewriter.target import Probing, Target

_FUNCTIONS = (
    *("mmap", "munmap", "mprotect", "madvise", "memfd_create", "close", "dlopen", "execve", "_exit"),
    *("__register_atfork", "pthread_key_create", "pthread_key_delete", "pthread_setspecific"),
)
_ARENA_BYTES = {8: 64 << 30, 4: 384 << 20}  # address space; only what is used takes memory
_LARGEST_STACK = 1 << 30
_CODE_READ = 16


class Installation:
    """One agent in one process and its forked children."""

    def __init__(self, pid: int, word_size: int) -> None:
        self._pid, self._word_size = pid, word_size
        self._libc: Libc | None = None
        self._process_address = 0
        self.detours: list[Detour] = []

    @contextmanager
    def inject(self, probing: Probing) -> Iterator[Injection]:
        with closing(LinuxProcess(self._pid)) as untouched:
            loader = Loader.of(untouched, self._word_size)
            notifier_code = untouched.read(loader.notifier, _CODE_READ)  # Frida hooks it while it stays
        with frida_visit(self._pid) as link:
            self._libc = libc = Libc(self._word_size, link.resolve(_FUNCTIONS), link.call)
            if missing := [name for name, address in libc.addresses.items() if not address]:
                raise InstrumenterError(f"the program's C library has no {missing[0]}. Use --sample.")
            with closing(LinuxProcess(self._pid, libc)) as process:
                slot = self._inherit_thread_slot(process) or self._reserve_thread_slot(link, process)
                target = Target("linux", 8 if self._word_size == 8 else 4)
                agent = install_runtime(link, process, target, probing, *self._map_arena(link, libc), slot)
                self._process_address = agent.process_address
                self._connect(process, agent, loader)
                execve, leave = libc.addresses["execve"], libc.addresses["_exit"]
                for function, service, code in (
                    (loader.notifier, "libraries_changed", notifier_code),
                    (execve, "before_exec", process.read(execve, _CODE_READ)),
                    (leave, "before_exit", process.read(leave, _CODE_READ)),
                ):
                    if detour := prepare_detour(
                        process, self._word_size, function, agent.services[service], code
                    ):
                        self.detours.append(detour)
                yield Injection(agent, process, link.call)
                libc("__register_atfork", agent.services["before_fork"], 0, agent.services["after_fork"], 0)

    @property
    def is_installed(self) -> bool:
        return bool(self._process_address)

    def lent_process(self, pid: int, call: Call) -> closing[LinuxProcess]:
        assert self._libc
        return closing(LinuxProcess(pid, replace(self._libc, call=call)))

    def add_detours(self, process: Process) -> None:
        """After the clones: a function that has been rewritten is left as it is."""
        for number, detour in enumerate(self.detours):
            if process.read(detour.address, len(detour.original)) == detour.original:
                note = self._process_address + PROCESS.offset("detours") + 16 * number
                process.write(note, detour.address.to_bytes(8, "little") + detour.original)
                process.write(detour.address, detour.jump)

    @contextmanager
    def _memory_file(self, link: FridaLink, libc: Libc) -> Iterator[tuple[int, int]]:
        """The process's descriptor of a new file in memory, and ours."""
        theirs = libc.integer("memfd_create", link.text(MEMORY_FILE_NAME), os.MFD_CLOEXEC)
        if theirs < 0:
            raise InstrumenterError(
                "the program may not create shared memory, or open more files. Use --sample."
            )
        ours = os.open(f"/proc/{self._pid}/fd/{theirs}", os.O_RDWR)
        try:
            os.fchmod(ours, 0o600)
            yield theirs, ours
        finally:
            os.close(ours)
            libc("close", theirs)

    def _inherit_thread_slot(self, process: LinuxProcess) -> int | None:
        """From an agent that has been removed, since the loader has few to give. Its key is freed too."""
        slot = None
        for _, address, removed, _ in resident_agents(process):
            if removed and process_field(process, address, "set_specific"):
                process.libc("pthread_key_delete", process_field(process, address, "specific_key"))
                set_process_fields(process, address, set_specific=0)
                slot = (process_field(process, address, "thread_slot") + 2**63) % 2**64 - 2**63
        return slot

    def _reserve_thread_slot(self, link: FridaLink, process: LinuxProcess) -> int:
        with self._memory_file(link, process.libc) as (theirs, ours):
            os.write(ours, thread_library(self._word_size))
            # The loader remembers the name, so no other library may ever be opened by the same one.
            spelling = "".join("./" if bit == "1" else "/" for bit in f"{int.from_bytes(os.urandom(4)):b}")
            handle = process.libc("dlopen", link.text(f"/proc/self/fd/{spelling}{theirs}"), os.RTLD_NOW)
        if not handle:
            raise InstrumenterError(
                "the program's loader has no thread-local storage left for the agent. Use --sample."
            )
        base = int.from_bytes(process.read(handle, self._word_size), "little")
        return int.from_bytes(
            process.read(base + SLOT_OFFSET_ADDRESS, self._word_size), "little", signed=True
        )

    def _map_arena(self, link: FridaLink, libc: Libc) -> tuple[mmap.mmap, int]:
        size = _ARENA_BYTES[self._word_size]
        for kind, share in ((resource.RLIMIT_AS, 8), (resource.RLIMIT_FSIZE, 1)):
            for limit in (resource.getrlimit(kind)[0], self._limit(kind)):
                size = min(size, limit // share & -mmap.PAGESIZE) if limit >= 0 else size
        with self._memory_file(link, libc) as (theirs, ours):
            os.ftruncate(ours, size)
            address = libc.map(0, size, 0, mmap.MAP_SHARED, theirs) if size > ARENA_HEADER_BYTES else None
            if address is None:
                raise InstrumenterError(
                    "the program has no room for the agent's memory. Raise `ulimit -v` and `-f`."
                )
            libc("madvise", address, size, mmap.MADV_DONTDUMP)
            libc("mprotect", address, ARENA_HEADER_BYTES, mmap.PROT_READ | mmap.PROT_WRITE)
            return mmap.mmap(ours, size), address

    def _limit(self, kind: int) -> int:
        """The process's soft limit, or -1. Unlike prlimit, this works on another user's process."""
        with open(f"/proc/{self._pid}/limits") as limits:
            soft = limits.readlines()[1 + kind][26:].split()[0]
        return int(soft) if soft.isdigit() else -1

    def _connect(self, process: LinuxProcess, agent: Agent, loader: Loader) -> None:
        libc, scratch = process.libc, agent.process_address + mmap.PAGESIZE - 8
        if libc.integer("pthread_key_create", scratch, agent.services["thread_ends"]):
            raise InstrumenterError(
                "the program has no thread-specific key left for the agent. Use --sample."
            )
        mappings = procfs.mappings(self._pid)
        below, stack = next(pair for pair in pairwise(mappings) if pair[1].path == "[stack]")
        limit = self._limit(resource.RLIMIT_STACK)
        set_process_fields(
            process,
            agent.process_address,
            main_stack_low=max(below.end, stack.end - (limit if limit > 0 else _LARGEST_STACK)),
            main_stack_high=stack.end,
            loader_state=loader.state,
            set_specific=libc.addresses["pthread_setspecific"],
            specific_key=int.from_bytes(process.read(scratch, 4), "little"),
        )
