"""The rewriter's result: a code cache and patches, good for any load address."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers, positions
from instrumenter.symbols.model import SourceLine

EITHER_WAY = -1  # as `PatchJump.reentry`, for a jump that serves two re-entries


class Bases(NamedTuple):
    """What linking adds to each kind of field. Those that end in `_address` are words; the rest, 32 bits."""

    module_address: int
    cache_address: int
    process_address: int
    dispatch_address: int
    thread_slot: int
    slot: int
    module_distance: int  # from the cache


# The rows of a plan's tables. Addresses count from the module's start, and offsets from that of the code.


class Fixup(NamedTuple):
    """A field of the code that linking fills in."""

    base: int  # the position in Bases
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
    """A place in a counter or a jump of ours, where a sample stands for the program's next instruction."""

    offset: int
    address: int
    pushed: int  # bytes that we have on the stack there


class Hook(NamedTuple):
    function: int
    slot: int


class PlannedLine(NamedTuple):
    function: int
    file: int  # the position in Plan.files
    line: int


class HitTerm(NamedTuple):
    """A line's hits are the sum of its terms: each a counter times a factor."""

    line: int  # the position in Plan.lines
    slot: int  # that of a function stands for its calls
    factor: int


class TimeTerm(NamedTuple):
    """A timer whose time belongs to a line."""

    line: int
    slot: int
    is_own: int  # or else it is that of code which was inlined into the line


FIXUP, MOVE, CLONED, PATCH_JUMP = (
    positions(Fixup),
    positions(Move),
    positions(ClonedStretch),
    positions(PatchJump),
)
SAMPLE_SPOT, HOOK, PLANNED_LINE = positions(SampleSpot), positions(Hook), positions(PlannedLine)
HIT_TERM, TIME_TERM = positions(HitTerm), positions(TimeTerm)


@dataclass(frozen=True)
class Plan:
    """Functions are named by their position in the selection. Slots count from the module's first."""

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
    patch_jumps: Numbers  # of PatchJump
    sample_spots: Numbers  # of SampleSpot
    site_table: tuple[int, int]  # offset, count
    pointers: tuple[int, int]  # offset and count of words that are offsets in the code until it is linked
    slot_bytes: int
    hooks: Numbers  # of Hook
    lines: Numbers  # of PlannedLine
    hit_terms: Numbers  # of HitTerm
    time_terms: Numbers  # of TimeTerm
    files: tuple[str, ...]
    early: Numbers  # the functions that the loader may run before any probe is in place
    skipped: tuple[tuple[int, str], ...]
    labels: dict[str, int]

    @property
    def hooked_functions(self) -> list[int]:
        return list(self.hooks[:, HOOK.function].tolist())

    def source_line(self, position: int) -> SourceLine:
        row = PlannedLine(*self.lines[position].tolist())
        return SourceLine(self.files[row.file], row.line)

    def linked_code(self, bases: Bases) -> bytearray:
        code = bytearray(self.code)
        for kind, (name, base) in enumerate(zip(Bases._fields, bases, strict=True)):
            size = self.word_size if name.endswith("_address") else 4
            _add(code, self.fixups[self.fixups[:, FIXUP.base] == kind, FIXUP.offset], size, base)
        offset, count = self.pointers
        pointers = np.frombuffer(code, f"<u{self.word_size}", count, offset)
        pointers += pointers.dtype.type(bases.cache_address)
        return code

    def linked_patches(self, bases: Bases) -> NDArray[np.uint8]:
        patches = bytearray(self.patch_bytes)
        _add(patches, self.patch_distances, 4, -bases.module_distance)
        return np.frombuffer(patches, np.uint8)


def _add(data: bytearray, offsets: Numbers, size: int, amount: int) -> None:
    if len(offsets):
        fields = np.ndarray(len(data) - size + 1, f"<u{size}", data, strides=(1,))
        fields[offsets] += fields.dtype.type(amount % 2 ** (8 * size))
