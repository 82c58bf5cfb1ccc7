"""The program's dynamic loader, which tells debuggers when its list of libraries changes."""

from dataclasses import dataclass

from instrumenter.architecture import Architecture
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.model import Process
from instrumenter.symbols.loading import open_image

AT_BASE, AT_ENTRY = 7, 9
_STATE_FIELD = 3  # r_debug.r_state, in words


@dataclass(frozen=True)
class Loader:
    start: int
    notifier: int  # an empty function that it calls before and after each change
    state: int  # where it keeps a zero unless a change is under way

    @classmethod
    def of(cls, process: Process, arch: Architecture) -> "Loader":
        start = procfs.auxiliary_vector(process.pid, arch)[AT_BASE]
        for loaded in process.images():
            if loaded.start == start:
                image = open_image(loaded.readable, loaded.path)
                notifier, debug = image.export("_dl_debug_state"), image.export("_r_debug")
                if notifier and debug:
                    return cls(start, start + notifier, start + debug + _STATE_FIELD * arch.word_size)
        raise InstrumenterError(
            "the program does not use glibc's loader, which the agent needs. Use --sample."
        )
