"""Gives a program back the paths that glibc takes in a process that never had a second thread, as in malloc.

Frida's threads switch them off for good. The marks that tell so are put back as they were before its visit,
and the program's own first pthread_create changes them again. The streams' locks must stay on: glibc turns
those on only once, and keeps that fact in a variable that it does not export.
"""

import re
from dataclasses import dataclass

from instrumenter.hosts.linux import procfs, ptrace
from instrumenter.hosts.linux.loader import AT_ENTRY
from instrumenter.hosts.model import Process
from instrumenter.symbols.elf.image import ElfImage

_FLAG = "__libc_single_threaded"
_MULTIPLE_THREADS_FIELD = 3  # of the thread's header, in words
# In these, pthread_create needs nothing but the marks to tell that it makes the first thread.
KNOWN_VERSIONS = range(36, 43)
_BANNER = re.compile(rb"release version 2\.(\d+)\.")


@dataclass(frozen=True)
class SingleThreadMarks:
    contents: dict[int, bytes]  # by address

    @classmethod
    def of(cls, process: Process, word_size: int) -> "SingleThreadMarks":
        """Needs the main thread stopped."""
        pid = process.pid
        flags = _flags(process, word_size) if len(procfs.thread_ids(pid)) == 1 else []
        contents = {flag: process.read(flag, 1) for flag in flags}
        if contents:
            field = ptrace.thread_pointer(pid, word_size) + _MULTIPLE_THREADS_FIELD * word_size
            contents[field] = process.read(field, 4)
        return cls(contents)

    def restore(self, process: Process) -> None:
        """Needs the main thread stopped, and to have run none of the program's code since."""
        if len(procfs.thread_ids(process.pid)) == 1:
            for address, content in self.contents.items():
                process.write(address, content)


def _flags(process: Process, word_size: int) -> list[int]:
    """The C library's, and the executable's copy if it has one. The copy alone would never be cleared."""
    images = process.images()
    libraries = [each for each in images if each.path.name == "libc.so.6"]
    version = _BANNER.search(libraries[0].readable.read_bytes()) if len(libraries) == 1 else None
    if not version or int(version[1]) not in KNOWN_VERSIONS:
        return []
    entry = procfs.auxiliary_vector(process.pid, word_size)[AT_ENTRY]
    return [
        loaded.start + flag
        for loaded in (*libraries, *(each for each in images if each.start <= entry < each.end))
        if (flag := ElfImage(loaded.readable, loaded.path).export(_FLAG))
    ]
