"""`--sample` on Windows programs that spend known amounts of CPU time."""

import os
import re
from pathlib import Path

import pytest
from pytest import approx

from instrumenter.hosts.linux import procfs
from tests.profiling import finish, line_of
from tests.sampler.subjects import MS, path_ms
from tests.toolchain import run_tool
from tests.windows_hosts.hosts import LINUX, WINDOWS
from tests.windows_sampling.subjects import PROGRAMS, build, case, on, wine_for


@on(case(LINUX, 64), case(WINDOWS, 64), case(LINUX, 32), case(WINDOWS, 32, long=True))
@pytest.mark.timed
def test_two_callers_and_a_sleep(tmp_path, host, bits):
    program = build("callers", bits)
    assert "mostly_warm.cold" in run_tool("llvm-nm", program)
    outcome = host.instrument(tmp_path, "--sample", program, env=wine_for(bits))
    assert outcome.status == 3, outcome.stderr
    slept = int(re.fullmatch(r"slept (\d+)\n", outcome.stdout)[1])
    profile = outcome.profile
    heavy, light = (path_ms(profile, "main", caller, "compute") for caller in ("heavy", "light"))
    assert heavy / light == approx(3, rel=0.1)
    assert heavy + light == approx(2400, rel=0.1)
    assert profile.parents("compute") == {"heavy", "light"}
    assert (profile.function("compute").calls, profile.function("compute").wait_ns) == (None, 0)
    # The line reads the clock, by a function that is inlined from work.h.
    hot = "SELECT total_ns FROM lines WHERE function = 'compute' AND line = ?"
    assert profile.value(hot, line_of(PROGRAMS / "callers.c", "the hot line")) / MS == approx(2400, rel=0.1)

    assert path_ms(profile, "main", "sleeper") == approx(slept, rel=0.15)
    waited = """WITH RECURSIVE below AS (
                    SELECT id, wait_ns FROM call_tree WHERE function = 'sleeper' UNION ALL
                    SELECT node.id, node.wait_ns FROM call_tree AS node JOIN below ON parent_id = below.id)
                SELECT sum(wait_ns) FROM below"""
    assert profile.value(waited) / MS == approx(slept, rel=0.15)

    assert path_ms(profile, "main", "mostly_warm") == approx(200, rel=0.25)
    assert not profile.rows("SELECT 1 FROM functions WHERE name LIKE '%.cold'")
    assert path_ms(profile, "main", "recurse") == approx(200, rel=0.25)
    # In a later thread, and under the C runtime's qsort.
    assert profile.function("sorter").total_ns >= profile.function("compare").total_ns
    assert profile.function("compare").total_ns / MS == approx(200, rel=0.25)


def test_wine_is_started_without_address_randomisation(tmp_path):
    """With it, one start in some thousands fails. The tests' own `wine` would hide that."""
    with LINUX.started(tmp_path, "--sample", build("busy"), 0, env={"PATH": os.environ["PATH"]}) as profiler:
        assert profiler.stdout.readline()
        family = [Path(f"/proc/{pid}") for pid in procfs.descendants({profiler.pid}, procfs.process_ids())]
        flags = {
            (folder / "comm").read_text(): int((folder / "personality").read_text(), 16) for folder in family
        }
        assert finish(profiler, tmp_path).status == 0
    assert flags["busy.exe\n"] & 0x40000  # ADDR_NO_RANDOMIZE
