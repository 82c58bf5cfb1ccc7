"""How true the times are of loops in which counting costs about as much as the work."""

from collections.abc import Iterator
from functools import partial

from benchmarks import subjects
from benchmarks.accuracy import one, over_rounds
from benchmarks.bench import Bench
from benchmarks.contestants import instrument, number, query
from benchmarks.figures import Figure


def tight(bench: Bench) -> Iterator[Figure]:
    """Searches with a library call or an inlined lambda in each turn."""
    program = str(subjects.workload("tight.cpp"))

    def ours(options: str, loop: str) -> float:
        bench.run(*instrument(options), program, loop)
        return number(bench, "SELECT sum(self_ns - wait_ns) FROM functions") / 1e9

    def untouched(loop: str) -> float:
        return bench.run(program, loop).cpu_s

    for loop, title in (("names", "memcmp"), ("ids", "An inlined lambda"), ("numbers", "Bare numbers")):
        contestants = {options: partial(ours, options, loop) for options in ("", "--lines")}
        seconds = bench.interleave({"untouched": partial(untouched, loop), **contestants})
        for options in contestants:
            name = f"{title} {options}".strip()
            yield Figure(
                f"{name}, over the untouched",
                seconds[options] / seconds["untouched"],
                at_least=0.8,
                at_most=1.2,
            )


def loops(bench: Bench) -> Iterator[Figure]:
    """Twelve everyday loops under --lines, over the times that the untouched program gives for them."""
    program = str(subjects.workload("loops.c"))

    def one_round() -> Iterator[Figure]:
        truth = [line.split() for line in bench.run(program).stdout.splitlines()]
        bench.run(*instrument("--lines"), program)
        ours = dict(query(bench, "SELECT name, total_ns - wait_ns FROM functions"))
        for name, true_ns in truth:
            yield one(name, ours[name] / int(true_ns), at_least=0.8, at_most=1.2)

    yield from over_rounds(bench, "--lines", one_round)
