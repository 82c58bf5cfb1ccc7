"""Finds the calls and jumps by which a function may go to code that is not hooked."""

import re
from collections.abc import Container, Iterator
from functools import cache
from typing import NamedTuple

from instrumenter.architecture import X86
from instrumenter.rewriter.analysis.flow import FlowGraph
from instrumenter.rewriter.analysis.instructions import JUMPS, Instruction, Kind, decode
from instrumenter.rewriter.plan import THROUGH_POINTER
from instrumenter.symbols.model import Image, Module

_STUB_BYTES = 16
_FIXED_OPERAND = re.compile(r"dword ptr \[(0x\w+)\]")
_READS_OWN_ADDRESS = re.compile(rb"\x8b.\x24\xc3", re.DOTALL)


class Stub(NamedTuple):
    """One that may lead to a hooked function."""

    jump: Instruction
    # If the module defines the function itself: what the slot holds until it is bound, and that function.
    first_way: tuple[int, int] | None


class LibraryCall(NamedTuple):
    instruction: Instruction
    target: int  # of a direct call, or an import's slot
    stub: Stub | None = None  # of a tail call


def register_of_own_address(image: Image, address: int) -> int | None:
    """If 32-bit code calls this address to learn where it is: the register that it gets the answer in."""
    code = image.read(address, 4) if image.arch is X86 and 0 <= address < image.size else b""
    return code[1] >> 3 & 7 if _READS_OWN_ADDRESS.match(code) and code[1] & 0xC7 == 4 else None


class LibraryCallFinder:
    def __init__(self, module: Module) -> None:
        self._module, self._image = module, module.image
        self._behind_thunk = cache(self._follow_thunk)

    def _follow_thunk(self, address: int) -> int | None:
        """An incremental link calls each function through a jump. None for no function of the source's."""
        if not 0 <= address < self._image.size:  # as that of a missing weak function
            return None
        if register_of_own_address(self._image, address) is not None:
            return None
        code = self._image.read(address, 5)
        if code[:1] == b"\xe9" and not self._module.function_at(address):
            address += len(code) + int.from_bytes(code[1:], "little", signed=True)
        return None if self._module.is_compiler_helper(address) else address

    def _stub(self, call: Instruction, stub: int) -> Stub | None:
        """Tail calls of the runtimes' functions are many, and are spared the cost of telling their site."""
        image = self._image
        imported = image.import_through(stub) if call.kind in JUMPS else None
        if not imported or imported.symbol in image.versioned_imports():
            return None
        code = decode(image.read(stub, _STUB_BYTES), stub, image.arch)
        jump = next((each for each in code if each.kind is not Kind.PLAIN), None)
        if not jump or jump.kind is not Kind.INDIRECT_JUMP or not jump.rip_field:
            return None
        own = None if imported.library else image.export(imported.symbol)
        unbound = int.from_bytes(image.read(jump.target, image.arch.word_size), "little") - image.link_base
        return Stub(jump, (unbound, own) if own and 0 < unbound < image.size else None)

    def _import_slot(self, call: Instruction) -> int:
        fixed = _FIXED_OPERAND.fullmatch(call.operands)
        slot = int(fixed[1], 16) - self._image.link_base if fixed else call.rip_field and call.target
        return slot if slot and self._image.import_through(slot) else THROUGH_POINTER

    def find(self, graph: FlowGraph, hooked: Container[int]) -> Iterator[LibraryCall]:
        """`hooked` are the entries of the hooked functions."""
        pieces = graph.function.pieces
        for block in graph.blocks.values():
            last = block.last
            if last.kind in (Kind.INDIRECT_CALL, Kind.INDIRECT_JUMP):
                yield LibraryCall(last, self._import_slot(last))
            elif last.kind is Kind.CALL or (last.kind in JUMPS and block.jumps_to is None):
                if last.target in hooked or any(start <= last.target < end for start, end, _ in pieces):
                    continue
                if (goal := self._behind_thunk(last.target)) is not None and goal not in hooked:
                    yield LibraryCall(last, last.target, self._stub(last, goal))
