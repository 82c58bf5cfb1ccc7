"""What Frida needs of the machine. Without it, merely importing Frida would crash the profiler."""

import mmap
import sys

from instrumenter import ulimits
from instrumenter.errors import InstrumenterError

_NO_WRITABLE_CODE = (
    "memory may not be both writable and executable (PR_SET_MDWE, systemd's MemoryDenyWriteExecute, "
    "or a security policy)"
)


def check_frida_can_run() -> None:
    ulimits.make_room(ulimits.PROBES)
    if sys.platform != "win32":
        protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        try:
            mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, protection).close()
        except PermissionError as error:
            raise InstrumenterError(
                f"probes cannot be installed, because here {_NO_WRITABLE_CODE}. "
                "Use --sample, or run the profiler where that rule does not apply."
            ) from error


def explained(failure: Exception) -> str:
    """Frida's words, with their likely cause where they hide it."""
    if "allocate memory" in str(failure):
        return f"{failure}. Either its address space is full (ulimit -v), or its {_NO_WRITABLE_CODE}"
    return str(failure)
