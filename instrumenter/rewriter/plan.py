"""The rewriter's result: a code cache and patches, good for any load address."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers, positions

EITHER_WAY = -1  # as `PatchJump.reentry`, for a jump that serves two re-entries
THROUGH_POINTER = -1  # as `LibrarySite.target`, where that is known only as the call is made

# `SampleSpot.kind`. A sample lands just behind the instruction that took the time. So one at the very start
# of a probe is the program's, and one at the program's instruction after it may be the probe's.
PROBE_START, WITHIN_PROBE, BEHIND_PROBE = range(3)
FREE_PROBE = 3  # all its samples count as the program's


class Bases(NamedTuple):
    """What linking adds to each kind of field. Those that end in `_address` are words; the rest, 32 bits."""

    module_address: int
    cache_address: int
    process_address: int
    dispatch_address: int
    thread_slot: int
    slot: int
    module_distance: int  # from the cache

    @property
    def addends(self) -> dict[str, int]:
        """With that of the first four bytes of a jump from the module to the cache."""
        return self._asdict() | {"jump_start": -self.module_distance << 8}


FIXUP_KINDS = (*Bases._fields, "jump_start")


# The rows of a plan's tables. Addresses count from the module's start, and offsets from that of the code.


class Fixup(NamedTuple):
    """A field of the code that linking fills in."""

    base: int  # the position in FIXUP_KINDS
    offset: int


class Move(NamedTuple):
    """Instructions that were copied to the clone."""

    address: int
    offset: int
    length: int


class ClonedStretch(NamedTuple):
    """Original code that has a clone."""

    start: int
    end: int
    group: int
    function: int  # -1 for a watched caller
    is_entry: int  # the bytes of an entry's jump are a stretch of their own


class PatchJump(NamedTuple):
    """An instruction that was put in the original body, on the way to the clone."""

    address: int
    reentry: int  # the address of the re-entry that it serves


class SampleSpot(NamedTuple):
    """What a sample in our code stands for, from this offset up to the next spot or move."""

    offset: int
    address: int  # the program's next instruction; 0 where the stack cannot be followed
    pushed: int  # bytes that we have on the stack there
    kind: int


class TailJump(NamedTuple):
    """A jump that may leave a hooked function."""

    end: int
    function: int


class TimerStart(NamedTuple):
    """The code from this address to the next one's belongs to a line's timer."""

    address: int
    slot: int


class Hook(NamedTuple):
    function: int
    slot: int
    fingerprint: int


class SiteCounter(NamedTuple):
    """Counts the calls of a direct entry from one place."""

    site: int  # the end of the call or jump
    callee: int  # its address
    slot: int


class LibrarySite(NamedTuple):
    """A call or jump of measured code that may lead to code that is not hooked."""

    end: int
    target: int  # or THROUGH_POINTER
    slot: int  # a counter; for a call through a pointer, a FunctionSlots whose table counts by target


class Scope(NamedTuple):
    """The copies of a measured function that one line has inlined. Scope 0 is all other code."""

    parent: int
    host: int
    function: int
    file: int  # that line's, as in PlannedLine; -1 if it is not known
    line: int


class ScopeStart(NamedTuple):
    """The code from this address to the next one's belongs to a scope."""

    address: int
    scope: int


class PlannedLine(NamedTuple):
    function: int
    file: int  # the position in Plan.files
    line: int


class HitTerm(NamedTuple):
    """A counter times a factor. Such terms add up to a line's hits or instructions, or a scope's runs or
    doubts."""

    row: int  # the position in Plan.lines or Plan.scopes
    slot: int  # that of a function stands for its calls
    factor: int
    host: int
    is_inside: int  # of code in a copy that --inside names, which counts also while collection is off


class TimeTerm(NamedTuple):
    """A timer whose time belongs to a line."""

    line: int
    slot: int
    is_own: int  # or else it is that of code which was inlined into the line
    host: int


FIXUP, MOVE, CLONED, PATCH_JUMP = (
    positions(Fixup),
    positions(Move),
    positions(ClonedStretch),
    positions(PatchJump),
)
SAMPLE_SPOT, HOOK, PLANNED_LINE = positions(SampleSpot), positions(Hook), positions(PlannedLine)
HIT_TERM, TIME_TERM = positions(HitTerm), positions(TimeTerm)
LIBRARY_SITE, SCOPE, SCOPE_START = positions(LibrarySite), positions(Scope), positions(ScopeStart)
TAIL_JUMP, TIMER_START, SITE_COUNTER = positions(TailJump), positions(TimerStart), positions(SiteCounter)


@dataclass(frozen=True)
class Plan:
    """Functions are named by their position among the selection's sources. Slots count from the module's
    first."""

    word_size: int
    code: NDArray[np.uint8]  # begins with a Module structure
    fixups: Numbers  # of Fixup
    patch_addresses: Numbers
    patch_bytes: NDArray[np.uint8]
    # A group of patches works only as a whole: those of a function, and of any that borrows its bytes.
    patch_groups: Numbers
    patch_distances: Numbers  # where in patch_bytes a 32-bit field points into the cache
    moves: Numbers  # of Move, by offset
    cloned: Numbers  # of ClonedStretch, in order
    kept_calls: Numbers  # the calls that are still made from the original body, in order
    patch_jumps: Numbers  # of PatchJump, in order
    sample_spots: Numbers  # of SampleSpot
    tail_jumps: Numbers  # of TailJump
    timer_starts: Numbers  # of TimerStart, in order
    routines_offset: int  # the clones end there
    return_sites: Numbers  # as a Module's `sites` in layout.h, in order
    # The offset and count of each run of words that are offsets in the code until it is linked.
    pointers: Numbers
    slot_bytes: int
    hooks: Numbers  # of Hook
    site_counters: Numbers  # of SiteCounter
    lines: Numbers  # of PlannedLine
    hit_terms: Numbers  # of HitTerm
    instruction_terms: Numbers  # of HitTerm
    time_terms: Numbers  # of TimeTerm
    scopes: Numbers  # of Scope; each comes after its parent
    scope_starts: Numbers  # of ScopeStart, in order
    run_terms: Numbers  # of HitTerm
    doubt_terms: Numbers  # of HitTerm
    counters: Numbers  # a HitTerm for each of their counters, whose factor is its block's instructions
    counter_laps: Numbers  # the passes that each of those adds at a time
    partly_counted: Numbers  # the functions that have copies in a host which could not be rewritten
    library_sites: Numbers  # of LibrarySite
    part_calls: Numbers  # the ends of the calls by which a function goes on in a split-off part of its own
    inside_slots: Numbers  # of the frames for calls from the inlined copies that --inside names
    files: tuple[str, ...]
    early: Numbers  # the functions that the loader may run before any probe is in place
    skipped: tuple[tuple[int, str], ...]
    labels: dict[str, int]

    @property
    def hooked_functions(self) -> list[int]:
        return list(self.hooks[:, HOOK.function].tolist())

    def linked_code(self, bases: Bases) -> bytearray:
        code = bytearray(self.code)
        for kind, (name, base) in enumerate(bases.addends.items()):
            size = self.word_size if name.endswith("_address") else 4
            add_to_fields(code, self.fixups[self.fixups[:, FIXUP.base] == kind, FIXUP.offset], size, base)
        for offset, count in self.pointers.tolist():
            pointers = np.frombuffer(code, f"<u{self.word_size}", count, offset)
            pointers += pointers.dtype.type(bases.cache_address)
        return code

    def linked_patches(self, bases: Bases) -> NDArray[np.uint8]:
        patches = bytearray(self.patch_bytes)
        add_to_fields(patches, self.patch_distances, 4, -bases.module_distance)
        return np.frombuffer(patches, np.uint8)


def add_to_fields(data: bytearray, offsets: Numbers, size: int, amounts: int | Numbers) -> None:
    if len(offsets):
        fields = np.ndarray(len(data) - size + 1, f"<u{size}", data, strides=(1,))
        fields[offsets] += np.asarray(amounts % 2**64 if isinstance(amounts, int) else amounts).astype(
            fields.dtype
        )
