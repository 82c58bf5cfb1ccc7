"""What one probe costs, by the subject's own clock, and how fast events are stored."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import subjects
from benchmarks.bench import Bench, NotMeasuredError, Run
from benchmarks.contestants import UFTRACE, UFTRACE_REPORT, instrument, number
from benchmarks.figures import Figure

STEPS = 5_000_000
LONG_STEPS = 50_000_000


def _run(bench: Bench, tool: tuple[str, ...], kind: str, steps: int = STEPS, threads: int = 1) -> Run:
    return bench.run(*tool, str(subjects.workload("tiny.c")), kind, str(steps), str(threads))


def _step_ns(bench: Bench, tool: tuple[str, ...], kind: str, threads: int = 1, steps: int = STEPS) -> float:
    return float(_run(bench, tool, kind, steps, threads).stdout.split()[-1])


def _two_programs_ns(bench: Bench) -> float:
    """Two runs at once share nothing but the machine. They are long, so that they overlap."""

    def step_ns(name: str) -> float:
        return float(
            _run(bench, instrument(f"--clock tsc -o {name}.db"), "call", LONG_STEPS).stdout.split()[-1]
        )

    with ThreadPoolExecutor() as pool:
        return statistics.mean(pool.map(step_ns, ("first", "second")))


def call(bench: Bench) -> Iterator[Figure]:
    """A timed call, against two rdtsc and uftrace, on one thread and on two."""

    def uftrace() -> float:
        step_ns = _step_ns(bench, UFTRACE, "call")
        if "tiny" not in bench.run(*UFTRACE_REPORT).stdout.split():
            raise NotMeasuredError("uftrace did not patch the function")
        return step_ns

    ns = bench.interleave(
        {
            "rdtsc": lambda: _step_ns(bench, (), "rdtsc"),
            "untouched": lambda: _step_ns(bench, (), "call"),
            "untouched, two": lambda: _step_ns(bench, (), "call", threads=2),
            "ours": lambda: _step_ns(bench, instrument("--clock tsc"), "call"),
            "ours, two": lambda: _step_ns(
                bench, instrument("--clock tsc"), "call", threads=2, steps=LONG_STEPS
            ),
            "ours, apart": partial(_two_programs_ns, bench),
            "uftrace": uftrace,
            "untouched, paired": lambda: _step_ns(bench, (), "paired"),
            "ours, paired": lambda: _step_ns(bench, instrument("--clock tsc"), "paired"),
        }
    )
    ours, theirs = ns["ours"] - ns["untouched"], ns["uftrace"] - ns["untouched"]
    yield Figure("One rdtsc", ns["rdtsc"], " ns")
    yield Figure("A timed call", ours, " ns")
    yield Figure("A call under uftrace", theirs, " ns")
    yield Figure("A timed call / two rdtsc", ns["ours, paired"] - ns["untouched, paired"], at_most=1.3)
    yield Figure("A timed call / uftrace's", ours / theirs, at_most=0.2)
    yield Figure(
        "A timed call, two threads / one", (ns["ours, two"] - ns["untouched, two"]) / ours, at_most=1.1
    )
    yield Figure("A timed call, two threads / two programs", ns["ours, two"] / ns["ours, apart"], at_most=1.1)


def call32(bench: Bench) -> Iterator[Figure]:
    """A timed call in a 32-bit program, against one in a 64-bit program."""

    def added_ns(*flags: str) -> float:
        command = str(subjects.workload("tiny.c", *flags)), "call", str(STEPS), "1"
        timed, untouched = (
            float(bench.run(*tool, *command).stdout.split()[-1]) for tool in (instrument("--clock tsc"), ())
        )
        return timed - untouched

    ns = bench.interleave({"32": partial(added_ns, "-m32"), "64": added_ns})
    yield Figure("A timed call, 32-bit", ns["32"], " ns")
    yield Figure("A timed call, 32-bit / 64-bit", ns["32"] / ns["64"], at_most=1.5)


def line(bench: Bench) -> Iterator[Figure]:
    """A timed line, against one rdtsc."""

    def line_ns() -> float:
        added = -_step_ns(bench, instrument("--clock tsc --function ladder"), "ladder")
        added += _step_ns(bench, instrument("--clock tsc --function ladder --lines"), "ladder")
        hits_per_call = number(bench, "SELECT 1.0 * sum(hits) / (SELECT calls FROM functions) FROM lines")
        # A call's first line begins with the entry's own reading of the clock.
        return added / (hits_per_call - 1)

    ns = bench.interleave({"rdtsc": lambda: _step_ns(bench, (), "rdtsc"), "line": line_ns})
    yield Figure("A timed line", ns["line"], " ns")
    yield Figure("A timed line / one rdtsc", ns["line"] / ns["rdtsc"], at_most=1.3)


def events(bench: Bench) -> Iterator[Figure]:
    """Events stored a second with --events all, from the program's start to the command's end."""

    def millions_a_second() -> float:
        run = _run(bench, instrument("--clock tsc --events all"), "call", steps=3_000_000)
        stored = number(bench, "SELECT count(*) FROM events")
        if lost := number(bench, "SELECT 2 * sum(calls) FROM functions") - stored:
            raise NotMeasuredError(f"{lost:.0f} events were lost")
        return stored / (run.whole_s - run.start_up_s) / 1e6

    rate = bench.interleave({"rate": millions_a_second})["rate"]
    yield Figure("Events stored with --events all, none lost", rate, " million/s", at_least=2)


def growth(bench: Bench) -> Iterator[Figure]:
    """Memory and profile size after ten times as many calls."""

    def memory(steps: int) -> float:
        return _run(bench, instrument("--clock tsc"), "call", steps).peak_bytes

    def size(steps: int) -> float:
        _run(bench, instrument("--clock tsc"), "call", steps)
        return (bench.folder / "profile.db").stat().st_size

    for label, measure in (("Peak memory", memory), ("Profile size", size)):
        sizes = bench.interleave({"short": partial(measure, STEPS), "long": partial(measure, 10 * STEPS)})
        yield Figure(f"{label}, ten times the calls", sizes["long"] / sizes["short"], at_most=1.1)
