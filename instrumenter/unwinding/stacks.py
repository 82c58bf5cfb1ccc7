"""The result of an unwind."""

from enum import Enum
from typing import NamedTuple


class StackEnd(Enum):
    COMPLETE = "complete"
    NO_RULE = "code without unwind information"
    NO_MEMORY = "stack memory out of reach"
    NO_REGISTER = "a register that was not captured"
    TOO_DEEP = "too many frames"


class Frame(NamedTuple):
    pc: int  # where the frame goes on: a return address, unless `interrupted`
    interrupted: bool  # the innermost frame, or one that a signal or exception broke into
    # The address of the word that holds the next frame's pc. For the trampoline of a signal that is the
    # saved pc in the signal's context. None in the last frame, or while the pc is held in a register.
    return_slot: int | None


class Stack(NamedTuple):
    """Innermost frame first."""

    # An address within each frame's current instruction: its pc if interrupted, else the call's last byte.
    sites: tuple[int, ...]
    slots: tuple[int, ...]  # one fewer than the sites; 0 for none
    interrupted: tuple[int, ...]  # indexes of sites
    ending: StackEnd
    in_probe: bool = False  # the innermost frame is in our code, on its way to that site

    @property
    def cut(self) -> bool:
        return self.ending is not StackEnd.COMPLETE

    def frames(self) -> list[Frame]:
        return [
            Frame(site + (index not in self.interrupted), index in self.interrupted, slot or None)
            for index, (site, slot) in enumerate(zip(self.sites, (*self.slots, 0), strict=True))
        ]
