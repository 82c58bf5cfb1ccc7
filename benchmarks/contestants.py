"""How to start each profiler, and how to read its result."""

import sqlite3
import sys
from contextlib import closing
from typing import Any

from benchmarks.bench import Bench

INSTRUMENT = (sys.executable, "-m", "instrumenter")
UFTRACE = ("uftrace", "record", "--no-libcall", "-P", ".")
UFTRACE_REPORT = ("uftrace", "report", "--no-pager", "--output-fields=self")
CALLGRIND = ("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out")
PERF = ("perf", "record", "--no-buildid-cache", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "1000")


def instrument(options: str = "") -> tuple[str, ...]:
    return (*INSTRUMENT, "run", *options.split(), "--")


def query(bench: Bench, sql: str, *parameters: str) -> list[Any]:
    """Rows from the profile of our last run."""
    with closing(sqlite3.connect(bench.folder / "profile.db")) as connection:
        return connection.execute(sql, parameters).fetchall()


def number(bench: Bench, sql: str) -> float:
    return float(query(bench, sql)[0][0])
