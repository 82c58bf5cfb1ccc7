"""How to start each profiler, and how to read its result."""

import re
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench

INSTRUMENT = (sys.executable, "-m", "instrumenter")
UFTRACE = ("uftrace", "record", "--no-libcall", "-P", ".")
UFTRACE_REPORT = ("uftrace", "report", "--no-pager", "--output-fields=self")
CALLGRIND = ("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out")
PERF = ("perf", "record", "--no-buildid-cache", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "1000")
PERF_REFERENCE = (*PERF[:-1], "10000")  # many samples, so that their noise does not limit agreement
PERF_WITH_STACKS = (*PERF[:-1], "5000", "--call-graph", "dwarf,4096")

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
Shares = dict[str, float]


def instrument(options: str = "") -> tuple[str, ...]:
    return (*INSTRUMENT, "run", *options.split(), "--")


def query(bench: Bench, sql: str, *parameters: str) -> list[Any]:
    """Rows from the profile of our last run."""
    with closing(sqlite3.connect(bench.folder / "profile.db")) as connection:
        return connection.execute(sql, parameters).fetchall()


def number(bench: Bench, sql: str) -> float:
    return float(query(bench, sql)[0][0])


def our_shares(bench: Bench, options: str, command: list[str]) -> Shares:
    """Each function's share of the self time in the program's own file."""
    bench.run(*instrument(options), *command)
    sql = "SELECT name, self_ns FROM functions WHERE module = ? AND self_ns > 0"
    return _shares(query(bench, sql, Path(command[0]).name))


def perf_shares(bench: Bench, command: list[str], *, libraries_to_callers: bool = False) -> Shares:
    bench.run(*(PERF_WITH_STACKS if libraries_to_callers else PERF_REFERENCE), *command)
    listing = bench.run("perf", "script", "-i", "perf.data", "--fields", "ip,sym,dso", "--no-inline").stdout
    own_frame = re.compile(rf"(\S+) \({re.escape(command[0])}\)$", re.M)
    samples = listing.split("\n\n" if libraries_to_callers else "\n")
    symbols = Counter(found[1] for sample in samples if (found := own_frame.search(sample)))
    return _shares(list(symbols.items()))


def uftrace_shares(bench: Bench, command: list[str]) -> Shares:
    bench.run(*UFTRACE, *command)
    rows = re.findall(r"^ *([\d.]+) +([num]?s) +([\w.]+)$", bench.run(*UFTRACE_REPORT).stdout, re.M)
    return _shares([(name, float(amount) * SECONDS[unit]) for amount, unit, name in rows])


def _shares(weights: list[tuple[str, float]]) -> Shares:
    total = sum(weight for _, weight in weights)
    shares: Shares = {}
    for symbol, weight in weights:
        function = symbol.partition(".")[0]  # .cold and .part pieces belong to their function
        shares[function] = shares.get(function, 0) + weight / total
    return shares
