"""The assembly that Windows programs need besides the probes."""

import mmap

from instrumenter import cache
from instrumenter.agent.layout import FIELD_BYTES, WINDOWS
from instrumenter.agent.source import read_source
from instrumenter.architecture import X86, Architecture
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.system import PAGE_READWRITE, number
from instrumenter.rewriter.target import Target


def assembled(source: str, arch: Architecture) -> tuple[bytes, dict[str, int]]:
    """The code and its labels, from the cache where possible, which spares importing the assembler."""

    def make() -> tuple[str, dict[str, int]]:
        from instrumenter.rewriter.emitting.templates import assemble

        template = assemble(source, Target("windows", arch))
        return template.code.hex(), dict(template.labels)

    code, labels = cache.remembered(repr(("assembly", source, arch)), make)
    return bytes.fromhex(code), labels


def far_jump(goal: int, arch: Architecture) -> bytes:
    """Through ax, which holds nothing at the start of a function."""
    return b"\x48\xb8"[arch is X86 :] + arch.word(goal) + b"\xff\xe0"


class Routines:
    """windows.s in a process, behind the page of its Windows structure."""

    def __init__(self, process: WindowsProcess) -> None:
        self._process = process
        code, labels = assembled(read_source(f"{process.arch.name}/windows.s"), process.arch)
        self.structure = process.allocate_code(2 * mmap.PAGESIZE)
        process.protect(self.structure, mmap.PAGESIZE, PAGE_READWRITE)
        process.write(self.structure + mmap.PAGESIZE, code)
        self.labels = {name: self.structure + mmap.PAGESIZE + offset for name, offset in labels.items()}

    def address(self, field: str) -> int:
        return self.structure + WINDOWS.offset(field)

    def get(self, field: str) -> int:
        return number(self._process.read(self.address(field), FIELD_BYTES))

    def set(self, field: str, *values: int) -> None:
        """Several values go on into the fields behind it."""
        data = b"".join((value % 2**64).to_bytes(FIELD_BYTES, "little") for value in values)
        self._process.write(self.address(field), data)
