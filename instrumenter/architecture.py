"""The processors whose programs can be profiled.

Facts that several packages need are fields here. A fact that only one file needs, such as a system call's
number, stays in that file, in a table keyed by architecture or behind `arch is X86_64`. So a search for
X86_64 lists what a port must supply, beside a folder of assembly in agent/.
"""

from dataclasses import dataclass
from typing import Literal

# A thread's registers, by their DWARF numbers, on Windows too. None stands for a value that is not known.
Registers = list[int | None]


@dataclass(frozen=True, eq=False, repr=False)
class Architecture:
    """There is one of each, so they compare by identity."""

    name: str  # also that of its folder in agent/
    word_size: int  # in bytes
    word_format: Literal["Q", "I"]  # for `struct`
    register_names: tuple[str, ...]  # as assembly spells them, by their numbers in machine code
    dwarf_registers: tuple[str, ...]  # by their DWARF numbers, named alike on both architectures
    sp: int  # these three are DWARF numbers
    fp: int
    pc: int

    def __repr__(self) -> str:
        return self.name

    @property
    def word_mask(self) -> int:
        return (1 << 8 * self.word_size) - 1

    def word(self, value: int) -> bytes:
        return value.to_bytes(self.word_size, "little")

    def registers(self, **values: int) -> Registers:
        return [values.get(name) for name in self.dwarf_registers]


_NUMBERED = tuple(f"r{number}" for number in range(8, 16))

X86_64 = Architecture(
    name="x86_64",
    word_size=8,
    word_format="Q",
    register_names=("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *_NUMBERED),
    dwarf_registers=("ax", "dx", "cx", "bx", "si", "di", "bp", "sp", *_NUMBERED, "ip"),
    sp=7,
    fp=6,
    pc=16,
)
X86 = Architecture(
    name="x86",
    word_size=4,
    word_format="I",
    register_names=("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"),
    dwarf_registers=("ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "ip"),
    sp=4,
    fp=5,
    pc=8,
)
ARCHITECTURES = X86_64, X86
