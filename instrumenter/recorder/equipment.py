"""Chooses the collectors for a run, and installs those that need the agent."""

from collections.abc import Callable, Sequence
from pathlib import Path

from instrumenter.hosts.model import Program
from instrumenter.options import Options
from instrumenter.recorder.collectors import Collector
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.ticks import Ticks
from instrumenter.selection.selector import Selector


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

    Without modules, it is only sampled.
    """
    if modules is None:
        from instrumenter.recorder.sampling import SamplingCollector

        return [SamplingCollector(programs[0], Selector(options, path), options, children=children)]
    from instrumenter.recorder.probing import ProbeCollector

    probes: list[ProbeCollector] = []
    for program in programs:
        probes.append(ProbeCollector(program, modules, options, ticks, say, probes[0] if probes else None))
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
