"""What /proc says of a process."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from instrumenter.errors import InstrumenterError


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str  # empty for anonymous memory; ends in " (deleted)" once the file is replaced


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
        span, permissions, offset, _device, inode, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split(b"-"))
        name = os.fsdecode(path[0]) if path else ""
        found.append(Mapping(start, end, permissions.decode(), int(offset, 16), int(inode), name))
    return found


def thread_ids(pid: int) -> list[int]:
    return sorted(int(name) for name in os.listdir(f"/proc/{pid}/task"))


def status(tid: int) -> dict[str, str]:
    """The fields of /proc/TID/status, such as State, Tgid, PPid and TracerPid."""
    lines = os.fsdecode(Path(f"/proc/{tid}/status").read_bytes()).split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def auxiliary_vector(pid: int, word_size: int) -> dict[int, int]:
    words = memoryview(Path(f"/proc/{pid}/auxv").read_bytes()).cast("Q" if word_size == 8 else "I")
    return dict(zip(words[::2], words[1::2], strict=True))


class Memory:
    """A process's memory. Writing ignores page protection, as a debugger's does."""

    def __init__(self, pid: int) -> None:
        self._descriptor = os.open(f"/proc/{pid}/mem", os.O_RDWR)

    def read(self, address: int, size: int) -> bytes:
        data = os.pread(self._descriptor, size, address)
        if size and not data:
            raise ProcessLookupError("the process has ended")
        return data

    def write(self, address: int, data: bytes) -> None:
        written = os.pwrite(self._descriptor, data, address)
        if data and not written:
            raise ProcessLookupError("the process has ended")
        if written != len(data):
            raise InstrumenterError(f"cannot write the program's memory at {address + written:#x}")

    def close(self) -> None:
        os.close(self._descriptor)


def descendants(pid: int) -> list[int]:
    """Not every kernel lists a process's children, so each process is asked for its parent."""
    parents = {}
    for other in {int(name) for name in os.listdir("/proc") if name.isdecimal()} - {os.getpid()}:
        with suppress(OSError):
            parents[other] = int(status(other)["PPid"])
    family = {pid}
    while found := {child for child, parent in parents.items() if parent in family} - family:
        family |= found
    return sorted(family - {pid})
