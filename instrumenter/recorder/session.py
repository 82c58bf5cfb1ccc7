"""The life of one run, for any number of processes."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Self

from instrumenter.chores import Chore
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import AttachedProgram, Ending, Process, ProcessNews, Program
from instrumenter.interrupts import Interrupted, deferring_interrupts
from instrumenter.log import ignoring, log, step
from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.recorder.collectors.collector import Collector
from instrumenter.recorder.garbage import Garbage
from instrumenter.recorder.heap import end_flushes, prepare_for_flush
from instrumenter.recorder.patching.original_code import HookedCode, OriginalCode
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.signals import SIGNAL_POLL_S, Signals
from instrumenter.recorder.ticks import Ticks
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.recorder.timeline.shared_rows import SharedRows
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.store.ledger import Ledger
from instrumenter.store.orders import Order, Orders
from instrumenter.store.writer import ProfileWriter

if TYPE_CHECKING:
    from instrumenter.recorder.collectors.samples import SampleSums
    from instrumenter.recorder.readout.run_totals import AgentTotals

EXIT_SHOWS_WITHIN_S = (
    0.1  # a process that is exiting fails our calls a moment before it is seen to have ended
)
_ARRIVAL_POLL_S = 0.005
_NOTICEABLE_HOLD_NS = 1_000_000_000
_BRIEF_RUN_NS = 1_500_000_000
_FLUSH_INTERVAL_S = 0.5
# A large profile is written less often, so that the recorder leaves the processor to the program.
_LONGEST_INTERVAL_S = 1.2
_IDLE_SHARE = 8
_ATTENDING_SAVED_S = 0.2
_SHORTEST_LAST_PART_S = 0.025  # before a flush, which ends a part anyway


class Session:
    """Owns a run's programs and their collectors, and lets go of them all when its `with` block ends.

        with Session(...) as session:
            session.add(program)
            session.install()                 # the agent goes in; no code is patched yet
            session.record(writer, signals)   # start, patch, collect, stop

    The first program is the main one: the run ends when it does. Others may come and go at any time.
    """

    def __init__(self, modules: Modules, options: Options, *, children: bool) -> None:
        """`children` says whether sampling follows the processes that the main program starts."""
        self._modules, self._options, self._children = modules, options, children
        self._ticks = Ticks(options.clock)
        samples_probes = options.clock in ("auto", "sampled") and not options.sample
        self._hooked = HookedCode() if samples_probes else None
        # These two belong to the latest sampler.
        self._original_code: OriginalCode | None = None
        self._pool: SamplePool | None = None
        self._sample_sums: SampleSums | None = None
        self._ended_agents: AgentTotals | None = None
        self._programs: list[Program] = []
        self._newcomers: deque[Program] = deque()  # added, and without collectors so far
        self._collectors: list[Collector] = []
        self._start_ns = self._start_tick = 0
        self._has_measured = False
        self._held_ns = 0  # for which later programs have waited to be prepared, within the run's wall time
        self._garbage = Garbage()
        self._attending = Chore(2, saved_s=_ATTENDING_SAVED_S)  # so that a flush still comes to an end
        self.unfollowed: set[str] = set()  # the notices on programs that were passed over
        self.has_begun = False  # the main program has been let go
        self.failures: list[InstrumenterError] = []  # of `_stop`, which do not keep the profile from its end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            _close(self._collectors)
        finally:
            _close(self._programs)

    @property
    def _main(self) -> Program:
        return self._programs[0]

    @property
    def _samples_children(self) -> bool:
        """Forked children have their parent's probes. On Windows only an attach gives children any."""
        if not self._hooked:
            return self._children
        return self._main.may_fork or (self._children and isinstance(self._main, AttachedProgram))

    def add(self, program: Program) -> None:
        """It is measured from the next `install` on, or during `record` from the next turn of its loop."""
        self._programs.append(program)
        self._newcomers.append(program)

    def install(self) -> None:
        while self._newcomers:
            self._install(self._newcomers.popleft())
        self._ticks.calibrate()

    def record(self, writer: ProfileWriter, signals: Signals) -> Ending:
        """Keeps the profile up to date until the main program ends, or is to run on without us."""
        self._writer, self._ledger, self._signals = writer, Ledger(writer), signals
        self._timeline = Timeline(self._ledger, self._ticks, self._cut, is_paused=self._options.paused)
        self._shared_rows = SharedRows(self._ledger)
        self._ledger.is_collecting, self._orders = not self._options.paused, Orders(writer.path)
        try:
            for program in self._programs:
                self._note_program(program)
            self._connect(self._collectors)
            ending = self._run_program()
            with step("write the last figures"):
                self._flush(ending.instant, is_last=True)
        except Interrupted:
            writer.notice("The profiler was ended before it had written the last figures.")
            raise
        finally:
            end_flushes()
            _close(self._collectors)
        writer.update(status=ending.status)
        self.note_exit(ending.exit_code)
        if self._held_ns > max(_NOTICEABLE_HOLD_NS, (ending.instant - self._start_ns) // 10):
            writer.notice(
                f"The run's wall time includes {self._held_ns / 1e9:.1f} s in which programs waited for "
                "their probes. That time is in no function of theirs."
            )
        if not self._options.sample:
            self._modules.report(writer.notice)
        for notice in self._modules.finish_fetching():
            writer.notice(notice)
        return ending

    def note_exit(self, exit_code: int | None) -> None:
        """The main program's. After --duration it comes much later than the figures."""
        self._writer.update(exit_code=exit_code)
        self._note(ProcessNews(self._main.pid, exit_code=exit_code))

    def check_selection(self) -> None:
        """Raises InstrumenterError if the whole run has shown that nothing is selected."""
        for collector in self._collectors:
            collector.check_selection()

    # Processes

    def _note_program(self, program: Program) -> None:
        command = self._writer.command if program is self._main else program.command
        self._note(ProcessNews(program.pid, command=command, is_measured=True))

    def _note(self, news: ProcessNews) -> None:
        """Where the sampler stores the threads, they have the ids of the profiler's own system."""
        if self._options.sample or self._options.clock == "sampled":
            host_id = self._main.host_id
            news = news._replace(
                pid=host_id(news.pid), parent_pid=news.parent_pid and host_id(news.parent_pid)
            )
        self._writer.processes.note(news)

    def _note_unfollowed(self, notice: str) -> None:
        self._writer.notice(notice)
        self.unfollowed.add(notice)

    def _take_news(self) -> None:
        for news in self._main.take_news():
            self._note(news)

    # Installing

    def _install(self, program: Program) -> list[Collector]:
        """Returns its collectors: none for a process other than the main one that has ended meanwhile."""
        collectors = self._collectors_for(program)
        try:
            with step("install in process %d", program.pid), ExitStack() as on_failure:
                for collector in collectors:
                    collector.install()
                    on_failure.callback(collector.close)
                on_failure.pop_all()
        except (OSError, InstrumenterError) as error:
            if program is self._main or program.wait(EXIT_SHOWS_WITHIN_S) is None:
                raise
            log.debug("process %d has ended: %s", program.pid, error)
            return []
        self._collectors += collectors
        return collectors

    def _collectors_for(self, program: Program) -> list[Collector]:
        """A sampler covers a program's forks too, and an attach's workers. It is first, so as to stop first.

        Each kind is imported only if it is used, so that a run starts sooner.
        """
        modules, options = self._modules, self._options
        collectors: list[Collector] = []
        if not program.is_measured:
            return collectors
        if has_sampler := program is self._main or program.is_descendant:
            self._original_code = OriginalCode(self._hooked) if self._hooked else None
            self._pool = SamplePool(options.rate) if options.throttles else None
        code, children = self._original_code, self._samples_children
        if has_sampler and code and self._pool:
            from instrumenter.recorder.collectors.timer_samples import TimerSampleCollector

            collectors.append(TimerSampleCollector(program, options, code, self._pool, children=children))
        elif has_sampler and (options.sample or code):
            from instrumenter.recorder.collectors.samples import SampleCollector, SampleSums

            self._sample_sums = self._sample_sums or SampleSums(modules, options, self._hooked)
            collectors.append(
                SampleCollector(program, modules, options, code, self._sample_sums, children=children)
            )
        if not options.sample:
            from instrumenter.recorder.collectors.probes import ProbeCollector

            collectors.append(
                ProbeCollector(program, modules, options, code, self._pool, self._ticks, self._attend)
            )
        return collectors

    # Starting and patching

    def _connect(self, collectors: Sequence[Collector]) -> None:
        with step("connect the collectors to the profile"):
            for collector in collectors:
                collector.connect(self._ledger, self._timeline)
            self._commit()

    def _run_program(self) -> Ending:
        """Patches, collects and stops."""
        ending, stopped = None, 0
        try:
            with step("start sampling" if self._options.sample else "patch and release the program"):
                self._patch_and_release()
            with step("collect"):
                ending = self._collect()
            log.info("status: %s; exit code: %s", ending.status, ending.exit_code)
        finally:
            self._main.stop_following()
            self._main.next_arrival(self._note_unfollowed)  # there are no more, but there may be notices
            # Whatever runs on without us is left as it was, also after a failure.
            is_detached = ending and ending.status == "detached"
            if running_on := [
                each for each in self._collectors if is_detached or isinstance(each.program, AttachedProgram)
            ]:
                with step("stop, and leave the program as it was"):
                    stopped = self._stop(running_on)
        if ending.status == "detached" and not self._main.wait(0):
            return ending._replace(instant=stopped or ending.instant)
        return ending

    def _patch_and_release(self) -> None:
        """The main program goes last, and the run's clock starts just before it does."""

        def patch_and_start(process: Process) -> None:
            self._patch(self._main, process)
            self._start_clock()

        with deferring_interrupts():
            for program in dict.fromkeys(collector.program for collector in self._collectors):
                if program is not self._main:
                    self._release_other(program)
            self._main.release(patch_and_start)
            self.has_begun = True
            self._signals.follow(self._main)
        for collector in self._collectors:
            collector.on_release()
        self._commit()

    def _release_other(self, program: Program) -> None:
        with ignoring(ProcessLookupError, doing=f"patching process {program.pid}"):
            program.release(partial(self._patch, program))

    def _patch(self, program: Program, process: Process) -> None:
        for collector in self._collectors:
            if collector.program is program:
                collector.patch(process)

    def _start_clock(self) -> None:
        for collector in self._collectors:
            collector.get_ready()
        self._set_start(time.perf_counter_ns())
        self._has_measured = bool(self._collectors)
        for collector in self._collectors:
            collector.start(self._start_tick)

    def _set_start(self, instant: int) -> None:
        self._start_ns, self._start_tick = instant, self._ticks.at(instant)
        self._timeline.start(instant, self._start_tick)
        moment = datetime.now(UTC) - timedelta(microseconds=(time.perf_counter_ns() - instant) // 1000)
        started_at = moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
        self._writer.update(
            started_at=started_at, start_tick=self._start_tick, tick_hz=self._ticks.instant_hz
        )

    def _leave_out_preparation(self, held_since: int) -> None:
        """Until something is measured, the run's start can move. Later, the figures count from it."""
        ending = self._main.wait(0)
        held_ns = max(0, (ending.instant if ending else time.perf_counter_ns()) - held_since)
        if self._has_measured:
            self._held_ns += held_ns
        else:
            self._set_start(self._start_ns + held_ns)
        self._has_measured = True

    def _admit(self, program: Program, held_since: int) -> None:
        """Takes a process through the same steps while the others run. Its failure is not theirs."""
        collectors: list[Collector] = []

        def patch_and_start(process: Process) -> None:
            self._patch(program, process)
            for collector in collectors:
                collector.get_ready()
            self._leave_out_preparation(held_since)
            for collector in collectors:
                collector.start(self._ticks.at(time.perf_counter_ns()))

        with ExitStack() as unless_admitted, self._noting_failure(program), self._signals.preparing(program):
            unless_admitted.callback(self._forget, program)  # which lets it go, whatever has failed
            self._take_news()
            self._note_program(program)
            if collectors := self._install(program):
                if self._main.wait(0):
                    raise InstrumenterError("the command ended while it was being prepared.")
                self._connect(collectors)
                with deferring_interrupts(), ignoring(ProcessLookupError, doing="patching a new process"):
                    program.release(patch_and_start)
                    for collector in collectors:
                        collector.on_release()
                    unless_admitted.pop_all()

    def _retire_ended(self, now: int) -> None:
        """A command may run thousands of programs, so each is stored and let go once it has ended."""
        self._take_news()
        for program in [each for each in self._programs if each.is_descendant]:
            if (ending := program.wait(0)) and now - ending.instant > EXIT_SHOWS_WITHIN_S * 1e9:
                collectors = [each for each in self._collectors if each.program is program]
                if all(each.is_done() for each in collectors):
                    tick = self._ticks.at(now)
                    for totals in filter(None, [each.flush(tick, is_last=True) for each in collectors]):
                        self._ended_agents = totals.after_end(tick, self._ended_agents)
                    self._forget(program)

    def _forget(self, program: Program) -> None:
        collectors = [each for each in self._collectors if each.program is program]
        self._collectors = [each for each in self._collectors if each.program is not program]
        self._programs.remove(program)
        if program.is_descendant:  # the next has a sampler of its own
            self._original_code = self._pool = None
        _close([program, *collectors])
        self._garbage.expect()

    @contextmanager
    def _noting_failure(self, program: Program) -> Iterator[None]:
        try:
            yield
        except (OSError, InstrumenterError) as error:
            self._writer.notice(f"Process {program.pid} is not profiled: {error}")

    # Collecting

    def _collect(self) -> Ending:
        duration, signals = self._options.duration or float("inf"), self._signals
        next_flush, timeout, admitted_at = time.monotonic() + _FLUSH_INTERVAL_S, 0.0, self._start_ns
        while (ending := signals.wait(self._main, min(timeout, SIGNAL_POLL_S))) is None:
            turn_began = time.perf_counter_ns()
            timeout = _ARRIVAL_POLL_S if self._main.follows else SIGNAL_POLL_S
            timeout = min([timeout, *(collector.poll() for collector in self._collectors)])
            if arrival := self._main.next_arrival(self._note_unfollowed):
                self.add(arrival)
            if self._newcomers:  # after the polls, which count the events that the others have stored
                program = self._newcomers.popleft()
                self._admit(program, max(program.held_since or turn_began, admitted_at))
                timeout, admitted_at = 0, time.perf_counter_ns()
            self._retire_ended(time.perf_counter_ns())
            self._garbage.collect_if_due()
            now = time.perf_counter_ns()
            left = duration - (now - self._start_ns - self._held_ns) / 1e9
            is_told = signals.first and isinstance(self._main, AttachedProgram)
            if left <= 0 or is_told or any(collector.is_damaged() for collector in self._collectors):
                return Ending(now, "detached", None)
            with self._orders.next() as order:
                if order:
                    self._obey(order)
                    continue
            timeout, began = min(timeout, left), time.monotonic()
            is_due = began >= next_flush and left > _FLUSH_INTERVAL_S
            if is_due and self._may_be_busy():
                self._flush(self._timeline.cut(), is_last=False)
                self._commit()
                taken = time.monotonic() - began
                log.debug("the figures so far took %.3f s to write", taken)
                pause = min(max(taken * _IDLE_SHARE, _FLUSH_INTERVAL_S), _LONGEST_INTERVAL_S)
                next_flush, timeout = time.monotonic() + pause, 0
            elif any(each.has_backlog() for each in self._collectors) and self._may_be_busy():
                for collector in self._collectors:
                    collector.digest(self._ticks.at(now))
                timeout = 0
            elif (due_s := (self._timeline.due_at() - now) / 1e9) > 0:
                timeout = min(timeout, due_s)
            elif is_due or next_flush - began > _SHORTEST_LAST_PART_S:
                self._timeline.cut()
        return ending

    def _attend(self) -> None:
        if self._attending.is_allowed:
            with self._attending.doing():
                for collector in self._collectors:
                    collector.attend()

    def _may_be_busy(self) -> bool:
        return all(collector.make_way() for collector in self._collectors)

    def _cut(self, following: Part) -> None:
        for collector in self._collectors:
            collector.cut(following)

    def _obey(self, order: Order) -> None:
        """The profile has the figures up to the order by the time that its giver goes on."""
        log.info("obeying %s", " ".join(order).strip())
        timeline = self._timeline
        match order.verb:
            case "pause":
                timeline.pause()
            case "resume":
                timeline.resume()
            case "mark":
                timeline.mark(order.name)
            case "reset":
                timeline.reset()
                for collector in self._collectors:
                    collector.reset()
                self._shared_rows.reset()
                self._ledger.clear()
                self._commit()
                self._ended_agents = None
        self._flush(timeline.cut(), is_last=False)
        self._commit()

    def _flush(self, instant: int, *, is_last: bool) -> None:
        """While the program runs, `instant` is that of a cut. A flush reads the samples and the counters at
        different moments, so only up to a cut do they tell of the same time."""
        prepare_for_flush(is_brief=instant - self._start_ns < _BRIEF_RUN_NS)
        self._take_news()
        self._timeline.begin_flush(instant)
        tick = self._ticks.at(instant)
        flushed = [collector.flush(tick, is_last=is_last) for collector in self._collectors]
        if parts := [totals for totals in (*flushed, self._ended_agents) if totals]:
            from instrumenter.recorder.readout.run_totals import store_run_totals

            store_run_totals(
                self._ledger, parts, self._ticks, self._start_tick, tick, is_timed=self._options.is_timed
            )
        self._timeline.store(is_last=is_last)
        self._ledger.is_collecting = not self._timeline.is_paused
        self._shared_rows.take_in(self._ledger.forget_finished(is_last=is_last))
        self._writer.update(wall_ns=instant - self._start_ns)

    def _commit(self) -> None:
        with deferring_interrupts():
            self._writer.commit()

    # Stopping

    def _stop(self, collectors: Sequence[Collector]) -> int:
        """Stops the collectors in their order, each even if an earlier one fails. Returns the instant."""
        instants = [0]

        def stop(collector: Collector) -> None:
            try:
                instants.append(collector.stop())
            except InstrumenterError as error:
                self._writer.notice(f"The recording did not end cleanly: {error}")
                self.failures.append(error)

        with ExitStack() as stack:
            for collector in reversed(collectors):
                stack.callback(stop, collector)
        return max(instants)


def _close(parts: Sequence[Program | Collector]) -> None:
    """The last first, and each even if another fails."""
    with ExitStack() as stack:
        for part in parts:
            stack.callback(part.close)
