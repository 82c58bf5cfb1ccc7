"""Jumps are written long, since their goals are not yet known. This makes those short that can be, and leaves
just enough of the padding before each aligned place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers

_SHORT_BYTES, _REACH = 2, 127
_ROUNDS = 3  # each brings more goals within reach
_LONG_JUMP, _SHORT_JUMP = 0xE9, 0xEB
_LONG_TO_SHORT_BRANCH = 0x10
# By length.
_NOPS = [
    bytes.fromhex(each)
    for each in (
        "",
        "90",
        "66 90",
        "0f 1f 00",
        "0f 1f 40 00",
        "0f 1f 44 00 00",
        "66 0f 1f 44 00 00",
        "0f 1f 80 00 00 00 00",
        "0f 1f 84 00 00 00 00 00",
        "66 0f 1f 84 00 00 00 00 00",
    )
]


class Alignment(NamedTuple):
    """A place with `boundary - 1` bytes of padding before it."""

    offset: int
    boundary: int
    remainder: int  # that it is to have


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

    def plus(self, ends: Numbers, sizes: Numbers | Sequence[int]) -> "Cuts":
        ends, sizes = (
            np.concatenate((self.ends, ends)),
            np.concatenate((self.sizes, np.array(sizes, np.int64))),
        )
        order = np.argsort(ends)
        return Cuts(ends[order], sizes[order])


def _spare_padding(starts: Numbers, aligned: Sequence[Alignment]) -> list[int]:
    """`starts` are where the places lie with all of it."""
    sizes, taken = [], 0
    for start, (_, boundary, remainder) in zip(starts.tolist(), aligned, strict=True):
        sizes.append((start - taken - remainder) % boundary)
        taken += sizes[-1]
    return sizes


def _padding(size: int) -> bytes:
    """It may be run into."""
    longest = len(_NOPS) - 1
    if size > 2 * longest:
        return bytes([_SHORT_JUMP, size - _SHORT_BYTES]) + _NOPS[1] * (size - _SHORT_BYTES)
    return _NOPS[longest] * (size // longest) + _NOPS[size % longest]


def shorten(
    code: NDArray[np.uint8], starts: Numbers, goals: Numbers, aligned: Sequence[Alignment]
) -> tuple[bytearray, Cuts]:
    """Takes the code, in which it completes the jumps, with their offsets and those of their goals."""
    is_branch = code[starts] != _LONG_JUMP
    ends = starts + 5 + is_branch
    spare = ends - starts - _SHORT_BYTES
    places, boundaries, _ = np.array(aligned, np.int64).reshape(-1, 3).T

    def is_within_reach(cuts: Cuts) -> NDArray[np.bool_]:
        return np.asarray(np.abs(cuts.moved(goals) - cuts.moved(ends)) <= _REACH)

    # First as if there were no padding, since a loop that has kept its length needs none.
    is_short = np.zeros(len(starts), bool)
    for _ in range(_ROUNDS):
        is_short = is_within_reach(Cuts(ends, spare * is_short).plus(places, boundaries - 1))
    while True:
        cuts = Cuts(ends, spare * is_short)
        cuts = cuts.plus(places, unused := _spare_padding(cuts.moved(places), aligned))
        if not (is_too_far := is_short & ~is_within_reach(cuts)).any():
            break
        is_short &= ~is_too_far
    distances = cuts.moved(goals) - cuts.moved(ends)
    np.ndarray(len(code) - 3, "<i4", code, strides=(1,))[ends[~is_short] - 4] = distances[~is_short]
    short = starts[is_short]
    code[short] = np.where(is_branch[is_short], code[short + 1] - _LONG_TO_SHORT_BRANCH, _SHORT_JUMP)
    code[short + 1] = distances[is_short] & 0xFF
    shortened = bytearray(cuts.applied(code))
    for end, size in zip(cuts.moved(places).tolist(), (boundaries - 1 - unused).tolist(), strict=True):
        shortened[end - size : end] = _padding(size)
    return shortened, cuts
