"""One agent and its probes: installs them, follows the libraries that come and go, and removes them."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES
from instrumenter.architecture import X86_64
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import AttachedProgram, Injection, LoadedImage, Process, Program
from instrumenter.hosts.runtime import process_field
from instrumenter.log import log, step
from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.recorder.arena import NEVER, Arena, Fields
from instrumenter.recorder.patching import install
from instrumenter.recorder.patching.code_changes import CodeChanges
from instrumenter.recorder.patching.hooks import HookedModule, Hooks
from instrumenter.recorder.patching.install import Installed, Patching
from instrumenter.recorder.patching.library_filter import wanted_texts
from instrumenter.recorder.patching.retired_caches import RetiredCaches
from instrumenter.recorder.patching.uninstall import remove_probes
from instrumenter.rewriter.address_map import AddressMap
from instrumenter.rewriter.target import Probing, probing_for
from instrumenter.selection.selector import ModuleSelection
from instrumenter.symbols.model import Range

# A block cannot move, so room is left behind it for the slots of libraries that are loaded later.
# On Linux that room stays unmapped until they come. On Windows it is only the least that a block gets.
_SPARE_SLOT_BYTES = {("linux", X86_64): 32 << 20}
_FEW_SPARE_SLOT_BYTES = 2 << 20
_MOST_SEPARATE_THREADS = 512
_BYTES_BESIDE_A_BLOCK = 3 << 19  # its event ring, its first tables and its calibration block
_MOST_LISTED_FUNCTIONS = 1 << 16
_NO_MEMORY = "the agent has no memory for its tables. Raise `ulimit -v`, or select less."
_ALREADY_CHANGED = "the program, or a debugger, had already changed its code"
_PASSED_OVER = "it was loaded as one of the system's libraries. Give --module the name that it is loaded by."
_AGENT_CLOCKS = {"monotonic": CONSTANTS["CLOCK_MONOTONIC"], "cpu": CONSTANTS["CLOCK_CPU"]}


def _agent_timers(probing: Probing) -> int:
    return CONSTANTS[
        "TIMERS_THROTTLED" if probing.throttles else "TIMERS_ALL" if probing.frames else "TIMERS_NONE"
    ]


def _separate_threads(shared: Fields, options: Options, system: str) -> int:
    """Their blocks are kept for good, so they must leave a part of the arena to the threads that follow."""
    parts = shared["block_size"], _BYTES_BESIDE_A_BLOCK
    each = max(parts) if system == "linux" else sum(parts)  # there, each has a half of the arena to itself
    return max(
        1, min(_MOST_SEPARATE_THREADS, shared["size"] * 3 // 4 // (each * (2 if options.inside else 1)))
    )


class Deployment:
    """The agent in one process, and in the children that it forks.

    `install` puts in the agent and the clones, which nothing runs yet. `patch` sends the program through
    them, and `remove` undoes that. An agent that never got so far is taken back by `Program.close`.
    """

    def __init__(
        self, program: Program, injection: Injection, modules: Modules, hooks: Hooks, options: Options
    ) -> None:
        self._program, self._modules, self.hooks, self._options = program, modules, hooks, options
        self.agent, self.library_log = injection.agent, injection.library_log
        self.arena = Arena(self.agent)
        self.code_changes = CodeChanges()
        self.address_maps: dict[Installed, AddressMap] = {}
        self.runtime = Range(0, 0)  # the agent's own code
        self.first_images: list[LoadedImage] = []
        self.is_patched = False
        self._unpatched: list[tuple[HookedModule, Installed]] = []
        self._passed_over: set[LoadedImage] = set()
        self._lists: dict[str, Callable[[], list[int]]] = {}  # of slots, by their fields in the arena
        self._seed_space: int | None = None
        self._retired = RetiredCaches()

    @classmethod
    def install(cls, program: Program, modules: Modules, options: Options) -> "Deployment":
        probing = probing_for(options)
        with program.inject(probing) as injection:
            hooks = Hooks(injection.agent.target, probing, modules.selector)
            deployment = cls(program, injection, modules, hooks, options)
            deployment._write_clones(injection.process)
            deployment._configure(injection.process, options)
            deployment._initialise_agent(injection)
            deployment._list_triggers(injection.process)
            deployment._make_room_for_running_calls(injection.process)
            deployment._filter_libraries()
            deployment.arena.remember_settings()
        return deployment

    def _write_clones(self, process: Process) -> None:
        bounds = (process_field(process, self.agent.process_address, f"code_{end}") for end in Range._fields)
        self.runtime, self.first_images = Range(*bounds), process.images()
        wanted = [(self.hooks.add(each), image.start) for image, each in self._selected(self.first_images)]
        with step("write the clones"):
            self._unpatched = [
                (module, self._write_cache(process, module, start)) for module, start in wanted
            ]

    def _configure(self, process: Process, options: Options) -> None:
        shared, target = self.arena.shared, self.agent.target
        spare = _SPARE_SLOT_BYTES.get((target.system, target.arch), _FEW_SPARE_SLOT_BYTES)
        block_size = self.hooks.block_bytes + min(spare, shared["size"] >> 9)
        shared["block_size"] = block_size + -block_size % mmap.PAGESIZE
        if not self._make_room_for_slots(process):
            raise InstrumenterError(_NO_MEMORY)
        shared["separate_threads"] = _separate_threads(shared, options, target.system)
        shared["clock"] = _AGENT_CLOCKS.get(options.clock, CONSTANTS["CLOCK_TSC"])
        shared["timers"] = _agent_timers(self.hooks.probing)
        shared["times_lines"] = self.hooks.probing.times_lines
        shared["long_event_ticks"] = NEVER
        log.debug(
            "%s; the arena is at %#x; a block uses %d bytes", target, shared.address, shared["block_used"]
        )

    def _initialise_agent(self, injection: Injection) -> None:
        """The agent notes facts of its process, makes the overflow block, and measures the probes."""
        shared = self.arena.shared
        with step("initialise the agent"):
            injection.call(self.agent.services["initialise"])
        if not shared["overflow"]:  # the agent allocates that block last, so all else had room
            raise InstrumenterError(_NO_MEMORY)

    def _list_triggers(self, process: Process) -> None:
        """Tells the agent the functions that --inside and --phase name."""
        if self._options.inside:
            self._lists["inside"] = self.hooks.inside_slots
            self.arena.shared["inside_size"] = _MOST_LISTED_FUNCTIONS
        if self._options.phase:
            self._lists["phase"] = self.hooks.phase_slots
        for field in self._lists:
            self.arena.shared[field] = process.allocate_data(_MOST_LISTED_FUNCTIONS * FIELD_BYTES)
        self._update_lists(process)

    def _make_room_for_running_calls(self, process: Process) -> None:
        if isinstance(self._program, AttachedProgram) and self.hooks.probing.frames:
            from instrumenter.recorder.patching.live_threads import SEED_BYTES

            self._seed_space = process.allocate_data(SEED_BYTES)

    def _filter_libraries(self) -> None:
        if library_log := self.library_log:
            texts = wanted_texts(library_log.folder, self.first_images, self._modules, self._options)
            library_log.wait_only_for(texts)

    def _selected(self, images: list[LoadedImage]) -> Iterator[tuple[LoadedImage, ModuleSelection]]:
        for image in self._modules.own_first(images):
            selection = self._modules.select(image)
            if selection and (selection.functions or selection.inlined):
                yield image, selection

    def _make_room_for_slots(self, process: Process) -> bool:
        """Has each of the process's blocks hold the slots of all the modules so far, if it can."""
        shared, needed = self.arena.shared, self.hooks.block_bytes
        is_past_next_block = self.agent.target.system == "linux" and needed > shared["block_size"]
        if is_past_next_block or needed > shared["size"]:
            return False
        before, shared["block_used"] = shared["block_used"], needed
        if not (has_room := process.widen_blocks(self.agent, needed)):
            shared["block_used"] = before
        return has_room

    def _write_cache(self, process: Process, module: HookedModule, start: int) -> Installed:
        installed = install.write_cache(process, self.agent, module, start)
        addresses = AddressMap(module.plan.moves, module.plan.patch_jumps, start, installed.cache)
        self.address_maps = {each: known for each, known in self.address_maps.items() if each.start != start}
        self.address_maps[installed] = addresses
        return installed

    def _update_lists(self, process: Process) -> None:
        for field, list_slots in self._lists.items():
            slots, arch = list_slots()[:_MOST_LISTED_FUNCTIONS], self.agent.target.arch
            process.write(self.arena.shared[field], b"".join(map(arch.word, slots)))
            self.arena.shared[f"{field}_count"] = len(slots)

    def patch(self, process: Process) -> None:
        """No thread of the process may run meanwhile."""
        self.is_patched = True
        try:
            self._patch_all(process)
        except BaseException:
            if process.held_threads:  # they must not run code that is half rewritten
                remove_probes(lambda: nullcontext(process), self.agent.arena_address)
            raise

    def _patch_all(self, process: Process) -> None:
        if process.held_threads:
            mapped = {image.start for image in process.images()}  # one may have gone since the injection
            self._unpatched = [each for each in self._unpatched if each[1].start in mapped]
        patchings = [install.prepare_patches(process, self.agent, *each) for each in self._unpatched]
        if process.held_threads:
            from instrumenter.recorder.patching.live_threads import adopt_threads

            adopt_threads(process, self.agent, patchings, self._seed_space)
        for patching in patchings:
            self._write_patches(process, patching)

    def _write_patches(self, process: Process, patching: Patching) -> None:
        self.hooks.mark_missed(patching.module.selection, patching.left_out, _ALREADY_CHANGED)
        watched = install.write_patches(process, patching)
        if self._is_first(process):
            self.code_changes.watch(watched)

    def _is_first(self, process: Process) -> bool:
        """A held process may go by the id of any of its threads."""
        return bool(process.held_threads) or process.pid == self._program.pid

    def follow(self, process: Process, images: list[LoadedImage]) -> Iterator[str]:
        """Brings a process's probes in line with the libraries that it has now. Yields what went wrong."""
        self._passed_over.intersection_update(images)
        waited_for = [image for image in images if image not in self._passed_over]
        wanted = {image.start: selection for image, selection in self._selected(waited_for)}
        self._filter_libraries()  # the patterns may have found their match
        listed = list(install.installed_modules(process, self.agent.process_address))
        self._retired.free_old(process, listed)
        for installed in listed:
            if installed.key >= len(self.hooks.modules):
                raise InstrumenterError("the program has overwritten the agent's list of modules")
            if wanted.get(installed.start) is self.hooks.modules[installed.key].selection:
                del wanted[installed.start]
                continue
            install.unlist_cache(process, self.agent, installed)
            self._retired.add(process, installed)
            if self._is_first(process):
                self.code_changes.forget(installed.start)
        for start, selection in wanted.items():
            try:
                self._hook_library(process, selection, start)
            except InstrumenterError as error:
                yield self._give_up(selection, str(error))

    def pass_over(self, images: list[LoadedImage]) -> Iterator[str]:
        """For libraries that were only logged. One can be selected after all, if it is a link to a file
        elsewhere. It may be running by now, so it gets no probes. Yields that."""
        for image, selection in self._selected(list(dict.fromkeys(images))):
            self._passed_over.add(image)
            yield self._give_up(selection, _PASSED_OVER)

    def _give_up(self, selection: ModuleSelection, cause: str) -> str:
        reason = f"{selection.module.name} could not be hooked: {cause}"
        self.hooks.mark_missed(selection, range(len(selection.functions) + len(selection.inlined)), reason)
        return reason

    def _hook_library(self, process: Process, selection: ModuleSelection, start: int) -> None:
        known = len(self.hooks.modules)
        module = self.hooks.add(selection)
        if not self._make_room_for_slots(process):
            if len(self.hooks.modules) > known:  # a known one stays: another process counts in its slots
                self.hooks.remove_last()
            raise InstrumenterError(
                "it was loaded late, and the threads have no room left for its counters. "
                "Select less of it, or attach once it is loaded."
            )
        self._update_lists(process)
        installed = self._write_cache(process, module, start)
        self._write_patches(process, install.prepare_patches(process, self.agent, module, installed))

    def remove(self, pids: Iterable[int]) -> int:
        """From each of these processes, even if another keeps its probes. Returns the instant, or 0."""
        instants, failures = [0], []
        for pid in pids:
            try:
                instants.append(remove_probes(partial(self._program.hold, pid), self.agent.arena_address))
            except (ProcessLookupError, FileNotFoundError):
                log.debug("process %d has ended, with its probes", pid)
            except (OSError, OverflowError, InstrumenterError) as error:
                failures.append(
                    f"process {pid} keeps its probes, since {str(error).rstrip('.')}. "
                    f"To remove them: instrument detach {pid}"
                )
        if failures:
            raise InstrumenterError("\n".join(failures))
        return max(instants)
