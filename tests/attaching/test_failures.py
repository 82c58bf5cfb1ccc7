"""An attach that fails half way leaves every process as it was, and a later one works."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.attaching.obliging import (
    BURST,
    FORK,
    RELAY_THREADS,
    STICK_IN_VFORK,
    UNSTICK,
    ask,
    await_calls,
    obliging,
    program_pid,
    running,
)
from tests.attaching.test_attach import code_of
from tests.profiling import (
    INSTRUMENT,
    Profile,
    assert_no_internal_error,
    execute,
    finish,
    instrument,
    record,
    started,
    wait_until,
)
from tests.toolchain import require

ATTACH = ("attach", "--children", "--only", "obliging.c")
# Runs the profiler with a statement added behind the nth call of one of its functions.
MEDDLING = """import itertools, os, pkgutil, runpy, signal, sys, time
(owner, _, name), nth, statement = sys.argv.pop(1).rpartition("."), int(sys.argv.pop(1)), sys.argv.pop(1)
owner, calls = pkgutil.resolve_name(f"instrumenter.{owner}"), itertools.count(1)
usual = getattr(owner, name)
def meddle(*arguments, **keywords):
    result = usual(*arguments, **keywords)
    if next(calls) == nth:
        exec(statement)
    return result
setattr(owner, name, meddle)
runpy.run_module("instrumenter", run_name="__main__")"""


def meddling(function, nth, statement):
    return sys.executable, "-c", MEDDLING, function, nth, statement


def assert_attaches_again(folder, pid, processes):
    profile = record(folder, *ATTACH, "--duration", "0.1", pid).profile
    assert profile.value("SELECT count(DISTINCT pid) FROM threads") == processes


@pytest.mark.quick
def test_a_worker_that_refuses_the_agent(tmp_path):
    with running(tmp_path) as process:
        worker, code = int(ask(process, FORK)), code_of(process.pid)
        os.kill(worker, signal.SIGSTOP)
        outcome = instrument(tmp_path, *ATTACH, process.pid)
        assert (outcome.status, f"process {worker} is stopped" in outcome.stderr) == (125, True)
        assert code_of(process.pid) == code
        os.kill(worker, signal.SIGCONT)
        assert_attaches_again(tmp_path, process.pid, 2)


@pytest.mark.quick
def test_a_debugger_in_the_way_is_named(tmp_path):
    with running(tmp_path) as process:
        with started(tmp_path, require("strace", "strace"), "-o", os.devnull, "-p", process.pid) as debugger:
            status = Path(f"/proc/{process.pid}/status")
            wait_until(lambda: f"TracerPid:\t{debugger.pid}\n" in status.read_text())
            outcome = instrument(tmp_path, *ATTACH, process.pid)
        assert (outcome.status, f"traced by process {debugger.pid}." in outcome.stderr) == (125, True)


@pytest.mark.parametrize(
    "function, nth, statement, status",
    [
        (
            "recorder.patching.install.write_cache",
            2,
            "os.kill(os.getpid(), signal.SIGTERM); time.sleep(99)",
            143,
        ),
        ("recorder.ticks.Ticks.calibrate", 1, "os.mkdir('profile.db')", 125),
        ("recorder.patching.install.write_patches", 2, "raise OSError('refused')", 125),
    ],
    ids=["interrupted", "no profile", "half patched"],
)
@pytest.mark.quick
def test_a_failure_at_any_step(tmp_path, function, nth, statement, status):
    (folder := tmp_path / "failing").mkdir()
    with running(tmp_path) as process:
        worker, code = int(ask(process, FORK)), code_of(process.pid)
        outcome = execute(folder, *meddling(function, nth, statement), *ATTACH, process.pid, timeout=40)
        assert_no_internal_error(outcome)
        assert outcome.status == status, outcome.stderr
        assert code_of(process.pid) == code_of(worker) == code
        assert_attaches_again(tmp_path, process.pid, 2)


def test_a_thread_that_cannot_be_stopped_to_remove_the_probes(tmp_path):
    """The profile is finished, the other processes are freed, and `detach` does the rest later."""
    with running(tmp_path) as process:
        worker, code = int(ask(process, FORK)), code_of(process.pid)
        with started(tmp_path, *INSTRUMENT, *ATTACH, process.pid) as profiler:
            await_calls(tmp_path, 1)
            assert ask(process, STICK_IN_VFORK) == "stuck"
            profiler.terminate()
            outcome = finish(profiler, tmp_path, timeout=30)
        assert outcome.status == 125
        assert f"instrument detach {process.pid}" in outcome.stderr
        assert (outcome.profile.run.status, outcome.profile.function("wait_in_vfork").calls) == (
            "detached",
            1,
        )
        assert code_of(worker) == code
        ask(process, UNSTICK)
        record(tmp_path, "detach", process.pid)
        assert code_of(process.pid) == code


def test_a_thread_that_stops_too_late_runs_on(tmp_path):
    """The profiler outlives its attempt here, so the thread must not be left to stop for it."""
    with started(tmp_path, *INSTRUMENT, "--duration", "1.5", obliging()) as process:
        program_pid(process)
        assert ask(process, STICK_IN_VFORK) == "stuck"
        profile = Profile(tmp_path / "profile.db")
        wait_until(lambda: profile.rows("SELECT 1 FROM notice WHERE text LIKE '%did not stop%'"))
        outcome = finish(process, tmp_path, UNSTICK + BURST, timeout=30)
    assert (outcome.status, outcome.stdout) == (0, "0\n100\nfinished\n")


def test_threads_without_end(tmp_path):
    with running(tmp_path) as process:
        code = code_of(process.pid)
        ask(process, RELAY_THREADS)
        outcome = instrument(tmp_path, *ATTACH, "--duration", "0.1", process.pid)
        assert outcome.status == 0, outcome.stderr
        assert code_of(process.pid) == code
