"""Sampling under low limits, and of a program that blocks whoever reads its memory."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from pytest import approx

from tests.profiling import INSTRUMENT, execute, finish, started
from tests.sampler.subjects import MS, as_root, attach_and_release, build, copy_into, notices, path_ms
from tests.toolchain import require

pytestmark = [pytest.mark.timed, pytest.mark.skipif(sys.platform != "linux", reason="samples Linux programs")]


def under(limit):
    return "sh", "-c", f'ulimit {limit} && exec "$@"', "sh"


def test_more_threads_than_open_files(tmp_path):
    _, profile = attach_and_release(tmp_path, build("crew"), before=under("-n 64"))
    assert profile.function("work").total_ns / MS == approx(300, rel=0.25)
    assert profile.value("SELECT count(*) FROM threads") == 103
    assert "`ulimit -n` is 64" in notices(profile)


@pytest.fixture
def open_folder():
    with TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@as_root
def test_little_locked_memory_and_none(open_folder):
    """Every user may lock a little, in all of their processes together. So this one is no other test's."""
    callers, crew = (copy_into(open_folder, build(name)) for name in ("callers", "crew"))

    def profiler(capabilities="+dac_read_search"):
        user = require("setpriv", "util-linux"), f"--reuid={100_000 + os.getpid()}"
        return *user, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}", *INSTRUMENT, "--sample"

    def notices_without_allowance():
        outcome = execute(open_folder, *under("-l 0"), *profiler(), callers)
        assert outcome.status == 0, outcome.stderr
        assert path_ms(outcome.profile, "compute") == approx(600, rel=0.15)
        return notices(outcome.profile)

    assert "Threads were stopped" not in notices_without_allowance()
    with started(open_folder, *profiler("+dac_read_search,+ipc_lock"), "-o", "other.db", crew) as other:
        assert other.stdout.readline() == "ready\n"
        assert "`ulimit -l` is 0" in notices_without_allowance()


@as_root
def test_a_read_that_never_returns_does_not_hold_the_profiler(tmp_path):
    with started(tmp_path, build("unsupplied")) as program:
        if program.stdout.readline() != "ready\n":
            pytest.skip("needs userfaultfd")
        outcome = execute(tmp_path, *INSTRUMENT, "attach", "--duration", 0.3, program.pid, timeout=40)
        assert finish(program, tmp_path, "\n").stdout == "done\n"
    assert outcome.status == 0, outcome.stderr
    assert "did not return" in notices(outcome.profile)
