"""What every kind of unwind table is compiled to: one rule for each address.

The CFA (canonical frame address) is the caller's stack pointer, just above the return address.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from instrumenter.architecture import Registers
from instrumenter.symbols.model import Range
from instrumenter.unwinding.memory import StackMemory

# A value from the frame's registers, its CFA and the stack.
Formula = Callable[[Registers, int, StackMemory], int]


class UnknownRegisterError(Exception):
    """The unwind needs a register that was not captured."""


class BadTableError(Exception):
    """An unwind table is damaged, or uses something that no compiler emits."""


class PlainRule(NamedTuple):
    """Nearly every frame: the CFA is the stack or frame pointer plus a constant."""

    from_fp: bool
    offset: int
    fp_offset: int  # where the caller's frame pointer is saved, from the CFA; 0 when it is not
    saved: tuple[tuple[int, int], ...] = ()  # the same for other registers


@dataclass(frozen=True)
class ComputedRule:
    """Any other frame: PLT entries, realigned stacks, signal frames."""

    cfa: Formula
    addresses: tuple[tuple[int, Formula], ...]  # where the caller's registers are saved
    values: tuple[tuple[int, Formula], ...] = ()  # what the caller's registers hold
    interrupts: bool = False  # the next frame was interrupted, and did not make a call


@dataclass(frozen=True)
class Outermost:
    """The frame that a thread begins with."""


Rule = PlainRule | ComputedRule | Outermost


class UnwindTable(ABC):
    """One module's table. Addresses are offsets from its load base. A damaged entry counts as none."""

    @abstractmethod
    def rule(self, address: int, interrupted: bool) -> Rule | None:
        """The rule at an instruction about to run (`interrupted`), or else at the last byte of a call."""

    @abstractmethod
    def entry(self, address: int) -> Range | None:
        """The code that shares the address's table entry: usually one function."""


def known(value: int | None) -> int:
    if value is None:
        raise UnknownRegisterError
    return value


def register_plus(register: int, offset: int) -> Formula:
    return lambda registers, cfa, memory: known(registers[register]) + offset


def cfa_plus(offset: int) -> Formula:
    return lambda registers, cfa, memory: cfa + offset
