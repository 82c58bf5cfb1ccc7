"""How near the reported times come to those of the untouched program."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.contestants import Shares, instrument, number, our_shares, perf_shares, uftrace_shares
from benchmarks.figures import Figure, Series
from benchmarks.slowdown import BRIEF, ONE_SECOND, SUBJECTS

AGREEMENT_TARGETS = {"--clock tsc": 0.82, "--clock sampled": 0.90, "--sample": 0.90}


def _overlap(shares: Shares, reference: Shares) -> float:
    return sum(min(share, reference.get(name, 0)) for name, share in shares.items())


def _agreements(
    bench: Bench, subject: str, name: str, measure: Callable[[list[str]], Shares]
) -> Iterator[Figure]:
    """Probes give a library's time to its caller, and a sampler does not; so there are two references."""
    command = SUBJECTS[subject](BRIEF if name == "uftrace" else 3 * ONE_SECOND)
    label, target = f"{subject}, agreement with perf, {name}", AGREEMENT_TARGETS.get(name)
    has_probes = name not in ("--sample", "perf")
    with_libraries: list[float] = []

    def strict() -> float:
        shares = measure(command)
        if has_probes:
            with_libraries.append(_overlap(shares, perf_shares(bench, command, libraries_to_callers=True)))
        return _overlap(shares, perf_shares(bench, command))

    series = bench.interleave({"strict": strict})["strict"]
    yield Figure(label, series, "", target)
    if has_probes:
        like_for_like = Series(tuple(with_libraries), series.failure)
        yield Figure(f"{label}, library time given to callers", like_for_like, "", target)


def agreement(bench: Bench) -> Iterator[Figure]:
    """Agreement of self times with perf's, on Lua and SQLite."""
    contestants = {options: partial(our_shares, bench, options) for options in AGREEMENT_TARGETS}
    contestants |= {"perf": partial(perf_shares, bench), "uftrace": partial(uftrace_shares, bench)}
    for subject in ("Lua", "SQLite"):
        for name, measure in contestants.items():
            yield from _agreements(bench, subject, name, measure)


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
