"""Kills, Ctrl-C and a full disk harm neither the program nor what was already recorded."""

import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest

from tests.hazards.catalogue import Hazard
from tests.hazards.targets import GCC
from tests.profiling import INSTRUMENT, Profile, assert_no_internal_error, finish, started

# More events than any ring holds, so that a program which waited for the recorder would hang.
LAST_BURST = 5_000_000


@pytest.fixture
def steady():
    return GCC.build(Hazard("steady.c"), "2")


def program_pid(process):
    """Returns once the program is at work."""
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return int(line)


def calls_so_far(process):
    process.stdin.write("?")
    process.stdin.flush()
    return int(process.stdout.readline())


def assert_sound_but_unfinished(profile):
    assert profile.value("PRAGMA integrity_check") == "ok"
    assert profile.run.status != "complete"


def test_ctrl_c_keeps_everything_so_far(tmp_path, steady):
    with started(tmp_path, *INSTRUMENT, steady) as process:
        program_pid(process)
        calls = calls_so_far(process)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        outcome = finish(process, tmp_path)
    assert outcome.status == 128 + signal.SIGINT
    assert_no_internal_error(outcome)
    assert outcome.profile.run.status == "interrupted"
    assert outcome.profile.function("tick").calls >= calls


def test_program_outlives_a_killed_profiler(tmp_path, steady):
    with started(tmp_path, *INSTRUMENT, "--events", "all", steady, LAST_BURST) as process:
        program_pid(process)
        calls = calls_so_far(process)
        time.sleep(2)
        process.kill()
        process.wait()
        assert calls_so_far(process) > calls
        outcome = finish(process, tmp_path)
    assert outcome.stdout == "finished\n"
    assert_sound_but_unfinished(outcome.profile)
    assert outcome.profile.function("tick").calls >= calls


def test_a_kill_leaves_no_shared_memory_behind(tmp_path, steady):
    """It has no name, so it goes with the last process that maps it."""
    with started(tmp_path, *INSTRUMENT, steady) as process:
        pid = program_pid(process)
        process.kill()
        process.wait()
        mappings = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        assert {each[5] for each in mappings if each[1].endswith("s")} == {"/memfd:instrumenter (deleted)"}
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]


def test_program_outlives_a_full_disk(tmp_path, steady):
    with started(tmp_path, *INSTRUMENT, "--events", "all", steady, LAST_BURST) as process:
        program_pid(process)
        calls = calls_so_far(process)
        time.sleep(2)
        # From here on the profiler's writes fail, as they do on a full disk.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        outcome = finish(process, tmp_path)
    assert outcome.stdout == "finished\n"
    assert_no_internal_error(outcome)
    assert "profile.db" in outcome.stderr
    assert_sound_but_unfinished(outcome.profile)
    assert outcome.profile.function("tick").calls >= calls


@pytest.mark.parametrize("seed", range(50))
def test_a_kill_at_any_moment_leaves_a_sound_profile(tmp_path, steady, seed):
    victim = ("program", "profiler", "program", "profiler", "starting profiler")[seed % 5]
    chance = random.Random(seed)
    options = chance.choice([(), ("--lines",), ("--events", "all"), ("--clock", "none")])
    with started(tmp_path, *INSTRUMENT, *options, steady) as process:
        pid = process.pid if victim == "starting profiler" else program_pid(process)
        time.sleep(chance.uniform(0, 0.7))
        os.kill(pid if victim == "program" else process.pid, signal.SIGKILL)
        process.wait(timeout=30)
        # This returns only when the program too has ended: it is never left parked or waiting.
        outcome = finish(process, tmp_path, timeout=30)
    assert outcome.status == 128 + signal.SIGKILL
    if victim == "profiler":
        assert outcome.stdout == "finished\n"
    if victim == "program":
        assert outcome.profile.function("tick").calls >= 100
    if victim != "starting profiler":
        assert outcome.profile.path.exists()
    for path in tmp_path.glob("*.db"):
        assert_sound_but_unfinished(Profile(path))
