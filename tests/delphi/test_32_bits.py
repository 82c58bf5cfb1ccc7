"""The C++ sample as a 32-bit program, and Win32 programs from Windows Python. The hazards do the rest."""

from collections import Counter

import pytest

from tests import windows
from tests.acceptance import sample
from tests.hazards.catalogue import HAZARDS
from tests.hazards.output import parse_output
from tests.hazards.targets import PROGRAMS, TARGETS
from tests.hazards.test_matrix import assert_counts, assert_tree
from tests.profiling import line_of, record
from tests.toolchain import compile_program, run_tool
from tests.windows_hosts.hosts import LINUX, WINDOWS

OPTIONS = "--only", "MainFrm.cpp", "--lines"
ITEMS = 1000


def on_wine32():
    environment = windows.wine_environment(32)
    return {name: environment[name] for name in ("PATH", "WINEPREFIX")}


def assert_exact(outcome):
    assert set(outcome.profile.calls()) == sample.FUNCTIONS
    assert outcome.profile.function("CMainFrame::OnSort").calls == 5
    sample.assert_bubble_lines_are_exact(outcome)


def test_sample_as_elf(tmp_path):
    program = compile_program("g++", "-m32", "-O2", "-g", *sample.SOURCES, output="sorts")
    outcome = record(tmp_path, *OPTIONS, program, ITEMS)
    assert outcome.stdout == run_tool(program, ITEMS)
    assert_exact(outcome)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_cases_of_a_position_independent_switch(tmp_path, compiler):
    """Only the table tells that the case behind a fall-through is jumped to."""
    source = PROGRAMS / "switch_table.c"
    program = compile_program(compiler, "-m32", "-fPIE", "-pie", "-O0", "-g", source)
    hits = record(tmp_path, "--lines", "--clock", "none", program).profile.hits(source.name)
    turns = Counter(turn % 12 for turn in range(5000))
    expected = {"case 0:": turns[0], "case 1:": turns[1], "case 2:": turns[1] + turns[2], "case 9:": turns[9]}
    assert {text: hits[line_of(source, text)] for text in expected} == expected


@pytest.mark.parametrize(
    "builder, host", [(windows.build_mingw, LINUX), (windows.build_clang_pdb, WINDOWS)], ids=["dwarf", "pdb"]
)
def test_sample_as_pe(tmp_path, builder, host):
    program = builder("-std=c++17", "-O2", *sample.SOURCES, bits=32, output="sorts.exe")
    outcome = host.record(tmp_path, *OPTIONS, program, ITEMS, env=on_wine32())
    assert outcome.stdout == windows.run_wine(program, ITEMS, bits=32).stdout
    assert_exact(outcome)


@pytest.mark.parametrize("name", ["handler_chain", "reload_library-relocated"])
def test_faults_and_libraries_from_windows_python(tmp_path, name):
    (hazard,) = (each for each in HAZARDS if each.name == name)
    (target,) = (each for each in TARGETS if each.name == "mingw32")
    program = target.build(hazard, "2")
    outcome = WINDOWS.record(tmp_path, "--lines", program, env=on_wine32())
    assert outcome.stdout == windows.run_wine(program, bits=32).stdout
    assert_counts(outcome.profile, parse_output(outcome.stdout).calls, ())
    assert_tree(outcome.profile, hazard)
