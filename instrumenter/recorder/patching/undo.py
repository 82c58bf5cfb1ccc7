"""A module's patches in one process, with what it takes to remove them.

The record is kept in that process, since the profiler may be killed.
"""

import io
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers
from instrumenter.rewriter.plan import CLONED, MOVE, PATCH_JUMP


@dataclass(frozen=True)
class Undo:
    addresses: Numbers  # of each patched byte, in order
    groups: Numbers
    original: NDArray[np.uint8]
    patched: NDArray[np.uint8]
    cloned: Numbers  # these three as in Plan
    moves: Numbers
    patch_jumps: Numbers

    def without(self, groups: Numbers) -> "Undo":
        if not len(groups):
            return self
        kept = ~np.isin(self.groups, groups)
        is_gone = np.isin(self.cloned[:, CLONED.group], groups)
        owners = np.searchsorted(self.cloned[:, CLONED.start], self.moves[:, MOVE.address], "right") - 1
        return Undo(
            self.addresses[kept],
            self.groups[kept],
            self.original[kept],
            self.patched[kept],
            self.cloned[~is_gone],
            self.moves[~is_gone[owners]],
            self.patch_jumps[~np.isin(self.patch_jumps[:, PATCH_JUMP.address], self.addresses[~kept])],
        )

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        for field in fields(self):
            array = getattr(self, field.name)
            np.save(stream, array.astype(np.int32) if array.dtype == np.int64 else array, allow_pickle=False)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Undo":
        stream = io.BytesIO(data)
        arrays = (np.load(stream, allow_pickle=False) for _ in fields(cls))
        return cls(*(array.astype(np.int64) if array.dtype == np.int32 else array for array in arrays))
