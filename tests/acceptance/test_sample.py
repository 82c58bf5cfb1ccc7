"""The headline: `instrument --only MainFrm.cpp` on the sample."""

import json
import re

import pytest

from tests.acceptance import sample
from tests.gcov import gcov_hits
from tests.profiling import record
from tests.toolchain import run_tool

BUILDS = [("g++", "2"), ("g++", "0"), ("clang++", "2"), ("clang++", "0")]
FEW_ITEMS = 500


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_one_file_alone_with_bubble_sort_first(tmp_path, compiler, level):
    program = sample.build_sample(compiler, level, sample.SHIPPED)
    outcome = record(tmp_path, "--only", "MainFrm.cpp", program)
    assert outcome.stdout == run_tool(program)
    sample.assert_main_frame_alone(outcome.profile)
    assert "CMainFrame::BubbleSort" in outcome.stderr


def test_reports_lead_to_the_bubble_sort(tmp_path):
    record(tmp_path, "--only", "MainFrm.cpp", sample.build_sample())
    assert re.search(r"CMainFrame::\w+", record(tmp_path, "report").stdout)[0] == "CMainFrame::BubbleSort"
    rows = json.loads(record(tmp_path, "report", "--format", "json").stdout)
    assert {row["name"] for row in rows} == sample.FUNCTIONS

    outcome = record(tmp_path, "rerun", "--lines")
    sample.assert_bubble_lines_are_exact(outcome)
    assert "SWAP(item[0], item[1])" in record(tmp_path, "lines", "CMainFrame::BubbleSort").stdout


@pytest.mark.parametrize("clock", ["tsc", "none"])
@pytest.mark.parametrize("compiler, level", BUILDS)
def test_bubble_lines_equal_the_programs_counts(tmp_path, compiler, level, clock):
    program = sample.build_sample(compiler, level)
    outcome = record(tmp_path, "--only", "MainFrm.cpp", "--lines", "--clock", clock, program, FEW_ITEMS)
    assert outcome.stdout == run_tool(program, FEW_ITEMS)
    sample.assert_bubble_lines_are_exact(outcome)


def test_hits_equal_gcovs(tmp_path):
    others = [source for source in sample.SOURCES if source != sample.MAIN_FRAME]
    truth = gcov_hits(tmp_path, "g++", sample.MAIN_FRAME, *others, program_arguments=[FEW_ITEMS])
    outcome = record(tmp_path, "--only", "MainFrm.cpp", "--lines", sample.build_sample(level="0"), FEW_ITEMS)
    hits = outcome.profile.hits("MainFrm.cpp")
    both = hits.keys() & truth.keys()
    assert len(both) > 0.8 * len(truth)  # gcov also reports headings and labels, which have no code
    assert {line: hits[line] for line in both} == {line: truth[line] for line in both}


def test_default_selection_leaves_out_the_stl(tmp_path):
    program, folder = sample.build_sample(level="0", sources=sample.SHIPPED), sample.SHIPPED[0].parent
    files = "SELECT DISTINCT file FROM functions"
    own = {row.file for row in record(tmp_path, program, FEW_ITEMS).profile.rows(files)}
    assert {str(folder / "MainFrm.cpp"), str(folder / "Dataset.cpp")} <= own
    assert all(file.startswith(str(folder)) for file in own), own
    everything = record(tmp_path, "--third-party", program, FEW_ITEMS).profile.calls()
    assert any(name.startswith("std::") and calls for name, calls in everything.items())


def test_every_event_is_stored_on_request(tmp_path):
    profile = record(tmp_path, "--events", "all", sample.build_sample(level="0"), 8000).profile
    called = {name: calls for name, calls in profile.calls().items() if calls}
    assert sum(called.values()) > 100_000  # more than are stored by default
    for kind in ("enter", "exit"):
        assert (
            dict(profile.rows("SELECT function, count(*) FROM events WHERE kind = ? GROUP BY 1", kind))
            == called
        )
    assert profile.run.events_dropped == 0
