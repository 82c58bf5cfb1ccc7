"""What is taken off for a probe follows what it costs, also when that changes during the run."""

from pathlib import Path

import pytest

from tests.profiling import INSTRUMENT, execute, record
from tests.toolchain import compile_program, require
from tests.users import needs_root

SOURCE = Path(__file__).resolve().with_name("slow_counter.c")
STEP = 200
CALLS = 20_000


@pytest.mark.parametrize("machine, options", [("-m64", []), ("-m64", ["--lines"]), ("-m32", ["--lines"])])
def test_a_cost_that_changes_is_measured_again(tmp_path, machine, options):
    program = compile_program("gcc", machine, "-g", f"-DSTEP={STEP}", SOURCE)
    profile = record(
        tmp_path, "--clock", "tsc", "--exclude-function", "unhooked_*", "--events", "none", *options, program
    ).profile
    step_ns = STEP * 1e9 / profile.run.tsc_hz
    for name in ("settled", "caller"):
        # Without a new calibration, most of a step would be left for each call.
        assert profile.function(name).self_ns < 10_000 * step_ns / 100
    assert profile.calls() == {"main": 1, "settling": 60_000, "caller": 1, "settled": 10_000}
    assert profile.value("SELECT count(*) FROM call_tree") == 4


def little_room(machine):
    # Binding lazily would take more stack than the program leaves.
    flags = "-g", "-pthread", "-Wl,-z,now", f"-DCALLS={CALLS}"
    return compile_program("gcc", machine, *flags, SOURCE.with_name("little_room.c"))


@pytest.mark.parametrize("machine", ["-m64", "-m32"])
@pytest.mark.parametrize("options", [[], ["--inside", "leaf"]], ids=["everywhere", "inside"])
def test_it_fits_on_a_stack_that_is_nearly_used_up(tmp_path, machine, options):
    profile = record(
        tmp_path, "--clock", "tsc", "--events", "none", *options, little_room(machine), 1, "deep"
    ).profile
    assert profile.function("leaf").calls == CALLS


@needs_root
@pytest.mark.parametrize("machine", ["-m64", "-m32"])
def test_the_stack_is_found_whatever_the_thread_id(tmp_path, machine):
    """Ids are small in a container."""
    container = require("unshare", "util-linux"), "--pid", "--fork", "--mount-proc"
    outcome = execute(tmp_path, *container, *INSTRUMENT, "--events", "none", little_room(machine), 48, "deep")
    assert outcome.status == 0, outcome.stderr
    assert outcome.profile.function("leaf").calls == 48 * CALLS


def test_it_leaves_a_small_arena_to_the_threads(tmp_path):
    threads = 320
    outcome = record(tmp_path, "--clock", "tsc", "--events", "none", little_room("-m32"), threads)
    assert "memory" not in outcome.stderr
    assert outcome.profile.function("leaf").calls == threads * CALLS
    assert outcome.profile.value("SELECT count(*) FROM threads") == threads + 1
