"""Programs that give each request a thread."""

import pytest
from pytest import approx

from tests.reports.asking import ask, ask_json
from tests.timeline.subjects import MS, calls, run


def test_phases_without_cuts_hold_the_threads_that_no_sample_has_seen(tmp_path):
    run(tmp_path, "brief", "batches", "1200", options=("--phase", "batch", "--rate", "100"))
    assert calls(tmp_path)["parse"] == 1200
    assert calls(tmp_path, "--phase", "batch")["parse"] == approx(1200, rel=0.05)


@pytest.mark.timed
def test_a_phase_does_not_wait_while_hundreds_of_threads_are_written(tmp_path):
    outcome = run(tmp_path, "brief", "ticks", "500", options=("--phase", "tick"))
    assert int(outcome.stdout) < 1500 * MS
    assert calls(tmp_path)["parse"] == 550
    assert calls(tmp_path, "--phase", "tick")["parse"] == approx(50, abs=5)
    assert calls(tmp_path, "--phase", "tick")["tick"] == 10


def test_code_that_only_computes_in_a_brief_thread_is_never_asleep(tmp_path):
    parse = run(tmp_path, "brief", "slow", "600").profile.function("parse")
    assert (parse.calls, parse.wait_ns) == (600, parse.ready_ns)


@pytest.mark.parametrize(
    ("options", "requests"), [((), "50"), (("--sample",), "50"), (("--sample",), "2500")], ids=str
)
def test_a_slow_request_is_among_the_slowest_though_it_spans_its_thread(tmp_path, options, requests):
    run(tmp_path, "brief", "slow", requests, options=options)
    longest = {row["function"]: row["duration_ns"] for row in ask_json(tmp_path, "slowest")[::-1]}
    assert 240 * MS < longest["retry"] < 500 * MS


def test_a_row_that_threads_share_has_their_own_samples(tmp_path):
    profile = run(tmp_path, "brief", "overlapping", "1600").profile
    waits = profile.rows("SELECT kind, wait_ns FROM waits WHERE function = 'retry' ORDER BY wait_ns DESC")
    assert waits[0].kind == "sleep" and waits[0].wait_ns > 240 * MS
    assert "is a wait in retry: sleep" in " ".join(ask(tmp_path, "slowest", "reader", "--explain").split())


def test_a_shared_row_s_threads_each_go_to_the_phase_that_they_lived_in(tmp_path):
    run(tmp_path, "brief", "overlapping", "1600", options=("--phase", "reads", "--phase", "writes"))
    reads, writes = (calls(tmp_path, "--phase", name) for name in ("reads", "writes"))
    assert (reads["reader"], writes["writer"]) == approx((800, 800), rel=0.05)
    assert reads.get("writer", 0) + writes.get("reader", 0) < 40
