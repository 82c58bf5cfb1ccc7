"""A command's short-lived programs share rows, and every sum stays as it was."""

import sys
from pathlib import Path

import pytest
from pytest import approx

from tests.profiling import assert_no_internal_error, execute, line_of
from tests.reports.asking import ask, ask_json
from tests.toolchain import compile_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="follows Linux commands")
SOURCE = Path(__file__).with_name("job.c")
# The real limits would take a minute to reach, and on a busy machine a brief job may pass the real age.
WITH_LOW_LIMITS = """
from instrumenter.cli.main import main
from instrumenter.recorder.timeline import shared_rows
from instrumenter.sampler import short_threads
from instrumenter.store import processes
short_threads._FIRST_AGE_NS = 1_500_000_000
shared_rows.MOST_SEPARATE_THREADS, processes.MOST_LISTED = 4, 5
main()
"""
COMMAND = "for n in 1 2 3 4 5 6; do $0 1 30 & $0 2 30; wait; done; $0 5 2000; $0 3 300"
PROGRAMS, WORK = 14, 6 * (1 + 2) + 5 + 3 + 14


def run(folder, *options):
    job = compile_program("gcc", "-g", "-O2", "-pthread", SOURCE, output="job")
    outcome = execute(folder, sys.executable, "-c", WITH_LOW_LIMITS, *options, "sh", "-c", COMMAND, job)
    assert_no_internal_error(outcome)
    assert outcome.status == 0, outcome.stderr
    return outcome.profile


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return run(tmp_path_factory.mktemp("jobs"), "--lines")


def assert_shared(profile):
    own = profile.rows("SELECT * FROM threads WHERE pid IN (SELECT pid FROM processes)")
    shared = profile.rows("SELECT * FROM threads WHERE pid IS NULL")
    assert len(own) == 5
    assert own[-1].wall_ns > 2_000_000_000
    assert 2 <= len(shared) <= 6
    assert sum(int(each.name[1:].split()[0]) for each in shared) == 2 * PROGRAMS - 5
    assert profile.value("SELECT count(*) FROM processes") <= 5 + 5


def test_the_first_threads_and_a_long_one_keep_their_rows(profile):
    assert_shared(profile)
    assert "short-lived threads" in ask(profile.path.parent, "threads")
    by_process = ask_json(profile.path.parent, "report", "--by", "process")
    assert sum(row["calls"] for row in by_process) == sum(profile.calls().values())


def test_every_table_has_all_the_calls(profile):
    assert profile.calls()["work"] == WORK
    assert profile.hits("job.c")[line_of(SOURCE, "    leave();")] == PROGRAMS
    for query in (
        "SELECT sum(calls) FROM call_tree WHERE function = 'work'",
        "SELECT sum(calls) FROM callers WHERE callee = 'work'",
        "SELECT count(*) FROM calls JOIN threads ON id = thread WHERE function = 'work'",
    ):
        assert profile.value(query) == WORK, query
    assert profile.value("SELECT count(*) FROM calls WHERE function = 'leave'") == PROGRAMS
    assert profile.parents("work") == {"main", "helper"}
    assert profile.value("SELECT sum(calls) FROM library_calls WHERE callee = 'usleep'") == PROGRAMS


@pytest.mark.parametrize("period", [(), ("--to", "3600s")], ids=str)
def test_the_threads_figures_add_up_to_the_run_s(profile, period):
    folder, work, rest_ns = profile.path.parent, 0, 0
    for (id,) in profile.rows("SELECT id FROM threads"):
        rows = {row["name"]: row for row in ask_json(folder, "report", "--thread", id, *period)}
        work += rows["work"]["calls"]
        rest_ns += rows["rest"]["total_ns"] if "rest" in rows else 0
    assert work == WORK
    assert rest_ns == approx(profile.function("rest").total_ns, rel=0.01)
    nodes = ask_json(folder, "tree", *period)
    assert sum(node["total_ns"] for node in nodes if node["function"] == "rest") == approx(rest_ns, rel=0.01)


def test_no_row_is_left_of_a_thread_or_a_path_that_is_gone(profile):
    tables = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    for table, column in profile.rows(tables):
        if owner := {"thread_id": "thread", "node_id": "tree_node", "parent_id": "tree_node"}.get(column):
            query = f"SELECT * FROM {table} WHERE {column} > 0 AND {column} NOT IN (SELECT id FROM {owner})"
            assert profile.rows(query) == [], table


def test_calls_on_a_shared_row_still_nest(profile):
    overlaps = """SELECT * FROM calls a JOIN calls b USING (thread, depth)
                  WHERE a.start_ns < b.start_ns AND b.start_ns < a.start_ns + a.duration_ns"""
    assert profile.rows(overlaps) == []


def test_a_slow_call_and_its_wait_are_found_on_a_shared_row(profile):
    folder = profile.path.parent
    longest, second = ask_json(folder, "slowest", "rest")[:2]
    assert longest["duration_ns"] > 2_000_000_000 > second["duration_ns"] > 300_000_000
    assert profile.value("SELECT pid FROM threads WHERE id = ?", second["thread"]) is None
    parts = ask_json(folder, "slowest", "rest", "--explain", "--thread", second["thread"])
    assert sum(row["time_ns"] for row in parts if row["part"] == "wait") > 250_000_000
    waited_ns = profile.value("SELECT sum(wait_ns) FROM waits WHERE function = 'rest'")
    assert waited_ns == approx(profile.function("rest").wait_ns, rel=0.02)


@pytest.mark.parametrize("clock", ["none", "sampled"])
def test_other_clocks_share_rows_too(tmp_path, clock):
    assert_shared(profile := run(tmp_path, "--clock", clock))
    assert profile.value("SELECT sum(calls) FROM callers WHERE callee = 'work'") == WORK
