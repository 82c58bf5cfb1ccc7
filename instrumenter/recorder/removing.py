"""Takes the probes out of a running process, going by what the process itself holds.

The clones and the arena stay mapped, so a thread that is still in them comes to no harm.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from instrumenter.agent.layout import MODULE, SHARED
from instrumenter.hosts.model import Process
from instrumenter.hosts.runtime import process_field, resident_agents, set_process_fields
from instrumenter.recorder.installing import Installed, installed_modules, write_bytes
from instrumenter.recorder.undo import Undo
from instrumenter.rewriter.address_map import AddressMap
from instrumenter.symbols.model import Range

_DETOUR_BYTES = 5
_PATIENCE_S = 2.0


class _Removal:
    def __init__(self, process: Process, process_address: int) -> None:
        self._process_address = process_address
        self._modules: list[tuple[Installed, Undo, AddressMap]] = []
        mapped = {image.start for image in process.images()}
        for installed in installed_modules(process, process_address):
            head = process.read(installed.cache, MODULE.size)
            undo = Undo.from_bytes(
                process.read(MODULE.unpack(head, "undo"), MODULE.unpack(head, "undo_size"))
            )
            # With no profiler to tell, the library may have been unloaded, and another put in its place.
            if installed.start in mapped and _still_jumps_to_cache(process, installed, undo):
                addresses = AddressMap(undo.moves, undo.detours, installed.start, installed.cache)
                self._modules.append((installed, undo, addresses))
        self._runtime = Range(
            *(process_field(process, process_address, f"code_{end}") for end in Range._fields)
        )
        self._stragglers = 0

    def _off_jumps(self, pc: int) -> int:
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
            thread.move(self._off_jumps)
        for installed, undo, _ in self._modules:
            write_bytes(process, undo.addresses + installed.start, undo.original)
        process.restore_system_code(self._process_address)

    def move_threads_out(self, process: Process) -> bool:
        """Returns whether all are out. One in the middle of a probe has to run on for a moment first."""
        self._stragglers = 0
        for thread in process.held_threads:
            thread.move(self._out_of_clones)
        arena_address = process_field(process, self._process_address, "shared")
        return not self._stragglers and not process.has_calls_from_probes(arena_address)


def _still_jumps_to_cache(process: Process, installed: Installed, undo: Undo) -> bool:
    for place in undo.detours[:8, 0].tolist():
        code = process.read(installed.start + place, _DETOUR_BYTES)
        goal = installed.start + place + len(code) + int.from_bytes(code[1:], "little", signed=True)
        if code[0] == 0xE9 and (goal - installed.cache) % 2**32 < installed.cache_size:
            return True
    return False


def remove_probes(hold: Callable[[], AbstractContextManager[Process]], arena_address: int) -> int:
    """Returns the instant at which the probes went. Raises ProcessLookupError if the process has ended."""
    with hold() as process:
        instant = time.perf_counter_ns()
        # After an exec, the arena's address means something else.
        agents = [agent for agent in resident_agents(process) if agent.arena_address == arena_address]
        if not agents:
            return instant
        process_address = agents[0].process_address
        process.write(arena_address + SHARED.offset("abandoned"), b"\x01")
        removal = _Removal(process, process_address)
        removal.restore_code(process)
        done = removal.move_threads_out(process)
        set_process_fields(process, process_address, modules=0, removed=done)
    deadline = time.monotonic() + _PATIENCE_S
    while not done and time.monotonic() < deadline:
        time.sleep(0.001)
        with hold() as process:
            done = removal.move_threads_out(process)
            set_process_fields(process, process_address, removed=done)
    return instant
