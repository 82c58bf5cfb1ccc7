"""How long the user waits for an answer."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from benchmarks import subjects
from benchmarks.bench import Bench, NotMeasuredError
from benchmarks.contestants import INSTRUMENT, UFTRACE, UFTRACE_REPORT, instrument
from benchmarks.figures import Figure
from benchmarks.slowdown import BRIEF

REPORTS = ("report", "lines sqlite3VdbeExec", "tree", "callers sqlite3_step", "slowest", "threads", "skipped")


def _seconds(bench: Bench, *commands: tuple[str, ...]) -> float:
    return sum(bench.run(*command).whole_s for command in commands)


def _prepare(bench: Bench, command: tuple[str, ...]) -> None:
    # A failure shows again, with its reason, in the measurement that follows.
    with suppress(NotMeasuredError):
        bench.run(*command)


def whole(bench: Bench) -> Iterator[Figure]:
    """From launch to report on SQLite with warm caches, against uftrace's record and report."""
    command = subjects.sqlite_command(4 * BRIEF)
    _prepare(bench, (*instrument(), *command))
    seconds = bench.interleave(
        {
            "ours": partial(_seconds, bench, (*instrument(), *command), (*INSTRUMENT, "report")),
            "uftrace": partial(_seconds, bench, (*UFTRACE, *command), UFTRACE_REPORT),
        }
    )
    yield Figure("SQLite, launch to report", seconds["ours"], " s")
    yield Figure("SQLite, launch to report / uftrace's", seconds["ours"] / seconds["uftrace"], at_most=0.1)


def start(bench: Bench) -> Iterator[Figure]:
    """The whole command on a Python that does nothing, with --only one file, against gdb's start."""
    command = (*instrument("--only listobject.c"), *subjects.python_command(0))

    def cold() -> float:
        shutil.rmtree(bench.cache, ignore_errors=True)
        return _seconds(bench, command)

    _prepare(bench, command)
    gdb = ("gdb", "-nx", "-batch", "-readnow", str(subjects.PYTHON))
    seconds = bench.interleave(
        {"cold": cold, "warm": partial(_seconds, bench, command), "gdb": partial(_seconds, bench, gdb)}
    )
    yield Figure("Python, start-up with a cold cache", seconds["cold"], " s")
    yield Figure(
        "Python, start-up with a cold cache / gdb -readnow", seconds["cold"] / seconds["gdb"], at_most=1
    )
    yield Figure("Python, start-up with a warm cache", seconds["warm"], " s", at_most=1)


def reports(bench: Bench) -> Iterator[Figure]:
    """Each report command, on a profile of SQLite with lines."""
    bench.run(*instrument("--lines"), *subjects.sqlite_command(BRIEF))
    contestants = {report: partial(_seconds, bench, (*INSTRUMENT, *report.split())) for report in REPORTS}
    for report, seconds in bench.interleave(contestants).items():
        yield Figure(f"instrument {report}", seconds, " s", at_most=0.3)
