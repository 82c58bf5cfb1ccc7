"""A function that is entered again keeps its paths, in the tree and in what is exported from it."""

import pytest

from tests.exports.consumers import pprof_top
from tests.exports.recordings import export
from tests.optimised.paths import assert_tree_agrees, stacks, time_beneath
from tests.optimised.subjects import run

PARENTS = {
    "route": {"main", "clicked", "hovered"},
    "draw": {"route"},
    "read_item": {"main", "read_list"},
    "descend": {"main", "descend"},
}


@pytest.mark.parametrize(
    "options, build",
    [("", "gcc"), ("--lines", "clang"), ("--clock sampled", "gcc -fno-optimize-sibling-calls")],
)
def test_the_tree_agrees_with_totals_and_callers(tmp_path, options, build):
    profile, _ = run(tmp_path, "reentering.c", *options.split(), build=build)
    assert {name: profile.parents(name) for name in PARENTS} == PARENTS
    assert profile.value("SELECT max(depth) FROM call_tree") <= 6
    if "sampled" not in options:  # samples may miss a call that was counted
        assert_tree_agrees(profile)
    for name in ("clicked", "hovered"):
        assert profile.function(name).total_ns > 5 * profile.function(name).self_ns


def test_samples_are_shared_between_ways_that_left_no_frame(tmp_path):
    """Both handlers reach draw by tail jumps, so their samples look alike."""
    profile, _ = run(tmp_path, "reentering.c")
    draw = profile.function("draw")
    assert draw.self_ns < 0.1 * draw.total_ns
    assert profile.function("clicked").total_ns + profile.function("hovered").total_ns > draw.total_ns


def test_timers_alone_keep_the_paths(tmp_path):
    profile, _ = run(tmp_path, "reentering.c", "--clock", "tsc")
    assert {name: profile.parents(name) for name in PARENTS} == PARENTS
    totals = dict(profile.rows("SELECT id, total_ns FROM functions WHERE total_ns"))
    assert time_beneath(stacks(profile)) == pytest.approx(totals, rel=0.001, abs=2000)


def test_exports_agree_with_totals(tmp_path):
    profile, _ = run(tmp_path, "reentering.c")
    totals = dict(profile.rows("SELECT name, total_ns FROM functions WHERE total_ns"))
    rows = (text.rsplit(" ", 1) for text in export(profile, "folded", tmp_path).read_text().splitlines())
    assert time_beneath((stack.replace("_[i]", "").split(";"), int(ns)) for stack, ns in rows) == totals
    assert pprof_top(export(profile, "pprof", tmp_path), "time")[1] == totals
