"""`slowest --explain`."""

import os
import re
import sqlite3
from contextlib import ExitStack, closing

import pytest
from pytest import approx

from instrumenter.reports import units
from tests.profiling import line_of, started
from tests.reports.asking import ask, ask_json, refusal
from tests.timeline.subjects import MS, PROGRAMS, build, figures, run, stepping
from tests.windows_hosts.hosts import LINUX

SOURCE = PROGRAMS / "game.c"


def parts(folder, function, part):
    return [row for row in ask_json(folder, "slowest", function, "--explain") if row["part"] == part]


@pytest.mark.timed
@pytest.mark.parametrize(
    ("system", "options"), [("linux", ()), ("linux", ("--sample",)), ("win64", ())], ids=str
)
def test_many_small_calls_and_one_sleep_are_each_named_as_the_cause(tmp_path, system, options):
    run(tmp_path, "game", options=options, system=system)
    frame, render, tile = parts(tmp_path, "frame", "callee")[:3]
    assert [(row["function"], row["depth"]) for row in (frame, render, tile)] == [
        ("frame", 0),
        ("render", 1),
        ("load_tile", 2),
    ]
    assert tile["time_ns"] - tile["usual_ns"] > 0.8 * (frame["time_ns"] - frame["usual_ns"])
    assert tile["usual_ns"] < 0.1 * render["usual_ns"] < 0.1 * frame["time_ns"]
    assert parts(tmp_path, "frame", "line")[0]["line"] == line_of(SOURCE, "the tile line")
    text = ask(tmp_path, "slowest", "frame", "--explain")
    assert re.search(r"\d+% of the extra .* is in load_tile\.", text)
    assert ("No probe timed these calls" in text) == bool(options)

    wait = parts(tmp_path, "sound", "wait")[0]
    assert (wait["function"], wait["kind"], wait["line"]) == (
        "refill",
        "sleep",
        line_of(SOURCE, "the sleeping line"),
    )
    assert wait["time_ns"] == approx(parts(tmp_path, "sound", "callee")[0]["time_ns"], rel=0.15)
    assert wait["time_ns"] > 120 * MS > 100 * wait["usual_ns"]
    assert "is a wait in refill: sleep" in ask(tmp_path, "slowest", "sound", "--explain")
    assert "There was no other" in ask(tmp_path, "slowest", "load_level", "--explain")


def test_without_samples_it_says_how_to_get_them(tmp_path):
    run(tmp_path, "clicks", "inlined", options=("--clock", "tsc"))
    assert "rerun --clock auto" in refusal(tmp_path, "slowest", "within", "--explain")
    assert "rerun --clock auto" in refusal(tmp_path, "waits")


def test_a_phase_s_slowest_call_is_explained_though_others_were_slower(tmp_path):
    with stepping(tmp_path) as steps:
        for _ in range(4):
            steps.do("nap", 250)
        steps.order("mark", "click")
        steps.do("nap", 80)
    rows = ask_json(tmp_path, "slowest", "nap", "--explain", "--phase", "click")
    assert "sleep" in {row["kind"] for row in rows}
    assert "one name or glob" in refusal(tmp_path, "report", "--phase", "a", "--phase", "click", status=2)


@pytest.mark.timed
def test_time_without_a_processor_is_not_taken_for_computing(tmp_path):
    one_processor = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    with started(tmp_path, *one_processor, "sh", "-c", "while :; do :; done"):
        cpu_ns = int(LINUX.record(tmp_path, *one_processor, build("requests"), "restless").stdout)
    call, waits = parts(tmp_path, "restless", "callee")[0], parts(tmp_path, "restless", "wait")
    assert call["time_ns"] > 1.5 * cpu_ns
    assert call["time_ns"] - sum(row["time_ns"] for row in waits) == approx(cpu_ns, rel=0.2)


@pytest.mark.timed
@pytest.mark.parametrize("options", [(), ("--sample",)], ids=" ".join)
def test_the_briefest_waits_are_found_and_are_not_taken_for_computing(tmp_path, options):
    off_cpu_ns = int(run(tmp_path, "requests", "fitful", options=options).stdout)
    waits = ask_json(tmp_path, "waits")
    assert (waits[0]["kind"], waits[0]["function"]) == ("sleep", "fitful")
    assert sum(row["wait_ns"] for row in waits) == approx(off_cpu_ns, rel=0.15)
    assert sum(row["time_ns"] for row in parts(tmp_path, "fitful", "wait")) == approx(off_cpu_ns, rel=0.15)


@pytest.mark.timed
def test_the_cost_of_counting_is_no_part_of_a_call(tmp_path):
    run(tmp_path, "requests", "mixed")
    callees = {row["function"]: row["time_ns"] for row in parts(tmp_path, "mixed", "callee")}
    assert callees["one_loop"] == approx(figures(tmp_path)["one_loop"]["total_ns"], rel=0.1)


@pytest.mark.timed
def test_time_under_ever_new_stacks_stays_with_their_caller_and_their_line(tmp_path):
    run(tmp_path, "requests", "jobs")
    rows = ask_json(tmp_path, "slowest", "job", "--explain")
    whole, (interpret,) = rows[0], [row for row in rows if row["function"] == "interpret" and row["depth"]]
    assert interpret["time_ns"] == approx(whole["time_ns"] / 2, rel=0.1)
    assert interpret["usual_ns"] < whole["usual_ns"] / 10
    assert sum(row["time_ns"] for row in rows if row["part"] == "line") == approx(whole["time_ns"], rel=0.05)
    assert re.search(r" prepare$", ask(tmp_path, "slowest", "job", "--explain").split("Line")[0], re.M)
    assert "of its time is in operand." in " ".join(
        ask(tmp_path, "slowest", "interpret", "--explain").split()
    )


def test_time_in_too_many_callees_to_keep_is_not_blamed_on_their_caller(tmp_path):
    run(tmp_path, "requests", "passes")
    text = " ".join(ask(tmp_path, "slowest", "passes", "--explain").split())
    assert "No one callee holds most" in text
    assert "is spread over lines and callees too small to keep" in text


@pytest.mark.timed
def test_the_cost_of_timers_is_no_part_of_a_stretch(tmp_path):
    batch = run(tmp_path, "requests", "batches", options=("--lines",)).profile.function("batch")
    longest_ns = ask_json(tmp_path, "slowest", "batch")[0]["duration_ns"]
    ready_ns = sum(row["time_ns"] for row in parts(tmp_path, "batch", "wait"))  # which does belong to it
    assert longest_ns - ready_ns < (batch.total_ns - batch.ready_ns) / 12 + 4 * MS


def test_stretches_are_among_the_slowest_calls_only_if_they_are_single_runs(tmp_path):
    def listed(*words):
        run(tmp_path, "requests", *words)
        return {row["function"] for row in ask_json(tmp_path, "slowest")}

    assert listed("batches") - {"batches"} == {"batch", "tiny"}
    assert re.search(r"^ *~[\d.]+ ms .* batch$", ask(tmp_path, "slowest"), re.M)
    assert listed("back to back", "and a timed call") == {"tiny"}
    assert listed("back to back") == {"batch"}  # rather than nothing


def test_a_busy_machine_does_not_put_main_among_the_slowest(tmp_path):
    one_processor = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    with ExitStack() as rivals:
        for _ in range(5):
            rivals.enter_context(started(tmp_path, *one_processor, "sh", "-c", "while :; do :; done"))
        LINUX.record(tmp_path, *one_processor, build("requests"), "back to back")
    assert {row["function"] for row in ask_json(tmp_path, "slowest")} == {"batch"}


def test_a_call_without_samples_is_not_offered_for_explaining(tmp_path):
    run(tmp_path, "game")
    assert "slowest frame --explain" in ask(tmp_path, "slowest", "frame")
    with closing(sqlite3.connect(tmp_path / "profile.db")) as database, database:
        database.execute("DELETE FROM slow_part")
    assert "--explain" not in ask(tmp_path, "slowest", "frame")


def test_a_range_is_listed_as_asked_and_its_second_longest_call_is_explained(tmp_path):
    profile = run(tmp_path, "requests", "hiccups").profile
    start_ns = profile.value("SELECT max(start_ns) FROM calls WHERE function = 'hiccup'")
    words = "slowest", "hiccup", "--from", f"{start_ns - MS}ns", "--explain"
    assert f"Only from {units.instant(start_ns - MS)} " in ask(tmp_path, *words)
    assert "The other calls there take" in ask(tmp_path, "slowest", "hiccup", "--from", "0", "--explain")
    assert "sleep" in {row["kind"] for row in ask_json(tmp_path, *words)}


def test_a_stall_in_an_untimed_call_is_found_through_its_callee(tmp_path):
    run(tmp_path, "requests", "frequent")
    assert "slowest back_off --explain" in " ".join(ask(tmp_path, "slowest", "handle").split())
    assert not any(row["is_stretch"] for row in ask_json(tmp_path, "slowest", "handle"))


@pytest.mark.timed
def test_a_wait_in_an_untimed_call_is_listed_and_explained(tmp_path):
    run(tmp_path, "requests", "relays")
    first = ask_json(tmp_path, "slowest")[0]
    assert (first["function"], first["is_stretch"]) == ("relay", True)
    assert first["duration_ns"] == approx(200 * MS, rel=0.1)
    assert re.search(
        r"A usual call takes (\S+ ns|too little time to tell)\. .* sleep",
        " ".join(ask(tmp_path, "slowest", "relay", "--explain").split()),
    )


@pytest.mark.parametrize("options", [(), ("--clock", "sampled")], ids=" ".join)
def test_the_inlined_copies_of_a_hooked_function_have_stretches_and_make_phases(tmp_path, options):
    profile = run(tmp_path, "requests", "audits", options=("--phase", "audit", *options)).profile
    assert (profile.function("audit").calls, profile.function("audit").inlined_calls) == (0, 40)
    assert ask_json(tmp_path, "slowest", "audit")[0]["duration_ns"] > 200 * MS
    assert profile.value("SELECT max(end_ns - start_ns) FROM phases WHERE name = 'audit'") > 200 * MS


@pytest.mark.timed
def test_a_brief_sampled_phase_holds_the_other_threads_waits(tmp_path):
    profile = run(tmp_path, "requests", "audits", options=("--sample", "--phase", "audit")).profile
    within = sum(
        row["wait_ns"] for row in ask_json(tmp_path, "waits", "--phase", "audit") if row["kind"] == "lock"
    )
    assert within > 0.7 * profile.value("SELECT sum(wait_ns) FROM waits WHERE kind = 'lock'") > 400 * MS


def test_a_sampled_run_s_waits_hold_all_the_time_without_a_processor(tmp_path):
    one_processor = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    with started(tmp_path, *one_processor, "sh", "-c", "while :; do :; done"):
        profile = LINUX.record(tmp_path, "--sample", *one_processor, build("requests"), "restless").profile
    ready_ns = profile.value("SELECT sum(wait_ns) FROM waits WHERE kind = 'cpu'")
    assert ready_ns > 0.5 * profile.value("SELECT max(wall_ns - cpu_ns) FROM threads")


def test_a_sampled_phase_s_length_holds_its_time_without_a_processor(tmp_path):
    one_processor, options = ("taskset", "--cpu-list", min(os.sched_getaffinity(0))), ("--sample", "--phase")
    with started(tmp_path, *one_processor, "sh", "-c", "while :; do :; done"):
        outcome = LINUX.record(tmp_path, *options, "restless", *one_processor, build("requests"), "restless")
    ((length, unit),) = re.findall(r"~([\d.]+) (m?s) .* restless ", ask(tmp_path, "phases"))
    assert float(length) * {"ms": MS, "s": 1000 * MS}[unit] > 1.3 * int(outcome.stdout)


def test_a_sampled_stretch_that_a_resume_has_begun_is_not_a_slow_call_of_the_phase(tmp_path):
    with stepping(tmp_path, "--sample") as steps:
        steps.do("nap", 900)
        steps.order("pause")
        steps.order("mark", "click")
        steps.order("resume")
        steps.do("nap", 200)
        steps.order("mark", "later")
        steps.do("nap", 900)
    assert [row["function"] for row in ask_json(tmp_path, "slowest", "--phase", "click")] == ["nap"]


def test_a_call_that_idles_while_its_threads_work_is_not_the_slowest(tmp_path):
    run(tmp_path, "requests", "pool")
    assert "main" not in {row["function"] for row in ask_json(tmp_path, "slowest")}


def test_stretches_in_a_run_with_a_pause_and_in_its_phase(tmp_path):
    with stepping(tmp_path, "--sample") as steps:
        steps.do("nap", 150)
        steps.order("pause")
        steps.do("nap", 150)
        steps.order("resume")
        steps.order("mark", "click")
        steps.do("nap", 80)
    assert "main" not in {row["function"] for row in ask_json(tmp_path, "slowest")}
    assert "from main\n" in ask(tmp_path, "slowest", "nap")
    assert "only for the whole run" in ask(tmp_path, "slowest", "nap", "--explain", "--phase", "click")


@pytest.mark.timed
def test_time_in_an_unselected_callee_is_not_said_to_be_the_function_s_own(tmp_path):
    run(tmp_path, "requests", "mixed", options=("--function", "mixed"))
    assert "in mixed and the unmeasured code" in " ".join(
        ask(tmp_path, "slowest", "mixed", "--explain").split()
    )
