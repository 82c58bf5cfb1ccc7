"""One agent and its probes: installs them, and follows the libraries that come and go."""

import mmap
from collections.abc import Callable, Iterator

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES
from instrumenter.architecture import X86_64
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import AttachedProgram, LoadedImage, Process, Program
from instrumenter.hosts.runtime import process_field
from instrumenter.options import Options
from instrumenter.recorder import installing
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.calibration import NO_MEMORY, calibrate
from instrumenter.recorder.code_changes import CodeChanges
from instrumenter.recorder.events import NEVER
from instrumenter.recorder.hooks import HookedModule, Hooks
from instrumenter.recorder.installing import Installed, Patching
from instrumenter.recorder.measures import probing_for
from instrumenter.recorder.modules import Modules
from instrumenter.rewriter.address_map import AddressMap
from instrumenter.selection.selector import ModuleSelection
from instrumenter.symbols.model import Range

# A block cannot move, so room is left behind it for the slots of libraries that are loaded later.
# On Linux that room stays unmapped until they come.
_SPARE_SLOT_BYTES = {("linux", X86_64): 32 << 20}
_FEW_SPARE_SLOT_BYTES = 2 << 20
_MOST_SEPARATE_THREADS = 512
_BYTES_BESIDE_A_BLOCK = 3 << 19  # its event ring, its first tables and its stand-in
_MOST_INSIDE_FUNCTIONS = 1 << 16
_ALREADY_CHANGED = "the program, or a debugger, had already changed its code"
_AGENT_CLOCKS = {"monotonic": CONSTANTS["CLOCK_MONOTONIC"], "cpu": CONSTANTS["CLOCK_CPU"]}


def _separate_threads(shared: Fields, options: Options, system: str) -> int:
    """Their blocks are kept for good, so they must leave a part of the arena to the threads that follow."""
    parts = shared["block_size"], _BYTES_BESIDE_A_BLOCK
    each = max(parts) if system == "linux" else sum(parts)  # there, each has a half of the arena to itself
    return max(
        1, min(_MOST_SEPARATE_THREADS, shared["size"] * 3 // 4 // (each * (2 if options.inside else 1)))
    )


class Deployment:
    """Making one installs the agent and the clones; `patch` then sends the program through them."""

    def __init__(
        self, program: Program, modules: Modules, options: Options, say: Callable[[str], None]
    ) -> None:
        self._modules, self._is_inside = modules, bool(options.inside)
        self.address_maps: dict[Installed, AddressMap] = {}
        self.code_changes, self._first_pid = CodeChanges(), program.pid
        probing = probing_for(options)
        with program.inject(probing) as injection:
            self.agent = agent = injection.agent
            process, target = injection.process, agent.target
            self.arena = Arena(agent)
            self.hooks = Hooks(target, probing, modules.selector, say)
            self.runtime = Range(
                *(process_field(process, agent.process_address, f"code_{end}") for end in Range._fields)
            )
            self.first_images = process.images()
            wanted = [
                (self.hooks.add(each), image.start) for image, each in self._selected(self.first_images)
            ]
            self._pending = [(module, self._write_cache(process, module, start)) for module, start in wanted]
            shared = self.arena.shared
            spare = _SPARE_SLOT_BYTES.get((target.system, target.arch), _FEW_SPARE_SLOT_BYTES)
            block_size = self.hooks.block_bytes + min(spare, shared["size"] >> 9)
            shared["block_size"] = block_size + -block_size % mmap.PAGESIZE
            if not self._make_room_for_slots(process):
                raise InstrumenterError(NO_MEMORY)
            shared["separate_threads"] = _separate_threads(shared, options, target.system)
            shared["clock"] = _AGENT_CLOCKS.get(options.clock, CONSTANTS["CLOCK_TSC"])
            shared["times_lines"] = probing.times_lines
            shared["long_event_ticks"] = NEVER
            calibrate(injection, shared)
            if options.inside:
                shared["inside"] = process.allocate_data(_MOST_INSIDE_FUNCTIONS * FIELD_BYTES)
                shared["inside_size"] = _MOST_INSIDE_FUNCTIONS
                self._update_inside(process)
            self._seed_space = None
            if isinstance(program, AttachedProgram) and probing.frames:
                from instrumenter.recorder.adopting import SEED_BYTES

                self._seed_space = process.allocate_data(SEED_BYTES)

    def _selected(self, images: list[LoadedImage]) -> Iterator[tuple[LoadedImage, ModuleSelection]]:
        for image in self._modules.own_first(images):
            selection = self._modules.selection(image)
            if selection and (selection.functions or selection.inlined):
                yield image, selection

    def _make_room_for_slots(self, process: Process) -> bool:
        """Has each of the process's blocks hold the slots of all the modules so far, if it can."""
        shared, needed = self.arena.shared, self.hooks.block_bytes
        if needed > min(shared["block_size"], shared["size"]):
            return False
        before, shared["block_used"] = shared["block_used"], needed
        if not (has_room := process.widen_blocks(self.agent, needed)):
            shared["block_used"] = before
        return has_room

    def _write_cache(self, process: Process, module: HookedModule, start: int) -> Installed:
        installed = installing.write_cache(process, self.agent, module, start)
        addresses = AddressMap(module.plan.moves, module.plan.detours, start, installed.cache)
        self.address_maps = {each: known for each, known in self.address_maps.items() if each.start != start}
        self.address_maps[installed] = addresses
        return installed

    def _update_inside(self, process: Process) -> None:
        if self._is_inside:
            slots, arch = self.hooks.inside_slots()[:_MOST_INSIDE_FUNCTIONS], self.agent.target.arch
            process.write(self.arena.shared["inside"], b"".join(map(arch.word, slots)))
            self.arena.shared["inside_count"] = len(slots)

    def patch(self, process: Process) -> None:
        if process.held_threads:
            mapped = {image.start for image in process.images()}  # one may have gone since the injection
            self._pending = [each for each in self._pending if each[1].start in mapped]
        patchings = [installing.prepare_patches(process, self.agent, *each) for each in self._pending]
        if process.held_threads:
            from instrumenter.recorder.adopting import adopt_threads

            adopt_threads(process, self.agent, patchings, self._seed_space)
        for patching in patchings:
            self._write_patches(process, patching)

    def _write_patches(self, process: Process, patching: Patching) -> None:
        self.hooks.miss(patching.module.selection, patching.left_out, _ALREADY_CHANGED)
        watched = installing.write_patches(process, patching)
        if self._is_first(process):
            self.code_changes.watch(watched)

    def _is_first(self, process: Process) -> bool:
        """A held process may go by the id of any of its threads."""
        return bool(process.held_threads) or process.pid == self._first_pid

    def follow(self, process: Process, images: list[LoadedImage]) -> Iterator[str]:
        """Brings a process's probes in line with the libraries that it has now. Yields what went wrong."""
        wanted = {image.start: selection for image, selection in self._selected(images)}
        for installed in list(installing.installed_modules(process, self.agent.process_address)):
            if installed.key >= len(self.hooks.modules):
                raise InstrumenterError("the program has overwritten the agent's list of modules")
            if wanted.get(installed.start) is self.hooks.modules[installed.key].selection:
                del wanted[installed.start]
                continue
            installing.remove_cache(process, self.agent, installed)
            if self._is_first(process):
                self.code_changes.forget(installed.start)
        for start, selection in wanted.items():
            try:
                self._hook_library(process, selection, start)
            except InstrumenterError as error:
                reason = f"{selection.module.name} could not be hooked: {error}"
                self.hooks.miss(selection, range(len(selection.functions)), reason)
                yield reason

    def _hook_library(self, process: Process, selection: ModuleSelection, start: int) -> None:
        known = len(self.hooks.modules)
        module = self.hooks.add(selection)
        if not self._make_room_for_slots(process):
            if len(self.hooks.modules) > known:  # or else another process counts in it
                self.hooks.remove_last()
            raise InstrumenterError("there is no room for its counters. Select less.")
        self._update_inside(process)
        installed = self._write_cache(process, module, start)
        self._write_patches(process, installing.prepare_patches(process, self.agent, module, installed))
