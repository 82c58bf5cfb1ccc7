"""Finds the calls, jumps and pointers into chosen code from all over the module, without decoding it all."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.architecture import X86_64
from instrumenter.arrays import places_where
from instrumenter.rewriter.analysis.instructions import Kind, decode
from instrumenter.symbols.model import Function, Image, Module

_SHORT_REACH = 130
# A false side entry does no harm, except where it takes the room of the entry's jump.
_ENTRY_JUMP_BYTES = 5
_STEPPING_BYTES = 64
_BYTES_AT_A_TIME = 1 << 17  # so that the work stays within the processor's cache


def _branches_in(data: bytes, start: int, module_size: int) -> NDArray[np.int64]:
    """As BranchIndex has them. The data begins one byte before `start`."""
    code = np.frombuffer(data, np.uint8)[:-4]
    places = np.flatnonzero((code[1:] & 0xFE == 0xE8) | (code[:-1] == 0x0F) & (code[1:] & 0xF0 == 0x80))
    targets = places + start + 5 + np.ndarray(len(data) - 3, "<i4", data, strides=(1,))[places + 2]
    within = (targets >= 0) & (targets < module_size)
    return np.asarray((targets << 32 | places + start << 1 | (code[places + 1] == 0xE8))[within])


def _is_relative_lea(code: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray((code[:-2] & 0xFB == 0x48) & (code[1:-1] == 0x8D) & (code[2:] & 0xC7 == 5))


@dataclass(frozen=True)
class BranchIndex:
    """Every five bytes that read as a long call or jump, by target. Some are really parts of other things."""

    module: Module
    # In order. Each has the target in its high half, and below that the source, and a bit for a call.
    branches: NDArray[np.int64]

    @classmethod
    def scan(cls, module: Module) -> "BranchIndex":
        found = [np.zeros(0, np.int64)]
        for start, end in module.image.code_ranges:
            for first in range(start, end, _BYTES_AT_A_TIME):
                before = module.image.read(first - 1, 1) if first > start else b"\0"
                data = before + module.image.read(first, min(_BYTES_AT_A_TIME + 4, end - first))
                if len(data) > 5:
                    found.append(_branches_in(data, first, module.image.size))
        branches = np.concatenate(found)
        branches.sort()
        return cls(module, branches)

    def _into(self, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
        """Each with its source, its target, and whether it is a call."""
        branches = self.branches.data  # numpy is slow with single numbers
        low = bisect_left(branches, start << 32)
        for branch in branches[low : bisect_left(branches, end << 32, low)]:
            yield (branch & 0xFFFFFFFF) >> 1, branch >> 32, branch & 1 == 1

    def callers(self, addresses: Sequence[int]) -> NDArray[np.int64]:
        sources = (
            source for at in set(addresses) for source, _, is_call in self._into(at, at + 1) if is_call
        )
        return np.sort(np.fromiter(sources, np.int64))

    def thunks(self, address: int) -> list[int]:
        """The jumps, outside any function, through which an incremental link leads to the address."""
        module = self.module
        if module.image.system != "windows":
            return []
        jumps = (source for source, _, is_call in self._into(address, address + 1) if not is_call)
        return [at for at in jumps if module.image.read(at, 1) == b"\xe9" and not module.function_at(at)]

    def side_entries(self, function: Function) -> set[int]:
        found: set[int] = set()
        for piece in function.pieces:
            for source, target, _ in self._into(piece.start + (piece.kind != "cold"), piece.end):
                is_outside = not any(start <= source < end for start, end, _ in function.pieces)
                if is_outside and (
                    target >= piece.start + _ENTRY_JUMP_BYTES or self._may_be_branch(source, target)
                ):
                    found.add(target)
        return found if function.compiled else found | self._short_side_entries(function)

    def _may_be_branch(self, source: int, target: int) -> bool:
        """Wherever decoding starts, it finds the true instruction boundaries within a few instructions."""
        image = self.module.image
        starts = range(max(source - _STEPPING_BYTES, 0), source - _STEPPING_BYTES // 2)
        decodings = (decode(image.read(at, source + 5 - at), at, image.arch) for at in starts)
        return any(each.end == source + 5 and each.target == target for each in chain(*decodings))

    def _short_side_entries(self, function: Function) -> set[int]:
        """Hand-written neighbours share their tails."""
        image, found = self.module.image, set()
        for piece in function.pieces:
            for start, step in ((piece.start - 1, -1), (piece.end, 1)):
                address = start
                while abs(address - start) < _SHORT_REACH:
                    neighbour = self.module.function_at(address) if 0 <= address < image.size else None
                    for first, end, _ in neighbour.pieces if neighbour and neighbour != function else ():
                        if first <= address < end:
                            address = first if step < 0 else end - 1
                            for jump in decode(image.read(first, end - first), first, image.arch):
                                if (
                                    jump.kind in (Kind.JUMP, Kind.BRANCH)
                                    and piece.start < jump.target < piece.end
                                ):
                                    found.add(jump.target)
                    address += step
        return found


@dataclass(frozen=True)
class PointerIndex:
    """What the module's data points to, and every seven bytes that read as a `lea` relative to rip."""

    targets: NDArray[np.int64]

    @classmethod
    def scan(cls, image: Image) -> "PointerIndex":
        found = [np.array(image.pointers_into_code(), np.uint64).astype(np.int64)]
        for start, end in image.code_ranges if image.arch is X86_64 else ():
            data = image.view(start, end - start)
            places = places_where(_is_relative_lea, np.frombuffer(data, np.uint8)[:-4], 3)
            if len(places):
                found.append(
                    places + start + 7 + np.ndarray(len(data) - 3, "<i4", data, strides=(1,))[places + 3]
                )
        return cls(np.sort(np.concatenate(found)))

    def into(self, function: Function) -> set[int]:
        found, targets = set[int](), self.targets.data
        for start, end, _ in function.pieces:
            found.update(targets[bisect_left(targets, start + 1) : bisect_left(targets, end)])
        return found


class References(NamedTuple):
    branches: BranchIndex
    pointers: PointerIndex

    @classmethod
    def scan(cls, module: Module) -> "References":
        return cls(BranchIndex.scan(module), PointerIndex.scan(module.image))
