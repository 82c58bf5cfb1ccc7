"""Collects from one agent's probes."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from instrumenter.agent.layout import CONSTANTS
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.counter import counter_is_steady
from instrumenter.hosts.model import Process, Program
from instrumenter.hosts.pulse import Pulse
from instrumenter.interrupts import deferring_interrupts
from instrumenter.options import Options
from instrumenter.recorder.call_sites import CallSites
from instrumenter.recorder.collectors import Collector
from instrumenter.recorder.deployment import Deployment
from instrumenter.recorder.events import ask_for_events
from instrumenter.recorder.harvest import Harvest
from instrumenter.recorder.limits import limit_notices
from instrumenter.recorder.mailbox import Mailbox
from instrumenter.recorder.measures import is_timed
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.overall import AgentTotals, Overall
from instrumenter.recorder.plausibility import impossible
from instrumenter.recorder.removing import remove_probes
from instrumenter.recorder.threads import Threads
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.ledger import Ledger

_POLL_S = 0.004
_POLL_AGAIN_S = 0.0003  # libraries come in bursts
_BUSY_RING_EVENTS = 4096
# A thread that is killed, or a child that exits, leaves no word: it is known only as it was last seen.
_GLANCE_NS = 10_000_000
_GLANCE_SHARE = 50
_LOOK_NS = 100_000_000  # between looks for code that the program has changed
_MOST_CHANGES = CONSTANTS["MOST_CHANGES"]
# The fields at the start of the arena that never change once the agent is installed.
_SETTINGS = (
    "version",
    "size",
    "process",
    "block_size",
    "separate_threads",
    "overflow",
    "clock",
    "times_lines",
)


class ProbeCollector(Collector):
    def __init__(
        self,
        program: Program,
        modules: Modules,
        options: Options,
        ticks: Ticks,
        say: Callable[[str], None],
        first: "ProbeCollector | None",
    ) -> None:
        """`first` is the collector of the main process, if this is another's."""
        self.program, self._options, self._ticks, self._first = program, options, ticks, first
        self._modules = modules
        self.deployment = Deployment(program, modules, options, say)
        self._shared = self.deployment.arena.shared
        self._mailbox = Mailbox(self._shared, self._is_running)
        self._sites = CallSites(modules, program.pid)
        self._sites.set_images(program.pid, self.deployment.first_images)
        self._pulse = Pulse(self._shared.array("heartbeat", 1))  # the program waits only while this goes on
        self._is_closed = False
        if options.duration is not None:
            program.prepare_to_hold()
        self._is_patched = self._is_stopped = self._was_given_up = False
        self._settings = {field: self._shared[field] for field in _SETTINGS}
        self._glance_at = self._look_at = 0

    def prepare(self, ledger: Ledger) -> None:
        self._writer = writer = ledger.writer
        options, ticks = self._options, self._ticks
        timed = is_timed(options)
        self._overall: Overall = (
            self._first._overall if self._first else Overall(ledger, ticks if timed else None)
        )
        self._threads = Threads(
            self.deployment.arena, self.program, ticks, ledger, options.clock == "sampled"
        )
        self._harvest = Harvest(self.deployment, self._threads, self._sites, ticks, ledger, options)
        self.deployment.hooks.store(writer)
        if timed:
            ask_for_events(self._shared, options.events, ticks)
        if options.clock == "tsc" and not counter_is_steady():
            writer.notice("This processor's time-stamp counter is not steady. Use --clock monotonic.")
        self._pulse.start()

    def patch(self, process: Process) -> None:
        self._is_patched = True
        try:
            self.deployment.patch(process)
        except BaseException:
            if process.held_threads:  # they must not run code that is half rewritten
                remove_probes(lambda: nullcontext(process), self.deployment.agent.arena_address)
            raise

    def start(self, tick: int) -> None:
        self._start_tick = self._attended_tick = tick
        self._threads.start(tick)

    def poll(self) -> float:
        with self._harvest.noting_damage():
            self._check_settings()
            if self._mailbox.has_visitor:
                with self._mailbox.visit() as pid:
                    self._follow_libraries(self.program.own_id(pid))
                return _POLL_AGAIN_S
        if (now := time.perf_counter_ns()) >= self._glance_at:
            began = time.thread_time_ns()
            self._glance(self._ticks.at(now))
            self._glance_at = now + max(_GLANCE_NS, _GLANCE_SHARE * (time.thread_time_ns() - began))
        if now >= self._look_at:
            began = time.thread_time_ns()
            self._look_for_changed_code()
            self._look_at = now + max(_LOOK_NS, _GLANCE_SHARE * (time.thread_time_ns() - began))
        return 0 if self._harvest.drain_events() > _BUSY_RING_EVENTS else _POLL_S

    def _glance(self, tick: int) -> None:
        with self._harvest.noting_damage():
            self._threads.observe(tick, is_last=False)
            self._mailbox.free_if_deserted()
        self._check_patience()
        if not self._was_given_up and not self.is_damaged():
            self._attended_tick = tick

    def is_damaged(self) -> bool:
        return self._harvest.damage is not None

    def _check_settings(self) -> None:
        if any(self._shared[field] != value for field, value in self._settings.items()):
            raise impossible("settings")

    def _is_of_the_run(self, pid: int) -> bool:
        """The program can put any id in the arena, and an ended child's may be another process's by now."""
        if pid == self.program.pid:
            return True
        with suppress(OSError, InstrumenterError), self.program.lent_process(pid, self._mailbox.call):
            return True  # only a process that shares the arena is lent
        return False

    def _is_running(self, pid: int, tid: int) -> bool:
        state = self.program.thread_state(self.program.own_id(pid), self.program.own_id(tid))
        return bool(state and state.running)

    def _check_patience(self) -> None:
        self._was_given_up |= bool(self._shared["abandoned"]) and not self._is_closed

    def _follow_libraries(self, pid: int) -> None:
        try:
            with self.program.lent_process(pid, self._mailbox.call) as process:
                images = process.images()
                if not set(self._sites.images_of(pid)) <= set(images):
                    self._harvest.place_call_sites()  # while their addresses still mean what they did
                self._sites.set_images(pid, images)
                for problem in self.deployment.follow(process, images):
                    self._writer.notice(problem)
        except ProcessLookupError:
            pass
        except (OSError, OverflowError, InstrumenterError) as error:
            self._writer.notice(f"A library that the program loaded is not profiled: {error}")
        self.deployment.hooks.store(self._writer)

    def stop(self) -> int:
        with deferring_interrupts():
            self._look_for_changed_code()
            self.close()
            self._is_stopped, instants, failures = True, [0], []
            self._restore_settings()
            for pid in filter(self._is_of_the_run, self._processes() if self._is_patched else ()):
                hold = partial(self.program.hold, pid)
                try:
                    instants.append(remove_probes(hold, self.deployment.agent.arena_address))
                except (ProcessLookupError, FileNotFoundError):
                    pass
                except (OSError, OverflowError, InstrumenterError) as error:
                    failures.append(
                        f"process {pid} keeps its probes, since {str(error).rstrip('.')}. "
                        f"To remove them: instrument detach {pid}"
                    )
        if failures:
            raise InstrumenterError("\n".join(failures))
        return max(instants)

    def _restore_settings(self) -> None:
        """Removing the probes goes by them."""
        with self._harvest.noting_damage():
            self._check_settings()
        for field, value in self._settings.items():
            self._shared[field] = value

    def _processes(self) -> list[int]:
        with self._harvest.noting_damage():
            return self._threads.processes()
        return list(dict.fromkeys([self.program.pid, *(thread.pid for thread in self._threads.open)]))

    def flush(self, tick: int, *, is_last: bool = False) -> None:
        if is_last:
            self.close()
        self.deployment.hooks.store(self._writer)
        with self._harvest.noting_damage():
            self._check_settings()
        functions = self._harvest.write(tick, is_last=is_last)
        if is_last:
            self._sites.remember()
        begins_whole = self._options.events in (None, "all")
        until = min(
            tick, self._shared["events_complete_until"] or (tick if begins_whole else self._start_tick)
        )
        if damage := self._harvest.damage:
            until = min(until, self._attended_tick)
            self._writer.notice(f"Figures stop where they were last sound, since {damage}")
        elif self._was_given_up:
            until = min(until, self._attended_tick)
            self._writer.notice(
                "The profiler stood still for three seconds, so the program went on without it. Later events "
                "are missing, and libraries that were loaded later are not profiled."
            )
        dropped = self._harvest.events_dropped(functions, lines_too=until != tick)
        self._overall.update(
            self, AgentTotals(functions, dropped, self._ticks.between(self._start_tick, until))
        )
        for notice in () if damage else limit_notices(self._shared, is_last=is_last):
            self._writer.notice(notice)
        if is_last:
            self._report_changed_code()
        if is_last and not self._is_stopped and self._threads.outlive(self.program.pid):
            self._writer.notice("Forked processes outlived the program. They are profiled up to its end.")

    def _look_for_changed_code(self) -> None:
        with suppress(OSError, InstrumenterError), self.program.view() as process:
            if not self._shared["execs"] and not self._shared["abandoned"]:
                self.deployment.code_changes.look(process)

    def _report_changed_code(self) -> None:
        changes, count = self.deployment.code_changes, min(self._shared["changed_count"], _MOST_CHANGES)
        changed_code = self._shared.array("changed_code", max(count, 0))
        changes.take_from_agent(changed_code, self.deployment.hooks.modules)
        for notice in changes.notices():
            self._writer.notice(notice)

    def check_selection(self) -> None:
        if self._modules.is_empty:
            raise InstrumenterError(self._modules.selector.explain_empty())

    def close(self) -> None:
        self._check_patience()
        self._shared["abandoned"] = 1
        self._is_closed = True
        self._pulse.stop()
