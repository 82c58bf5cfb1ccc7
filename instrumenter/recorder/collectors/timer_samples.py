"""Collects the samples of --clock auto, which the probes' collectors share their timers out by."""

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Process, Program
from instrumenter.log import log
from instrumenter.options import Options
from instrumenter.recorder.collectors.collector import Collector
from instrumenter.recorder.patching.original_code import OriginalCode
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.sampler.sampler import Sampler
from instrumenter.store.ledger import Ledger


class TimerSampleCollector(Collector):
    """The run goes on without samples if need be. Then no timer rests."""

    _sampler: Sampler  # from `install` on

    def __init__(
        self, program: Program, options: Options, code: OriginalCode, pool: SamplePool, *, children: bool
    ) -> None:
        self.program, self._rate, self._code, self._pool = program, options.rate, code, pool
        self._children, self._has_failed = children, False

    def install(self) -> None:
        self._sampler = Sampler(
            self.program.host_pid, self._rate, children=self._children, translate=self._code.address
        )

    def connect(self, ledger: Ledger, timeline: Timeline) -> None:
        self._writer, self._timeline = ledger.writer, timeline

    def patch(self, process: Process) -> None:
        """Starting takes a moment, which the program's clock and timers must not count."""
        try:
            self._sampler.start()
            self._pool.stops_threads = self._sampler.stops_threads
            self._pool.live_threads = self._sampler.threads
            self._note(self._sampler.obstacle())
        except InstrumenterError as error:
            self._has_failed = True
            self._note(str(error))

    def on_release(self) -> None:
        if not self._has_failed:
            self._sampler.set_paused(self._timeline.is_paused)
            self._sampler.run()

    def cut(self, following: Part) -> None:
        if not self._has_failed and following.is_collected != self._timeline.part.is_collected:
            self._sampler.set_paused(not following.is_collected)

    def poll(self) -> float:
        return float("inf")

    def has_backlog(self) -> bool:
        return not self._has_failed and self._sampler.has_backlog

    def digest(self, tick: int) -> None:
        if not self._has_failed:
            self._pool.put(self._sampler.take())

    def stop(self) -> int:
        self._sampler.stop()
        return 0  # the run ends with its probes

    def flush(self, tick: int, *, is_last: bool) -> None:
        if self._has_failed:
            return
        if is_last:
            self.stop()
        self._pool.put(batch := self._sampler.take())
        self._note(self._sampler.obstacle())
        self._writer.update(sample_period_ns=None if self._pool.is_blind else round(self._pool.period.ns))
        if is_last:  # the timers, the threads' clocks and error_ns make up for what these tell of
            for notice in batch.notices:
                log.info("sampling: %s", notice)

    def _note(self, obstacle: str | None) -> None:
        if obstacle:
            self._pool.is_blind = True
            self._writer.notice(
                "No samples could be taken, so every call keeps its timer, as under --clock tsc, and the "
                f"time of inlined code is its caller's: {obstacle}"
            )

    def close(self) -> None:
        self._sampler.close()
