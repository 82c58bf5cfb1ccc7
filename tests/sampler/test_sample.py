"""`--sample`, against programs that spend known amounts of CPU time."""

import os
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

from tests.profiling import INSTRUMENT, Profile, finish, line_of, record, started, wait_until
from tests.sampler.subjects import (
    MS,
    PROGRAMS,
    WAYS,
    as_root,
    build,
    library,
    limited,
    notices,
    path_ms,
    sample,
)
from tests.toolchain import run_tool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="samples Linux programs")


@pytest.mark.parametrize(
    ("how", "way"), [("gcc -O2", "all"), ("clang -O0", "unprivileged"), ("gcc -O2 -m32", "no perf")]
)
@pytest.mark.timed
def test_two_callers_and_a_sleep(tmp_path, how, way):
    outcome = sample(tmp_path, build("callers", how), way=way)
    profile = outcome.profile
    assert outcome.stdout == "done\n"
    heavy, light = (path_ms(profile, "main", caller, "compute") for caller in ("heavy", "light"))
    assert heavy / light == approx(3, rel=0.1)
    assert heavy + light == approx(600, rel=0.1)
    assert profile.parents("compute") == {"heavy", "light"}
    assert not profile.rows("SELECT 1 FROM callers WHERE caller LIKE 'decoy%' AND callee = 'compute'")
    assert path_ms(profile, "main", "sleeper") == approx(300, rel=0.15)
    assert profile.value("SELECT sum(wait_ns) FROM functions") / MS == approx(300, rel=0.2)
    assert (profile.function("compute").calls, profile.function("compute").wait_ns) == (None, 0)
    assert path_ms(profile, "main", "mostly_warm") == approx(100, rel=0.2)
    assert profile.value("SELECT cpu_ns FROM threads") / MS == approx(800, rel=0.1)
    assert ("250 Hz" in notices(profile)) == (way == "no perf")


@pytest.mark.timed
def test_what_ran_while_the_profiler_was_held_up_does_not_go_to_the_code_after_a_sleep(tmp_path):
    with started(tmp_path, *limited("no perf"), *INSTRUMENT, "--sample", build("before_sleep")) as profiler:
        assert profiler.stdout.readline() == "halfway\n"
        time.sleep(0.03)
        profiler.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        profiler.send_signal(signal.SIGCONT)
        profile = finish(profiler, tmp_path).profile
    assert path_ms(profile, "main", "before") == approx(200, rel=0.15)
    assert path_ms(profile, "main", "after") == approx(100, rel=0.15)


def test_the_views_agree_and_lines_include_their_calls(tmp_path):
    program, source = build("callers"), PROGRAMS / "callers.c"
    assert "mostly_warm.cold" in run_tool("nm", program)
    profile = sample(tmp_path, program).profile
    everything = profile.value("SELECT sum(self_ns) FROM functions")
    assert profile.value("SELECT sum(total_ns) FROM call_tree WHERE depth = 0") == everything
    assert profile.value("SELECT sum(self_ns) FROM call_tree") == everything
    assert profile.value("SELECT sum(total_ns) FROM callers WHERE callee = 'compute'") == (
        profile.function("compute").total_ns
    )
    assert not profile.rows("SELECT 1 FROM functions WHERE name LIKE '%.cold'")

    def line(text):
        return profile.row(
            "SELECT * FROM lines WHERE filename = 'callers.c' AND line = ?", line_of(source, text)
        )

    assert line("the hot line").self_ns / MS == approx(600, rel=0.1)
    call = line("the library call")
    assert (call.total_ns / MS, call.hits) == (approx(100, rel=0.2), None)
    assert call.self_ns < call.total_ns / 10
    assert "memset(" in call.source


@pytest.mark.timed
def test_a_selection_takes_its_callees_time(tmp_path):
    profile = sample(tmp_path, "--function", "heavy,sleeper", build("callers")).profile
    names = {row.name for row in profile.rows("SELECT name FROM functions WHERE name NOT LIKE '[%'")}
    assert names == {"heavy", "sleeper"}
    assert profile.function("heavy").self_ns / MS == approx(450, rel=0.1)
    assert profile.function("sleeper").wait_ns / MS == approx(300, rel=0.15)
    assert {row.caller for row in profile.rows("SELECT caller FROM callers")} == {"main"}


@pytest.mark.timed
def test_inside_keeps_only_samples_under_the_function(tmp_path):
    profile = sample(tmp_path, "--inside", "light", build("callers")).profile
    assert profile.function("compute").total_ns / MS == approx(150, rel=0.1)
    assert profile.function("main").total_ns == profile.function("light").total_ns


@pytest.mark.timed
def test_code_without_symbols_is_grouped_by_unwind_entry(tmp_path):
    program = build("callers")
    address = next(
        int(row.split()[0], 16) for row in run_tool("nm", program).splitlines() if row.endswith(" compute")
    )
    run_tool("strip", program, "-o", tmp_path / "bare")
    profile = sample(tmp_path, "./bare").profile
    assert profile.function(f"bare+{address:#x}").total_ns / MS == approx(600, rel=0.1)
    assert "has no symbols" in notices(profile)


def test_the_linkage_table_has_a_name(tmp_path):
    assert sample(tmp_path, build("stubs")).profile.parents("stubs@plt") == {"main"}


@pytest.mark.parametrize("way", ["unprivileged", "no perf"])
@pytest.mark.timed
def test_hard_stacks(tmp_path, way):
    profile = sample(tmp_path, build("stacks"), way=way).profile
    assert path_ms(profile, "main", "recurse", "recurse", "spin") == approx(150, rel=0.2)
    assert profile.function("recurse").total_ns / MS == approx(150, rel=0.2)
    assert path_ms(profile, "main", "recurse_widely", "recurse_widely", "spin") == approx(300, rel=0.2)
    assert path_ms(profile, "[signal]", "handler", "spin") == approx(300, rel=0.2)
    assert path_ms(profile, "main", "raiser") == approx(300, rel=0.2)
    assert path_ms(profile, "main", "sorter") == approx(100, rel=0.25)
    assert path_ms(profile, "main", "read_clock") == approx(100, rel=0.25)
    assert path_ms(profile, "[cut stack]", "bare", "spin") == approx(100, rel=0.25)
    assert profile.parents("bare") == {"[cut stack]"}
    assert "[cut stack]" in notices(profile)


@pytest.mark.parametrize(("how", "way"), [*(("gcc -O0", way) for way in WAYS), ("gcc -O2 -m32", "no perf")])
@pytest.mark.timed
def test_waits_do_not_fail_and_transfers_are_whole(tmp_path, how, way):
    outcome = sample(tmp_path, build("waits", how), way=way)
    assert outcome.stdout == "faults: 0\n"
    assert path_ms(outcome.profile, "main", "poll_once") == approx(300, rel=0.3)
    assert path_ms(outcome.profile, "main", "transmit") > 250
    assert path_ms(outcome.profile, "main", "read_zeros") == approx(400, rel=0.25)


@pytest.mark.parametrize("way", ["unprivileged", "no perf"])
@pytest.mark.timed
def test_threads_children_and_libraries(tmp_path, way):
    profile = sample(tmp_path, build("family"), library("first"), library("second"), way=way).profile
    for function, ms in (("first", 300), ("second", 150)):
        assert path_ms(profile, "in_thread", "use_library", function) == approx(ms, rel=0.2)
        assert profile.function(function).module == f"lib{function}.so"
    threads = profile.rows("SELECT * FROM threads ORDER BY id")
    main, child, worker = threads
    assert main.pid == worker.pid != child.pid
    assert (child.cpu_ns / MS, worker.cpu_ns / MS) == approx((200, 550), rel=0.2)
    assert profile.value("SELECT thread FROM call_tree WHERE function = 'in_child'") == child.id


def test_stops_lose_no_signal_and_no_exit_status(tmp_path):
    assert sample(tmp_path, build("restless"), way="no perf", status=7).stdout.startswith("0 ")


@pytest.mark.timed
def test_threads_too_short_to_sample_are_listed_with_their_time(tmp_path):
    outcome = sample(tmp_path, "--rate", 100, build("restless"), status=7)
    count, cpu_ns = outcome.profile.row("SELECT count(DISTINCT tid), sum(cpu_ns) FROM threads")
    assert (count, cpu_ns / MS) == (1501, approx(int(outcome.stdout.split()[1]), rel=0.25))
    assert "ended before their next sample" in notices(outcome.profile)


@pytest.mark.timed
def test_sampling_goes_on_while_the_profile_cannot_be_written(tmp_path):
    """The program runs for longer than the kernel's ring lasts."""
    with started(tmp_path, *INSTRUMENT, "--sample", build("gated")) as profiler:
        assert profiler.stdout.readline() == "ready\n"
        wait_until(lambda: Profile(tmp_path / "profile.db").rows("SELECT 1 FROM functions"))
        with closing(sqlite3.connect(tmp_path / "profile.db", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            profiler.stdin.write("\n")
            profiler.stdin.flush()
            assert profiler.stdout.readline() == "done\n"
        profile = finish(profiler, tmp_path).profile
    for name in ("early", "middle", "late"):
        assert path_ms(profile, "main", name) == approx(400, rel=0.2)
    assert path_ms(profile, "main", "sleeper") == approx(300, rel=0.3)


@as_root
@pytest.mark.timed
def test_a_wait_that_was_missed_is_reported(tmp_path):
    """Root's profiler needs no stops here, so it cannot be holding the program as it is itself stopped."""
    with started(tmp_path, *INSTRUMENT, "--sample", build("gated"), "sleep first") as profiler:
        pid = int(profiler.stdout.readline())  # it has stopped the profiler meanwhile
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: ") Z " in Path(f"/proc/{pid}/stat").read_text())
        profiler.send_signal(signal.SIGCONT)
        profile = finish(profiler, tmp_path).profile
    assert path_ms(profile, "sleeper") < 50
    assert "of waiting is in no function" in notices(profile)


@pytest.mark.parametrize("options", [("--sample",), ("--clock", "tsc")], ids=str)
def test_a_library_function_goes_by_its_plainest_name(tmp_path, options):
    selection = "--module", "libc.so.6", "--function", "__nanosleep"
    profile = record(tmp_path, *options, *selection, "sleep", 0.5).profile
    assert profile.function("nanosleep").signature == "nanosleep"


def test_a_pattern_that_matches_nothing_is_reported(tmp_path):
    profile = sample(tmp_path, "--duration", 0.1, "--function", "main,haevy", build("callers")).profile
    assert "did you mean heavy" in notices(profile).lower()


@pytest.mark.parametrize("option", ["--inside", "--function"])
def test_a_selection_of_nothing_is_an_error(tmp_path, option):
    outcome = sample(tmp_path, "-q", "--duration", 0.1, option, "haevy", build("callers"), status=125)
    assert "did you mean heavy" in outcome.stderr.lower()
    assert "no symbols" not in outcome.stderr


@pytest.mark.parametrize("name, status", [("work", 0), ("wrok", 125)])
def test_a_pattern_is_held_against_a_child_that_was_never_sampled(tmp_path, name, status):
    sample(
        tmp_path,
        "--rate",
        1,
        "--function",
        name,
        "sh",
        "-c",
        '"$0" main; true',
        build("starter"),
        status=status,
    )


def test_a_function_that_is_never_sampled_is_no_error(tmp_path):
    outcome = sample(tmp_path, "-q", "--duration", 0.1, "--inside", "abort", build("callers"))
    assert "measured nothing" in outcome.stderr


@pytest.mark.parametrize("way", ["all", "no perf"])
def test_an_exec_may_change_the_word_size_during_a_stop(tmp_path, way):
    wide, narrow = build("changeling"), build("changeling", "gcc -O2 -m32")
    assert sample(tmp_path, wide, 300, narrow, way=way).profile.rows(
        "SELECT 1 FROM functions WHERE name = 'compute'"
    )
