"""Threads, children and signals that come and go without a word to the profiler."""

import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.profiling import INSTRUMENT, execute, finish, instrument, record, started, wait_until
from tests.toolchain import compile_program

BURNT_NS = 100_000_000


@pytest.fixture
def program():
    return compile_program("gcc", "-g", "-pthread", Path(__file__).with_name("lifetimes.c"))


@pytest.mark.parametrize("clock", ["tsc", "cpu"])
@pytest.mark.timed
def test_what_an_exit_cuts_off_keeps_its_time(tmp_path, program, clock):
    profile = record(tmp_path, "--clock", clock, "--function", "burn_and_*", program, "cut_off").profile
    for name in ("burn_and_leave", "burn_and_stay"):
        assert profile.function(name).total_ns > 0.75 * BURNT_NS
    assert [row.cpu_ns for row in profile.rows("SELECT cpu_ns FROM threads")] == pytest.approx(
        [BURNT_NS] * 2, rel=0.25
    )


@pytest.mark.parametrize("clock, ending", [("tsc", ["crash"]), ("none", [])])
def test_an_exec_that_fails_ends_nothing(tmp_path, program, clock, ending):
    outcome = instrument(tmp_path, "--clock", clock, "--events", "none", program, "failed_exec", *ending)
    assert "called exec" not in outcome.stderr
    assert outcome.profile.value("SELECT wall_ns FROM threads") > 0.75 * BURNT_NS


def test_each_signal_arrives_once(tmp_path, program):
    with started(tmp_path, *INSTRUMENT, program, "interrupts") as process:
        counts = [int(process.stdout.readline())]
        for send in (os.killpg, os.kill, os.killpg):
            send(process.pid, signal.SIGINT)
            time.sleep(1)
            process.stdin.write("?")
            process.stdin.flush()
            counts.append(int(process.stdout.readline()))
        assert finish(process, tmp_path).status == 0
    assert counts == [0, 1, 2, 3]


def test_a_child_killed_while_it_loads_a_library_blocks_nobody(tmp_path, program):
    assert record(tmp_path, program, "killed_loader", timeout=30).stdout == "loaded\n"


def test_the_profile_says_when_the_program_stopped_waiting_for_it(tmp_path, program):
    outcome = record(tmp_path, program, "unattended")
    assert "stood still" in outcome.stderr
    assert outcome.profile.run.events_complete_until_ns < outcome.profile.run.wall_ns - 10**9


def test_every_run_gets_the_users_descriptors_and_no_others(tmp_path, program):
    with_another = ("sh", "-c", 'exec "$@" 7</dev/null', "sh")
    outcome = execute(tmp_path, *with_another, *INSTRUMENT, "--repeat", "2", program, "descriptors")
    assert outcome.stdout == "0 1 2 7 \n" * 2


def test_the_python_api_keeps_no_shared_memory_and_no_thread(tmp_path, program):
    script = """
import instrumenter, sys, threading
for _ in range(5):  # later runs end sooner, having nothing to import
    instrumenter.run(sys.argv[1:])
    print("threads:", threading.active_count(), open("/proc/self/maps").read())
"""
    outcome = execute(tmp_path, sys.executable, "-c", script, program, "nothing")
    assert outcome.stdout.count("[stack]") == 5, outcome.stderr
    assert "memfd:instrumenter" not in outcome.stdout
    assert outcome.stdout.count("threads: 1 ") == 5


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def test_attaching_leaves_a_stopped_process_stopped(tmp_path, program):
    with started(tmp_path, program, "interrupts") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(process.pid) == "T")
        outcome = instrument(tmp_path, "attach", "--lines", process.pid)
        assert (outcome.status, state_of(process.pid)) == (125, "T")
    assert "kill -CONT" in outcome.stderr


def test_attaching_after_the_main_thread_has_exited_is_explained(tmp_path, program):
    with started(tmp_path, program, "without_main") as process:
        wait_until(lambda: state_of(process.pid) == "Z")
        outcome = instrument(tmp_path, "attach", process.pid)
    assert outcome.status == 125
    assert "main thread" in outcome.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_an_ordinary_user_profiles_their_own_programs_only(program):
    # The capability only lets it read this checkout and this Python, wherever they are.
    as_nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    as_nobody += ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        with started(folder, program, "interrupts") as process:
            refusal = execute(folder, *as_nobody, *INSTRUMENT, "attach", "--lines", process.pid)
        assert refusal.status == 125
        assert re.search("belongs to user 0.*sudo", refusal.stderr)
        outcome = execute(folder, *as_nobody, *INSTRUMENT, program, "descriptors")
        assert outcome.status == 0, outcome.stderr
        assert outcome.profile.function("list_descriptors").calls == 1
