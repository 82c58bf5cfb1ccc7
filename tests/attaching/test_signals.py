"""The profiler is never what keeps Ctrl-C or SIGTERM from ending a run."""

import os
import signal

from tests.attaching.obliging import (
    BURST,
    HANDLE_CTRL_C,
    LOAD_LIBRARY,
    ask,
    await_calls,
    obliging,
    program_pid,
    running,
)
from tests.attaching.test_attach import code_of
from tests.attaching.test_failures import ATTACH, meddling
from tests.profiling import INSTRUMENT, assert_no_internal_error, finish, started, wait_until

FLUSH = "recorder.readout.reader.ArenaReader.write"
ANNOUNCE = "open('in trouble', 'w').close()\n"
BLOCKED, SPINNING = ANNOUNCE + "time.sleep(999)", ANNOUNCE + "while True: pass"


def test_a_program_may_handle_ctrl_c_again_and_again(tmp_path):
    with started(tmp_path, *INSTRUMENT, obliging()) as process:
        program_pid(process)
        ask(process, HANDLE_CTRL_C)
        for count in range(1, 5):
            os.killpg(process.pid, signal.SIGINT)
            await_calls(tmp_path, int(ask(process, BURST)))
            assert ask(process, HANDLE_CTRL_C) == str(count)
        outcome = finish(process, tmp_path, BURST)
    assert (outcome.status, outcome.profile.run.status) == (0, "complete")
    assert outcome.profile.function("tick").calls == 500


def test_one_signal_ends_a_stuck_profiler_and_reaches_the_program(tmp_path):
    with started(tmp_path, *meddling(FLUSH, 3, BLOCKED), obliging()) as process:
        program_pid(process)
        ask(process, BURST)
        wait_until((tmp_path / "in trouble").exists)
        process.terminate()
        process.wait(30)
        outcome = finish(process, tmp_path)
    assert (outcome.status, outcome.stdout) == (143, "")
    assert "ended by SIGTERM before the profile was finished" in outcome.stderr
    assert (outcome.profile.run.status, outcome.profile.function("tick").calls) == ("interrupted", 100)


def test_a_signal_does_not_wait_for_a_late_library_to_be_prepared(tmp_path):
    slow = meddling("recorder.patching.hooks.module_plan", 2, SPINNING)
    selection = "--module", "program,libm", "--function", "tick,cbrt"
    with started(tmp_path, *slow, *selection, obliging()) as process:
        program_pid(process)
        ask(process, BURST)
        process.stdin.write(LOAD_LIBRARY)
        process.stdin.flush()
        wait_until((tmp_path / "in trouble").exists)
        process.terminate()
        process.wait(10)
        outcome = finish(process, tmp_path)
    assert (outcome.status, outcome.profile.function("tick").calls) == (143, 100)
    assert "the recording ended while it was being prepared" in outcome.stderr
    assert "before the profile was finished" not in outcome.stderr


def test_the_program_waits_for_a_profiler_whose_interpreter_is_held(tmp_path):
    held = meddling("recorder.patching.hooks.module_plan", 2, "import ctypes; ctypes.PyDLL(None).sleep(8)")
    with started(
        tmp_path, *held, "--module", "program,libm", "--function", "tick,cbrt", obliging()
    ) as process:
        outcome = finish(process, tmp_path, LOAD_LIBRARY)
    assert (outcome.status, outcome.profile.function("cbrt").calls) == (0, 0)
    assert "stood still" not in outcome.stderr


def test_a_further_signal_ends_a_busy_profiler_and_the_probes_go(tmp_path):
    with running(tmp_path) as process:
        code = code_of(process.pid)
        with started(tmp_path, *meddling(FLUSH, 1, SPINNING), *ATTACH, process.pid) as profiler:
            wait_until((tmp_path / "in trouble").exists)
            wait_until(lambda: profiler.send_signal(signal.SIGINT) or profiler.poll() is not None)
            outcome = finish(profiler, tmp_path)
        assert (outcome.status, outcome.profile.run.status) == (130, "interrupted"), outcome.stderr
        assert_no_internal_error(outcome)
        assert code_of(process.pid) == code
