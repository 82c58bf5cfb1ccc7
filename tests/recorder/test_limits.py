"""At a limit the profile says what was merged or dropped, and counts stay exact."""

from pathlib import Path

import pytest

from tests.profiling import INSTRUMENT, execute, record
from tests.toolchain import compile_program

TSC = "--clock", "tsc"  # by default, calls as frequent as these soon go untimed


@pytest.fixture
def program():
    return compile_program("gcc", "-O1", "-g", "-pthread", Path(__file__).with_name("limits.c"))


def notices(outcome):
    return " ".join(text for (text,) in outcome.profile.rows("SELECT text FROM notices"))


def level_calls(profile):
    return profile.value("SELECT sum(calls) FROM functions WHERE name LIKE 'level%'")


def test_depth(tmp_path, program):
    outcome = record(tmp_path, *TSC, "--events", "none", program, "depth")
    assert outcome.profile.function("descend").calls == int(outcome.stdout) == 1_200_001
    assert "1,048,576 deep" in notices(outcome)
    assert outcome.profile.function("descend").total_ns <= outcome.profile.run.wall_ns


def test_tree_nodes(tmp_path, program):
    outcome = record(tmp_path, *TSC, program, "paths")
    profile = outcome.profile
    assert level_calls(profile) == int(outcome.stdout)
    assert "262,144 nodes" in notices(outcome)
    assert profile.value("SELECT sum(calls) FROM callers WHERE callee = 'level_0'") == 4**10
    assert profile.value("SELECT sum(calls) FROM call_tree WHERE function = 'level_0'") == 4**10
    assert profile.parents("level_0") == {"level_1", "[merged paths]"}
    assert profile.value("SELECT sum(self_ns) FROM call_tree") == profile.value(
        "SELECT sum(self_ns) FROM functions"
    )


def test_events(tmp_path, program):
    outcome = record(
        tmp_path, *TSC, "--events", "0ns", "--exclude-function", "level_[1-9]*", program, "paths"
    )
    stored = outcome.profile.value("SELECT count(*) FROM events")
    assert 999_000 < stored <= 1_000_000
    assert stored + outcome.profile.run.events_dropped == 2 * (4**10 + 1)
    assert "limit of 1,000,000" in notices(outcome)


def test_memory(tmp_path, program):
    """The arena is a file in memory, so a limit on file sizes shrinks it."""
    outcome = execute(
        tmp_path, "prlimit", f"--fsize={32 << 20}", *INSTRUMENT, *TSC, "--events", "none", program, "paths"
    )
    assert outcome.status == 0, outcome.stderr
    assert level_calls(outcome.profile) == int(outcome.stdout)
    assert "memory ran out" in notices(outcome)
