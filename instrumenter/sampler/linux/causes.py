"""Tells from a thread's system call what it waits for."""

import os
import struct
from contextlib import suppress

from instrumenter.architecture import X86_64, Architecture
from instrumenter.hosts.linux.live_memory import read_memory
from instrumenter.sampler.linux.sockets import SocketNames
from instrumenter.sampler.linux.tasks import Task, Wait
from instrumenter.sampler.samples import Cause

# The calls that can block, by what they wait for: their numbers on x86-64, and on x86.
_CALLS = {
    # read, write, fsync and their relatives
    "file": (
        (0, 1, 3, 16, 17, 18, 19, 20, 40, 74, 75, 77, 217, 275, 277, 285, 295, 296, 306, 326, 327, 328),
        (
            3,
            4,
            6,
            54,
            118,
            145,
            146,
            148,
            180,
            181,
            194,
            220,
            239,
            313,
            314,
            324,
            333,
            334,
            344,
            377,
            378,
            379,
        ),
    ),
    "socket": ((42, 44, 45, 46, 47, 299, 307), (337, 345, 362, 369, 370, 371, 372)),  # connect, send, recv
    "path": ((2, 4, 76, 82, 83, 87), (5, 10, 38, 39, 193, 195)),  # open, stat, rename, unlink
    "folder and path": ((257, 262, 263, 264, 316, 332), (295, 300, 301, 302, 353, 383)),  # openat and so on
    "disk": ((26, 162, 208), (36, 144, 247)),  # msync, sync, io_getevents
    "file lock": ((72, 73), (55, 143, 221)),  # fcntl, flock
    "sleep": ((35, 230), (162, 267, 407)),
    "poll": ((7, 271), (168, 309, 414)),
    "select": ((23, 270), (142, 308, 413)),
    "accept": ((43, 288), (364,)),
    # epoll, io_uring, a signal, a child's end, a message queue
    "work": (
        (34, 61, 70, 128, 130, 232, 243, 247, 281, 426, 441),
        (7, 29, 114, 177, 179, 256, 280, 284, 319, 401, 419, 421, 426, 441),
    ),
    "futex": ((202,), (240, 422)),
    "socketcall": ((), (102,)),
    "page fault": ((-1,), (-1,)),
}
_GROUPS = [{number: group for group, each in _CALLS.items() for number in each[at]} for at in (0, 1)]
_SOCKETCALL_ACCEPTS = (5, 18)
_FUTEX_COMMAND, _FUTEX_LOCKS = 0x7F, (6, 13)
# What a contended lock's word holds, in glibc's mutexes and read-write locks and in Rust's.
_CONTENDED = (2, 3)
_HAS_WAITERS, _THREAD_ID = 0x80000000, 0x3FFFFFFF
_PARKED = 0xFFFFFFFF
_LONGEST_PATH = 4096
_WORKING_FOLDER = -100 & 0xFFFFFFFF  # as a descriptor


class Causes:
    def __init__(self) -> None:
        self._sockets = SocketNames()

    def of(self, task: Task, arch: Architecture, wait: Wait) -> Cause:
        tid = task.thread.tid
        group, arguments = _GROUPS[arch is not X86_64].get(wait.call), (*wait.arguments, 0, 0, 0)
        if group == "socketcall":
            group = "accept" if arguments[0] in _SOCKETCALL_ACCEPTS else "socket"
            arguments = (int.from_bytes(read_memory(tid, arguments[1], 4), "little"), 0, 0)
        first, second, third = arguments[:3]
        match group:
            case "file" | "socket":
                name = self._name(tid, first)
                # An eventfd, a timerfd or the like brings news, and no data.
                return Cause("idle" if name and name.startswith("anon_inode:") else "io", name)
            case "path" | "folder and path":
                path = _path(tid, _WORKING_FOLDER, first) if group == "path" else _path(tid, first, second)
                # Once the call has returned, the program may put anything where the path was.
                return Cause("io", path if task.read_usage() == task.usage else None)
            case "disk":
                return Cause("io")
            case "page fault":
                return Cause("io", "a page of memory")
            case "file lock":
                return Cause("lock", self._name(tid, first))
            case "accept":
                return Cause("idle", self._name(tid, first))
            case "sleep":
                return Cause("sleep")
            case "poll" | "select":
                return Cause("idle" if (second if group == "poll" else first) & 0xFFFFFFFF else "sleep")
            case "work":
                return Cause("idle")
            case "futex":
                is_lock = _is_lock(second & _FUTEX_COMMAND, third & 0xFFFFFFFF)
                return Cause("lock" if is_lock else "idle", address=first, is_guess=True)
        return Cause("other", is_guess=True)

    def _name(self, tid: int, descriptor: int) -> str | None:
        with suppress(OSError):  # it has been closed
            name = os.readlink(f"/proc/{tid}/fd/{descriptor & 0xFFFFFFFF}")
            if name.startswith("socket:["):
                return self._sockets.name(tid, int(name[len("socket:[") : -1]))
            return "a pipe" if name.startswith("pipe:") else name
        return None


def _path(tid: int, folder: int, address: int) -> str | None:
    """In full, as a descriptor gives it, so that a file has one name. `folder` is a descriptor."""
    path = os.fsdecode(read_memory(tid, address, _LONGEST_PATH).partition(b"\0")[0])
    link = "cwd" if folder & 0xFFFFFFFF == _WORKING_FOLDER else f"fd/{folder & 0xFFFFFFFF}"
    with suppress(OSError):  # a full path needs no folder
        path = os.path.normpath(os.path.join(os.readlink(f"/proc/{tid}/{link}"), path))
    return path or None


def is_futex(arch: Architecture, wait: Wait) -> bool:
    return _GROUPS[arch is not X86_64].get(wait.call) == "futex"


def _is_lock(command: int, expected: int) -> bool:
    # Robust mutexes name their owner, and musl's. A std::future has the flag alone.
    names_owner = _HAS_WAITERS < expected != _PARKED
    return command in _FUTEX_LOCKS or expected in _CONTENDED or names_owner


def possible_owners(tid: int, futex: int) -> list[int]:
    """The numbers in which a lock may keep its owner's id: its own word, a glibc mutex's field, and that of
    a read-write lock, which has two words to wait on."""
    data = read_memory(tid, futex, 24)
    if len(data) < 24:
        return []
    word, _, *fields = struct.unpack("<6I", data)
    return [word & _THREAD_ID, *fields]
