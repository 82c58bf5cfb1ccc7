from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from instrumenter.cli.recording_options import DEFAULT_OUTPUT, given, options_from, recording_options
from instrumenter.cli.summary import summarise
from instrumenter.reports.messages import say

_ASK_FOR_PROBES = (
    "only",
    "exclude",
    "function",
    "exclude_function",
    "module",
    "third_party",
    "lines",
    "clock",
)


@click.command("attach")
@recording_options
@click.option("--children", is_flag=True, help="Include the processes that it has started.")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
def command(pid: int, children: bool, output: Path | None, quiet: bool, **values: Any) -> None:
    """Profile a running program, until --duration, Ctrl-C or its end. It then runs on as it was.

    It is only sampled, unless you give a selection or a clock.
    """
    from instrumenter.recorder.attach import record_attached

    options, typed = options_from(values), given(values)
    if options.repeat != 1:
        raise click.UsageError("--repeat needs a program that the profiler can start")
    if "sample" not in typed:
        options = replace(options, sample=not any(map(typed.get, _ASK_FOR_PROBES)))
    output = output or DEFAULT_OUTPUT
    record_attached(pid, options, output, children=children, say=say)
    summarise(output, quiet)
