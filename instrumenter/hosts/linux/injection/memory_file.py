"""A file in memory that a process makes for us to share with it.

The process names it by a descriptor number, and may belong to another user. It could name any file that it
has open, so we write only to an empty memory file of its own user's.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.process import MEMORY_FILE_NAME, LinuxProcess
from instrumenter.hosts.linux.system_calls import memfd_create

_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 1, 2, 4


@contextmanager
def memory_file(process: LinuxProcess, size: int) -> Iterator[tuple[int, int]]:
    """Gives the process's descriptor and ours, and closes both afterwards.

    The size is sealed, since touching a mapping beyond the end of its file would kill us.
    """
    with process.text(MEMORY_FILE_NAME) as name:
        theirs = process.libc.integer("memfd_create", name, _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if theirs < 0:
        raise InstrumenterError("the program may not create shared memory, or open more files. Use --sample.")
    with ExitStack() as stack:
        stack.callback(process.libc, "close", theirs)
        # This pins the file without opening it, which for a device would already have effects.
        pinned = os.open(f"/proc/{process.pid}/fd/{theirs}", os.O_PATH)
        stack.callback(os.close, pinned)
        refusal = InstrumenterError(
            f"process {process.pid} did not give the profiler a new file in memory to share, but another "
            "file, or one that it had changed. Nothing was patched. Use --sample."
        )
        if not _is_new_memory_file(pinned, process.pid):
            raise refusal
        try:
            ours = os.open(f"/proc/self/fd/{pinned}", os.O_RDWR | os.O_NONBLOCK)  # or a lease could stall us
            stack.callback(os.close, ours)
            os.fchmod(ours, 0o600)
            os.ftruncate(ours, size)
            fcntl.fcntl(ours, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW | _F_SEAL_SEAL)
        except (PermissionError, BlockingIOError) as error:
            raise refusal from error
        if os.fstat(ours).st_size != size:
            raise refusal
        yield theirs, ours


def _is_new_memory_file(descriptor: int, pid: int) -> bool:
    if os.readlink(f"/proc/self/fd/{descriptor}") != f"/memfd:{MEMORY_FILE_NAME} (deleted)":
        return False
    with open(memfd_create(MEMORY_FILE_NAME), "rb") as genuine:  # any file can be given that name
        device = os.fstat(genuine.fileno()).st_dev
    found, users = os.fstat(descriptor), procfs.status(pid)["Uid"].split()
    return found.st_dev == device and str(found.st_uid) in users and not found.st_size
