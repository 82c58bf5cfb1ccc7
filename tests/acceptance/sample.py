"""The sorting sample, and what a true profile of it holds."""

import re

from tests.profiling import line_of
from tests.toolchain import ROOT, compile_program

SHIPPED = sorted((ROOT / "samples").glob("*.cpp"))
MAIN_FRAME = ROOT / "tests/acceptance/sorts/MainFrm.cpp"
SOURCES = [MAIN_FRAME if source.name == MAIN_FRAME.name else source for source in SHIPPED]
SORTS = ["QuickSort", "Partition", "CombSort", "HeapSort", "SiftDown", "MergeSort", "Merge", "BubbleSort"]
FUNCTIONS = {f"CMainFrame::{name}" for name in ["OnSort", *SORTS]}
COMPARISON_LINE = line_of(MAIN_FRAME, "GREATER(item[0], item[1])")
SWAP_LINE = line_of(MAIN_FRAME, "SWAP(item[0], item[1])")


def build_sample(compiler="g++", level="2", sources=SOURCES):
    return compile_program(compiler, f"-O{level}", "-g", *sources, output="sorts")


def assert_main_frame_alone(profile):
    """By CPU time, as reports rank. One wait for a processor can outlast the whole sort."""
    rows = profile.rows("SELECT * FROM functions ORDER BY self_ns - coalesce(wait_ns, 0) DESC")
    assert {row.name for row in rows} == FUNCTIONS
    assert {row.filename for row in rows} == {"MainFrm.cpp"}
    assert (rows[0].name, rows[0].calls + rows[0].inlined_calls) == ("CMainFrame::BubbleSort", 1)
    assert profile.function("CMainFrame::OnSort").calls == 5


def assert_bubble_lines_are_exact(outcome):
    comparisons, swaps = re.search(r"bubble sort: (\d+) comparisons, (\d+) swaps", outcome.stdout).groups()
    hits = outcome.profile.hits("MainFrm.cpp")
    assert (hits[COMPARISON_LINE], hits[SWAP_LINE]) == (int(comparisons), int(swaps))
