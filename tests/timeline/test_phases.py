"""The phases that --phase makes, and ranges of time."""

import re
from statistics import median

import pytest
from pytest import approx

from instrumenter import open_profile
from instrumenter.recorder.timeline.phases import MOST_PHASES
from instrumenter.reports import units
from tests.profiling import instrument, line_of
from tests.reports.asking import ask, ask_json, refusal, row_of
from tests.timeline.subjects import MS, PROGRAMS, build, calls, figures, run

LACKS_THREADS = "SELECT name FROM phase_name WHERE lacks_threads"


@pytest.mark.parametrize(
    ("system", "options"),
    [
        ("linux", ()),
        ("linux32", ("--lines",)),
        ("linux", ("--clock", "tsc")),
        ("linux", ("--clock", "none")),
        ("win64", ()),
    ],
    ids=str,
)
def test_each_outermost_call_is_a_phase_with_what_all_threads_did(tmp_path, system, options):
    outcome = run(tmp_path, "clicks", "rare", options=("--phase", "click", *options), system=system)
    assert calls(tmp_path, "--phase", "click") == {"click": 6, "helper": 3, "shared": 9, "tiny": 1_806_000}
    assert calls(tmp_path)["tiny"] == 2_406_000
    phases = outcome.profile.rows("SELECT * FROM phases")
    assert [each.name for each in phases] == ["click"] * 3
    times = [time for each in phases for time in (each.start_ns, each.end_ns)]
    assert times == sorted(times)
    assert "instrument report --phase click" in outcome.stderr
    assert not outcome.profile.rows(LACKS_THREADS)
    edges = ask_json(tmp_path, "callers", "shared", "--phase", "click")
    assert sorted(row["calls"] for row in edges) == [3, 6, 1_806_000]


@pytest.mark.timed
def test_a_phase_s_length_leaves_out_its_wait_for_the_profiler(tmp_path):
    profile = run(tmp_path, "game", options=("--phase", "mix")).profile
    lengths = [length for (length,) in profile.rows("SELECT end_ns - start_ns FROM phases LIMIT 9")]
    assert median(lengths) < profile.function("mix").p50_ns + MS // 5


@pytest.mark.timed
def test_a_call_s_figures_lie_in_the_slices_of_its_time(tmp_path):
    """A flush reads the counters some time after it has begun."""
    profile = run(tmp_path, "clicks", "crowd", options=("--phase", "tick")).profile
    ends = [each.end_ns for each in profile.rows("SELECT end_ns FROM slice WHERE phase_id ORDER BY end_ns")]
    starts = [each.start_ns for each in profile.rows("SELECT start_ns FROM phases")]
    counted = """SELECT sum(calls) FROM slice_function JOIN slice ON slice.id = slice_id
                 JOIN function f ON f.id = function_id WHERE f.name = 'tick' AND end_ns <= {}"""
    assert len(starts) == 300 and len(ends) > 1
    for end_ns in ends:  # a cut itself takes a moment
        assert profile.value(counted.format(end_ns)) <= sum(start < end_ns + 100 * MS for start in starts) + 1


def test_samples_find_a_phase_and_the_other_threads_in_it(tmp_path):
    profile = run(tmp_path, "clicks", "rare", options=("--sample", "--phase", "click")).profile
    assert profile.value("SELECT count(*) FROM phases WHERE name = 'click'") == 3
    within, whole = figures(tmp_path, "--phase", "click"), figures(tmp_path)
    assert within["helper"]["total_ns"] > 0.5 * whole["helper"]["total_ns"]
    assert within["click"]["total_ns"] == approx(whole["click"]["total_ns"], rel=0.01)


@pytest.mark.parametrize("options", [(), ("--clock", "none"), ("--clock", "tsc")], ids=" ".join)
def test_a_frequent_function_s_phases_hold_nothing_from_between_its_calls(tmp_path, options):
    profile = run(tmp_path, "clicks", "dense", options=("--phase", "tick", *options)).profile
    assert 1 < profile.value("SELECT count(*) FROM phases") <= MOST_PHASES
    found = figures(tmp_path, "--phase", "tick")
    assert "between" not in found
    assert [found[name]["calls"] for name in ("tick", "within", "both")] == [40_000, 80_000, 40_000]
    assert not any(found[name]["inlined_calls_in_doubt"] for name in ("tick", "within", "both"))
    # Only timers can tell which calls of `shared` made those of `tiny`.
    assert found["tiny"]["calls"] == 120_000 or found["tiny"]["inlined_calls_in_doubt"]
    assert (found["tiny"]["calls"] == 120_000) >= (options == ("--clock", "tsc"))


@pytest.mark.parametrize("options", [(), ("--clock", "none")], ids=" ".join)
def test_a_cut_in_the_middle_of_a_call_leaves_its_function_and_its_site_in_one_slice(tmp_path, options):
    profile = run(tmp_path, "clicks", "hurried", options=("--phase", "beat", *options)).profile
    by_slice = """SELECT slice_id, sum(calls) FROM {} JOIN function f ON f.id = {}
                  WHERE f.name = 'tiny' GROUP BY 1 HAVING sum(calls) ORDER BY 1"""
    of_function = profile.rows(by_slice.format("slice_function", "function_id"))
    assert len(of_function) > 4
    assert of_function == profile.rows(by_slice.format("slice_call", "callee_id"))
    assert calls(tmp_path, "--phase", "beat") == {"beat": 50_000_000, "tiny": 50_000_000}


def test_an_inlined_function_makes_phases(tmp_path):
    profile = run(tmp_path, "clicks", "inlined", options=("--phase", "folded")).profile
    assert profile.value("SELECT count(*) FROM phases WHERE name = 'folded'") == 3
    found = figures(tmp_path, "--phase", "folded")
    assert found.keys() == {"main", "folded", "within"}
    assert (found["folded"]["inlined_calls"], found["within"]["calls"]) == (3, 3)
    assert not profile.rows(LACKS_THREADS)  # there is no other


def test_a_call_within_another_phase_belongs_to_that_and_says_so(tmp_path):
    outcome = run(tmp_path, "clicks", "inlined", options=("--phase", "folded", "--phase", "within"))
    assert calls(tmp_path, "--phase", "folded")["within"] == 3
    assert "Calls of within that lay within another function's phase" in " ".join(outcome.stderr.split())
    assert row_of(ask(tmp_path, "phases"), "~3").split()[2].startswith("~")


def test_a_call_beside_another_thread_s_phase_is_not_within_it(tmp_path):
    outcome = run(tmp_path, "clicks", "pair", options=("--phase", "draw", "--phase", "mix"))
    assert [calls(tmp_path, "--phase", name)[name] for name in ("draw", "mix")] == [300, 300]
    assert "within another function's phase" not in " ".join(outcome.stderr.split())


def lock_waits_ns(folder, *words):
    return sum(row["wait_ns"] for row in ask_json(folder, "waits", *words) if row["kind"] == "lock")


@pytest.mark.timed
def test_an_inlined_function_s_phases_hold_the_other_threads(tmp_path):
    profile = run(tmp_path, "requests", "audits", options=("--phase", "audit")).profile
    assert lock_waits_ns(tmp_path, "--phase", "audit") > 0.7 * lock_waits_ns(tmp_path) > 300 * MS
    assert not profile.rows(LACKS_THREADS)


@pytest.mark.timed
def test_phases_that_are_too_many_to_wait_at_hold_the_other_threads(tmp_path):
    outcome = run(tmp_path, "requests", "tidies", options=("--phase", "tidy", "--lines"))
    queued_ns, within, whole = int(outcome.stdout), figures(tmp_path, "--phase", "tidy"), figures(tmp_path)
    assert lock_waits_ns(tmp_path, "--phase", "tidy") == approx(queued_ns, rel=0.15)
    inside, all_along = (
        each["customer"]["self_ns"] - each["customer"]["wait_ns"] for each in (within, whole)
    )
    assert inside < all_along / 5  # though half of its time lies there
    lines = {
        row["line"]: row["self_ns"] for row in ask_json(tmp_path, "lines", "customer", "--phase", "tidy")
    }
    queue, rest = (
        lines[line_of(PROGRAMS / "requests.c", f"customers' {each}")] for each in ("queue", "rest")
    )
    assert queue == approx(queued_ns, rel=0.15) and rest < queued_ns / 5
    assert within["tidy"]["calls"] == 60 and not within["tidy"]["inlined_calls_in_doubt"]
    assert within["customer"]["inlined_calls_in_doubt"]
    assert "i" not in row_of(ask(tmp_path, "report", "--phase", "tidy").split("\n\n")[1], "customer").split()
    assert re.search(r"~\d+ .*customers' queue", ask(tmp_path, "lines", "customer", "--phase", "tidy"))
    waits_ns = sum(row["wait_ns"] for row in ask_json(tmp_path, "waits", "--phase", "tidy"))
    assert waits_ns == approx(sum(row["wait_ns"] - row["idle_ns"] for row in within.values()), rel=1e-4)
    assert figures(tmp_path, "--from", "0")["customer"]["calls"] == 4
    assert not outcome.profile.rows(LACKS_THREADS)


@pytest.mark.timed
def test_a_phase_leaves_out_what_other_threads_do_while_its_caller_waits_for_the_copies(tmp_path):
    outcome = run(tmp_path, "clicks", "brief", options=("--phase", "glance"))
    item = figures(tmp_path, "--phase", "glance")["item"]
    assert item["calls"] == approx(int(outcome.stdout), rel=0.6) and item["inlined_calls_in_doubt"]


@pytest.mark.timed
@pytest.mark.parametrize("options", [(), ("--sample",)], ids=" ".join)
def test_stretches_of_brief_waits_do_not_stand_for_the_time_of_their_calls(tmp_path, options):
    run(tmp_path, "clicks", "blurred", options=("--phase", "nap", *options))
    assert "item" not in figures(tmp_path, "--phase", "nap")
    assert "hold only the calling thread" in " ".join(ask(tmp_path, "report", "--phase", "nap").split())


@pytest.mark.parametrize("options", [(), ("--clock", "tsc")], ids=" ".join)
def test_a_phase_that_lacks_the_other_threads_says_so_in_each_report(tmp_path, options):
    outcome = run(tmp_path, "clicks", "company", options=("--phase", "tick", "--phase", "rest", *options))
    texts = [ask(tmp_path, each, "--phase", "tick") for each in ("report", "tree", "slowest")]
    for text in (outcome.stderr, ask(tmp_path, "phases"), *texts):
        assert re.search(
            "calls of tick were too many .* hold only the calling thread", " ".join(text.split())
        )
    assert "calling thread" not in ask(tmp_path, "report", "--phase", "rest")


@pytest.mark.timed
def test_a_frequent_phase_does_not_cost_a_rare_one_its_other_threads(tmp_path):
    profile = run(tmp_path, "clicks", "both", options=("--phase", "tick", "--phase", "click")).profile
    assert calls(tmp_path, "--phase", "click") == {"click": 1, "helper": 1, "shared": 2, "tiny": 601_000}
    assert ("click",) not in profile.rows(LACKS_THREADS)


def test_a_phase_is_no_shorter_than_its_cpu_time_though_most_of_its_calls_were_not_timed(tmp_path):
    profile = run(tmp_path, "clicks", "hurried", options=("--phase", "beat")).profile
    assert profile.function("beat").timed_calls < profile.function("beat").calls / 100
    total_ns = profile.value("SELECT total_ns FROM phase_functions WHERE function = 'beat'")
    assert " ".join(ask(tmp_path, "phases").splitlines()[1].split()[2:4]) == units.duration(total_ns)


def test_diff_gives_no_verdict_on_a_thread_that_a_phase_has_only_in_part(tmp_path):
    run(tmp_path, "clicks", "company", options=("--phase", "tick", "--phase", "rest"))
    question = "diff", "--phase", "rest", "--phase", "tick"
    verdicts = {row["name"]: row["verdict"] for row in ask_json(tmp_path, *question)}
    assert (verdicts["background"], verdicts["within"]) == ("unclear", "slower")
    assert "Some calls of tick hold only the calling thread" in " ".join(ask(tmp_path, *question).split())


def test_a_phase_s_function_is_selected_in_any_case_and_must_exist(tmp_path):
    run(tmp_path, "clicks", "rare", options=("--function", "tiny", "--phase", "click"))
    assert calls(tmp_path, "--phase", "click") == {"click": 6, "tiny": 1_806_000}
    outcome = instrument(tmp_path, "--phase", "clik", build("clicks"), "rare")
    assert outcome.status == 125
    assert "--phase" in outcome.stderr and "click" in outcome.stderr


@pytest.mark.parametrize("options", [("--lines",), ("--sample",)], ids=" ".join)
def test_a_range_holds_nothing_from_outside(tmp_path, options):
    profile = run(tmp_path, "game", options=("--phase", "load_level", *options)).profile
    loaded = f"{profile.value('SELECT end_ns FROM phases') + 5_000_000}ns"
    after, before = figures(tmp_path, "--from", loaded), figures(tmp_path, "--to", loaded)
    assert after.keys() & {"load_level", "unpack", "load_tile", "refill"} == {"load_tile", "refill"}
    assert before.keys() & {"load_level", "unpack", "load_tile", "refill"} == {"load_level", "unpack"}
    assert "Only from" in ask(tmp_path, "tree", "--from", loaded)
    assert "unpack" not in ask(tmp_path, "tree", "--from", loaded)
    assert {row["function"] for row in ask_json(tmp_path, "slowest", "--to", "0.01")} <= {
        "load_level",
        "unpack",
    }
    lines = ask_json(tmp_path, "lines", "game.c", "--from", loaded)
    assert {row["function"] for row in lines if row["self_ns"]} & {"unpack", "load_tile"} == {"load_tile"}
    assert "load_level" in row_of(ask(tmp_path, "phases"), "unpack")
    assert "no figures for that time" in refusal(tmp_path, "report", "--from", "1h")
    assert "is not a time" in refusal(tmp_path, "report", "--to", "soon", status=2)
    with open_profile(profile.path, from_ns=0) as all_of_it:
        by_slices = {row.name: row for row in all_of_it.functions()}
    for row in profile.rows("SELECT * FROM functions"):
        assert by_slices[row.name].calls == row.calls
    assert by_slices["main"].total_ns == approx(profile.function("main").total_ns, rel=0.03)


def test_a_sampled_run_says_why_it_has_no_phases(tmp_path):
    run(tmp_path, "handlers", options=("--sample", "--phase", "jumps"))
    assert "tail call" in " ".join(ask(tmp_path, "phases").split())
