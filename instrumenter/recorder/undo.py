"""What it takes to remove a module's probes. It is kept in the process, since the profiler may be killed."""

import io
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from instrumenter.rewriter.plan import Numbers, Plan


@dataclass(frozen=True)
class Undo:
    runs: Numbers  # the start and length of each stretch of patched bytes
    original: NDArray[np.uint8]
    moves: Numbers  # as in Plan
    detours: Numbers

    @classmethod
    def of(cls, plan: Plan, original: NDArray[np.uint8]) -> "Undo":
        firsts = np.flatnonzero(np.diff(plan.patch_addresses, prepend=-2) != 1)
        runs = np.column_stack([plan.patch_addresses[firsts], np.diff(firsts, append=len(original))])
        return cls(runs, original, plan.moves, plan.detours)

    @cached_property
    def addresses(self) -> Numbers:
        starts, lengths = self.runs.T
        shifts: Numbers = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
        return shifts + np.arange(len(self.original))

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        for field in fields(self):
            array = getattr(self, field.name)
            np.save(stream, array.astype(np.int32) if array.ndim == 2 else array, allow_pickle=False)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Undo":
        stream = io.BytesIO(data)
        runs, original, moves, detours = (np.load(stream, allow_pickle=False) for _ in fields(cls))
        return cls(runs.astype(np.int64), original, moves.astype(np.int64), detours.astype(np.int64))
