"""Finds where a function's code refers to other functions and to variables, by a search of its bytes.

A stray match would have to hold the exact address of one, so nothing needs decoding.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from instrumenter.architecture import X86_64
from instrumenter.symbols.model import Function, Module

_BY_ADDRESS = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"  # as an operand
# A direct call or tail jump; or one through an import's slot, or a load from that.
_CALL = re.compile(rb"(?=(?:([\xe8\xe9])|\xff[\x15\x25]|\x8b%s|\xa1)(....))" % _BY_ADDRESS, re.DOTALL)
# A `lea`; or a constant that is pushed, or moved to a register or the top of the stack.
_ADDRESS = re.compile(rb"(?=(?:(\x8d%s)|[\x68\xb8-\xbf]|\xc7\x04\x24)(....))" % _BY_ADDRESS, re.DOTALL)


class Call(NamedTuple):
    address: int  # within the instruction
    name: str
    callee: Function | None  # None for an import


def calls_in(module: Module, function: Function) -> Iterator[Call]:
    """Raises SymbolError."""
    image = module.image
    for end, is_direct, value in _search(_CALL, module, function):
        target = end + value if is_direct or image.arch is X86_64 else value % 2**32 - image.link_base
        if not 0 <= target < image.size:
            continue
        if imported := image.import_through(target):
            yield Call(end - 1, imported.symbol, None)
        elif is_direct and (callee := module.function_at(target)) and callee.address == target:
            yield Call(end - 1, callee.name, callee)


def addresses_taken_in(module: Module, function: Function) -> Iterator[tuple[int, int]]:
    """The end of each such instruction, and the address in the module. Raises SymbolError."""
    image = module.image
    for end, is_operand, value in _search(_ADDRESS, module, function):
        is_relative = is_operand and image.arch is X86_64
        target = end + value if is_relative else value % 2**32 - image.link_base
        if 0 <= target < image.size and (is_relative or image.link_base):
            yield end, target


def _search(
    pattern: re.Pattern[bytes], module: Module, function: Function
) -> Iterator[tuple[int, bool, int]]:
    """Each match's end, whether it has the first group, and the number in the second."""
    for piece in function.pieces:
        for found in pattern.finditer(module.image.read(piece.start, piece.end - piece.start)):
            yield piece.start + found.end(2), bool(found[1]), int.from_bytes(found[2], "little", signed=True)
