"""Makes three functions of the system call the agent first: the loader's notifier, execve and _exit."""

import re
from typing import NamedTuple

from instrumenter.hosts.model import Process
from instrumenter.symbols.model import Range

_JUMP_SIZE = 5
# Openings that can run elsewhere: `ret` and padding; a `mov` of a constant, or from a rip-relative address;
# and 32-bit execve's.
_MOVABLE = re.compile(
    rb"(?:\xf3\x0f\x1e[\xfa\xfb])?"
    rb"(\xc3[\x0f\x2e\x66\x8d\x90\xcc]...|[\xb8-\xbf]....|[HL]\x8b[\x05\x0d\x15\x35](?P<distance>....)|S\x8bT\$\x10)",
    re.DOTALL,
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
    moved = found[1]
    if found["distance"]:
        distance = int.from_bytes(found["distance"], "little") + address - (entry + call_size)
        moved = moved[:-4] + (distance % 2**32).to_bytes(4, "little")
    body = b"\xff\x15" + (operand % 2**32).to_bytes(4, "little") + moved
    process.write(
        pointer, service.to_bytes(8, "little") + body + _jump(entry + len(body), address + len(moved))
    )
    return Detour(address, found[1][:_JUMP_SIZE], _jump(address, entry))
