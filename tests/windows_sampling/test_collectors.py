"""--inside, --duration and the clocks, on Windows programs."""

import pytest
from pytest import approx

from tests.windows_hosts.hosts import LINUX, WINDOWS
from tests.windows_sampling.subjects import build, case, on, wine_for

OTHERS = case(LINUX, 32, long=True), case(WINDOWS, 32, long=True)
FROM_LINUX = on(case(LINUX, 64), case(WINDOWS, 64, long=True), *OTHERS)
FROM_BOTH = on(case(LINUX, 64), case(WINDOWS, 64), *OTHERS)


def run(folder, host, bits, *options, spin_ms=200, delay_ms=0):
    outcome = host.instrument(
        folder, *options, build("collectors", bits), spin_ms, delay_ms, env=wine_for(bits)
    )
    assert outcome.status == 3, outcome.stderr
    slept, spun = (int(microseconds) * 1000 for microseconds in outcome.stdout.split())
    return outcome.profile, slept, spun


@FROM_LINUX
def test_inside_counts_only_the_calls_within(tmp_path, host, bits):
    profile, _, _ = run(tmp_path, host, bits, "--inside", "collector", spin_ms=1)
    counted = {name: calls for name, calls in profile.calls().items() if calls}
    assert counted == {"collector": 30, "helper": 210}


@FROM_LINUX
@pytest.mark.timed
def test_a_sleep_costs_no_cpu_time(tmp_path, host, bits):
    profile, _, _ = run(tmp_path, host, bits, "--clock", "cpu")
    assert profile.function("sleeper").total_ns < 2_000_000
    assert profile.function("spinner").total_ns == approx(200_000_000, rel=0.05)


@FROM_LINUX
@pytest.mark.timed
def test_the_wall_clocks_agree_with_the_program(tmp_path, host, bits):
    for clock in ("tsc", "monotonic"):
        profile, slept, spun = run(tmp_path, host, bits, "--clock", clock)
        assert profile.function("sleeper").total_ns == approx(slept, rel=0.025)
        assert profile.function("spinner").total_ns == approx(spun, rel=0.025)


@FROM_BOTH
@pytest.mark.timed
def test_the_sampled_clock_has_exact_counts_and_tells_waiting_apart(tmp_path, host, bits):
    # On a busy machine the first samples compete with the first write of the profile.
    profile, slept, _ = run(tmp_path, host, bits, "--clock", "sampled", spin_ms=500, delay_ms=2000)
    assert profile.function("helper").calls == 240
    assert profile.function("sleeper").wait_ns == approx(slept, rel=0.2)
    assert profile.function("spinner").self_ns == approx(500_000_000, rel=0.15)
    assert profile.parents("spinner") == {"main"}
    assert profile.value("SELECT count(*) FROM threads") == 1


@on(case(LINUX, 64), case(LINUX, 32), case(WINDOWS, 64, long=True), case(WINDOWS, 32, long=True))
@pytest.mark.timed
def test_duration_stops_collecting_and_the_program_runs_on(tmp_path, host, bits):
    profile, _, spun = run(tmp_path, host, bits, "--duration", "1", "--lines", spin_ms=1500)
    assert spun >= 1_490_000_000
    assert (profile.run.status, profile.run.exit_code) == ("detached", 3)
    assert profile.function("main").total_ns > 0
    assert 1e9 <= max(profile.run.wall_ns, profile.function("main").total_ns) <= 1.1e9
