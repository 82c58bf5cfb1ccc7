"""Makes two functions of the system call the agent first: the loader's notifier, and execve."""

import re
from typing import NamedTuple

from instrumenter.hosts.model import Process
from instrumenter.symbols.model import Range

_JUMP_SIZE = 5
# Five bytes that run as well anywhere else: `ret` and padding; execve's `mov eax, 59`; or its 32-bit opening.
_MOVABLE = re.compile(
    rb"(?:\xf3\x0f\x1e[\xfa\xfb])?(\xc3[\x0f\x2e\x66\x8d\x90\xcc]...|\xb8;\0\0\0|S\x8bT\$\x10)", re.DOTALL
)


class Detour(NamedTuple):
    address: int
    original: bytes
    jump: bytes


def _jump(source: int, goal: int) -> bytes:
    return b"\xe9" + ((goal - source - _JUMP_SIZE) % 2**32).to_bytes(4, "little")


def prepare_detour(
    process: Process, word_size: int, function: int, service: int, code: bytes
) -> Detour | None:
    """`code` is the start of the function. None if we do not know it."""
    if not (found := _MOVABLE.match(code)):
        return None
    address = function + found.start(1)
    pointer = process.allocate_code(64, Range(address, address + _JUMP_SIZE))
    entry, call_size = pointer + 8, 6
    operand = pointer - (entry + call_size) if word_size == 8 else pointer
    body = b"\xff\x15" + (operand % 2**32).to_bytes(4, "little") + found[1]
    process.write(
        pointer, service.to_bytes(8, "little") + body + _jump(entry + len(body), address + _JUMP_SIZE)
    )
    return Detour(address, found[1], _jump(address, entry))
