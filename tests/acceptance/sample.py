"""The sorting sample, and what a true profile of it holds."""

import re

from tests.profiling import line_of
from tests.toolchain import ROOT, compile_program

MAIN_FRAME = ROOT / "samples/MainFrm.cpp"
SOURCES = sorted(MAIN_FRAME.parent.glob("*.cpp"))
SORTS = ["QuickSort", "Partition", "CombSort", "HeapSort", "SiftDown", "MergeSort", "Merge", "BubbleSort"]
FUNCTIONS = {f"CMainFrame::{name}" for name in ["OnSort", *SORTS]}
COMPARISON_LINE = line_of(MAIN_FRAME, "GREATER(items[i], items[i + 1])")
SWAP_LINE = line_of(MAIN_FRAME, "SWAP(items[i], items[i + 1])")
AS_WRITTEN = ("-fno-inline", "-fno-unroll-loops")  # every call is a real one, and every line has one copy


def build_sample(compiler="g++", level="2", flags=AS_WRITTEN):
    return compile_program(compiler, f"-O{level}", "-g", *flags, *SOURCES, output="sorts")


def assert_main_frame_alone(profile):
    rows = profile.rows("SELECT * FROM functions ORDER BY self_ns DESC")
    assert {row.name for row in rows} == FUNCTIONS
    assert {row.filename for row in rows} == {"MainFrm.cpp"}
    assert (rows[0].name, rows[0].calls + rows[0].inlined_calls) == ("CMainFrame::BubbleSort", 1)
    assert profile.function("CMainFrame::OnSort").calls == 5


def assert_bubble_lines_are_exact(outcome):
    comparisons, swaps = re.search(r"bubble sort: (\d+) comparisons, (\d+) swaps", outcome.stdout).groups()
    hits = outcome.profile.hits("MainFrm.cpp")
    assert (hits[COMPARISON_LINE], hits[SWAP_LINE]) == (int(comparisons), int(swaps))
