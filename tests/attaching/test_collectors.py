"""--inside, --duration and the other clocks."""

import sys
from pathlib import Path

import pytest

from instrumenter.hosts.counter import counter_is_steady
from tests.profiling import execute, instrument, line_of
from tests.toolchain import compile_program

PHASES = Path(__file__).with_name("phases.c")


def run(folder, *options, arguments=()):
    outcome = instrument(folder, *options, compile_program("gcc", "-O2", "-g", PHASES), *arguments)
    assert outcome.status == 3, outcome.stderr
    slept, spun = map(int, outcome.stdout.split())
    return outcome.profile, slept, spun


@pytest.mark.parametrize("clock", ["tsc", "none", "sampled", "cpu"])
def test_inside_counts_only_the_calls_within(tmp_path, clock):
    profile, _, _ = run(tmp_path, "--inside", "collector", "--lines", "--clock", clock, "--events", "none")
    assert {name: calls for name, calls in profile.calls().items() if calls} == {
        "collector": 30,
        "helper": 210,
    }
    assert profile.hits(PHASES.name)[line_of(PHASES, "the helper's line")] == 210
    assert not profile.function("spinner").total_ns


@pytest.mark.timed
def test_a_sleep_costs_no_cpu_time(tmp_path):
    profile, _, _ = run(tmp_path, "--clock", "cpu")
    assert profile.function("sleeper").total_ns < 2_000_000
    assert profile.function("spinner").total_ns == pytest.approx(200_000_000, rel=0.05)


@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
@pytest.mark.timed
def test_wall_clocks_agree_with_the_program(tmp_path, clock):
    profile, slept, spun = run(tmp_path, "--clock", clock)
    assert profile.function("sleeper").total_ns == pytest.approx(slept, rel=0.025)
    assert profile.function("spinner").total_ns == pytest.approx(spun, rel=0.025)


@pytest.mark.timed
def test_sampled_clock_has_exact_counts_and_tells_waiting_apart(tmp_path):
    profile, slept, _ = run(tmp_path, "--clock", "sampled", "--lines", arguments=["0.5"])
    assert (
        profile.function("helper").calls
        == profile.hits(PHASES.name)[line_of(PHASES, "the helper's line")]
        == 240
    )
    assert profile.function("sleeper").wait_ns == pytest.approx(slept, rel=0.1)
    assert profile.function("spinner").self_ns == pytest.approx(500_000_000, rel=0.25)
    assert profile.parents("spinner") == {"main"}
    assert profile.value("SELECT count(*) FROM threads") == 1


@pytest.mark.parametrize("options", [(), ("--lines",), ("--sample",)], ids=str)
@pytest.mark.timed
def test_duration_stops_collecting_and_the_program_runs_on(tmp_path, options):
    profile, _, spun = run(tmp_path, "--duration", "1", *options, arguments=["1.5"])
    assert spun >= 1_500_000_000
    assert (profile.run.status, profile.run.exit_code) == ("detached", 3)
    assert profile.function("main").total_ns > 0
    assert 1e9 <= max(profile.run.wall_ns, profile.function("main").total_ns) <= 1.1e9


def test_the_processor_and_the_kernel_agree_on_whether_the_counter_is_steady():
    assert counter_is_steady() == ("nonstop_tsc" in Path("/proc/cpuinfo").read_text().split())


@pytest.mark.parametrize(("clock", "warns"), [("tsc", True), ("monotonic", False)])
def test_an_unsteady_counter_is_warned_of(tmp_path, clock, warns):
    script = """import runpy, instrumenter.hosts.counter as counter
counter.counter_is_steady = lambda: False
runpy.run_module("instrumenter", run_name="__main__")"""
    program = compile_program("gcc", "-O2", "-g", PHASES)
    outcome = execute(tmp_path, sys.executable, "-c", script, "--clock", clock, program, 0)
    assert outcome.status == 3, outcome.stderr
    assert ("not steady. Use --clock monotonic" in outcome.stderr) == warns
