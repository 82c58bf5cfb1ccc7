"""Takes the probes out of a running process, going by what the process itself holds.

The clones and the arena stay mapped, so a thread that is still in them comes to no harm.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from instrumenter.agent.layout import MODULE, SHARED
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import LoadedImage, Process
from instrumenter.hosts.runtime import installed_agents, process_field, set_process_fields
from instrumenter.recorder.patching.install import Installed, installed_modules
from instrumenter.recorder.patching.memory import read_bytes, write_bytes
from instrumenter.recorder.patching.undo import Undo
from instrumenter.rewriter.address_map import AddressMap
from instrumenter.symbols.model import Range

_LARGEST_UNDO = 1 << 30
_JUMP_BYTES = 5
_PATIENCE_S = 2.0


class _Removal:
    def __init__(self, process: Process, process_address: int) -> None:
        self._process_address = process_address
        self._modules: list[tuple[Installed, Undo, AddressMap]] = []
        mapped = {image.start: image for image in process.images()}
        self.leaves_patches = False
        for installed in installed_modules(process, process_address):
            # With no profiler to tell, the library may have been unloaded, and another put in its place.
            if installed.start in mapped and (
                undo := _read_undo(process, installed, mapped[installed.start])
            ):
                present = read_bytes(process, installed.start, undo.addresses)
                # The program has patched these itself, and may yet put back the bytes that it found there.
                foreign = np.unique(undo.groups[(present != undo.patched) & (present != undo.original)])
                self.leaves_patches |= bool(len(foreign))
                undo = undo.without(foreign)
                addresses = AddressMap(undo.moves, undo.patch_jumps, installed.start, installed.cache)
                self._modules.append((installed, undo, addresses))
        self._runtime = Range(
            *(process_field(process, process_address, f"code_{end}") for end in Range._fields)
        )
        self._stragglers = 0

    def _off_jumps(self, process: Process, pc: int) -> int:
        for installed, _, addresses in self._modules:
            if addresses.is_shared_jump(pc):  # the only way off it is forwards
                distance = int.from_bytes(process.read(pc + 1, _JUMP_BYTES - 1), "little")
                return installed.cache + (pc + _JUMP_BYTES + distance - installed.cache) % 2**32
        return next(filter(None, (addresses.reentry(pc) for _, _, addresses in self._modules)), pc)

    def _out_of_clones(self, pc: int) -> int:
        self._stragglers += self._runtime.start <= pc < self._runtime.end
        for installed, _, addresses in self._modules:
            if 0 <= pc - installed.cache < installed.cache_size:
                original = addresses.original(pc)
                self._stragglers += original is None
                return original or pc
        return pc

    def restore_code(self, process: Process) -> None:
        for thread in process.held_threads:
            thread.move(partial(self._off_jumps, process))
        for installed, undo, _ in self._modules:
            write_bytes(process, installed.start, undo.addresses, undo.original)
        process.restore_system_code(self._process_address)

    def move_threads_out(self, process: Process) -> bool:
        """Returns whether all are out. One in the middle of a probe has to run on for a moment first."""
        self._stragglers = 0
        for thread in process.held_threads:
            thread.move(self._out_of_clones)
        arena_address = process_field(process, self._process_address, "shared")
        return not self._stragglers and not process.has_calls_from_probes(arena_address)


def _read_undo(process: Process, installed: Installed, image: LoadedImage) -> Undo | None:
    """None if the module has not been patched, or is not the one that lies there now."""
    head = process.read(installed.cache, MODULE.size)
    if not (size := MODULE.unpack(head, "undo_size")):
        return None
    try:
        undo = Undo.from_bytes(process.read(MODULE.unpack(head, "undo"), min(size, _LARGEST_UNDO)))
    except (ValueError, EOFError, MemoryError) as error:
        raise InstrumenterError("the program has overwritten the record of its patches") from error
    return undo if undo.addresses.max(initial=0) < image.end - image.start else None


def remove_probes(hold: Callable[[], AbstractContextManager[Process]], arena_address: int) -> int:
    """Returns the instant at which the probes went. Raises ProcessLookupError if the process has ended."""
    with hold() as process:
        instant = time.perf_counter_ns()
        # After an exec, the arena's address means something else.
        agents = [agent for agent in installed_agents(process) if agent.arena_address == arena_address]
        if not agents:
            return instant
        process_address = agents[0].process_address
        process.write(arena_address + SHARED.offset("abandoned"), b"\x01")
        removal = _Removal(process, process_address)
        removal.restore_code(process)
        done = removal.move_threads_out(process)
        set_process_fields(process, process_address, modules=0, removed=done and not removal.leaves_patches)
    deadline = time.monotonic() + _PATIENCE_S
    while not done and time.monotonic() < deadline:
        time.sleep(0.001)
        with hold() as process:
            done = removal.move_threads_out(process)
            set_process_fields(process, process_address, removed=done and not removal.leaves_patches)
    return instant
