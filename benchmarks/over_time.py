"""What pauses, phases and a long run cost."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.contestants import instrument
from benchmarks.figures import Figure, Series
from benchmarks.slowdown import ONE_SECOND, SUBJECTS, slowdowns


def paused(bench: Bench) -> Iterator[Figure]:
    """Lua, SQLite, C++ and Rust programs while the recording is paused, beside --clock none."""
    tools = {options: instrument(options) for options in ("--paused", "--clock none")}
    for subject in ("Lua", "SQLite", "C++", "Rust"):
        ratios = slowdowns(bench, SUBJECTS[subject](ONE_SECOND), tools)
        yield Figure(f"{subject}, --paused / untouched", ratios["--paused"])
        yield Figure(
            f"{subject}, --paused / --clock none", ratios["--paused"] / ratios["--clock none"], at_most=1.1
        )


def phases(bench: Bench) -> Iterator[Figure]:
    """Lua with --phase on a function that it calls all the time, beside the default."""
    tools = {"phases": instrument("--phase luaC_step"), "default": instrument()}
    ratios = slowdowns(bench, SUBJECTS["Lua"](ONE_SECOND), tools)
    yield Figure("Lua, --phase luaC_step / default", ratios["phases"] / ratios["default"], at_most=1.2)


def length(bench: Bench, shorter: int = ONE_SECOND) -> Iterator[Figure]:
    """The profiler's memory and the file, without events, for a run of ten seconds over one of one."""
    for subject, options in (("Lua", "--lines"), ("Lua", "--sample"), ("C++", "")):
        peaks: dict[int, list[int]] = {shorter: [], 10 * shorter: []}

        def file_bytes(scale: int, command: tuple[str, ...], peaks: dict[int, list[int]] = peaks) -> float:
            peaks[scale].append(bench.run(*command).peak_bytes)
            return (bench.folder / "profile.db").stat().st_size

        tool = instrument(f"--events none {options}")
        bench.run(*tool, *SUBJECTS[subject](1))  # or the first run's memory would be the planner's
        sizes = bench.interleave(
            {str(scale): partial(file_bytes, scale, (*tool, *SUBJECTS[subject](scale))) for scale in peaks}
        )
        short, long = sizes.values()
        name = f"{subject} {options}".strip()
        yield Figure(f"{name}, file of ten times the run", long / short, at_most=2)
        short, long = (Series(tuple(each)) for each in peaks.values())
        yield Figure(f"{name}, memory", long / short, at_most=1.1)
        yield Figure(f"{name}, memory gained", (long - short) / 2**20, " MiB", at_most=8)


def minutes(bench: Bench) -> Iterator[Figure]:
    """As `length`, for a hundred seconds over ten."""
    return length(bench, 10 * ONE_SECOND)
