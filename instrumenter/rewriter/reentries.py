"""Fits jumps to the clone into the original body, between the calls that stay there."""

from dataclasses import dataclass, field

from instrumenter.rewriter.flow import Block, Door, FlowGraph
from instrumenter.rewriter.instructions import CALLS, Instruction, Kind
from instrumenter.rewriter.target import Target, UnsafeCodeError
from instrumenter.symbols.model import Range

LONG_JUMP, SHORT_JUMP = 5, 2
NOP = b"\x90"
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
    faults: set[int]  # where no jump may begin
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

    def find_island(self, reach: Range) -> int | None:
        found = reach.start - 1
        while (found := self.space.find(_FREE * LONG_JUMP, found + 1, reach.end - 1 + LONG_JUMP)) >= 0:
            if found not in self.faults:
                return found
        return None

    def make_island(self, reach: Range) -> int | None:
        for address in range(*reach):
            if address in self.calls and self.clear(address, address + LONG_JUMP):
                return address
        return None

    def prefix(self, address: int, is_return_site: bool) -> bytes:
        """The nops that keep a re-entry's jump off the addresses at which an unwinder reads the code."""
        length = int(is_return_site and self.target.unwinder_reads_code)
        while address + length in self.faults:
            length += 1
        return NOP * length


def _dead_part(graph: FlowGraph, block: Block) -> Range:
    last = block.last
    return Range(block.start, last.address if last.address in graph.kept_returns else last.end)


class Space:
    """The bytes of a module that are free for jumps. Functions lend their dead bodies to their neighbours."""

    def __init__(self, size: int, target: Target) -> None:
        self._free = bytearray(size + 256)
        self._lent = bytearray(size + 256)  # padding between two functions is given out once
        self._target = target
        self._faults: set[int] = set()

    def place(self, graph: FlowGraph) -> Placement:
        calls = {
            block.last.address: block.last for block in graph.blocks.values() if block.last.kind in CALLS
        }
        attempt = _Attempt(self._free, self._target, calls, self._faults)
        padding = [gap for gap in graph.padding if self._lent.find(1, *gap) < 0]
        dead = (*(_dead_part(graph, block) for block in graph.blocks.values()), *padding)
        try:
            for start, end in dead:
                attempt.mark(start, end, free=True)
            for call in calls.values():
                attempt.mark(call.address, call.end, free=False)
            if self._target.unwinder_reads_code:
                self._keep_clear_for_unwinder(graph, attempt)
            reentries = self._fit(graph, attempt)
        except UnsafeCodeError:
            attempt.roll_back()
            raise
        for start, end in padding:
            self._lent[start:end] = b"\x01" * (end - start)
        return Placement(tuple(reentries), frozenset(calls), dead)

    def _keep_clear_for_unwinder(self, graph: FlowGraph, attempt: _Attempt) -> None:
        self._faults.update(
            each.address for each in graph.instructions() if each.may_fault and each.kind not in CALLS
        )
        for block in graph.blocks.values():
            end = block.last.end
            # Exceptions pass also through a call that never returns.
            if block.last.kind in CALLS and block.falls_to != end and end not in graph.doors:
                attempt.mark(end, end + 1, free=False)

    def _fit(self, graph: FlowGraph, attempt: _Attempt) -> list[Reentry]:
        # At an entry, a jump that is taken for an epilogue gives the right caller.
        prefixes = {
            address: b"" if door in (Door.ENTRY, Door.FUNCLET) else attempt.prefix(address, False)
            for address, door in graph.doors.items()
            if door is not Door.POSSIBLE
        }
        for block in graph.blocks.values():
            if block.last.kind in CALLS and block.falls_to is not None:
                prefixes[block.falls_to] = attempt.prefix(block.falls_to, block.falls_to == block.last.end)
        inward = set()  # too cramped for their nops; a short jump that stays in the function is no epilogue
        # First the least that each needs, so that none takes another's room.
        for address in sorted(prefixes, reverse=True):
            end = address + len(prefixes[address]) + SHORT_JUMP
            if prefixes[address] and not attempt.clear(address, end):
                prefixes[address], end = b"", address + SHORT_JUMP
                inward.add(address)
            if not attempt.clear(address, end):
                is_entry = graph.doors.get(address) is Door.ENTRY
                place = "its entry" if is_entry else "a place where a call or an exception returns"
                raise UnsafeCodeError(f"there is no room for a jump at {place}")
            attempt.mark(address, end, free=False)
        for address in graph.doors.keys() - prefixes.keys():
            prefix = attempt.prefix(address, False)
            if attempt.is_free(address, end := address + len(prefix) + SHORT_JUMP):
                attempt.mark(address, end, free=False)
                prefixes[address] = prefix
        reentries, short = [], []
        for address, prefix in sorted(prefixes.items()):
            start, end = address + len(prefix) + SHORT_JUMP, address + len(prefix) + LONG_JUMP
            if address not in inward and attempt.is_free(start, end):
                attempt.mark(start, end, free=False)
                reentries.append(Reentry(address, prefix, None))
            else:
                short.append((address, prefix, start, end))
        for address, prefix, start, end in short:
            reach = Range(max(start - 128, 0), start + 128)
            for piece in graph.function.pieces if address in inward else ():
                if piece.start <= address < piece.end:
                    reach = Range(max(reach.start, piece.start), min(reach.end, piece.end))
            island = attempt.find_island(reach)
            if island is None and address not in inward and attempt.clear(start, end):
                attempt.mark(start, end, free=False)
            else:
                island = attempt.make_island(reach) if island is None else island
                if island is None:
                    raise UnsafeCodeError("it is too short for a jump, with no spare bytes nearby")
                attempt.mark(island, island + LONG_JUMP, free=False)
            reentries.append(Reentry(address, prefix, island))
        return reentries
