"""The limits that `ulimit` sets on the profiler itself.

Native libraries abort when they run out of memory, threads or descriptors, so the room that they need is
checked before they are loaded. A limit that is reached later is named in the error.
"""

import errno
import mmap
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache

from instrumenter.errors import LimitError

_KB, _MB = 1 << 10, 1 << 20
_THREAD_STACK_BYTES = 8 * _MB
_M_ARENA_MAX = -8


@dataclass(frozen=True)
class Limit:
    what: str
    option: str  # of ulimit
    name: str  # in the module `resource`
    unit: int  # of ulimit's figure, in bash
    ample: int | None = None  # a figure that is enough for most runs, where "unlimited" is not allowed

    @property
    def value(self) -> int | None:
        if sys.platform == "win32":
            return None
        import resource

        soft = resource.getrlimit(getattr(resource, self.name))[0]
        return None if soft == resource.RLIM_INFINITY else soft

    def too_low(self, purpose: str = "the profiler") -> str:
        now = (self.value or 0) // self.unit
        enough = max(self.ample, 4 * now) if self.ample else "unlimited"
        return (
            f"the limit on {self.what} is too low for {purpose}: `ulimit {self.option}` is {now}. "
            f"Raise it, in a new shell if this one refuses: ulimit {self.option} {enough}"
        )


ADDRESS_SPACE = Limit("address space", "-v", "RLIMIT_AS", _KB)
DATA = Limit("data memory", "-d", "RLIMIT_DATA", _KB)
FILE_SIZE = Limit("file sizes", "-f", "RLIMIT_FSIZE", _KB)
OPEN_FILES = Limit("open files", "-n", "RLIMIT_NOFILE", 1, ample=1024)
STACK = Limit("the stack", "-s", "RLIMIT_STACK", _KB, ample=8192)
THREADS = Limit("processes and threads", "-u", "RLIMIT_NPROC", 1, ample=4096)


@dataclass(frozen=True, eq=False)
class Needs:
    """What a part of the profiler takes for a small program, beyond what is in use before it."""

    purpose: str
    amounts: Mapping[Limit, int]


READING = Needs("the profiler", {STACK: 128 * _KB, ADDRESS_SPACE: 24 * _MB, DATA: 16 * _MB, OPEN_FILES: 5})
RECORDING = Needs(
    "the profiler", {ADDRESS_SPACE: 200 * _MB, DATA: 120 * _MB, OPEN_FILES: 24, FILE_SIZE: _KB, THREADS: 4}
)
# Frida's library holds Go's runtime, which reserves over a gigabyte. Its agent is written to a file.
# The arena takes an eighth of the address space on top.
PROBES = Needs(
    "probes (--sample needs less)",
    {ADDRESS_SPACE: 1790 * _MB, DATA: 260 * _MB, OPEN_FILES: 32, FILE_SIZE: 32 * _MB, THREADS: 20},
)
# The program inherits the limit. Wine takes 1.7 GB there, and Frida hangs if it finds too little left.
WINE_PROBES = Needs("probes under Wine (--sample needs less)", {ADDRESS_SPACE: 2400 * _MB})

_was_file_too_large = False


@cache
def make_room(needs: Needs) -> None:
    """Raises LimitError if a limit leaves too little. Only the first use needs room: what it loads stays."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self"):
        return
    for limit, amount in needs.amounts.items():
        if limit is THREADS:
            _make_threads_small()
            is_enough = _can_start_threads(amount)
        else:
            is_enough = (value := limit.value) is None or _in_use(limit) + amount <= value
        if not is_enough:
            raise LimitError(limit.too_low(needs.purpose))


def expect_file_size_limit() -> None:
    def note(*_: object) -> None:
        global _was_file_too_large
        _was_file_too_large = True

    if sys.platform != "win32" and FILE_SIZE.value is not None:
        # Python would keep a compiled module that was cut short, and then fail to import it ever after.
        sys.dont_write_bytecode = True
        # SQLite reports this limit as an I/O error, and only the signal tells the two apart.
        signal.signal(signal.SIGXFSZ, note)


def limit_behind(error: BaseException) -> Limit | None:
    """The limit that led to the error, if one did."""
    return next((limit for limit in _suspects(error) if limit.value is not None), None)


def _suspects(error: BaseException | None) -> Iterator[Limit]:
    while error:
        number = error.errno if isinstance(error, OSError) else None
        # The loader and the thread library give only these words.
        is_unmapped, lacks_thread = "failed to map segment" in str(error), "start new thread" in str(error)
        if number == errno.EMFILE:
            yield OPEN_FILES
        if number == errno.EFBIG or (_was_file_too_large and type(error).__module__ == "sqlite3"):
            yield FILE_SIZE
        if isinstance(error, MemoryError) or number == errno.ENOMEM or is_unmapped or lacks_thread:
            yield from (ADDRESS_SPACE, DATA)
        if lacks_thread:
            yield THREADS
        error = error.__cause__ or error.__context__


def _in_use(limit: Limit) -> int:
    if limit is OPEN_FILES:
        return len(os.listdir("/proc/self/fd")) - 1  # the listing takes one
    if limit not in (ADDRESS_SPACE, DATA):
        return 0
    with open("/proc/self/statm") as pages:
        size, _resident, _shared, _text, _libraries, data, *_ = map(int, pages.read().split())
    return (data if limit is DATA else size) * mmap.PAGESIZE


def _make_threads_small() -> None:
    """glibc gives each a heap of 64 MB, and a stack as large as `ulimit -s`. The program inherits neither."""
    import ctypes

    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    with suppress(AttributeError):  # another C library
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_THREAD_STACK_BYTES))
        libc.pthread_setattr_default_np(attributes)
        if ADDRESS_SPACE.value is not None:
            libc.mallopt(_M_ARENA_MAX, 1)


def _can_start_threads(count: int) -> bool:
    """The limit is on all of the user's threads, which we may not all see. So we try."""
    import threading

    with open("/proc/loadavg") as load:
        on_the_machine = int(load.read().split()[3].partition("/")[2])
    if THREADS.value is None or on_the_machine + count <= THREADS.value:
        return True
    with ExitStack() as started:
        is_over = threading.Event()
        for _ in range(count):
            try:
                (thread := threading.Thread(target=is_over.wait)).start()
            except RuntimeError:
                return False
            started.callback(thread.join)
            started.callback(is_over.set)
    return True
