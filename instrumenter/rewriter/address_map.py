"""Translates between a module's original code and its clones, where both are in the same state."""

from bisect import bisect_right
from functools import cached_property

from instrumenter.arrays import Numbers
from instrumenter.rewriter.plan import EITHER_WAY, MOVE


class AddressMap:
    """Takes a plan's `moves` and `patch_jumps`, and the addresses of the module and its cache."""

    def __init__(self, moves: Numbers, patch_jumps: Numbers, module: int, cache: int) -> None:
        self._moves, self._patch_jumps = moves, patch_jumps
        self._module, self._cache = module, cache

    @cached_property
    def _by_clone(self) -> tuple[list[int], list[int], list[int]]:
        columns = self._moves.T
        return columns[MOVE.offset].tolist(), columns[MOVE.address].tolist(), columns[MOVE.length].tolist()

    @cached_property
    def _reentries(self) -> dict[int, int]:
        return dict(self._patch_jumps.tolist())

    def original(self, pc: int) -> int | None:
        """For an address in the cache. None inside a probe."""
        found = _look_up(*self._by_clone, pc - self._cache)
        return None if found is None else self._module + found

    def clone(self, pc: int) -> int | None:
        distances = pc - self._module - self._moves[:, MOVE.address]
        copies = (self._moves[:, MOVE.offset] + distances)[
            (distances >= 0) & (distances < self._moves[:, MOVE.length])
        ]
        return self._cache + int(copies.min()) if len(copies) else None

    def reentry(self, pc: int) -> int | None:
        """For an address on one of the jumps from the original body to the clone: where that began."""
        found = self._reentries.get(pc - self._module, EITHER_WAY)
        return None if found == EITHER_WAY else self._module + found

    def is_shared_jump(self, pc: int) -> bool:
        """Whether two re-entries go through the jump there, so that the address does not tell which."""
        return self._reentries.get(pc - self._module) == EITHER_WAY


def _look_up(starts: list[int], counterparts: list[int], sizes: list[int], offset: int) -> int | None:
    index = bisect_right(starts, offset) - 1
    if index < 0 or offset >= starts[index] + sizes[index]:
        return None
    return counterparts[index] + offset - starts[index]
