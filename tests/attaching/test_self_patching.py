"""A patch that the program has put at an entry outlasts an attach and a detach, and can still be undone."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.attaching.obliging import ask
from tests.profiling import INSTRUMENT, Profile, finish, started, wait_until
from tests.toolchain import compile_program

PATCH, UNDO, CALL = "puc"
STOCK, REPLACEMENT = "1", "2"


@pytest.fixture
def program(tmp_path):
    path = compile_program("gcc", "-O2", "-g", Path(__file__).with_name("self_patching.c"))
    with started(tmp_path, path) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        assert finish(process, tmp_path).status == 0


@contextmanager
def attached(folder, program):
    folder.mkdir()
    profile = Profile(folder / "profile.db")
    with started(folder, *INSTRUMENT, "attach", "--clock", "tsc", program.pid) as profiler:
        wait_until(lambda: ask(program, CALL) and profile.path.exists() and profile.calls().get("tick"))
        yield profile
        profiler.send_signal(signal.SIGINT)
        outcome = finish(profiler, folder)
        assert outcome.status == 0, outcome.stderr


def test_patched_before_the_attach(tmp_path, program):
    assert ask(program, PATCH) == REPLACEMENT
    with attached(tmp_path / "first", program) as profile:
        assert ask(program, CALL) == REPLACEMENT
        assert ask(program, UNDO) == STOCK
    assert ask(program, CALL) == STOCK
    assert profile.calls()["stock"] is None
    assert "already changed" in profile.skipped()["stock"]


def test_patched_while_attached(tmp_path, program):
    with attached(tmp_path / "first", program):
        assert ask(program, PATCH) == REPLACEMENT
    assert ask(program, CALL) == REPLACEMENT
    with attached(tmp_path / "second", program):
        assert ask(program, UNDO) == STOCK  # it puts back the first profiler's jump
    assert ask(program, CALL) == STOCK
