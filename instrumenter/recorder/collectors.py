"""The ways of measuring, as the recorder drives them."""

from collections.abc import Callable
from typing import Protocol

from instrumenter.hosts.model import Process, Program
from instrumenter.options import Options
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.writer import ProfileWriter


class Collector(Protocol):
    """The methods are in the order of their use. Ticks are those of `Ticks.at`."""

    def prepare(self, writer: ProfileWriter) -> None: ...

    def patch(self, process: Process) -> None:
        """No thread of the program runs meanwhile."""

    def start(self, tick: int) -> None: ...

    def poll(self) -> float:
        """Does what is urgent, and returns the seconds until it wants to be called again."""

    def flush(self, tick: int, *, is_last: bool = False) -> None: ...

    def close(self) -> None:
        """The program must not wait for the collector afterwards."""


class _Sampling:
    def __init__(self, program: Program, modules: Modules, options: Options, children: bool) -> None:
        self._program, self._modules, self._options, self._children = program, modules, options, children

    def prepare(self, writer: ProfileWriter) -> None:
        from instrumenter.sampler.collector import SampleCollector

        self._samples = SampleCollector(
            self._program.pid, self._options, writer, self._modules.selector, children=self._children
        )

    def patch(self, process: Process) -> None:
        self._samples.start()

    def start(self, tick: int) -> None:
        pass

    def poll(self) -> float:
        return self._samples.poll()

    def flush(self, tick: int, *, is_last: bool = False) -> None:
        self._samples.finish() if is_last else self._samples.flush()

    def close(self) -> None:
        pass


def collector_for(
    program: Program, modules: Modules, options: Options, ticks: Ticks, say: Callable[[str], None]
) -> Collector:
    if options.sample:
        return _Sampling(program, modules, options, children=True)
    from instrumenter.recorder.probing import ProbeCollector

    return ProbeCollector(program, modules, options, ticks, say)
