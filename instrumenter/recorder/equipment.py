"""Chooses the collectors for a run, and installs those that need the agent."""

from collections.abc import Callable, Sequence
from pathlib import Path

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Program
from instrumenter.options import Options
from instrumenter.recorder.collectors import Collector
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.ticks import Ticks
from instrumenter.selection.selector import Selector

EXIT_SHOWS_WITHIN_S = 0.1


def equip(
    programs: Sequence[Program],
    path: Path,
    modules: Modules | None,
    options: Options,
    ticks: Ticks,
    say: Callable[[str], None],
    *,
    children: bool,
) -> list[Collector]:
    """The first program is the one that was named; the others are children that it had already.

    Without modules, it is only sampled. Closing a program takes back an agent that was never used.
    """
    if modules is None:
        from instrumenter.recorder.sampling import SamplingCollector

        return [SamplingCollector(programs[0], Selector(options, path), options, children=children)]
    from instrumenter.recorder.probing import ProbeCollector

    probes = [ProbeCollector(programs[0], modules, options, ticks, say, None)]
    for child in programs[1:]:
        try:
            probes.append(ProbeCollector(child, modules, options, ticks, say, probes[0]))
        except (OSError, InstrumenterError):
            if child.wait(EXIT_SHOWS_WITHIN_S) is None:  # workers come and go
                raise
    if options.clock != "sampled":
        return [*probes]
    from instrumenter.recorder.rewritten_code import RewrittenCode
    from instrumenter.recorder.sampling import SamplingCollector

    code = RewrittenCode([collector.deployment for collector in probes])
    samples = SamplingCollector(
        programs[0],
        Selector(options, path),
        options,
        children=True,
        translate=code.original,
        measured=code.is_hooked,
    )
    return [samples, *probes]  # the sampler must let go of the threads first
