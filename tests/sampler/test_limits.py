"""Sampling under low limits, and of a program that blocks whoever reads its memory."""

import sys

import pytest
from pytest import approx

from tests.profiling import INSTRUMENT, execute, finish, started
from tests.sampler.subjects import MS, as_root, attach_and_release, build, limited, notices, path_ms

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="samples Linux programs")


def under(limit):
    return "sh", "-c", f'ulimit {limit} && exec "$@"', "sh"


def test_more_threads_than_open_files(tmp_path):
    _, profile = attach_and_release(tmp_path, build("crew"), before=under("-n 64"))
    assert profile.function("work").total_ns / MS == approx(300, rel=0.25)
    assert profile.value("SELECT count(*) FROM threads") == 103
    assert "`ulimit -n` is 64" in notices(profile)


def test_no_locked_memory_beyond_what_every_user_has(tmp_path):
    """The user's other profilers may have taken that too."""
    before = *under("-l 0"), *limited("unprivileged")
    outcome = execute(tmp_path, *before, *INSTRUMENT, "--sample", build("callers"))
    assert outcome.status == 0, outcome.stderr
    assert path_ms(outcome.profile, "compute") == approx(600, rel=0.15)
    assert "Threads were stopped" not in notices(outcome.profile) or "ulimit -l" in notices(outcome.profile)


@as_root
def test_no_locked_memory_at_all(tmp_path):
    """A first profiler takes what every user may lock."""
    with started(tmp_path, *INSTRUMENT, "--sample", "-o", "first.db", build("crew")) as first:
        assert first.stdout.readline() == "ready\n"
        before = *under("-l 0"), *limited("unprivileged")
        outcome = execute(tmp_path, *before, *INSTRUMENT, "--sample", build("callers"))
    assert path_ms(outcome.profile, "compute") == approx(600, rel=0.15)
    assert "`ulimit -l` is 0" in notices(outcome.profile)


@as_root
def test_a_read_that_never_returns_does_not_hold_the_profiler(tmp_path):
    with started(tmp_path, build("unsupplied")) as program:
        if program.stdout.readline() != "ready\n":
            pytest.skip("needs userfaultfd")
        outcome = execute(tmp_path, *INSTRUMENT, "attach", "--duration", 0.3, program.pid, timeout=40)
        assert finish(program, tmp_path, "\n").stdout == "done\n"
    assert outcome.status == 0, outcome.stderr
    assert "did not return" in notices(outcome.profile)
