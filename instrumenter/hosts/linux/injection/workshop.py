"""Has Frida compile the agent in a process that is made for that alone, and keeps the result.

So Frida never enters a program that we start. It could not enter a static one, and in any other its threads
would leave 400 MB of address space behind, and make glibc take locks from then on.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from instrumenter import cache
from instrumenter.agent.source import runtime_source
from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.frida_link import frida_link
from instrumenter.hosts.linux.injection.small_elf import (
    DYNAMIC,
    DYNAMIC_BYTES,
    OWN_PARTS,
    header_size,
    small_elf,
)
from instrumenter.hosts.linux.loader import GLIBC_LOADERS
from instrumenter.hosts.linux.system_calls import memfd_create
from instrumenter.interrupts import deferring_interrupts
from instrumenter.symbols.elf.container import PT_DYNAMIC, PT_INTERP, PT_LOAD, PT_PHDR, Segment
from instrumenter.symbols.elf.dynamic import NEEDED
from instrumenter.symbols.elf.image import ElfImage

_DT_DEBUG, _ANY_ACCESS = 21, 7
_ENTRY, _LOADER_NAME = OWN_PARTS, OWN_PARTS + 0x40
# It writes a byte to say that it is ready, and exits once its input has closed. Frida's entry may cut that
# read short.
_CODE = {
    X86_64: bytes.fromhex(
        "6a01 58 89c7 89c2 4889e6 0f05"  # write(1, sp, 1)
        "31c0 31ff 0f05 85c0 75f6"  # while (read(0, sp, 1))
        "b0e7 0f05"  # exit_group(0)
    ),
    X86: bytes.fromhex(
        # Yama lets only ancestors trace it, and Frida's helper for 32-bit programs is none.
        "b8ac000000 bb616d6159 83c9ff cd80"  # prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)
        "6a04 58 6a01 5b 89da 89e1 cd80"  # write(1, sp, 1)
        "6a03 58 31db cd80 85c0 75f5"  # while (read(0, sp, 1))
        "b0fc cd80"  # exit_group(0)
    ),
}


def compiled_runtime(program: ElfImage) -> tuple[int, bytes]:
    """The offset of the entry point, and the code."""
    source = runtime_source("linux", program.arch)

    def build() -> tuple[int, bytes]:
        with _idle_process(program.arch, _loader_for(program)) as pid, frida_link(pid) as link:
            return link.compile(source)

    return cache.remembered(
        f"agent for Linux on {program.arch}: {source}",
        build,
        lambda built: built[0].to_bytes(4, "little") + built[1],
        lambda data: (int.from_bytes(data[:4], "little"), data[4:]),
    )


def _loader_for(program: ElfImage) -> Path:
    """Frida needs glibc. On a system such as NixOS, only the program knows where that is."""
    if (usual := Path(GLIBC_LOADERS[program.arch])).exists():
        return usual
    if program.interpreter and program.has_glibc_loader:
        return program.interpreter
    raise InstrumenterError(
        f"Frida needs glibc to build the agent, and {usual} is missing. Install it"
        f"{' (Debian: apt install libc6-i386)' * (program.arch is X86)}, or use --sample."
    )


def _idle_program(arch: Architecture, loader: Path) -> bytes:
    name = os.fsencode(loader) + b"\0"

    def segment(kind: int, start: int, size: int) -> Segment:
        return Segment(kind, _ANY_ACCESS, start, start, size, size, 0x1000 if kind == PT_LOAD else 1)

    segments = [
        segment(PT_PHDR, header_size(arch), DYNAMIC - header_size(arch)),
        segment(PT_INTERP, _LOADER_NAME, len(name)),
        segment(PT_LOAD, 0, _LOADER_NAME + len(name)),
        segment(PT_DYNAMIC, DYNAMIC, DYNAMIC_BYTES),
    ]
    parts = {_ENTRY: _CODE[arch], _LOADER_NAME: name}
    return small_elf(arch, segments, {NEEDED: 1, _DT_DEBUG: 0}, parts, entry=_ENTRY, strings=b"\0libc.so.6\0")


@contextmanager
def _idle_process(arch: Architecture, loader: Path) -> Iterator[int]:
    with ExitStack() as ending:
        with deferring_interrupts():  # or it could be left behind
            process = ending.enter_context(_start(_idle_program(arch, loader)))
            ending.callback(process.kill)
        assert process.stdout
        if len(said := os.read(process.stdout.fileno(), 1024)) != 1:
            raise InstrumenterError(
                f"the process in which the agent is built did not start: {os.fsdecode(said).strip()}. "
                f"Check that {loader} finds its C library, or use --sample."
            )
        yield process.pid


def _start(program: bytes) -> subprocess.Popen[bytes]:
    with open(memfd_create("workshop"), "wb", buffering=0) as file:
        file.write(program)
        readable = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)  # a file being written cannot run
    try:
        return subprocess.Popen(
            [f"/proc/self/fd/{readable}"],
            env={},
            pass_fds=[readable],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # out of Ctrl-C's reach
        )
    except OSError as error:
        raise InstrumenterError(
            f"cannot start the process in which the agent is built: {error.strerror}. "
            "Check `ulimit -u` and vm.memfd_noexec, free some memory, or use --sample."
        ) from error
    finally:
        os.close(readable)
