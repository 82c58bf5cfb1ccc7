"""Counts stay exact while timers come and go, and every view adds up to the same time."""

import pytest

from tests.auto.subject import line, run
from tests.reports.asking import ask

MACHINES = pytest.mark.parametrize("flags", [(), ("-m32", "-fno-pie", "-no-pie")], ids=["64", "32"])


@MACHINES
@pytest.mark.parametrize("options", ["", "--lines", "--clock none", "--clock sampled", "--inside sites"])
def test_each_kind_of_call_is_counted_at_its_site(tmp_path, options, flags):
    outcome, own = run(tmp_path, "sites", *options.split(), flags=flags)
    profile = outcome.profile
    rows = profile.rows("SELECT caller, line, calls FROM callers WHERE callee = 'callee' AND calls")
    found = {(row.caller, row.line if row.caller == "sites" else None): row.calls for row in rows}
    expected = {
        ("sites", line("direct")): 300_000,
        ("sites", line("indirect")): 200_000,
        ("jumps", None): 100_000,
        ("jumps_indirectly", None): 50_000,
    }
    assert {site: found.get(site) for site in expected} == expected
    assert sum(row.calls for row in rows) == profile.function("callee").calls == 650_000 + own["compared"]
    sql = "SELECT callee, calls FROM callers WHERE line = ? AND calls"
    assert dict(profile.rows(sql, line("jumpers"))) == {"jumps": 100_000, "jumps_indirectly": 50_000}
    assert "jumps_indirectly" in ask(tmp_path, "callers", "callee")


@MACHINES
@pytest.mark.parametrize("part", ["sites", "hidden"])
def test_lines_have_the_hits_that_timing_them_all_gives(tmp_path, part, flags):
    hits = []
    for clock in ("tsc", "auto"):
        profile = run(tmp_path, part, "--lines", "--clock", clock, flags=flags)[0].profile
        hits.append(profile.hits("frequent.c"))
    assert hits[0] == hits[1]
    assert profile.value("SELECT max(calls - timed_calls) FROM functions") > 100_000


@pytest.mark.parametrize("part", ["sites", "hidden", "mixed", "crowd"])
def test_every_view_adds_up_to_the_same(tmp_path, part):
    profile = run(tmp_path, part, "--lines")[0].profile
    functions = {row.id: row for row in profile.rows("SELECT * FROM functions WHERE self_ns")}
    for view in ("lines", "call_tree"):
        sums = profile.rows(f"SELECT function_id, sum(self_ns) FROM {view} GROUP BY 1 HAVING sum(self_ns)")
        assert dict(sums) == {id: row.self_ns for id, row in functions.items()}, view
        assert not profile.rows(f"SELECT * FROM {view} WHERE wait_ns > self_ns OR self_ns > total_ns")
    assert all(0 <= row.ready_ns <= row.wait_ns <= row.self_ns <= row.total_ns for row in functions.values())
    if part != "crowd":
        whole = sum(row.self_ns for row in functions.values())
        assert profile.function("main").total_ns == pytest.approx(whole, rel=0.001)


def test_short_threads_keep_their_counts_and_their_frequent_calls_get_the_time(tmp_path):
    profile = run(tmp_path, "crowd")[0].profile
    assert (profile.function("member").calls, profile.function("tiny").calls) == (1200, 1200 * 20_000)
    assert profile.function("tiny").timed_calls < 1200 * 20_000 / 10
    assert profile.function("tiny").self_ns > 0


def test_a_path_has_a_count_only_where_it_is_known(tmp_path):
    profile = run(tmp_path, "sites")[0].profile
    sql = """SELECT parent.function, node.calls FROM call_tree node
             JOIN call_tree parent ON parent.id = node.parent_id WHERE node.function = ?"""
    assert dict(profile.rows(sql, "jumps")) == {"sites": 100_000}
    # Its calls from qsort could lie on any path.
    assert dict(profile.rows(sql, "callee"))["sites"] is None


def test_all_events_means_that_no_timer_rests(tmp_path):
    profile = run(tmp_path, "sites", "--events", "all", "--function", "jumps")[0].profile
    assert profile.function("jumps").timed_calls == profile.value("SELECT count(*) FROM calls") == 100_000


def test_the_first_events_are_stored_whole(tmp_path):
    profile = run(tmp_path, "sites")[0].profile
    assert 100_000 <= profile.value("SELECT count(*) FROM events") < 101_000
    assert 0 < profile.run.events_complete_until_ns < profile.run.wall_ns


def test_a_function_that_was_frequent_at_first_gets_its_timer_back(tmp_path):
    profile = run(tmp_path, "early", "--events", "0ns")[0].profile
    late = profile.value("SELECT count(*) FROM calls WHERE function = 'tiny' AND start_ns > 1.2e9")
    assert late > 100
    assert profile.function("tiny").timed_calls < 500_000


def test_no_call_of_a_resting_function_is_longer_than_all_together(tmp_path):
    outcome = run(tmp_path, "deep")[0]
    fibonacci = outcome.profile.function("fibonacci")
    assert fibonacci.timed_calls < fibonacci.calls == 48_315_633
    assert 0.5 * fibonacci.total_ns < fibonacci.max_ns <= fibonacci.total_ns
    assert ">=" in outcome.stderr


def test_a_thread_too_short_to_be_found_keeps_its_timers(tmp_path):
    profile = run(tmp_path, "crowd", way="no perf")[0].profile
    assert profile.function("tiny").timed_calls > 0.9 * profile.function("tiny").calls
