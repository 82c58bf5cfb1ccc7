"""Keeps a profile up to date from a program's release to the end of the collecting."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import AttachedProgram, Ending, Process, Program
from instrumenter.interrupts import Interrupted, deferring_interrupts
from instrumenter.recorder.collectors import Collector
from instrumenter.recorder.signals import Signals
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.ledger import Ledger
from instrumenter.store.writer import ProfileWriter

_FLUSH_INTERVAL_S = 0.5
# A large profile is written less often, so that the recorder leaves the processor to the program.
_LONGEST_INTERVAL_S = 1.2
_IDLE_SHARE = 8
_SIGNAL_POLL_S = 0.1


class Collecting:
    def __init__(self, collectors: Sequence[Collector], writer: ProfileWriter, ticks: Ticks) -> None:
        self._collectors, self._writer, self._ticks = collectors, writer, ticks
        self._program = collectors[0].program
        self._ledger = Ledger(writer)
        self._start = 0
        self.has_begun = False
        self.failures: list[InstrumenterError] = []  # to stop; the profile is finished all the same

    def run(self, signals: Signals, duration: float | None) -> Ending:
        try:
            with ExitStack() as stack:
                for collector in self._collectors:
                    collector.prepare(self._ledger)
                    stack.enter_context(closing(collector))
                self._commit()
                ending = self._collect(signals, duration)
                self._flush(ending.instant, is_last=True)
        except Interrupted:
            self._writer.notice("The profiler was ended before it had written the last figures.")
            raise
        self._writer.update(status=ending.status, exit_code=ending.exit_code)
        return ending

    def _collect(self, signals: Signals, duration: float | None) -> Ending:
        ending = None
        try:
            self._begin(signals)
            ending = self._until_end(
                signals, None if duration is None else self._start + round(duration * 1e9)
            )
        finally:
            # Also after a failure, a process that we attached to is left as it was.
            if isinstance(self._program, AttachedProgram) or (ending and ending.status == "detached"):
                stopped = self._stop()
        if ending.status == "detached" and not self._program.wait(0):
            return ending._replace(instant=stopped or ending.instant)
        return ending

    def _stop(self) -> int:
        """Stops the collectors in their order, each even if an earlier one fails. Returns the instant."""
        instants = [0]

        def stop(collector: Collector) -> None:
            try:
                instants.append(collector.stop())
            except InstrumenterError as error:
                self._writer.notice(f"The recording did not end cleanly: {error}")
                self.failures.append(error)

        with ExitStack() as stack:
            for collector in reversed(self._collectors):
                stack.callback(stop, collector)
        return max(instants)

    def _commit(self) -> None:
        with deferring_interrupts():
            self._writer.commit()

    def _begin(self, signals: Signals) -> None:
        with deferring_interrupts():
            for program in dict.fromkeys(collector.program for collector in self._collectors):
                if program is not self._program:
                    with suppress(ProcessLookupError):
                        program.release(partial(self._patch, program))
            self._program.release(self._start_clocks)
            self.has_begun = True
            signals.follow(self._program)
        for collector in self._collectors:
            collector.follow()
        self._commit()

    def _patch(self, program: Program, process: Process) -> None:
        for collector in self._collectors:
            if collector.program is program:
                collector.patch(process)

    def _start_clocks(self, process: Process) -> None:
        self._patch(self._program, process)
        self._start = time.perf_counter_ns()
        tick = self._ticks.at(self._start)
        started_at = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        self._writer.update(started_at=started_at, start_tick=tick, tick_hz=self._ticks.instant_hz)
        for collector in self._collectors:
            collector.start(tick)

    def _until_end(self, signals: Signals, deadline: int | None) -> Ending:
        next_flush, timeout = time.monotonic() + _FLUSH_INTERVAL_S, 0.0
        while (ending := signals.wait(self._program, min(timeout, _SIGNAL_POLL_S))) is None:
            timeout, now = min(collector.poll() for collector in self._collectors), time.perf_counter_ns()
            left = float("inf") if deadline is None else (deadline - now) / 1e9
            is_told = signals.first and isinstance(self._program, AttachedProgram)
            if left <= 0 or is_told or any(collector.is_damaged() for collector in self._collectors):
                return Ending(now, "detached", None)
            timeout, began = min(timeout, left), time.monotonic()
            if began >= next_flush and left > _FLUSH_INTERVAL_S:
                self._flush(now)
                self._commit()
                rest = (time.monotonic() - began) * _IDLE_SHARE
                next_flush, timeout = (
                    time.monotonic() + min(max(rest, _FLUSH_INTERVAL_S), _LONGEST_INTERVAL_S),
                    0,
                )
        return ending

    def _flush(self, instant: int, *, is_last: bool = False) -> None:
        for collector in self._collectors:
            collector.flush(self._ticks.at(instant), is_last=is_last)
        self._ledger.forget_finished()
        self._writer.update(wall_ns=instant - self._start)


def wait_for_end(program: Program, signals: Signals) -> Ending:
    while (ending := signals.wait(program, _SIGNAL_POLL_S)) is None:
        pass
    return ending
