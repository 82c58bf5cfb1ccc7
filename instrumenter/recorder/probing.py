"""Collects from probes: installs them, follows the libraries that come and go, and harvests."""

import threading
from collections.abc import Callable, Iterator

from instrumenter.agent.layout import CONSTANTS, FIELD_BYTES
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import LoadedImage, Process, Program
from instrumenter.options import Options
from instrumenter.recorder import installing
from instrumenter.recorder.arena import Arena
from instrumenter.recorder.calibration import calibrate
from instrumenter.recorder.call_sites import CallSites
from instrumenter.recorder.events import NEVER, ask_for_events
from instrumenter.recorder.harvest import Harvest
from instrumenter.recorder.hooks import Hooks
from instrumenter.recorder.limits import limit_notices
from instrumenter.recorder.mailbox import Mailbox
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.threads import Threads
from instrumenter.recorder.ticks import Ticks, counter_is_steady
from instrumenter.rewriter.target import Probing
from instrumenter.selection.selector import ModuleSelection
from instrumenter.store.writer import ProfileWriter

# A block cannot grow, so it has room from the start for the slots of libraries that are loaded later.
_SPARE_SLOT_BYTES = {("linux", 8): 32 << 20}
_FEW_SPARE_SLOT_BYTES = 2 << 20
_MOST_INSIDE_FUNCTIONS = 1 << 16
_HEARTBEAT_S = 0.1
_POLL_S = 0.004
_POLL_AGAIN_S = 0.0003  # libraries come in bursts
_BUSY_RING_EVENTS = 4096
_AGENT_CLOCKS = {"monotonic": CONSTANTS["CLOCK_MONOTONIC"], "cpu": CONSTANTS["CLOCK_CPU"]}


def is_timed(options: Options) -> bool:
    return options.clock not in ("none", "sampled")


def probing_for(options: Options) -> Probing:
    return Probing(frames=is_timed(options) or bool(options.inside), lines=options.lines)


class ProbeCollector:
    """Making one installs the agent and the clones; `patch` then sends the program through them."""

    def __init__(
        self, program: Program, modules: Modules, options: Options, ticks: Ticks, say: Callable[[str], None]
    ) -> None:
        self._program, self._modules, self._options, self._ticks = program, modules, options, ticks
        self._sites = CallSites(modules, program.pid)
        self._stopped = threading.Event()
        probing = probing_for(options)
        with program.inject(probing) as injection:
            self._agent = agent = injection.agent
            self._arena = Arena(agent)
            shared = self._shared = self._arena.shared
            self._hooks = Hooks(agent.target, probing, modules.selector, say)
            images = injection.process.images()
            self._sites.set_images(program.pid, images)
            wanted = [(self._hooks.add(selection), image) for image, selection in self._selected(images)]
            self._pending = [
                (module, installing.write_cache(injection.process, agent, module, image.start))
                for module, image in wanted
            ]
            spare = _SPARE_SLOT_BYTES.get(
                (agent.target.system, agent.target.word_size), _FEW_SPARE_SLOT_BYTES
            )
            shared["block_size"] = self._hooks.block_bytes + min(spare, shared["size"] >> 9)
            shared["clock"] = _AGENT_CLOCKS.get(options.clock, CONSTANTS["CLOCK_TSC"])
            shared["times_lines"] = probing.times_lines
            shared["long_event_ticks"] = NEVER
            self._costs = calibrate(injection, shared)
            if options.inside:
                shared["inside"] = injection.process.allocate_data(_MOST_INSIDE_FUNCTIONS * FIELD_BYTES)
                shared["inside_size"] = _MOST_INSIDE_FUNCTIONS
                self._update_inside(injection.process)
        self._mailbox = Mailbox(shared)
        self._threads = Threads(self._arena, program, ticks)

    def _selected(self, images: list[LoadedImage]) -> Iterator[tuple[LoadedImage, ModuleSelection]]:
        for image in self._modules.own_first(images):
            selection = self._modules.selection(image)
            if selection and (selection.functions or selection.inlined):
                yield image, selection

    def _update_inside(self, process: Process) -> None:
        if self._options.inside:
            slots = self._hooks.inside_slots()[:_MOST_INSIDE_FUNCTIONS]
            size = self._agent.target.word_size
            process.write(self._shared["inside"], b"".join(slot.to_bytes(size, "little") for slot in slots))
            self._shared["inside_count"] = len(slots)

    def prepare(self, writer: ProfileWriter) -> None:
        self._writer = writer
        ticks, costs, clock = self._ticks, self._costs, self._options.clock
        self._harvest = Harvest(
            self._arena, self._hooks, self._threads, self._sites, ticks, costs, writer, clock
        )
        self._hooks.store(writer)
        if is_timed(self._options):
            ask_for_events(self._shared, self._options.events, ticks)
            writer.update(
                call_cost_ns=(costs.enter_cost + costs.exit_cost) * 1e9 / ticks.duration_hz,
                line_cost_ns=costs.line_cost * 1e9 / ticks.duration_hz if self._options.lines else None,
            )
        if clock == "tsc" and not counter_is_steady():
            writer.notice("This processor's time-stamp counter is not steady. Use --clock monotonic.")
        threading.Thread(target=self._beat, daemon=True).start()

    def patch(self, process: Process) -> None:
        for module, installed in self._pending:
            installing.write_patches(process, self._agent, module, installed)

    def start(self, tick: int) -> None:
        self._start_tick = tick
        self._threads.start(tick)

    def _beat(self) -> None:
        """The program waits for us only while this goes on."""
        while not self._stopped.wait(_HEARTBEAT_S):
            self._shared["heartbeat"] += 1

    def poll(self) -> float:
        if self._mailbox.has_visitor:
            with self._mailbox.visit() as pid:
                self._follow_libraries(pid)
            return _POLL_AGAIN_S
        return 0 if self._harvest.drain_events() > _BUSY_RING_EVENTS else _POLL_S

    def _follow_libraries(self, pid: int) -> None:
        try:
            with self._program.lent_process(pid, self._mailbox.call) as process:
                images = process.images()
                if not set(self._sites.images_of(pid)) <= set(images):
                    self._harvest.place_call_sites()  # while their addresses still mean what they did
                self._sites.set_images(pid, images)
                self._install_changes(process, images)
        except ProcessLookupError:
            pass
        except (OSError, InstrumenterError) as error:
            self._writer.notice(f"A library that the program loaded is not profiled: {error}")

    def _install_changes(self, process: Process, images: list[LoadedImage]) -> None:
        wanted = {image.start: selection for image, selection in self._selected(images)}
        for installed in list(installing.installed_modules(process, self._agent.process_address)):
            if wanted.get(installed.start) is self._hooks.modules[installed.key].selection:
                del wanted[installed.start]
            else:
                installing.remove_cache(process, self._agent, installed)
        for start, selection in wanted.items():
            module = self._hooks.add(selection)
            if self._hooks.block_bytes > self._shared["block_size"]:
                self._hooks.remove_last()
                raise InstrumenterError(f"there is no room to count in {selection.module.name}. Select less.")
            self._hooks.store(self._writer)
            self._update_inside(process)
            installed = installing.write_cache(process, self._agent, module, start)
            installing.write_patches(process, self._agent, module, installed)

    def flush(self, tick: int, *, is_last: bool = False) -> None:
        if is_last:
            self.close()
        self._harvest.write(tick, is_last=is_last)
        for notice in limit_notices(self._shared):
            self._writer.notice(notice)
        if is_timed(self._options):
            self._store_completeness(tick)
        if is_last and self._threads.outlive(self._program.pid):
            self._writer.notice("Forked processes outlived the program. They are profiled up to its end.")

    def _store_completeness(self, tick: int) -> None:
        choice = self._options.events
        until = self._shared["events_complete_until"] or (
            tick if choice in (None, "all") else self._start_tick
        )
        self._writer.update(
            events_dropped=self._harvest.events_dropped(lines_too=until != tick),
            events_complete_until_ns=self._ticks.between(self._start_tick, until),
        )

    def close(self) -> None:
        self._shared["abandoned"] = 1
        self._stopped.set()
