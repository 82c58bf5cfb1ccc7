"""Keeps a profile up to date from a program's release to the end of the collecting."""

import time
from contextlib import closing
from datetime import UTC, datetime

from instrumenter.hosts.model import Ending, Process, Program
from instrumenter.recorder.collectors import Collector
from instrumenter.recorder.signals import Signals
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.writer import ProfileWriter

_FLUSH_INTERVAL_S = 0.5
# A large profile is written less often, so that the recorder leaves the processor to the program.
_LONGEST_INTERVAL_S = 1.2
_IDLE_SHARE = 8
_SIGNAL_POLL_S = 0.1


class Collecting:
    def __init__(self, program: Program, collector: Collector, writer: ProfileWriter, ticks: Ticks) -> None:
        self._program, self._collector, self._writer, self._ticks = program, collector, writer, ticks
        self._start = 0

    def begin(self) -> None:
        self._collector.prepare(self._writer)
        self._writer.commit()
        self._program.release(self._start_clocks)

    def _start_clocks(self, process: Process) -> None:
        self._collector.patch(process)
        self._start = time.perf_counter_ns()
        tick = self._ticks.at(self._start)
        started_at = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        self._writer.update(started_at=started_at, start_tick=tick, tick_hz=self._ticks.instant_hz)
        self._collector.start(tick)

    def run(self, signals: Signals, duration: float | None) -> Ending:
        with closing(self._collector):
            ending = self._until_end(
                signals, None if duration is None else self._start + round(duration * 1e9)
            )
            self._flush(ending.instant, is_last=True)
        self._writer.update(status=ending.status, exit_code=ending.exit_code)
        return ending

    def _until_end(self, signals: Signals, deadline: int | None) -> Ending:
        self._writer.commit()
        next_flush, timeout = time.monotonic() + _FLUSH_INTERVAL_S, 0.0
        while (ending := self._program.wait(min(timeout, _SIGNAL_POLL_S))) is None:
            for number in signals.overdue():
                self._program.pass_on(number)
            timeout, now = self._collector.poll(), time.perf_counter_ns()
            if deadline is not None:
                if now >= deadline:
                    return Ending(now, "detached", None)
                timeout = min(timeout, (deadline - now) / 1e9)
            began = time.monotonic()
            if began >= next_flush and (deadline is None or deadline - now > _FLUSH_INTERVAL_S * 1e9 / 2):
                self._flush(now)
                self._writer.commit()
                rest = (time.monotonic() - began) * _IDLE_SHARE
                next_flush, timeout = (
                    time.monotonic() + min(max(rest, _FLUSH_INTERVAL_S), _LONGEST_INTERVAL_S),
                    0,
                )
        return ending

    def _flush(self, instant: int, *, is_last: bool = False) -> None:
        self._collector.flush(self._ticks.at(instant), is_last=is_last)
        self._writer.update(wall_ns=instant - self._start)


def wait_for_end(program: Program, signals: Signals) -> Ending:
    while (ending := program.wait(_SIGNAL_POLL_S)) is None:
        for number in signals.overdue():
            program.pass_on(number)
    return ending
