"""Drives obliging.c."""

from contextlib import contextmanager
from pathlib import Path

from tests.profiling import Profile, started, wait_until
from tests.toolchain import compile_program

BURST, HANDLE_CTRL_C, LOAD_LIBRARY, RELAY_THREADS, FORK, STICK_IN_VFORK, UNSTICK = "bhlrfvu"


def obliging():
    return compile_program("gcc", "-O2", "-g", "-pthread", Path(__file__).with_name("obliging.c"))


def ask(process, letter):
    process.stdin.write(letter)
    process.stdin.flush()
    return process.stdout.readline().strip()


def program_pid(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return int(line)


def await_calls(folder, count):
    profile = Profile(folder / "profile.db")
    wait_until(lambda: profile.path.exists() and (profile.calls().get("tick") or 0) >= count)
    return profile


@contextmanager
def running(folder):
    """By itself. Afterwards it must still work, and end well."""
    with started(folder, obliging()) as process:
        program_pid(process)
        yield process
        assert int(ask(process, BURST)) >= 100
        process.stdin.close()
        assert (process.stdout.readline(), process.wait(30)) == ("finished\n", 0)
