"""Frida's stay in a Linux process, up to its very end.

After a detach its threads restore the hooks and signal handlers that it set. Then it takes over one of the
program's threads once more, to unmap its loader, and reads any fault meanwhile as the end of that call.
So the program must not run, nor be patched, until the loader is gone.
"""

import resource
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.frida_link import FridaLink, frida_link
from instrumenter.hosts.linux import procfs

_LEAVES_WITHIN_S = 10
_FRIDA_FILE_BYTES = 32 << 20
_ENTRY_NAME = b"frida_agent_main\0"


def _writable_code(pid: int) -> list[procfs.Mapping]:
    return [mapping for mapping in procfs.mappings(pid) if mapping.permissions == "rwxp" and not mapping.path]


def _find_loader(pid: int, earlier: list[procfs.Mapping]) -> list[int]:
    """It holds the name of the function that it started."""
    with closing(procfs.Memory(pid)) as memory:
        return [
            mapping.start + offset
            for mapping in set(_writable_code(pid)) - set(earlier)
            if (offset := memory.read(mapping.start, mapping.end - mapping.start).find(_ENTRY_NAME)) >= 0
        ]


@contextmanager
def frida_visit(pid: int) -> Iterator[FridaLink]:
    if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < _FRIDA_FILE_BYTES:  # it would abort
        raise InstrumenterError("the limit on file sizes is too low for Frida's agent. Raise `ulimit -f`.")
    earlier = _writable_code(pid)
    with frida_link(pid) as link:
        loader = _find_loader(pid, earlier)
        yield link
    deadline = time.monotonic() + _LEAVES_WITHIN_S
    with suppress(OSError):  # it has ended, as the next step will find
        while time.monotonic() < deadline:
            is_mapped = any(
                each.start <= address < each.end for each in _writable_code(pid) for address in loader
            )
            if not is_mapped and procfs.status(pid)["TracerPid"] == "0":
                return
            time.sleep(0.001)
