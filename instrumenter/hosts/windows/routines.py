"""The assembly that Windows programs need besides the probes."""

import mmap
from typing import Literal

from instrumenter import cache
from instrumenter.agent.layout import FIELD_BYTES, WINDOWS
from instrumenter.agent.source import read_source
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.system import PAGE_READWRITE, number
from instrumenter.rewriter.target import Target


def assembled(source: str, word_size: Literal[4, 8]) -> tuple[bytes, dict[str, int]]:
    """The code and its labels, from the cache where possible, which spares importing the assembler."""

    def make() -> tuple[str, dict[str, int]]:
        from instrumenter.rewriter.emitting.templates import assemble

        template = assemble(source, Target("windows", word_size))
        return template.code.hex(), dict(template.labels)

    code, labels = cache.remembered(repr(("assembly", source, word_size)), make)
    return bytes.fromhex(code), labels


def far_jump(goal: int, word_size: int) -> bytes:
    """Through ax, which holds nothing at the start of a function."""
    return b"\x48\xb8"[word_size == 4 :] + goal.to_bytes(word_size, "little") + b"\xff\xe0"


class Routines:
    """windows.s in a process, behind the page of its Windows structure."""

    def __init__(self, process: WindowsProcess) -> None:
        self._process = process
        if process.word_size == 8:
            code, labels = assembled(read_source("x86_64/windows.s"), 8)
        else:
            code, labels = assembled(read_source("x86/windows.s"), 4)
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
