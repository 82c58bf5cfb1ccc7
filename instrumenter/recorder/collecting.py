"""Keeps a profile up to date from a program's release to the end of the collecting."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial

from instrumenter.hosts.model import AttachedProgram, Ending, Process, Program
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

    def run(self, signals: Signals, duration: float | None) -> Ending:
        with ExitStack() as stack:
            for collector in self._collectors:
                collector.prepare(self._ledger)
                stack.enter_context(closing(collector))
            self._writer.commit()
            ending = None
            try:
                self._begin()
                ending = self._until_end(
                    signals, None if duration is None else self._start + round(duration * 1e9)
                )
            finally:
                # Also after a failure, a process that we attached to is left as it was.
                if isinstance(self._program, AttachedProgram) or (ending and ending.status == "detached"):
                    stopped = max([collector.stop() for collector in self._collectors])
            if ending.status == "detached" and not self._program.wait(0):
                ending = ending._replace(instant=stopped)
            self._flush(ending.instant, is_last=True)
        self._writer.update(status=ending.status, exit_code=ending.exit_code)
        return ending

    def _begin(self) -> None:
        for program in {collector.program for collector in self._collectors} - {self._program}:
            with suppress(ProcessLookupError):
                program.release(partial(self._patch, program))
        self._program.release(self._start_clocks)
        self.has_begun = True
        for collector in self._collectors:
            collector.follow()
        self._writer.commit()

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
        while (ending := self._program.wait(min(timeout, _SIGNAL_POLL_S))) is None:
            for number in signals.overdue():
                self._program.pass_on(number)
            timeout, now = min(collector.poll() for collector in self._collectors), time.perf_counter_ns()
            left = float("inf") if deadline is None else (deadline - now) / 1e9
            if left <= 0 or (signals.any_received and isinstance(self._program, AttachedProgram)):
                return Ending(now, "detached", None)
            timeout, began = min(timeout, left), time.monotonic()
            if began >= next_flush and left > _FLUSH_INTERVAL_S:
                self._flush(now)
                self._writer.commit()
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
    while (ending := program.wait(_SIGNAL_POLL_S)) is None:
        for number in signals.overdue():
            program.pass_on(number)
    return ending
