"""A program that writes over the agent's memory runs on, and its profile keeps what it had."""

from contextlib import closing
from pathlib import Path

import pytest

from instrumenter.agent.layout import FRAME, MODULE, NODE, PROCESS, SHARED, THREAD
from instrumenter.hosts.linux.procfs import Memory
from tests.attaching.obliging import BURST, LOAD_LIBRARY, ask, await_calls, obliging, program_pid, running
from tests.attaching.test_attach import code_of
from tests.profiling import INSTRUMENT, Profile, finish, started, wait_until


def place(pid, name):
    """The address of a field, in the arena's head, the main thread's block, its running call or node, or
    the first rewritten module."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    arena = next(int(line.split("-")[0], 16) for line in lines if "rw-s 00000000" in line)
    with closing(Memory(pid)) as memory:

        def word(address):
            return int.from_bytes(memory.read(address, 8), "little")

        block = word(arena + SHARED.offset("threads"))
        frame = word(block + THREAD.offset("top"))
        node = word(frame + FRAME.offset("node"))
        module = word(word(arena + SHARED.offset("process")) + PROCESS.offset("modules"))
    starts = {
        "shared": (arena, SHARED),
        "block": (block, THREAD),
        "frame": (frame, FRAME),
        "node": (node, NODE),
        "module": (module, MODULE),
    }
    kind, field = name.split(".")
    start, struct = starts[kind]
    return start + struct.offset(field)


def scribble(pid, name, data):
    with closing(Memory(pid)) as memory:
        memory.write(place(pid, name), data if isinstance(data, bytes) else data.to_bytes(8, "little"))


@pytest.mark.parametrize(
    "name, data",
    [
        ("shared.size", b"\xa5" * SHARED.size),
        ("block.gate", bytes(THREAD.size)),
        ("block.ring_written", 2**31),
        ("frame.line", 2**40),
        ("node.context_index", 2**20),
        ("node.calls", 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_recording_ends_and_the_program_does_not(tmp_path, name, data):
    with started(tmp_path, *INSTRUMENT, "--lines", obliging()) as process:
        pid = program_pid(process)
        ask(process, BURST)
        profile = await_calls(tmp_path, 100)
        scribble(pid, name, data)
        wait_until(lambda: process.poll() is not None or profile.run.status != "running")
        outcome = finish(process, tmp_path, BURST + LOAD_LIBRARY)
    assert (outcome.status, outcome.stdout) == (0, "200\n1\nfinished\n"), outcome.stderr
    assert "has overwritten the profiler's memory" in outcome.stderr
    assert "Warning" not in outcome.stderr
    assert (profile.function("main").calls, profile.function("tick").calls) == (1, 100)


def test_a_mailbox_that_nobody_owns_is_freed(tmp_path):
    with started(tmp_path, *INSTRUMENT, obliging()) as process:
        scribble(program_pid(process), "shared.mail_owner", 1)
        outcome = finish(process, tmp_path, LOAD_LIBRARY, timeout=30)
    assert (outcome.status, outcome.stdout) == (0, "1\nfinished\n")


def test_the_probes_go_though_the_list_of_modules_is_a_circle(tmp_path):
    with running(tmp_path) as process:
        pid, code = process.pid, code_of(process.pid)
        with started(tmp_path, *INSTRUMENT, "attach", "--only", "obliging.c", pid) as profiler:
            profile = await_calls(tmp_path, 0)
            wait_until(lambda: profile.run.started_at)
            assert code_of(pid) != code
            scribble(pid, "module.next", place(pid, "module.next") - MODULE.offset("next"))
            profiler.terminate()
            outcome = finish(profiler, tmp_path, timeout=15)
        assert outcome.status == 0, outcome.stderr
        assert code_of(pid) == code


def test_a_strangers_id_does_not_get_it_stopped(tmp_path):
    def switches(pid):
        return [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "switches" in line]

    with (
        started(tmp_path, obliging()) as stranger,
        started(tmp_path, *INSTRUMENT, "--duration", "2", obliging()) as process,
    ):
        pid = program_pid(process)
        scribble(pid, "block.pid", program_pid(stranger))
        scribble(pid, "block.tid", stranger.pid)
        wait_until(lambda: "(sleeping)" in Path(f"/proc/{stranger.pid}/status").read_text())
        before, profile = switches(stranger.pid), Profile(tmp_path / "profile.db")
        wait_until(lambda: profile.run.status == "detached")
        assert switches(stranger.pid) == before
