"""Processes that a Windows program has started."""

import pytest

from tests.profiling import Profile, finish, wait_until
from tests.windows_hosts.hosts import WINDOWS
from tests.windows_sampling.subjects import build, running

pytestmark = pytest.mark.long

PIDS = "SELECT DISTINCT pid FROM call_tree JOIN threads ON threads.id = thread WHERE function = ?"


@pytest.mark.parametrize("options", [("--sample",), ("--only", "family.c")], ids=str)
def test_workers_that_were_started_earlier(tmp_path, options):
    with running(tmp_path, "family") as program:
        arguments = "attach", "--children", *options, "--duration", "1", program.windows_pid
        profile = WINDOWS.record(tmp_path, *arguments).profile
        assert program.finish().stdout == "child 7\n"
    assert profile.parents("child_step") == {"in_child"}
    assert profile.value(PIDS, "in_parent") == program.windows_pid != profile.value(PIDS, "in_child")


def test_sampling_follows_a_program_into_its_children(tmp_path):
    profile = Profile(tmp_path / "profile.db")
    with WINDOWS.started(tmp_path, "--sample", build("family")) as profiler:
        pid = int(profiler.stdout.readline())
        wait_until(lambda: profile.rows(PIDS, "child_step"), 120)
        assert finish(profiler, tmp_path).stdout == "child 7\n"
    assert profile.value(PIDS, "child_step") != pid
