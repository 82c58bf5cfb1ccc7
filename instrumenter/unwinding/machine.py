"""The two processors. Registers go by their DWARF numbers, on Windows too."""

from dataclasses import dataclass

# None stands for a value that is not known.
Registers = list[int | None]


@dataclass(frozen=True)
class Machine:
    word_size: int
    names: tuple[str, ...]  # by DWARF number
    sp: int
    fp: int
    pc: int

    def registers(self, **values: int) -> Registers:
        return [values.get(name) for name in self.names]


X86_64 = Machine(
    word_size=8,
    names=("ax", "dx", "cx", "bx", "si", "di", "bp", "sp", *(f"r{n}" for n in range(8, 16)), "ip"),
    sp=7,
    fp=6,
    pc=16,
)
I386 = Machine(word_size=4, names=("ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "ip"), sp=4, fp=5, pc=8)
MACHINES = {8: X86_64, 4: I386}
