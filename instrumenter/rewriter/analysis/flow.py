"""Finds a function's code by following its control flow, and cuts it into blocks."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice

from instrumenter.rewriter.analysis import addresses_taken
from instrumenter.rewriter.analysis.body import Body, padding_end
from instrumenter.rewriter.analysis.instructions import CALLS, JUMPS, Instruction, Kind, refuse_unsupported
from instrumenter.rewriter.target import UnsafeCodeError
from instrumenter.symbols.model import Function, Range

_NO_FALL_THROUGH = (Kind.JUMP, Kind.INDIRECT_JUMP, Kind.RETURN, Kind.FINALLY_END, Kind.TRAP)
_WITHIN_BLOCK = (Kind.PLAIN, Kind.PUSH_OWN_ADDRESS)
_MOST_TABLE_BASES = 8
_SPLIT_STACK_LIMIT = re.compile(r"fs:\[0x70\]|gs:\[0x30\]")
Edge = tuple[int, int]  # between the starts of two blocks


class EntryPoint(Enum):
    """How control comes into the original body, other than by returning from a call."""

    ENTRY = auto()
    FUNCLET = auto()
    LANDING_PAD = auto()
    SIDE = auto()  # other code jumps here
    POSSIBLE = auto()  # a label, or code that nothing seems to reach


@dataclass(slots=True)
class Block:
    instructions: list[Instruction]
    falls_to: int | None = None  # after a call, the return site
    jumps_to: int | None = None  # None also for a jump out of the function
    returns_unseen: bool = False  # its call comes back to a `ret` without a probe, and so is like a tail call

    @property
    def start(self) -> int:
        return self.instructions[0].address

    @property
    def last(self) -> Instruction:
        return self.instructions[-1]

    @property
    def successors(self) -> list[int]:
        return [address for address in (self.falls_to, self.jumps_to) if address is not None]

    @property
    def runs_off(self) -> bool:
        """Execution carries on behind it, in code that is not this function's."""
        kind = self.last.kind
        return self.falls_to is None and kind not in _NO_FALL_THROUGH and kind not in CALLS


@dataclass(frozen=True)
class FlowGraph:
    function: Function
    blocks: dict[int, Block]  # in the order of the pieces
    entry_points: dict[int, EntryPoint]
    indirect_targets: frozenset[int]
    padding: tuple[Range, ...]
    relocations: frozenset[int]
    kept_returns: frozenset[int]  # too short for a jump; they run in the original as well as in the clone
    # The landing pad behind each finally block, and that block's last instruction.
    continuations: dict[int, int]
    jump_targets: frozenset[int]  # of its own jumps, direct or not
    is_closed: bool  # nothing suggests a way in that is not among the entry points

    @cached_property
    def return_sites(self) -> dict[int, Instruction]:
        """The return sites, each with the call before it."""
        calls = (block for block in self.blocks.values() if block.last.kind in CALLS)
        return {block.falls_to: block.last for block in calls if block.falls_to is not None}

    def instructions(self) -> Iterable[Instruction]:
        return (instruction for block in self.blocks.values() for instruction in block.instructions)

    def loop_heads(self) -> frozenset[int]:
        """Blocks of which every loop passes one."""
        _, back_edges = self.depth_first([self.function.address, *self.blocks])
        return frozenset(head for _, head in back_edges) | self.indirect_targets

    def depth_first(self, starts: list[int]) -> tuple[list[int], set[Edge]]:
        """Those blocks, each before its successors but for one edge of each loop; and those edges."""
        return depth_first(starts, lambda start: self.blocks[start].successors)


def depth_first(
    starts: Sequence[int], successors_of: Callable[[int], list[int]]
) -> tuple[list[int], set[Edge]]:
    """As the graph's method, for any edges. `successors_of` gives a list that may be changed."""
    unseen, finished, back_edges = set(starts), [], set()
    for root in starts:
        path = {root: successors_of(root)} if root in unseen else {}
        unseen.discard(root)
        while path:
            start, successors = next(reversed(path.items()))
            if not successors:
                del path[start]
                finished.append(start)
            elif (successor := successors.pop()) in path:
                back_edges.add((start, successor))
            elif successor in unseen:
                unseen.remove(successor)
                path[successor] = successors_of(successor)
    return finished[::-1], back_edges


def goes_through_table(instruction: Instruction) -> bool:
    """Whether an indirect jump may stay in its function. One through a fixed pointer calls an import."""
    fixed = instruction.rip_field or "[0x" in instruction.operands
    return instruction.kind is Kind.INDIRECT_JUMP and not fixed


class _Explorer:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.reached: dict[int, Instruction] = {}
        self.leaders: set[int] = set()
        self.inner_calls: set[int] = set()
        self.pads: Collection[int] = ()
        self.hemmed_returns: Collection[int] = ()
        self.entries = {piece.start for piece in body.function.pieces if piece.kind != "cold"}

    def stays_inside(self, jump: Instruction) -> bool:
        source, goal = self.body.piece_at(jump.address), self.body.piece_at(jump.target)
        # A split-off part that jumps to the function's head is calling it again.
        recurses = (
            source and goal and source.kind == "part" and goal.kind != "part" and jump.target in self.entries
        )
        return goal is not None and not recurses

    def fall_through(self, instruction: Instruction) -> int | None:
        if instruction.kind in _NO_FALL_THROUGH or not self.body.piece_at(instruction.end):
            return None
        if instruction.end in self.body.stubs:
            return None
        if instruction.kind in CALLS or instruction.mnemonic == "int3":
            following = self.body.at(instruction.end)
            if instruction.end in self.entries or (following and following.mnemonic == "int3"):
                return None
            if self.body.ends_finally(instruction.end) or self.returns_unseen(instruction):
                return None
            if instruction.kind in CALLS and following and self._is_filler(following):
                return following.end if following.end in self.pads else None
        return instruction.end

    def returns_unseen(self, call: Instruction) -> bool:
        is_call = call.kind in (Kind.CALL, Kind.INDIRECT_CALL)
        return is_call and (call.end in self.hemmed_returns or self.body.is_lone_return(call.end))

    def keep_hemmed_returns(self) -> None:
        """A `ret` behind a call has no room for a jump if the callee may come back one byte further on.

        With -fsplit-stack, __morestack does. Code there that nothing seems to reach suggests the like.
        """
        swept = self.body.swept
        checks_stack = self.body.image.system == "linux" and any(
            _SPLIT_STACK_LIMIT.search(each.operands) for each in islice(swept.values(), 4)
        )
        self.hemmed_returns = {
            address
            for address in self.leaders
            if self.reached[address].code == b"\xc3"
            and address + 1 in swept
            and (checks_stack or self.is_orphan(swept[address + 1]))
        }

    def behind_hemmed_returns(self) -> set[int]:
        calls = self.reached.values() if self.hemmed_returns else ()
        return {call.end + 1 for call in calls if call.kind in CALLS and call.end in self.hemmed_returns}

    def _is_filler(self, instruction: Instruction) -> bool:
        """Win64 compilers put a nop behind a call to keep its return address out of what follows: a landing
        pad, or another function. It leaves no room for a jump, so it stays as it is."""
        end, image = instruction.end, self.body.image
        if instruction.code != b"\x90" or image.system != "windows" or instruction.address in self.pads:
            return False
        return end in self.pads or end in self.entries or not self.body.piece_at(end)

    def explore(self, starts: Iterable[int]) -> None:
        pending = list(starts)
        self.leaders.update(pending)
        while pending:
            address: int | None = pending.pop()
            while address is not None and address not in self.reached:
                instruction = self.body.at(address)
                if instruction is None:
                    raise UnsafeCodeError("it holds an instruction that the decoder does not know")
                self.reached[address] = instruction
                address = self._follow(instruction, pending)
            if address is not None:
                self.leaders.add(address)

    def _follow(self, instruction: Instruction, pending: list[int]) -> int | None:
        kind = instruction.kind
        if kind is Kind.PLAIN and instruction.end in self.body.swept and instruction.mnemonic != "int3":
            return instruction.end
        refuse_unsupported(instruction)
        inner_call = kind is Kind.CALL and instruction.target not in self.entries
        if (kind in JUMPS or inner_call) and self.stays_inside(instruction):
            self.leaders.add(instruction.target)
            pending.append(instruction.target)
            if inner_call:
                self.inner_calls.add(instruction.target)
        following = self.fall_through(instruction)
        if following is not None and kind not in _WITHIN_BLOCK:
            self.leaders.add(following)
        return following

    def is_orphan(self, instruction: Instruction) -> bool:
        return instruction.address not in self.reached and not instruction.is_padding

    def explore_tables(self) -> set[int]:
        targets: set[int] = set()
        while True:
            instructions = list(self.reached.values())
            labels = addresses_taken.labels(self.body, instructions) - self.entries
            bases = sorted(labels)[:_MOST_TABLE_BASES]
            found = addresses_taken.table_targets(self.body, instructions, bases) - self.entries
            self.explore(found - targets)
            targets |= found
            if len(self.reached) == len(instructions):
                return targets

    def explore_orphans(self) -> set[int]:
        orphans = set()
        for address, instruction in self.body.swept.items():
            if self.is_orphan(instruction):
                orphans.add(address)
                self.explore([address])
        return orphans

    def strays(self) -> list[Instruction]:
        """What was not found, read as code. It may be data."""
        return [each for each in self.body.swept.values() if self.is_orphan(each)]

    def ways_back(self) -> set[int]:
        """Where unreached bytes, read as code, lead into reached code, as an unlisted handler would."""
        strays = self.strays()
        jumps = {each.target for each in strays if each.kind in JUMPS}
        ends = {each.end for each in strays if each.kind not in _NO_FALL_THROUGH}
        for end in list(ends):
            while end not in self.reached and (padding := self.body.swept.get(end)) and padding.is_padding:
                ends.add(end := padding.end)
        return (jumps | ends) & self.reached.keys()

    def block_at(self, address: int) -> Block:
        instruction = self.reached[address]
        block = Block([instruction])
        while instruction.kind in _WITHIN_BLOCK and instruction.end not in self.leaders:
            if instruction.end not in self.reached:
                break
            instruction = self.reached[instruction.end]
            block.instructions.append(instruction)
        following = self.fall_through(instruction)
        block.falls_to = following if following in self.reached else None
        block.returns_unseen = self.returns_unseen(instruction)
        if instruction.kind in JUMPS and self.stays_inside(instruction):
            block.jumps_to = instruction.target
        return block

    def gaps(self) -> list[Range]:
        found = []
        ends = sorted((address, instruction.end) for address, instruction in self.reached.items())
        for piece in self.body.function.pieces:
            covered = piece.start
            for start, end in (
                *(each for each in ends if piece.start <= each[0] < piece.end),
                (piece.end, 0),
            ):
                if start > covered:
                    found.append(Range(covered, start))
                covered = max(covered, end)
        return found


def trace_flow(body: Body, side_entries: Collection[int], pointed_at: Collection[int]) -> FlowGraph:
    """`side_entries` are where code elsewhere may jump to, and `pointed_at` is what its operands and the
    module's data may name. Those inside an instruction are dropped."""
    function, image = body.function, body.image
    explorer = _Explorer(body)
    entry_points = {
        piece.start: EntryPoint.FUNCLET if piece.kind == "funclet" else EntryPoint.ENTRY
        for piece in function.pieces
        if piece.kind != "cold"
    }
    pieces = [Range(piece.start, piece.end) for piece in function.pieces]
    pads = {pad for piece in pieces for pad in image.landing_pads(piece) if body.piece_at(pad)}
    kept_returns = frozenset(start - 1 for start in body.stubs if body.ends_finally(start - 1))
    entry_points = dict.fromkeys(pads - kept_returns, EntryPoint.LANDING_PAD) | entry_points
    explorer.pads = pads - explorer.entries
    explorer.explore(entry_points)

    def has_table_jump() -> bool:
        return any(map(goes_through_table, explorer.reached.values()))

    targets = explorer.explore_tables() if has_table_jump() else set()
    explorer.keep_hemmed_returns()
    # These compilers put no data among code, so whatever is left is reached in a way that we do not know.
    all_code = function.compiled and image.system == "linux"
    orphans = explorer.explore_orphans() if all_code else set()
    instructions = list(explorer.reached.values())
    labels = addresses_taken.labels(body, instructions) - addresses_taken.tables_within(body, instructions)
    labels -= explorer.entries
    sides = {address for address in side_entries if address in body.swept} & (
        explorer.reached.keys() | (set() if function.compiled else body.swept.keys())
    )
    explorer.explore(labels | sides)
    if has_table_jump():
        targets |= explorer.explore_tables() if orphans or labels else set()
        orphans -= targets
        targets |= orphans | labels
    # Control that enters at these places soon reaches code that is cloned already.
    others = explorer.ways_back() | set(pointed_at) - targets | explorer.behind_hemmed_returns()
    others &= explorer.reached.keys()
    explorer.explore(others)
    sides |= explorer.inner_calls
    entry_points = (
        dict.fromkeys(orphans | labels | others, EntryPoint.POSSIBLE)
        | dict.fromkeys(sides, EntryPoint.SIDE)
        | entry_points
    )

    gaps = explorer.gaps()
    padding = [gap for gap in gaps if padding_end(image, *gap) == gap.end]
    if not function.compiled and not targets and has_table_jump() and padding != gaps:
        raise UnsafeCodeError("it computes the target of a jump, and some of its code was not found")
    padding += [spare for piece in pieces if (spare := body.spare_behind(piece.end))]
    relocations = frozenset(place for piece in pieces for place in image.relocations(piece))
    if relocations and image.system == "linux":
        raise UnsafeCodeError("the loader relocates its code; build it with -fPIC")
    leaders = sorted(explorer.leaders)
    blocks = {
        at: explorer.block_at(at) for piece in pieces for at in leaders if piece.start <= at < piece.end
    }
    kept_returns |= {block.last.end for block in blocks.values() if block.returns_unseen}
    continuations = {
        stub.continuation: max(address for address in explorer.reached if address < start)
        for start, stub in body.stubs.items()
        if stub.continuation
    }
    jump_targets = targets | {block.jumps_to for block in blocks.values() if block.jumps_to is not None}
    return FlowGraph(
        function,
        blocks,
        entry_points,
        frozenset(targets),
        tuple(padding),
        relocations,
        kept_returns,
        continuations,
        frozenset(jump_targets),
        is_closed=not any(map(goes_through_table, explorer.strays())),
    )
