"""The rewriter's result: a code cache and patches, good for any load address."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.symbols.model import SourceLine

Numbers = NDArray[np.int64]
EITHER_WAY = -1  # in `detours`, for a jump that serves two re-entries


class Bases(NamedTuple):
    """What linking adds to each kind of field. Those that end in `_address` are words; the rest, 32 bits."""

    module_address: int
    cache_address: int
    process_address: int
    dispatch_address: int
    thread_slot: int
    slot: int
    module_distance: int  # from the cache


class ClonedColumns(NamedTuple):
    start: int
    end: int
    group: int
    function: int  # -1 for a witness
    is_entry: int  # the bytes of an entry's jump are a stretch of their own


CLONED = ClonedColumns(*range(len(ClonedColumns._fields)))


@dataclass(frozen=True)
class Plan:
    """Functions are named by their position in the selection. Slots count from the module's first."""

    word_size: int
    code: NDArray[np.uint8]  # begins with a Module structure
    fixups: Numbers  # the position in Bases, the offset in the code
    patch_addresses: Numbers
    patch_bytes: NDArray[np.uint8]
    # A group of patches works only as a whole: those of a function, and of any that borrows its bytes.
    patch_groups: Numbers
    patch_distances: Numbers  # where in patch_bytes a 32-bit field points into the cache
    moves: Numbers  # original address, offset in the code, length; by offset
    cloned: Numbers  # the stretches of original code, in order; CLONED names the columns
    kept_calls: Numbers  # the calls that are still made from the original body, in order
    detours: Numbers  # each instruction that was put in the original body, and the re-entry that it serves
    # Places in counters whose samples are the program's: offset in the code, original address, bytes pushed.
    thresholds: Numbers
    site_table: tuple[int, int]  # offset, count
    pointers: tuple[int, int]  # offset and count of words that are offsets in the code until it is linked
    slot_bytes: int
    hooks: Numbers  # function, slot
    lines: Numbers  # function, position in files, line
    hit_terms: Numbers  # position in lines, counter slot, factor; a function's slot stands for its calls
    time_terms: Numbers  # position in lines, line slot, 1 if the line's own time or 0 if inlined into it
    files: tuple[str, ...]
    early: Numbers  # the functions that the loader may run before any probe is in place
    skipped: tuple[tuple[int, str], ...]
    labels: dict[str, int]

    def source_line(self, position: int) -> SourceLine:
        return SourceLine(self.files[self.lines[position, 1]], int(self.lines[position, 2]))

    def linked_code(self, bases: Bases) -> bytearray:
        code = bytearray(self.code)
        for kind, (name, base) in enumerate(zip(Bases._fields, bases, strict=True)):
            size = self.word_size if name.endswith("_address") else 4
            _add(code, self.fixups[self.fixups[:, 0] == kind, 1], size, base)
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


def spread(starts: Numbers, sizes: Numbers) -> Numbers:
    """Every number of each stretch, one stretch after the other."""
    shifts: Numbers = np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    return shifts + np.arange(len(shifts))


def table(rows: object, columns: int) -> Numbers:
    return np.array(rows, np.int64).reshape(-1, columns)
