"""Finds a function's end by following its branches, where no table gives it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.symbols.model import Piece, Range
from instrumenter.symbols.pe.image import PeImage

_STOPS = {"ret", "retf", "int3", "ud2", "hlt"}
_MAX_SIZE = 1 << 20
_WINDOW = 256
_ALIGNMENT = 16
_UNKNOWN_END = "no symbol or unwind entry says where its code ends"


@dataclass
class Flow:
    reached: dict[int, int] = field(default_factory=dict)  # each instruction's end, by its start
    targets: set[int] = field(default_factory=set)  # of jumps
    has_computed_jump: bool = False
    has_handlers: bool = False


class Outline(NamedTuple):
    pieces: tuple[Piece, ...]
    unsafe_reason: str | None = None


def follow(
    image: PeImage,
    bounds: Range,
    roots: Iterable[int],
    flow: Flow,
    returns: Callable[[int], bool] | None = None,
) -> None:
    """Adds the instructions within the bounds that the roots lead to, through exceptions too.

    `returns` tells whether a call to an address comes back.
    """
    bounds = Range(bounds.start, min(bounds.end, bounds.start + _MAX_SIZE))
    known = -1
    while known < len(flow.reached):
        known = len(flow.reached)
        _follow_branches(image, bounds, roots, flow, returns)
        code = Range(bounds.start, max(flow.reached.values(), default=bounds.start))
        roots = image.landing_pads(code) if known < len(flow.reached) else ()
        flow.has_handlers |= bool(roots)


def _follow_branches(
    image: PeImage, bounds: Range, roots: Iterable[int], flow: Flow, returns: Callable[[int], bool] | None
) -> None:
    limit = bounds.end
    pending = list(roots)
    while pending:
        start = pending.pop()
        if not bounds.start <= start < limit:
            continue
        window = image.read(start, min(limit - start, _WINDOW))
        end = start
        for address, size, mnemonic, operands in _decoder(image.arch).disasm_lite(window, start):
            if address in flow.reached:
                break
            flow.reached[address] = end = address + size
            name = mnemonic.rpartition(" ")[2]
            if name.startswith(("j", "loop")):
                targets = _jump_targets(image, Range(address, end), operands, bounds, flow)
                flow.targets.update(targets)
                pending += targets
            if name == "jmp" or name in _STOPS:
                break
            if returns and name == "call" and operands.startswith("0x") and not returns(int(operands, 16)):
                break
        else:
            if end > start:
                pending.append(end)


def outline(image: PeImage, bounds: Range, starts_function: Callable[[int], bool]) -> Outline:
    """The code of a function of which only the start is known. Unnamed functions may follow it."""
    table = image.function_table
    if pieces := table.pieces(bounds.start):
        return Outline(pieces)
    if table.at(bounds.start):
        return Outline(())  # a label within another function
    bounds = Range(bounds.start, min(bounds.end, table.next_start(bounds.start) or bounds.end))
    flow = Flow()
    follow(image, bounds, [bounds.start], flow)
    end = bounds.start
    for address in sorted(flow.reached):
        if address - end >= _ALIGNMENT or b"\xcc" in image.read(end, address - end):
            break
        end = max(end, flow.reached[address])
    if end == bounds.start:
        return Outline(())
    # Code that it jumps to, or that handles its exceptions, could jump back into it unseen.
    outside = [at for at in (*flow.targets, *image.landing_pads(bounds)) if not bounds.start <= at < end]
    closed = not flow.has_computed_jump and all(
        starts_function(at) or table.pieces(at) or image.is_import_thunk(at)
        for at in map(image.skip_thunk, outside)
    )
    return Outline((Piece(bounds.start, end, "main"),), None if closed else _UNKNOWN_END)


def _jump_targets(image: PeImage, jump: Range, operands: str, bounds: Range, flow: Flow) -> list[int]:
    if operands[0].isdecimal():
        return [int(operands, 0)]
    targets = []
    if image.arch is X86 and "*4 + 0x" in operands:
        slot = image.file.pointer(jump.end - 4)
        while bounds.start <= (target := image.file.pointer(slot)) < bounds.end:
            targets.append(target)
            slot += 4
    # A jump through one pointer is a tail call.
    flow.has_computed_jump |= not targets and ("[" not in operands or "*" in operands)
    return targets


@cache
def _decoder(arch: Architecture) -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64 if arch is X86_64 else capstone.CS_MODE_32)
