"""The commands, the Python API and their documentation, on recordings."""

import re
import shutil
import sys
from datetime import datetime
from pathlib import Path

import pytest

import instrumenter
from instrumenter.cli.main import COMMANDS
from tests.profiling import Profile, execute, instrument, record
from tests.reports.asking import ask, ask_json, row_of
from tests.toolchain import ROOT, build_once, compile_program

BUBBLE = "CMainFrame::BubbleSort"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def sorts():
    return compile_program("g++", "-O0", "-g", *sorted((ROOT / "samples").glob("*.cpp")), output="sorts")


@pytest.fixture
def recorded(sorts):
    def make(folder):
        outcome = record(folder, "--only", "MainFrm.cpp", "--lines", sorts, 2000)
        (folder / "summary").write_text(outcome.stderr)

    return build_once("the sample, for reports", make)


def test_the_summary_leads_to_the_next_command(recorded):
    summary = (recorded / "summary").read_text()
    assert f"Hooked {len(Profile(recorded / 'profile.db').calls())} functions" in summary
    assert "Probe cost, taken off" in summary
    assert re.search(r"\nNext: instrument lines CMainFrame::\w+\n$", summary)
    assert "> " in ask(recorded, *summary.split()[-2:])


@pytest.mark.parametrize(
    ("command", "view"),
    [("report", "functions"), ("lines", "lines"), ("tree", "call_tree"), ("threads", "threads")],
)
def test_json_holds_the_rows_of_the_view(recorded, command, view):
    stored = [row._asdict() for row in Profile(recorded / "profile.db").rows(f"SELECT * FROM {view}")]
    assert stored
    assert sorted(ask_json(recorded, command), key=str) == sorted(stored, key=str)


def test_typed_rows_equal_the_views(recorded):
    stored = Profile(recorded / "profile.db")
    with instrumenter.open_profile(stored.path) as profile:
        assert isinstance(profile, instrumenter.Profile)
        assert set(profile.callers()) == set(profile.callers(1)) == set(stored.rows("SELECT * FROM callers"))
        assert profile.functions(1) == profile.functions()
        assert next(profile.events()).function == next(profile.calls()).function


def test_reports_show_the_program_s_own_structure(recorded):
    assert " 1 CMainFrame::OnSort MainFrm.cpp:" in row_of(ask(recorded, "callers", "BubbleSort"), "OnSort")
    assert ask(recorded, "tree", "HeapSort").splitlines()[2].endswith("    CMainFrame::SiftDown")
    assert f"void {BUBBLE}(int* items, int count)" in ask(recorded, "lines", "BubbleSort")


def test_rerun_repeats_the_command_in_its_folder(tmp_path, sorts):
    shutil.copy2(sorts, tmp_path)
    first = record(tmp_path, "--only", "MainFrm.cpp", "--label", "one", "./sorts", 300)
    assert first.stderr.endswith("Next: instrument rerun --lines\n")
    (tmp_path / "elsewhere").mkdir()
    second = record(tmp_path / "elsewhere", "rerun", "--db", "../profile.db", "--lines", "-q")
    old, new = Profile(tmp_path / "profile.old.db"), first.profile
    assert (second.stderr, new.run.label, new.calls()) == ("", "one", old.calls())
    assert new.hits("MainFrm.cpp") and not old.hits("MainFrm.cpp")


def test_failures_to_start_have_their_own_statuses(tmp_path):
    outcome = instrument(tmp_path, "reprot")
    assert outcome.status == 127 and "Did you mean `instrument report`?" in outcome.stderr
    assert instrument(tmp_path, "rerun").status == 125


@pytest.mark.timed
def test_a_late_stall_heads_the_slowest_calls(tmp_path):
    program = compile_program("gcc", "-g", Path(__file__).with_name("late_stall.c"))
    began = float(record(tmp_path, "--clock", "tsc", "--events", "none", program).stdout)
    calls = ask_json(tmp_path, "slowest", "--limit", 2)
    assert [call["stack"] for call in calls] in (
        [["main", "serve"], ["main", "serve", "handle"]],
        [["main", "serve", "handle"], ["main", "serve"]],
    )
    assert calls[0]["duration_ns"] >= 149_000_000
    assert datetime.fromisoformat(calls[0]["started_at"]).timestamp() == pytest.approx(began, abs=0.02)


@pytest.mark.parametrize("sql", examples("database.md", "sql"), ids=lambda sql: sql[:40])
def test_each_recipe_finds_something(recorded, sql):
    assert ask_json(recorded, "sql", sql)


def test_the_python_example_runs(tmp_path, sorts):
    shutil.copy2(sorts, tmp_path)
    (example,) = examples("python-api.md", "python")
    outcome = execute(tmp_path, sys.executable, "-c", example)
    assert outcome.status == 0, outcome.stderr
    assert "\nMainFrm.cpp " in outcome.stdout


def test_every_command_and_view_is_documented(recorded):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in COMMANDS if name != "run" and f"instrument {name}" not in manual] == []
    profile = Profile(recorded / "profile.db")
    for (view,) in profile.rows("SELECT name FROM sqlite_master WHERE type = 'view'"):
        columns = ", ".join(name for (name,) in profile.rows("SELECT name FROM pragma_table_info(?)", view))
        assert re.search(rf"\| `{view}` \|.*\| {columns} \|", manual), view
