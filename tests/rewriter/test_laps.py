"""Counts in the loops that are written several times over."""

from pathlib import Path

import pytest

from instrumenter.rewriter.analysis.flow import Block, FlowGraph
from instrumenter.rewriter.analysis.instructions import Instruction
from instrumenter.rewriter.analysis.loops import short_loops
from tests.profiling import line_of, record
from tests.toolchain import compile_program

SOURCE = Path(__file__).resolve().with_name("laps.c")


@pytest.mark.parametrize(
    ("build", "options"),
    [
        ("gcc -O2", "--lines"),
        ("gcc -O2", "--clock auto"),
        ("gcc -O0", "--clock none --lines"),
        ("gcc -O1 -m32", "--clock none --lines"),
        ("clang -O1", "--clock none --lines"),
    ],
)
def test_counts_are_the_program_s_own(tmp_path, build, options):
    outcome = record(tmp_path, *options.split(), compile_program(*build.split(), "-g", SOURCE))
    own = {name: int(count) for name, count in map(str.split, outcome.stdout.splitlines())}
    assert outcome.profile.function("note").inlined_calls == own.pop("note")
    hits = "SELECT sum(hits) FROM lines WHERE line = ?"
    for name, count in own.items() if "--lines" in options else ():
        assert outcome.profile.value(hits, line_of(SOURCE, f"/* {name} */")) == count > 0, name


def circuits(*ends):
    """Of blocks of one instruction, at 0, 1 and so on. Each is given as its mnemonic and its goal."""
    blocks = {}
    for start, (mnemonic, goal) in enumerate(ends):
        last = Instruction(start, b"\0", mnemonic, "" if goal is None else hex(goal))
        blocks[start] = Block([last], None if mnemonic in ("jmp", "ret") else start + 1, goal)
    return [*short_loops(FlowGraph(None, blocks, *[None] * 8))]


def test_each_way_round_a_loop_without_calls_is_found():
    plain, end = ("inc", None), ("ret", None)
    assert circuits(("je", 2), plain, ("jne", 0), end) == [[(0, 1, 2, 0), (0, 2, 0)]]
    assert circuits(("je", 0), ("jne", 0), end) == [[(0, 0), (0, 1, 0)]]
    assert circuits(plain, ("je", 1), ("jne", 0), end) == [[(1, 1)], [(0, 1, 2, 0)]]
    assert circuits(("je", 2), ("syscall", None), ("jne", 0), end) == [[(0, 2, 0)]]


@pytest.mark.parametrize("shift", [0, 13, 37, 59])
def test_a_copied_loop_keeps_its_place_in_its_cache_line(tmp_path, shift):
    program = compile_program("gcc", "-O2", "-g", f"-DSHIFT={shift}", SOURCE.with_name("loop_place.c"))
    assert record(tmp_path, program).stdout == f"{shift} in a copy\n"
