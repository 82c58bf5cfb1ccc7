"""System calls that a stop cuts short, though the program may count on them to move every byte."""

import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.hosts.linux.live_memory import read_memory

_NUMBERS = {
    X86_64: {
        "read": 0,
        "write": 1,
        "writev": 20,
        "sendto": 44,
        "recvfrom": 45,
        "sendmsg": 46,
        "getrandom": 318,
    },
    X86: {
        "read": 3,
        "write": 4,
        "writev": 146,
        "sendto": 369,
        "recvfrom": 371,
        "sendmsg": 370,
        "getrandom": 355,
    },
}
_NAMES = {size: {number: name for name, number in calls.items()} for size, calls in _NUMBERS.items()}
# i386 has a second way to the socket calls, with their arguments in memory.
_SOCKETCALL = 102
_SOCKET_CALLS = {9: "sendto", 10: "recvfrom", 11: "sendto", 12: "recvfrom", 16: "sendmsg"}
_ENDLESS_DEVICES = ("/dev/zero", "/dev/random", "/dev/urandom")
_MOST_VECTORS = 1024


class SystemCall(NamedTuple):
    number: int
    arguments: tuple[int, ...]
    size: int


def remainder(
    tid: int, arch: Architecture, number: int, arguments: tuple[int, ...], done: int
) -> list[SystemCall]:
    """The calls that move what is left of a transfer after `done` bytes. Empty for any other call."""
    numbers, name = _NUMBERS[arch], _NAMES[arch].get(number)
    if (arch, number) == (X86, _SOCKETCALL) and (name := _SOCKET_CALLS.get(arguments[0])):
        number = numbers[name]
        arguments = struct.unpack("<4I", read_memory(tid, arguments[1], 16).ljust(16, b"\0"))
    target, address, size, flags = arguments[:4]
    if name == "getrandom":
        return [
            SystemCall(number, (at, count, size), count) for at, count in _rest([(target, address)], done)
        ]
    buffers = [(address, size)]
    if name == "writev":
        number, buffers = numbers["write"], _vectors(tid, arch, address, size)
    elif name == "sendmsg":
        header = _vectors(tid, arch, address, 2)  # the name and the buffers, each with its length
        number, flags = numbers["sendto"], size
        buffers = _vectors(tid, arch, *header[1]) if len(header) == 2 else []
    elif name == "recvfrom":
        if not flags & socket.MSG_WAITALL or flags & socket.MSG_PEEK or not _is_stream(tid, target):
            return []
    elif name == "read":
        if done >= size or not _is_endless(tid, target):
            return []
    elif name is None:
        return []
    return [SystemCall(number, (target, at, count, flags, 0, 0), count) for at, count in _rest(buffers, done)]


def _is_stream(tid: int, descriptor: int) -> bool:
    """A datagram may well be shorter than its buffer."""
    try:
        protocol = os.getxattr(f"/proc/{tid}/fd/{descriptor}", "system.sockprotoname")
    except OSError:  # another thread has closed it
        return False
    return protocol.startswith((b"TCP", b"UNIX-STREAM"))


def _is_endless(tid: int, descriptor: int) -> bool:
    return os.path.realpath(f"/proc/{tid}/fd/{descriptor}") in _ENDLESS_DEVICES


def _vectors(tid: int, arch: Architecture, address: int, count: int) -> list[tuple[int, int]]:
    pair = struct.Struct(f"<2{arch.word_format}")
    data = read_memory(tid, address, min(count, _MOST_VECTORS) * pair.size)
    return list(pair.iter_unpack(data[: len(data) - len(data) % pair.size]))


def _rest(buffers: list[tuple[int, int]], done: int) -> Iterator[tuple[int, int]]:
    for address, size in buffers:
        if size > done:
            yield address + done, size - done
        done = max(0, done - size)
