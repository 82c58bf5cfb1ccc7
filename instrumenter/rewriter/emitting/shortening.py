"""Jumps are written long, since their goals are not yet known. This makes those short that can be."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers

CODE_ALIGNMENT = 16
_SHORT_BYTES, _REACH = 2, 127
_ROUNDS = 3  # each brings more goals within reach
_LONG_JUMP, _SHORT_JUMP = 0xE9, 0xEB
_LONG_TO_SHORT_BRANCH = 0x10


@dataclass(frozen=True)
class Cuts:
    """Stretches of the code that are taken out, in order."""

    ends: Numbers
    sizes: Numbers

    def moved(self, offsets: Numbers) -> Numbers:
        taken: Numbers = np.concatenate(([0], np.cumsum(self.sizes)))
        return offsets - taken[np.searchsorted(self.ends, offsets, "right")]

    def applied(self, code: NDArray[np.uint8]) -> NDArray[np.uint8]:
        depth = np.zeros(len(code) + 1, np.int8)
        cut = self.sizes > 0
        depth[(self.ends - self.sizes)[cut]] += 1
        depth[self.ends[cut]] -= 1
        return code.compress(np.cumsum(depth[:-1], dtype=np.int8) == 0)


def _aligning(cuts: Cuts, aligned: Numbers) -> Cuts:
    """Adds the cuts that leave each aligned place just enough of the padding before it."""
    starts = cuts.moved(aligned)
    sizes = np.diff(starts, prepend=0) % CODE_ALIGNMENT
    ends, sizes = np.concatenate((cuts.ends, aligned)), np.concatenate((cuts.sizes, sizes))
    order = np.argsort(ends)
    return Cuts(ends[order], sizes[order])


def shorten(
    code: NDArray[np.uint8], starts: Numbers, goals: Numbers, aligned: Numbers
) -> tuple[bytearray, Cuts]:
    """Takes the code, in which it completes the jumps, with their offsets and those of their goals.

    Each place that is to be aligned must have as much padding before it as that could need.
    """
    is_branch = code[starts] != _LONG_JUMP
    ends = starts + 5 + is_branch
    spare = ends - starts - _SHORT_BYTES
    is_short = np.zeros(len(starts), bool)
    for _ in range(_ROUNDS):
        cuts = Cuts(ends, spare * is_short)
        is_short = np.abs(cuts.moved(goals) - cuts.moved(ends)) <= _REACH
    cuts = _aligning(Cuts(ends, spare * is_short), aligned)
    distances = cuts.moved(goals) - cuts.moved(ends)
    np.ndarray(len(code) - 3, "<i4", code, strides=(1,))[ends[~is_short] - 4] = distances[~is_short]
    short = starts[is_short]
    code[short] = np.where(is_branch[is_short], code[short + 1] - _LONG_TO_SHORT_BRANCH, _SHORT_JUMP)
    code[short + 1] = distances[is_short] & 0xFF
    return bytearray(cuts.applied(code)), cuts
