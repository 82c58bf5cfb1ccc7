"""Finds the calls, jumps and pointers into chosen code from all over the module, without decoding it all."""

from bisect import bisect_left
from collections.abc import Sequence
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


def _is_long_branch(code: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each byte but the first, as an opcode."""
    return np.asarray((code[1:] & 0xFE == 0xE8) | (code[:-1] == 0x0F) & (code[1:] & 0xF0 == 0x80))


def _is_relative_lea(code: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray((code[:-2] & 0xFB == 0x48) & (code[1:-1] == 0x8D) & (code[2:] & 0xC7 == 5))


@dataclass(frozen=True)
class BranchIndex:
    """Every five bytes that read as a long call or jump, by target. Some are really parts of other things."""

    module: Module
    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    is_call: NDArray[np.bool_]

    @classmethod
    def scan(cls, module: Module) -> "BranchIndex":
        keys = [np.zeros(0, np.int64)]
        for start, end in module.image.code_ranges:
            data = module.image.view(start, end - start)
            if len(data) < 6:
                continue
            code = np.frombuffer(data, np.uint8)[:-4]
            places = places_where(_is_long_branch, code, 2) + 1
            places = np.append(0, places) if data[0] & 0xFE == 0xE8 else places
            targets = places + start + 5 + np.ndarray(len(data) - 3, "<i4", data, strides=(1,))[places + 1]
            within = (targets >= 0) & (targets < module.image.size)
            keys.append((targets << 32 | places + start << 1 | (code[places] == 0xE8))[within])
        found = np.sort(np.concatenate(keys))
        return cls(module, (found & 0xFFFFFFFF) >> 1, found >> 32, found & 1 == 1)

    def callers(self, addresses: Sequence[int]) -> NDArray[np.int64]:
        return np.sort(self.sources[self.is_call & np.isin(self.targets, addresses)])

    def thunks(self, address: int) -> list[int]:
        """The jumps, outside any function, through which an incremental link leads to the address."""
        module = self.module
        if module.image.system != "windows":
            return []
        low, high = np.searchsorted(self.targets, (address, address + 1))
        jumps = self.sources[low:high][~self.is_call[low:high]].tolist()
        return [at for at in jumps if module.image.read(at, 1) == b"\xe9" and not module.function_at(at)]

    def side_entries(self, function: Function) -> set[int]:
        found: set[int] = set()
        sources, targets = self.sources.data, self.targets.data  # numpy is slow with single numbers
        for piece in function.pieces:
            low = bisect_left(targets, piece.start + (piece.kind != "cold"))
            for index in range(low, bisect_left(targets, piece.end, low)):
                source, target = sources[index], targets[index]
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
