"""How near the reported times come to those of the untouched program."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.contestants import Shares, instrument, number, our_shares, perf_shares, uftrace_shares
from benchmarks.figures import Figure
from benchmarks.slowdown import BRIEF, ONE_SECOND, SUBJECTS

AGREEMENT_TARGETS = {"--clock tsc": 0.82, "--clock sampled": 0.90, "--sample": 0.90}


def _agreement(bench: Bench, command: list[str], measure: Callable[[list[str]], Shares]) -> float:
    """The sum over functions of the smaller of two shares: these, and perf's on the plain program."""
    shares, reference = measure(command), perf_shares(bench, command)
    return sum(min(share, reference.get(name, 0)) for name, share in shares.items())


def agreement(bench: Bench) -> Iterator[Figure]:
    """Agreement of self times with perf's, on Lua and SQLite."""
    for subject in ("Lua", "SQLite"):
        judge = partial(_agreement, bench, SUBJECTS[subject](3 * ONE_SECOND))
        contestants = {
            options: partial(judge, partial(our_shares, bench, options)) for options in AGREEMENT_TARGETS
        }
        contestants["perf again"] = partial(judge, partial(perf_shares, bench))
        contestants["uftrace"] = partial(
            _agreement, bench, SUBJECTS[subject](BRIEF), partial(uftrace_shares, bench)
        )
        for name, series in bench.interleave(contestants).items():
            yield Figure(f"{subject}, agreement with perf, {name}", series, "", AGREEMENT_TARGETS.get(name))


def total(bench: Bench) -> Iterator[Figure]:
    """The sum of self times under --clock tsc, against the untouched program's run time."""

    def untouched(command: list[str]) -> float:
        return bench.run(*command).work_s

    def reported(command: list[str]) -> float:
        bench.run(*instrument(), *command)
        return number(bench, "SELECT sum(self_ns) FROM functions") / 1e9

    for subject in ("Lua", "SQLite"):
        command = SUBJECTS[subject](ONE_SECOND)
        seconds = bench.interleave(
            {"untouched": partial(untouched, command), "ours": partial(reported, command)}
        )
        ratio = seconds["ours"] / seconds["untouched"]
        yield Figure(f"{subject}, sum of self times / untouched run time", ratio, at_least=0.75, at_most=1.25)
