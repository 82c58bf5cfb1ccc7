"""Debian's C++ compiler is large and stripped, and gcc has moved its cold code away from its functions."""

from pathlib import Path

import pytest

from tests.profiling import record
from tests.toolchain import require, run_tool

SOURCE = Path(__file__).resolve().parents[2] / "samples/Dataset.cpp"


def profile_of_compiling(folder, *options):
    compiler = run_tool(require("g++", "g++"), "-print-prog-name=cc1plus").strip()
    run_tool("g++", "-E", SOURCE, "-o", "source.ii", cwd=folder)
    command = compiler, "-quiet", "-O2", "source.ii", "-o", "-"
    outcome = record(folder, *options, "--", *command, timeout=3000)
    assert outcome.stdout == run_tool(*command, cwd=folder)
    return outcome.profile


@pytest.mark.timed
def test_a_function_with_cold_cases_that_ends_in_a_tail_call(tmp_path):
    profile = profile_of_compiling(tmp_path, "--function", "init_ttree")
    assert profile.calls() == {"init_ttree": 1}
    assert profile.row("SELECT function, finished FROM calls") == ("init_ttree", 1)
    assert 0 < profile.function("init_ttree").total_ns < profile.run.wall_ns / 2


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_every_function_hooked(tmp_path):
    profile = profile_of_compiling(tmp_path, "--module", "cc1plus")
    assert profile.value("SELECT count(*) FROM functions WHERE calls > 0") > 5000
    assert len(profile.skipped()) < 0.005 * profile.value("SELECT count(*) FROM functions")
