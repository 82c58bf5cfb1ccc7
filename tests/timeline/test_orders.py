"""`pause`, `resume`, `reset` and `mark`, given to a real recording."""

import os
import signal
import time

import pytest
from pytest import approx

from instrumenter import open_profile
from tests.profiling import INSTRUMENT, line_of, started, wait_until
from tests.reports.asking import ask, ask_json, refusal
from tests.timeline.subjects import MS, PROGRAMS, Steps, build, calls, figures, stepping
from tests.windows_hosts.hosts import LINUX, WINDOWS

COUNTING = [
    ("--lines",),
    ("--clock", "tsc", "--lines"),
    ("--clock", "none", "--lines"),
    ("--clock", "sampled"),
]


@pytest.mark.parametrize("options", COUNTING, ids=" ".join)
def test_only_what_ran_while_collecting_is_counted(tmp_path, options):
    with stepping(tmp_path, "--paused", *options) as steps:
        steps.do("load", 300_000)
        steps.order("resume")
        steps.do("draw", 200_000)
        steps.order("pause")
        assert calls(tmp_path) == {"draw": 1, "shared": 1, "tiny": 200_000}  # it has taken effect
        steps.do("load", 300_000)
        steps.order("resume")
        steps.do("draw", 7)
        steps.order("pause")
        steps.do("draw", 1000)
    profile = steps.profile
    assert calls(tmp_path) == {"draw": 2, "shared": 2, "tiny": 200_007}
    edges = profile.rows("SELECT caller, callee, calls FROM callers WHERE calls")
    assert sorted(edges) == [("draw", "shared", 2), ("main", "draw", 2), ("shared", "tiny", 200_007)]
    assert not profile.rows("SELECT 1 FROM callers WHERE callee = 'load'")
    assert not profile.rows("SELECT 1 FROM call_tree WHERE function = 'load'")
    assert not profile.rows("SELECT 1 FROM calls WHERE function = 'load'")
    if "--lines" in options:
        assert profile.hits("steps.c")[line_of(PROGRAMS / "steps.c", "the tiny line")] == 200_007
    assert "the rest was paused or reset" in ask(tmp_path, "report")


@pytest.mark.parametrize(
    ("system", "host"),
    [("linux", LINUX), ("linux32", LINUX), ("win64", LINUX), ("win64", WINDOWS)],
    ids=["linux", "linux32", "wine", "windows"],
)
def test_a_reset_drops_everything_and_marks_make_phases(tmp_path, system, host):
    with stepping(tmp_path, system=system, host=host) as steps:
        steps.order("mark", "dropped")
        steps.do("spin", 1)
        steps.do("load", 3_000_000)
        steps.do("spin", 0)
        steps.order("mark", "first")
        steps.order("reset")
        steps.do("load", 5000)
        steps.order("mark", "zweite Größe")
        steps.do("draw", 400_000)
        steps.order("mark", "first")
        steps.do("load", 11)
    profile = steps.profile
    assert calls(tmp_path) == {"load": 2, "draw": 1, "shared": 3, "tiny": 405_011}
    assert calls(tmp_path, "--phase", "first") == {"load": 2, "shared": 2, "tiny": 5011}
    assert calls(tmp_path, "--phase", "zweite*") == {"draw": 1, "shared": 1, "tiny": 400_000}
    by_phase = profile.rows("SELECT phase, calls FROM phase_functions WHERE function = 'tiny'")
    assert dict(by_phase) == {"first": 5011, "zweite Größe": 400_000}
    phases = profile.rows("SELECT * FROM phases")
    assert [each.name for each in phases] == ["first", "zweite Größe", "first"]
    assert [each.end_ns for each in phases] == [*(each.start_ns for each in phases[1:]), profile.run.wall_ns]
    # The longest call of all came before the reset.
    load = profile.function("load")
    assert load.timed_calls == 2 and load.min_ns < load.max_ns < 2 * load.total_ns
    assert [row["start_ns"] > phases[0].start_ns for row in ask_json(tmp_path, "slowest", "load")] == [
        True
    ] * 2
    assert len(profile.rows("SELECT * FROM threads")) == 1
    assert "it has first, zweite Größe" in refusal(tmp_path, "report", "--phase", "dropped")
    assert "fewer" not in ask(tmp_path, "diff", "--phase", "first", "--phase", "first")
    changes = {
        row["name"]: row for row in ask_json(tmp_path, "diff", "--phase", "first", "--phase", "zweite*")
    }
    assert (changes["tiny"]["calls_before"], changes["tiny"]["calls_after"]) == (5011, 400_000)


def test_a_thread_that_has_just_ended_goes_with_the_reset(tmp_path):
    with stepping(tmp_path) as steps:
        steps.do("spin", 1)
        steps.order("mark", "spinning")  # its flush puts off the next
        steps.do("spin", 0)
        steps.order("reset")
    assert steps.profile.value("SELECT count(*) FROM threads") == 1


def test_no_count_is_lost_or_doubled_while_a_thread_runs_through_the_orders(tmp_path):
    with stepping(tmp_path) as steps:
        steps.order("mark", "0")
        steps.do("spin", 1)
        for number in range(1, 60):  # more than are kept apart
            steps.order("mark", number % 7)
        turns = int(steps.do("spin", 0))
    by_phase = steps.profile.rows("SELECT calls FROM phase_functions WHERE function = 'turn'")
    assert len(by_phase) == 7
    assert sum(row.calls for row in by_phase) == steps.profile.function("turn").calls == turns
    assert steps.profile.value("SELECT count(*) FROM phases") == 60


@pytest.mark.timed
@pytest.mark.parametrize("options", [(), ("--clock", "tsc"), ("--sample",)], ids=" ".join)
def test_a_call_that_spans_orders_is_divided(tmp_path, options):
    def wait_for(ms):
        began = steps.profile.run.wall_ns
        wait_until(lambda: steps.profile.run.wall_ns > began + ms * MS)

    with stepping(tmp_path, *options) as steps:
        steps.order("mark", "begun")
        steps.do("linger")
        steps.order("mark", "first")
        wait_for(100)
        steps.order("mark", "paused")
        steps.order("pause")
        wait_for(100)
        steps.order("mark", "last")
        steps.order("resume")
        wait_for(100)
        steps.order("pause")
        steps.do("end")
    phases = {row.name: row for row in steps.profile.rows("SELECT * FROM phases")}
    first, last = (figures(tmp_path, "--phase", name)["linger"] for name in ("first", "last"))
    assert first["total_ns"] == approx(phases["first"].end_ns - phases["first"].start_ns, rel=0.1)
    assert not first["calls"] and not last["calls"]
    whole = steps.profile.function("linger")
    parts = steps.profile.value("SELECT sum(total_ns) FROM phase_functions WHERE function = 'linger'")
    assert whole.total_ns == approx(parts, rel=0.02)
    paused_ns = phases["last"].start_ns - phases["paused"].end_ns
    assert paused_ns > 100 * MS
    assert whole.total_ns < phases["last"].end_ns - phases["begun"].start_ns - 0.9 * paused_ns
    assert whole.calls == (None if options == ("--sample",) else 1)


def test_a_sampled_attach_takes_orders(tmp_path):
    with started(tmp_path, build("steps")) as program:
        steps = Steps(program, tmp_path)
        steps.do("nothing")
        with started(tmp_path, *INSTRUMENT, "attach", "--paused", program.pid) as profiler:
            assert "attached" in profiler.stderr.readline()
            steps.do("load", 2_000_000)
            steps.order("resume")
            steps.order("mark", "drawing")
            steps.do("draw", 2_000_000)
            steps.order("pause")
            steps.do("load", 2_000_000)
            os.kill(profiler.pid, signal.SIGINT)
            assert profiler.wait(30) == 0
    for words in ((), ("--phase", "drawing")):
        assert figures(tmp_path, *words).keys() & {"load", "draw"} == {"draw"}


def test_an_order_needs_a_recording(tmp_path):
    assert "nothing is recording to profile.db" in refusal(tmp_path, "pause")
    with stepping(tmp_path, "--paused") as steps:
        assert "1 to 200 characters" in refusal(tmp_path, "mark", " ", status=2)
        assert "Nothing has been collected" in ask(tmp_path, "report")
        steps.order("resume")
        steps.order("resume")
        steps.do("load", 5)
    assert "its run's status is complete" in refusal(tmp_path, "mark", "late")
    assert "has no phases" in refusal(tmp_path, "report", "--phase", "late")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["profile.db"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to leave another user's file")
def test_another_user_s_order_is_not_obeyed(tmp_path):
    with stepping(tmp_path) as steps:
        steps.do("load", 5)
        (draft := tmp_path / "draft").write_text('["reset", ""]')
        os.chown(draft, 65534, 65534)
        draft.rename(tmp_path / "profile.db-order")
        assert "belongs to another user" in refusal(tmp_path, "pause")
    assert calls(tmp_path)["tiny"] == 5


def test_a_phase_is_no_longer_for_a_pause_in_it(tmp_path):
    with stepping(tmp_path) as steps:
        steps.order("mark", "first")
        steps.do("nap", 50)
        steps.order("pause")
        steps.do("nap", 300)
        steps.order("mark", "second")
        steps.do("nap", 300)
        steps.order("resume")
        steps.do("nap", 50)
        steps.order("pause")
    phases = ask_json(tmp_path, "phases")
    assert [row["name"] for row in phases] == ["first", "second"]
    lengths_ns = sum(row["end_ns"] - row["start_ns"] for row in phases)
    assert 100 * MS < lengths_ns <= steps.profile.value("SELECT collected_ns FROM recording")


def test_a_library_call_that_spans_an_order_has_its_time_on_both_sides(tmp_path):
    with stepping(tmp_path) as steps:
        assert steps.do("linger") == "lingering"
        steps.order("mark", "later")
        time.sleep(0.2)
        steps.do("nothing")
    with open_profile(tmp_path / "profile.db", phase="later") as profile:
        (reading,) = [
            row for row in profile.library_calls() if (row.caller, row.callee) == ("linger", "fgets")
        ]
    assert reading.calls == 0 and reading.total_ns > 100 * MS
