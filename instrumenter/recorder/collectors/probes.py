"""Collects from one agent's probes: patching/ puts them in, and readout/ reads them."""

import time
from collections.abc import Callable, Iterator, Sequence

from instrumenter.agent.layout import CONSTANTS
from instrumenter.chores import Chore
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.counter import counter_is_steady
from instrumenter.hosts.model import LoadedImage, Process, Program
from instrumenter.hosts.pulse import Pulse
from instrumenter.interrupts import deferring_interrupts
from instrumenter.log import ignoring, log, step
from instrumenter.options import Options
from instrumenter.places.callees import Callees
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.recorder.collectors.collector import Collector
from instrumenter.recorder.patching.deployment import Deployment
from instrumenter.recorder.patching.mailbox import Mailbox
from instrumenter.recorder.patching.original_code import OriginalCode
from instrumenter.recorder.readout.call_sites import CallSites
from instrumenter.recorder.readout.events import ask_for_events, ask_for_no_events
from instrumenter.recorder.readout.limits import limit_notices
from instrumenter.recorder.readout.reader import ArenaReader
from instrumenter.recorder.readout.run_totals import AgentTotals
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.thread_figures import Readout
from instrumenter.recorder.readout.threads import Threads
from instrumenter.recorder.sharing.brief_threads import guess_notices
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.ticks import Ticks
from instrumenter.recorder.timeline.boundaries import PhaseBoundaries
from instrumenter.recorder.timeline.causes import Causes
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.store.ledger import Ledger

_POLL_S = 0.004
_POLL_AGAIN_S = 0.0003  # libraries come in bursts
_BUSY_RING_EVENTS = 4096
# A thread that is killed, or a child that exits, leaves no word: it is known only as it was last seen.
_THREAD_CHECK_S = 0.01
_CODE_CHECK_S = 0.1
_CHECK_SHARE = 50
_MOST_CHANGES = CONSTANTS["MOST_CHANGES"]


class ProbeCollector(Collector):
    def __init__(
        self,
        program: Program,
        modules: Modules,
        options: Options,
        code: OriginalCode | None,
        pool: SamplePool | None,
        ticks: Ticks,
        attend_all: Callable[[], None],
    ) -> None:
        """`code` is for a sampler that runs beside the probes, and needs to know where they are.

        `pool` has the samples that take the place of resting timers. `attend_all` has every collector of
        the run `attend`.
        """
        self._pool, self._attend_all = pool, attend_all
        self.program, self._modules, self._options = program, modules, options
        self._code, self._ticks = code, ticks
        self._places = Places(modules, remember=True)
        self._has_abandoned = self._is_stopped = False
        self._was_given_up = False  # the program has stopped waiting for the profiler
        self._start_tick = 0
        self._attended_tick = 0  # the last at which the arena was sound, and the program still waited for us
        self._thread_check = Chore(_CHECK_SHARE, saved_s=0, every_s=_THREAD_CHECK_S)
        self._code_check = Chore(_CHECK_SHARE, saved_s=0, every_s=_CODE_CHECK_S)

    def install(self) -> None:
        self._deployment = Deployment.install(self.program, self._modules, self._options)
        self._arena, self._shared = self._deployment.arena, self._deployment.arena.shared
        self._mailbox = Mailbox(self._shared, self._is_running)
        self._pulse = Pulse(self._shared.array("heartbeat", 1))  # the program waits only while this goes on
        if self._code:
            self._code.add(self._deployment)
        if self._options.duration is not None:
            self.program.prepare_to_hold()

    def connect(self, ledger: Ledger, timeline: Timeline) -> None:
        self._writer = writer = ledger.writer
        self._ledger, self._timeline = ledger, timeline
        program, arena, options, ticks = self.program, self._arena, self._options, self._ticks
        self._slots = Slots(self._deployment.hooks, self._modules.selector, writer)
        self._threads = Threads(arena, program, ticks, ledger, options.clock == "sampled")
        callees, images = Callees(self._modules, self._places), self._deployment.first_images
        unread = self._deployment.library_log.unread if self._deployment.library_log else list
        self._sites = CallSites(
            self._places, callees, writer.catalog, self._slots, program.pid, images, unread
        )
        causes = Causes(self._modules, self._places, writer.catalog)
        readout = Readout(
            self._slots, self._sites, ticks, ledger, timeline, causes, options.is_timed, self._pool
        )
        self._reader = ArenaReader(arena, self._threads, readout, options.clock)
        self._boundaries = PhaseBoundaries(
            self._shared, self._slots, timeline, self._is_running, self._threads.count_unended
        )
        self._slots.update()
        self._shared["follows_execs"] = program.follows
        self._ask_for_events(is_collected=not timeline.is_paused)
        self._boundaries.update(0)
        if options.clock in ("auto", "tsc") and not counter_is_steady():
            writer.notice("This processor's time-stamp counter is not steady. Use --clock monotonic.")
        self._pulse.start()

    def _ask_for_events(self, *, is_collected: bool) -> None:
        if is_collected and self._options.is_timed:
            ask_for_events(self._shared, self._options.events, self._ticks, self._ledger.events)
        else:
            ask_for_no_events(self._shared)

    def patch(self, process: Process) -> None:
        self._deployment.patch(process)

    def start(self, tick: int) -> None:
        self._start_tick = self._attended_tick = tick
        self._threads.start(tick)
        if self._pool:
            self._shared["keeps_timers"] = self._pool.is_blind
            self._shared["stops_threads"] = self._pool.stops_threads

    def poll(self) -> float:
        with self._arena.noting_damage():
            self._arena.check_settings()
            if self._mailbox.has_visitor:
                self._serve_visitor()
                return _POLL_AGAIN_S
        if self._thread_check.is_allowed:
            with self._thread_check.doing():
                self._check_threads(self._ticks.at(time.perf_counter_ns()))
        if self._code_check.is_allowed:
            with self._code_check.doing():
                self._check_code()
        self._boundaries.update(self._reader.events.phases)
        if self._reader.drain_events() > _BUSY_RING_EVENTS:
            return 0
        return _POLL_AGAIN_S if self._boundaries.expects_more else _POLL_S

    def attend(self) -> None:
        if self._mailbox.has_visitor and not self._has_abandoned:
            with self._arena.noting_damage():
                self._arena.check_settings()
                self._serve_visitor()

    def _serve_visitor(self) -> None:
        with self._mailbox.visit() as pid:
            if self._shared["mail_phase"]:
                self._boundaries.serve(pid)
            elif self._shared["mail_exec"]:
                self._follow_exec(pid, self._shared["mail_exec"])
            else:
                with step("follow the libraries of process %d", pid):
                    self._follow_libraries(self.program.own_id(pid))

    def cut(self, following: Part) -> None:
        tick, is_resumed = self._timeline.tick_of(following.start_ns), self._timeline.is_resumed_by(following)
        if is_resumed:
            self._reader.forget_durations(tick)
        if following.is_collected != self._timeline.part.is_collected:
            self._ask_for_events(is_collected=following.is_collected)
        self._slots.update()
        self._reader.cut(self._ticks.at(following.start_ns), following)
        if is_resumed:
            self._reader.wake_timers()

    def make_way(self) -> bool:
        return self._boundaries.make_way(self._mailbox.has_visitor)

    def digest(self, tick: int) -> None:
        self._slots.update()
        self._reader.digest(tick)

    def reset(self) -> None:
        self._reader.forget_durations(self._timeline.since_tick)
        self._reader.reset()
        self._ledger.events = self._shared["events_complete_until"] = 0
        self._ask_for_events(is_collected=not self._timeline.is_paused)
        self._reader.wake_timers()

    def _follow_exec(self, pid: int, tid: int) -> None:
        try:
            # Only a process that shares the arena is lent.
            with self.program.lent_process(pid, self._mailbox.call):
                if self._is_running(pid, tid):
                    self.program.follow_exec(tid)
        except (ProcessLookupError, FileNotFoundError):
            log.debug("process %d ended before its exec", pid)
        except OSError as error:
            self._writer.notice(f"A program that the command started is not profiled: {error}")

    def _follow_libraries(self, pid: int) -> None:
        try:
            self._read_library_log()
            with self.program.lent_process(pid, self._mailbox.call) as process:
                images = process.images()
                self._set_images(pid, images)
                for problem in self._deployment.follow(process, images):
                    self._writer.notice(problem)
        except ProcessLookupError:
            log.debug("process %d ended while it loaded a library", pid)
        except (OSError, OverflowError, InstrumenterError) as error:
            self._writer.notice(f"A library that the program loaded is not profiled: {error}")
        self._slots.update()

    def _read_library_log(self) -> None:
        if library_log := self._deployment.library_log:
            with library_log.reading() as passed:
                if passed:
                    self._set_images(self.program.pid, passed.images, passed.loaded)
                    for problem in self._deployment.pass_over(passed.loaded):
                        self._writer.notice(problem)

    def _set_images(self, pid: int, images: list[LoadedImage], meanwhile: Sequence[LoadedImage] = ()) -> None:
        """`meanwhile` are those that were loaded since the last time, and may have gone again."""
        if not {*self._sites.images_of(pid), *meanwhile} <= set(images):
            self._reader.place_call_sites()  # while their addresses still mean what they did
        self._sites.set_images(pid, images)

    def _check_threads(self, tick: int) -> None:
        with self._arena.noting_damage():
            self._threads.observe(tick, is_last=False)
            self._mailbox.free_if_deserted()
            self._boundaries.end_if_deserted()
        self._note_if_given_up()
        if not self._was_given_up and not self.is_damaged():
            self._attended_tick = tick

    def _is_running(self, pid: int, tid: int) -> bool:
        state = self.program.thread_state(self.program.own_id(pid), self.program.own_id(tid))
        return bool(state and state.running)

    def _note_if_given_up(self) -> None:
        self._was_given_up |= bool(self._shared["abandoned"]) and not self._has_abandoned

    def _check_code(self) -> None:
        with (
            ignoring(OSError, InstrumenterError, doing="looking for changed code"),
            self.program.view() as process,
        ):
            if not self._shared["execs"] and not self._shared["abandoned"]:
                self._deployment.code_changes.look(process)

    def is_damaged(self) -> bool:
        return self._arena.damage is not None

    def is_done(self) -> bool:
        with self._arena.noting_damage():
            return not self._threads.awaits_child() and not self._threads.outlive(self.program.pid)
        return True

    def stop(self) -> int:
        with deferring_interrupts():
            self._check_code()
            self._abandon()
            self._is_stopped = True
            self._arena.restore_settings()  # the program may have overwritten what `remove` reads
            pids = self._processes() if self._deployment.is_patched else ()
            return self._deployment.remove(filter(self._is_of_the_run, pids))

    def _processes(self) -> list[int]:
        with self._arena.noting_damage():
            return self._threads.processes()
        return list(dict.fromkeys([self.program.pid, *(thread.pid for thread in self._threads.open)]))

    def _is_of_the_run(self, pid: int) -> bool:
        """The program can put any id in the arena, and an ended child's may be another process's by now."""
        if pid == self.program.pid:
            return self.program.wait(0) is None
        with (
            ignoring(OSError, InstrumenterError, doing=f"asking whether process {pid} has the agent"),
            self.program.lent_process(pid, self._mailbox.call),
        ):
            return True  # only a process that shares the arena is lent
        return False

    def flush(self, tick: int, *, is_last: bool) -> AgentTotals:
        if is_last:
            self._abandon()
        with ignoring(OSError, InstrumenterError, doing="reading the log of libraries"):
            self._read_library_log()
        self._slots.update()
        with self._arena.noting_damage():
            self._arena.check_settings()
        functions = self._reader.write(tick, is_last=is_last, meanwhile=self._attend_all)
        if is_last:
            self._places.save()
        elif self._pool and not self._timeline.is_paused:
            self._shared["keeps_timers"] = self._pool.is_blind
            self._reader.wake_timers(if_due=not self._pool.is_blind)
        for notice in self._notices(is_last=is_last):
            self._writer.notice(notice)
        until = self._events_complete_until(tick)
        return AgentTotals(functions, self._reader.events_dropped(functions, lines_too=until != tick), until)

    def _events_complete_until(self, tick: int) -> int:
        begins_whole = self._options.events in (None, "all")
        until = self._shared["events_complete_until"] or (tick if begins_whole else self._start_tick)
        return min(until, self._attended_tick if self.is_damaged() or self._was_given_up else tick, tick)

    def _notices(self, *, is_last: bool) -> Iterator[str]:
        if damage := self._arena.damage:
            yield f"Figures stop where they were last sound, since {damage}"
        else:
            if self._was_given_up:
                yield (
                    "The profiler stood still for three seconds, so the program went on without it. Later "
                    "events are missing, and libraries that were loaded later are not profiled."
                )
            yield from limit_notices(self._shared, is_last=is_last)
            yield from guess_notices(self._pool.guessed_ns if self._pool else 0)
        if is_last:
            changes, count = self._deployment.code_changes, min(self._shared["changed_count"], _MOST_CHANGES)
            changed_code = self._shared.array("changed_code", max(count, 0))
            changes.take_from_agent(changed_code, self._deployment.hooks.modules)
            yield from changes.notices()
            if self._is_stopped:
                return
            if self.program.is_descendant and any(thread.is_running for thread in self._threads.open):
                yield "Programs outlived the command. They are profiled up to its end."
            elif self._threads.outlive(self.program.pid):
                yield "Forked processes outlived the program. They are profiled up to its end."

    def _abandon(self) -> None:
        """From now on no thread waits for the profiler, at the mailbox or at a full event ring."""
        self._note_if_given_up()
        self._shared["abandoned"] = 1
        self._has_abandoned = True

    def close(self) -> None:
        self._abandon()
        self._pulse.stop()

    def check_selection(self) -> None:
        if self._modules.is_empty:
            raise InstrumenterError(self._modules.selector.explain_empty())
