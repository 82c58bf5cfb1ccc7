"""Real runs that measure nothing, after one that did."""

import shutil
from pathlib import Path

import pytest

import instrumenter
from tests.profiling import INSTRUMENT, Profile, instrument, record, started, wait_until
from tests.reports.asking import ask, ask_json
from tests.toolchain import build_once, compile_program

OWN = ".profile.db.kept/empty.db"


@pytest.fixture
def program():
    return compile_program("gcc", "-g", Path(__file__).with_name("sometimes.c"))


@pytest.fixture
def good(tmp_path, program):
    words = ("-q", "--label", "good", program, "work")
    made = build_once(words, lambda folder: record(folder, *words))
    return Path(shutil.copy(made / "profile.db", tmp_path)).read_bytes()


def assert_kept(folder, good):
    assert (folder / "profile.db").read_bytes() == good
    assert ask_json(folder, "runs") == []


@pytest.mark.parametrize(
    ("options", "arguments", "status"),
    [
        ("--function work", [], 2),
        ("--inside work --lines", ["idle"], 0),
        ("--inside work --clock none", ["idle"], 0),
        ("--function work --repeat 2", ["idle"], 0),
        ("--sample --inside work", ["idle"], 0),
    ],
)
def test_it_says_so_even_when_quiet(tmp_path, program, good, options, arguments, status):
    outcome = instrument(tmp_path, "-q", *options.split(), program, *arguments)
    assert outcome.status == status
    assert outcome.stderr.count("measured nothing") == 1 and OWN in outcome.stderr
    assert_kept(tmp_path, good)
    assert Profile(tmp_path / OWN).run.exit_code == status


def test_the_summary_is_of_this_run(tmp_path, program, good):
    summary = record(tmp_path, "--function", "work", program, "idle").stderr
    assert f"of which 0 ran; skipped 0. Saved in {OWN}" in summary and "good" not in summary


def test_the_api_returns_this_run(tmp_path, program, good):
    with instrumenter.run([program, "idle"], function="work", output=tmp_path / "profile.db") as profile:
        assert [(row.name, row.calls) for row in profile.functions()] == [("work", 0)]
    assert_kept(tmp_path, good)


def test_an_attach_that_sees_no_call(tmp_path, program, good):
    with started(tmp_path, program, "wait") as process:
        assert process.stdout.readline() == "ready\n"
        outcome = record(tmp_path, "attach", "--function", "work", "--duration", "0.1", process.pid)
    assert "measured nothing" in outcome.stderr and "good" not in outcome.stderr
    assert_kept(tmp_path, good)


def test_a_killed_one_takes_no_place_in_the_history(tmp_path, program, good):
    with started(tmp_path, *INSTRUMENT, "--function", "work", program, "wait") as process:
        assert process.stdout.readline() == "ready\n"
        assert Profile(tmp_path / "profile.db").run.status == "running"
    wait_until(lambda: Profile(tmp_path / "profile.db").run.status == "interrupted")
    assert "`instrument runs` lists" in ask(tmp_path, "report")
    record(tmp_path, program, "work")
    assert [row["label"] for row in ask_json(tmp_path, "runs")] == ["good"]


def test_rerun_of_a_kept_profile_writes_to_the_output_path(tmp_path, program, good):
    record(tmp_path, "--label", "zero", "--function", "work", program, "idle")
    outcome = record(tmp_path, "rerun", "--db", OWN, "--function", "main")
    assert (outcome.profile.run.label, outcome.profile.calls()) == ("zero", {"main": 1})
