"""What a probe costs in a Windows program under Wine, against the same source built for Linux."""

from collections.abc import Iterator

from benchmarks import subjects
from benchmarks.bench import Bench
from benchmarks.contestants import instrument
from benchmarks.figures import Figure
from benchmarks.probe_cost import STEPS


def call(bench: Bench) -> Iterator[Figure]:
    """A timed call in a Windows program under Wine, against one on Linux."""
    source, program = str(subjects.WORKLOADS / "tiny.c"), str(bench.folder / "tiny.exe")
    bench.run("x86_64-w64-mingw32-gcc", "-O2", "-g", "-static", "-pthread", source, "-o", program)
    on_linux, ours = str(subjects.workload("tiny.c")), instrument("--clock tsc --only tiny.c")

    def step_ns(*command: str) -> float:
        return float(bench.run(*command, "call", str(STEPS), "1").stdout.split()[-1])

    wine = subjects.WINE
    ns = bench.interleave(
        {
            "linux": lambda: step_ns(*ours, on_linux) - step_ns(on_linux),
            "windows": lambda: step_ns(*wine, *ours, program) - step_ns(*wine, "wine", program),
        }
    )
    yield Figure("A timed call in a Windows program", ns["windows"], " ns")
    yield Figure("A timed call, Windows program / Linux program", ns["windows"] / ns["linux"], at_most=1.2)
