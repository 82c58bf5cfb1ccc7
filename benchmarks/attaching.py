"""How soon after `instrument attach PID` the first sample is taken."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from benchmarks import subjects
from benchmarks.bench import Bench, NotMeasuredError
from benchmarks.contestants import INSTRUMENT, query
from benchmarks.figures import Figure

_STAGE_S = 0.05  # as in stages.c


def _delay(
    bench: Bench, program: Sequence[str], profiler: Sequence[str], environment: Mapping[str, str]
) -> float:
    settings = [f"{name}={value}" for name, value in environment.items() if os.environ.get(name) != value]
    pipe = subprocess.PIPE
    with subprocess.Popen(program, env=environment, stdin=pipe, stdout=pipe, bufsize=0) as process:
        assert process.stdin and process.stdout
        try:
            own_pid = int(process.stdout.readline())
            pid = process.pid if profiler is INSTRUMENT else own_pid  # under Wine the two differ
            process.stdin.write(b"\n")
            # Python under Wine needs pipes for all its streams.
            piped = ("bash", "-c", 'set -o pipefail; true | "$@" 2>&1 | cat >&2', "bash")
            bench.run(*piped, "env", *settings, *profiler, "attach", "--duration", "1", str(pid))
        finally:
            process.kill()
    ((first,),) = query(bench, "SELECT min(name) FROM functions WHERE name GLOB 'stage_*'")
    if first is None:
        raise NotMeasuredError("no sample was taken within 25 seconds")
    return (int(first.removeprefix("stage_")) + 1) * _STAGE_S


def first_sample(bench: Bench) -> Iterator[Figure]:
    """From the start of `instrument attach` to its first sample, on Linux and under Windows Python."""
    from tests.toolchain import RUN_FOLDER_VARIABLE
    from tests.windows import build_mingw, wine_environment
    from tests.windows_hosts.hosts import WINDOWS

    os.environ[RUN_FOLDER_VARIABLE] = str(bench.folder)
    on_linux = [str(subjects.workload("stages.c"))]
    on_windows = ["wine", str(build_mingw("-O2", "-pthread", subjects.WORKLOADS / "stages.c"))]
    contestants = {
        "Linux": partial(_delay, bench, on_linux, INSTRUMENT, os.environ),
        "Windows program from Linux": partial(_delay, bench, on_windows, INSTRUMENT, wine_environment()),
        "Windows Python under Wine": partial(
            _delay, bench, on_windows, [*map(str, WINDOWS.command())], WINDOWS.environment()
        ),
    }
    Bench(bench.folder, 1).interleave(contestants)  # Python compiles the profiler at its first start
    for system, seconds in bench.interleave(contestants).items():
        yield Figure(f"First sample after attach, {system}", seconds, " s", at_most=1)
