"""A flush of many threads takes long, and the program must not have to wait for its end."""

import re
import sys
from pathlib import Path

import pytest

from tests.profiling import record
from tests.toolchain import compile_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the program loads a Linux library")


def test_a_library_is_loaded_in_the_middle_of_a_flush(tmp_path):
    program = compile_program("gcc", "-g", "-O2", "-pthread", Path(__file__).with_name("attending.c"))
    outcome = record(tmp_path, "-vv", program)
    flushes = re.findall(r"\[ *(\d+) ms\] the figures so far took ([\d.]+) s", outcome.stderr)
    visits = re.findall(r"\[ *(\d+) ms\] begin: follow the libraries", outcome.stderr)
    spans = [(int(end) - 1000 * float(seconds) + 5, int(end) - 5) for end, seconds in flushes]
    assert any(start < int(visit) < end for visit in visits for start, end in spans)
    assert outcome.profile.calls()["stay"] == 60
    assert outcome.profile.calls()["reload"] == int(outcome.stdout)
