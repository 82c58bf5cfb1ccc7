"""Fits jumps to the clone into the original body, between the calls that stay there."""

from dataclasses import dataclass, field

from instrumenter.rewriter.flow import Door, FlowGraph
from instrumenter.rewriter.instructions import CALLS, Instruction, Kind
from instrumenter.rewriter.target import Target, UnsafeCodeError
from instrumenter.symbols.model import Range

LONG_JUMP, SHORT_JUMP = 5, 2
_FREE = b"\x01"


@dataclass(frozen=True)
class Reentry:
    address: int
    prefix: bytes
    island: int | None  # where a short jump finds its long one


@dataclass(frozen=True)
class Placement:
    reentries: tuple[Reentry, ...]
    kept_calls: frozenset[int]  # the others had to make room, and are made from the clone
    dead: tuple[Range, ...]  # the original bytes that no longer run, but for the kept calls among them


@dataclass
class _Attempt:
    space: bytearray
    target: Target
    calls: dict[int, Instruction]
    undo: list[tuple[int, bytes]] = field(default_factory=list)

    def mark(self, start: int, end: int, free: bool) -> None:
        self.undo.append((start, bytes(self.space[start:end])))
        self.space[start:end] = bytes([free]) * (end - start)

    def roll_back(self) -> None:
        for start, earlier in reversed(self.undo):
            self.space[start : start + len(earlier)] = earlier

    def is_free(self, start: int, end: int) -> bool:
        return self.space.find(0, start, end) < 0

    def displace(self, call: Instruction) -> None:
        if self.target.shadow_stack and call.kind is not Kind.SYSTEM_CALL:
            raise UnsafeCodeError(
                "a call would have to move, which the process's hardware shadow stack forbids"
            )
        del self.calls[call.address]
        self.mark(call.address, call.end, free=True)

    def clear(self, start: int, end: int) -> bool:
        """Frees the bytes, moving calls if that is enough."""
        in_the_way = [self.calls[address] for address in range(start, end) if address in self.calls]
        covered = {address for call in in_the_way for address in range(call.address, call.end)}
        if not all(self.space[address] or address in covered for address in range(start, end)):
            return False
        for call in in_the_way:
            self.displace(call)
        return True

    def find_island(self, jump_end: int) -> int | None:
        found = self.space.find(_FREE * LONG_JUMP, max(jump_end - 128, 0), jump_end + 127 + LONG_JUMP)
        return found if found >= 0 else None

    def make_island(self, jump_end: int) -> int | None:
        for address in range(max(jump_end - 128, 0), jump_end + 128):
            if address in self.calls and self.clear(address, address + LONG_JUMP):
                return address
        return None


class Space:
    """The bytes of a module that are free for jumps. Functions lend their dead bodies to their neighbours."""

    def __init__(self, size: int, target: Target) -> None:
        self._free = bytearray(size + 256)
        self._target = target

    def place(self, graph: FlowGraph) -> Placement:
        calls = {
            block.last.address: block.last for block in graph.blocks.values() if block.last.kind in CALLS
        }
        attempt = _Attempt(self._free, self._target, calls)
        dead = (*(Range(block.start, block.last.end) for block in graph.blocks.values()), *graph.padding)
        try:
            for start, end in dead:
                attempt.mark(start, end, free=True)
            for call in calls.values():
                attempt.mark(call.address, call.end, free=False)
            reentries = self._fit(graph, attempt)
        except UnsafeCodeError:
            attempt.roll_back()
            raise
        return Placement(tuple(reentries), frozenset(calls), dead)

    def _fit(self, graph: FlowGraph, attempt: _Attempt) -> list[Reentry]:
        returns = {block.falls_to for block in graph.blocks.values() if block.last.kind in CALLS}
        prefixes = {address: b"" for address, door in graph.doors.items() if door is not Door.POSSIBLE}
        prefixes |= {address: self._target.return_site_prefix for address in returns if address is not None}
        # First the least that each needs, so that none takes another's room.
        for address in sorted(prefixes, reverse=True):
            end = address + len(prefixes[address]) + SHORT_JUMP
            if not attempt.clear(address, end):
                is_entry = graph.doors.get(address) is Door.ENTRY
                place = "its entry" if is_entry else "a place where a call or an exception returns"
                raise UnsafeCodeError(f"there is no room for a jump at {place}")
            attempt.mark(address, end, free=False)
        for address in graph.doors.keys() - prefixes.keys():
            if attempt.is_free(address, address + SHORT_JUMP):
                attempt.mark(address, address + SHORT_JUMP, free=False)
                prefixes[address] = b""
        reentries, short = [], []
        for address, prefix in sorted(prefixes.items()):
            start, end = address + len(prefix) + SHORT_JUMP, address + len(prefix) + LONG_JUMP
            if attempt.is_free(start, end):
                attempt.mark(start, end, free=False)
                reentries.append(Reentry(address, prefix, None))
            else:
                short.append((address, prefix, start, end))
        for address, prefix, start, end in short:
            island = attempt.find_island(start)
            if island is None and attempt.clear(start, end):
                attempt.mark(start, end, free=False)
            else:
                island = attempt.make_island(start) if island is None else island
                if island is None:
                    raise UnsafeCodeError("it is too short for a jump, with no spare bytes nearby")
                attempt.mark(island, island + LONG_JUMP, free=False)
            reentries.append(Reentry(address, prefix, island))
        return reentries
