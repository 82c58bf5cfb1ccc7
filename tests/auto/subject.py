"""Runs frequent.c under the default clock."""

from pathlib import Path

from tests.profiling import INSTRUMENT, assert_no_internal_error, execute, line_of
from tests.sampler.subjects import limited
from tests.toolchain import compile_program

SOURCE = Path(__file__).resolve().with_name("frequent.c")
MS = 1_000_000


def program(*flags):
    return compile_program("gcc", "-O2", "-g", "-pthread", *flags, SOURCE)


def run(folder, part, *options, flags=(), way="all", before=()):
    """The outcome, and what the program has counted or measured itself."""
    outcome = execute(folder, *before, *limited(way), *INSTRUMENT, *options, program(*flags), part)
    assert_no_internal_error(outcome)
    assert outcome.status == 0, outcome.stderr
    return outcome, {name: int(value) for name, value in map(str.split, outcome.stdout.splitlines())}


def line(name):
    return line_of(SOURCE, f"/* {name} */")


def cpu_ns(row):
    return row.self_ns - row.wait_ns
