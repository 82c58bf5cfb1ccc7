"""Translates between a module's original code and its clones, where both are in the same state."""

from bisect import bisect_right

from instrumenter.arrays import Numbers, as_sequence
from instrumenter.rewriter.plan import EITHER_WAY, MOVE, PATCH_JUMP, Move


class AddressMap:
    """Takes a plan's `moves` and `patch_jumps`, and the addresses of the module and its cache."""

    def __init__(self, moves: Numbers, patch_jumps: Numbers, module: int, cache: int) -> None:
        self._moves, self._move_offsets = moves, as_sequence(moves[:, MOVE.offset])
        self._jumps, self._jump_addresses = patch_jumps, as_sequence(patch_jumps[:, PATCH_JUMP.address])
        self._module, self._cache = module, cache

    def original(self, pc: int) -> int | None:
        """For an address in the cache. None inside a probe."""
        address, start, length = self.move_before(offset := pc - self._cache)
        return self._module + address + offset - start if offset < start + length else None

    def move_before(self, offset: int) -> Move:
        """The last that begins at this offset in the cache, or earlier. If there is none, an empty one."""
        index = bisect_right(self._move_offsets, offset) - 1
        return Move(*self._moves[index].tolist()) if index >= 0 else Move(0, min(offset, -1), 0)

    def clone(self, pc: int) -> int | None:
        distances = pc - self._module - self._moves[:, MOVE.address]
        copies = (self._moves[:, MOVE.offset] + distances)[
            (distances >= 0) & (distances < self._moves[:, MOVE.length])
        ]
        return self._cache + int(copies.min()) if len(copies) else None

    def reentry(self, pc: int) -> int | None:
        """For an address on one of the jumps from the original body to the clone: where that began."""
        found = self._served_by(pc)
        return None if found is None or found == EITHER_WAY else self._module + found

    def is_shared_jump(self, pc: int) -> bool:
        """Whether two re-entries go through the jump there, so that the address does not tell which."""
        return self._served_by(pc) == EITHER_WAY

    def _served_by(self, pc: int) -> int | None:
        """As `PatchJump.reentry`, if one of those jumps is there."""
        index = bisect_right(self._jump_addresses, address := pc - self._module) - 1
        is_jump = index >= 0 and self._jump_addresses[index] == address
        return int(self._jumps[index, PATCH_JUMP.reentry]) if is_jump else None
