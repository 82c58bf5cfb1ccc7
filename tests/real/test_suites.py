"""Other projects' own tests give the same results with every function hooked: `pytest --long tests/real`."""

import json
from xml.etree import ElementTree

import pytest

from benchmarks import subjects
from tests.hazards.output import parse_output
from tests.hazards.targets import PROGRAMS
from tests.profiling import execute, instrument, record
from tests.toolchain import compile_program, require

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]
CPYTHON_TESTS = "list dict re json exceptions generators threading signal subprocess ctypes"


def assert_same_results(folder, options, command, read_results):
    """Runs the command untouched and profiled, and returns the profile."""
    outcomes = {}
    for name, run in (("untouched", execute), ("profiled", instrument)):
        (folder / name).mkdir()
        outcomes[name] = run(folder / name, *(options if run is instrument else ()), *command, timeout=1700)
    expected = read_results(folder / "untouched")
    assert len(expected) > 10
    assert read_results(folder / "profiled") == expected
    assert outcomes["profiled"].status == outcomes["untouched"].status
    return outcomes["profiled"].profile


def junit_results(folder):
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    verdicts = {"failure", "error", "skipped"}
    return sorted(
        (case.get("name", ""), [child.tag for child in case if child.tag in verdicts]) for case in cases
    )


def gtest_results(folder):
    suites = json.loads((folder / "results.json").read_text())["testsuites"]
    return {
        (suite["name"], case["name"]): (case["result"], "failures" in case)
        for suite in suites
        for case in suite["testsuite"]
    }


@pytest.mark.parametrize("name", CPYTHON_TESTS.split())
def test_cpython(tmp_path, name):
    require("/usr/lib/python3.11/test/test_list.py", "libpython3.11-testsuite")
    command = [subjects.PYTHON, "-I", "-m", "test", "--junit-xml", "results.xml", f"test_{name}"]
    profile = assert_same_results(tmp_path, ["--module", "python3.11"], command, junit_results)
    assert profile.value("SELECT count(*) FROM functions WHERE calls > 0") > 1000


@pytest.mark.parametrize("name", ["gtest_all_test", "googletest-death-test-test"])
def test_googletest(tmp_path, name):
    require(subjects.GOOGLETEST, "googletest")
    command = [subjects.googletest(name), "--gtest_output=json:results.json"]
    profile = assert_same_results(tmp_path, ["--third-party", "--lines"], command, gtest_results)
    assert profile.function("testing::TestInfo::Run").calls > 10


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust_with_its_standard_library(tmp_path, level):
    program = compile_program("rustc", f"-Copt-level={level}", "-g", PROGRAMS / "rust_panic.rs")
    outcome = record(tmp_path, "--third-party", "--lines", program, timeout=600)
    assert outcome.stdout == execute(tmp_path, program).stdout
    calls = outcome.profile.calls()
    assert parse_output(outcome.stdout).calls.items() <= calls.items()
    assert any(name.startswith("std::") and count for name, count in calls.items())
