"""Each export, read by the tool that it is for, gives the profile's own figures."""

import re
from collections import Counter

import pytest

from tests.acceptance.sample import COMPARISON_LINE
from tests.exports import consumers
from tests.exports.recordings import MARKUP, export, sorts, troublesome, workers
from tests.profiling import Profile
from tests.reports.asking import refusal
from tests.store.examples import optimised, reentrant
from tests.store.profiles import MS, STARTED_AT, create, function, rows

RUNS = {
    "functions": sorts,
    "lines": lambda: sorts("--lines"),
    "threads": workers,
    "samples": lambda: workers("--sample"),
}
each_run = pytest.mark.parametrize("run", RUNS)


def figures(profile, column, view="functions", name="name"):
    return +Counter(dict(profile.rows(f"SELECT {name}, sum({column}) FROM {view} GROUP BY 1")))


def tree_totals(profile):
    return figures(profile, "total_ns", "call_tree", "function")


def outermost_totals(profile):
    """A function's inner nodes are already in the totals of its outer ones."""
    above, totals = {None: set()}, Counter()
    for node in profile.rows("SELECT * FROM call_tree ORDER BY id"):
        above[node.id] = above[node.parent_id] | {node.function}
        totals[node.function] += 0 if node.function in above[node.parent_id] else node.total_ns
    return +totals


@each_run
def test_callgrind_has_each_self_time(tmp_path, run):
    profile = RUNS[run]()
    total, costs = consumers.callgrind_costs(export(profile, "callgrind", tmp_path))
    assert costs == figures(profile, "self_ns")
    assert total == sum(costs.values()) > 0


def test_callgrind_counts_recursion_once(tmp_path):
    _, costs = consumers.callgrind_costs(export(sorts(), "callgrind", tmp_path), "--inclusive=yes")
    for name, total in figures(sorts(), "total_ns").items():
        assert costs[name] == pytest.approx(total, abs=10), name


def test_callgrind_puts_costs_on_their_lines(tmp_path):
    timed, counted = sorts("--lines", "--clock", "tsc"), sorts("--lines", "--clock", "none")
    ns = timed.value("SELECT self_ns FROM lines WHERE filename = 'MainFrm.cpp' AND line = ?", COMPARISON_LINE)
    for profile, event, cost in ((timed, "Nanoseconds", ns), (counted, "Hits", 1500 * 1499 // 2)):
        listing = consumers.callgrind_annotate(export(profile, "callgrind", tmp_path), f"--show={event}")
        assert re.search(rf"^ *{cost:,} .*GREATER\(item\[0\], item\[1\]\)", listing, re.MULTILINE)


@each_run
def test_flamegraph_draws_each_total(tmp_path, run):
    profile = RUNS[run]()
    widths = consumers.flamegraph_widths(export(profile, "folded", tmp_path))
    assert widths.pop("all") == sum(figures(profile, "self_ns").values())
    assert widths == tree_totals(profile)


@each_run
def test_speedscope_accepts_it(tmp_path, run):
    profile = RUNS[run]()
    assert consumers.speedscope_times(export(profile, "speedscope", tmp_path)) == figures(profile, "self_ns")


@each_run
def test_pprof_has_each_time(tmp_path, run):
    profile = RUNS[run]()
    flat, cumulative = consumers.pprof_top(export(profile, "pprof", tmp_path), "time")
    assert flat == figures(profile, "self_ns")
    assert cumulative == outermost_totals(profile)


def test_pprof_has_calls_waits_and_threads(tmp_path):
    path = export(workers(), "pprof", tmp_path)
    assert consumers.pprof_top(path, "calls")[0] == {"main": 1, "work": 1, "leave": 1, "spin": 42}
    assert consumers.pprof_top(path, "calls", "-tagfocus=thread=Thread 2")[0] == {"work": 1, "spin": 30}
    sampled = workers("--sample")
    waits = consumers.pprof_top(export(sampled, "pprof", tmp_path), "wait")[0]
    assert waits == figures(sampled, "wait_ns") != {}


def test_pprof_keeps_exact_counts_beside_sampled_times(tmp_path):
    profile = workers("--clock", "sampled")
    path = export(profile, "pprof", tmp_path)
    assert consumers.pprof_top(path, "calls")[0] == {"main": 1, "work": 1, "leave": 1, "spin": 42}
    assert consumers.pprof_top(path, "time")[0] == figures(profile, "self_ns")


def test_one_thread_alone(tmp_path):
    def exported(format):
        return export(workers(), format, tmp_path, "--thread", "2")

    times = dict(workers().rows("SELECT function, self_ns FROM call_tree WHERE thread = 2 AND self_ns"))
    assert "spin" in times
    assert consumers.callgrind_costs(exported("callgrind"))[1] == times
    assert consumers.flamegraph_widths(exported("folded"))["all"] == sum(times.values())
    assert consumers.speedscope_times(exported("speedscope")) == times
    assert consumers.pprof_top(exported("pprof"), "time")[0] == times
    assert Counter(call[1] for call in consumers.trace_calls(exported("trace"))) == {"work": 1, "spin": 30}


@pytest.mark.parametrize("run", ["functions", "threads"])
def test_a_trace_holds_every_stored_call(tmp_path, run):
    profile = RUNS[run]()
    calls = consumers.trace_calls(export(profile, "trace", tmp_path))
    stored = profile.rows("SELECT thread, function, depth, start_ns FROM calls")
    assert sorted(call[:4] for call in calls) == sorted(stored) != []
    exits = profile.rows("SELECT thread, function, time_ns FROM events WHERE kind = 'exit'")
    assert not Counter(exits) - Counter((thread, name, end) for thread, name, _, _, end in calls)


def test_a_call_that_never_returned_lasts_to_the_end(tmp_path):
    calls = {call[1]: call[3:] for call in consumers.trace_calls(export(workers(), "trace", tmp_path))}
    assert calls["leave"][1] - calls["leave"][0] >= 299 * MS
    assert calls["leave"][1] == calls["main"][1]


def test_calls_that_share_a_tick_or_overlap_still_nest(tmp_path):
    writer = create(tmp_path / "profile.db")
    a, b, c = (writer.catalog.function_id(None, function(name), measured=True, own=True) for name in "abc")
    events = [(c, 2, 10, 50), (b, 1, 10, 50), (a, 0, 10, 50), (a, 0, 50, 50), (b, 1, 70, 99), (a, 0, 60, 80)]
    writer.append(
        "call_event", rows(*[(1, id, depth, start, end - start, 1) for id, depth, start, end in events])
    )
    writer.update(started_at=STARTED_AT, start_tick=0, tick_hz=10**9, status="complete")
    writer.close()
    calls = consumers.trace_calls(export(Profile(writer.path), "trace", tmp_path))
    assert [call[1:] for call in calls] == [
        ("c", 2, 10, 50),
        ("b", 1, 10, 50),
        ("a", 0, 10, 50),
        ("a", 0, 50, 50),
        ("b", 1, 70, 80),
        ("a", 0, 60, 80),
    ]


def test_counts_without_times_go_where_they_can(tmp_path):
    profile = sorts("--clock", "none")
    calls = figures(profile, "calls + coalesce(inlined_calls, 0)")
    assert consumers.callgrind_costs(export(profile, "callgrind", tmp_path))[1] == calls
    assert consumers.pprof_top(export(profile, "pprof", tmp_path), "calls")[0] == calls
    for format in ("folded", "speedscope", "trace"):
        assert "--clock none" in refusal(tmp_path, "export", "--db", profile.path, "--to", format, "-o", "x")
    sampled = workers("--sample").path
    assert "--sample" in refusal(tmp_path, "export", "--db", sampled, "--to", "trace", "-o", "x")
    assert not (tmp_path / "x").exists()


def test_inlined_functions_are_frames_with_each_format_s_mark(tmp_path, tmp_path_factory):
    # callgrind_annotate lists a callee twice if its source lies under the current folder.
    profile = optimised(tmp_path_factory.mktemp("source"))
    own, totals = figures(profile, "self_ns"), figures(profile, "total_ns")
    path = export(profile, "folded", tmp_path)
    assert f"main;score_[i];key_[i] {500 * MS}" in path.read_text().splitlines()
    assert consumers.flamegraph_widths(path) == totals + Counter(all=1000 * MS)

    path = export(profile, "pprof", tmp_path)
    assert consumers.pprof_top(path, "time") == [own, totals]
    assert consumers.pprof_top(path, "calls")[0] == figures(profile, "calls + inlined_calls")
    marks = dict(re.findall(r"%  (\w+) ?(.*)", consumers.pprof_listing(path, "time")))
    assert [marks[name] for name in ("main", "key", "clamp")] == ["", "(inline)", "(partial-inline)"]

    path = export(profile, "callgrind", tmp_path)
    assert consumers.callgrind_costs(path)[1] == own
    assert consumers.callgrind_costs(path, "--inclusive=yes")[1] == totals
    assert "key (inlined)" in consumers.callgrind_annotate(path)

    path = export(profile, "speedscope", tmp_path)
    assert consumers.speedscope_times(path) == own
    assert '"key (inlined)"' in path.read_text()


def test_counts_alone_hold_the_inlined_runs(tmp_path):
    profile = optimised(tmp_path, clock="none")
    calls = consumers.callgrind_costs(export(profile, "callgrind", tmp_path))[1]
    assert (calls["key"], calls["clamp"]) == (9000, 12)


def test_a_function_beneath_itself_counts_once(tmp_path):
    profile = reentrant(tmp_path)
    totals = {"loop": 100 * MS, "dispatch": 100 * MS, "on_click": 97 * MS, "on_paint": 60 * MS}
    assert (
        f"loop;dispatch;on_click;dispatch;on_paint {60 * MS}"
        in export(profile, "folded", tmp_path).read_text()
    )
    assert consumers.pprof_top(export(profile, "pprof", tmp_path), "time")[1] == totals
    assert consumers.callgrind_costs(export(profile, "callgrind", tmp_path), "--inclusive=yes")[1] == totals


def test_troublesome_names_stay_whole_and_apart(tmp_path):
    profile = troublesome(tmp_path)
    names = ["operator<<", MARKUP, "(1) fill<[u8; 4]>", "stage 2", 'Größe::"計算"\\', "two\\nlines"]
    times = {name: ms * MS for ms, name in enumerate(["main", *names], 1)}
    times |= {"draw(int)": 20 * MS, "draw(float)": 30 * MS, "init [a.c:3]": 40 * MS, "init [b.c:4]": 50 * MS}
    assert consumers.callgrind_costs(export(profile, "callgrind", tmp_path))[1] == times
    assert consumers.speedscope_times(export(profile, "speedscope", tmp_path)) == times
    assert consumers.pprof_top(export(profile, "pprof", tmp_path), "time")[0] == times
    widths = consumers.flamegraph_widths(export(profile, "folded", tmp_path))
    # This flamegraph.pl draws angle brackets as round ones.
    assert (widths["(1) fill([u8: 4])"], widths["stage_2"], widths["operator(("]) == (4 * MS, 5 * MS, 2 * MS)
    assert widths["all"] == sum(times.values())
