"""Collects from samples: alone under --sample, or for the times of --clock sampled."""

import time
from collections.abc import Callable

from instrumenter.hosts.model import Program
from instrumenter.options import Options
from instrumenter.recorder.collectors import Collector
from instrumenter.sampler.collector import SampleCollector
from instrumenter.sampler.scope import Measured
from instrumenter.selection.selector import Selector
from instrumenter.store.ledger import Ledger
from instrumenter.unwinding.unwinder import Translate


class SamplingCollector(Collector):
    def __init__(
        self,
        program: Program,
        selector: Selector,
        options: Options,
        *,
        children: bool,
        translate: Translate | None = None,
        measured: Measured | None = None,
    ) -> None:
        self.program = program
        self._make: Callable[[Ledger], SampleCollector] = lambda ledger: SampleCollector(
            program.host_pid,
            options,
            ledger,
            selector,
            children=children,
            translate=translate,
            measured=measured,
        )

    def prepare(self, ledger: Ledger) -> None:
        self._samples = self._make(ledger)

    def start(self, tick: int) -> None:
        self._samples.start()

    def poll(self) -> float:
        return self._samples.poll()

    def stop(self) -> int:
        self._samples.stop()
        return time.perf_counter_ns()

    def flush(self, tick: int, *, is_last: bool = False) -> None:
        if is_last:
            self._samples.finish()
        else:
            self._samples.flush()

    def close(self) -> None:
        self._samples.close()
