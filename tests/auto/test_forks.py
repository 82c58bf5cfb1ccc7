"""Calls through a pointer whose targets all jump on to one function."""

import pytest
from pytest import approx

from tests.profiling import record
from tests.toolchain import compile_program

SOURCE = """
#define APART __attribute__((noipa))
volatile unsigned sink;
APART unsigned hash(unsigned x, int steps) { while (steps--) x = x * 31 + (x >> 7) + steps; return x; }
APART unsigned lookup(unsigned x, int steps) { return hash(x ^ 5, steps); }
APART unsigned get(unsigned x) { return GOAL(x, 500); }
APART unsigned put(unsigned x) { return GOAL(x + 1, 4000); }
unsigned (*operations[])(unsigned) = {get, get, put};
int main(void) {
    for (unsigned turn = 0; turn < 300000; turn++) sink += operations[turn % 3](turn);
    return 0;
}
"""


@pytest.mark.timed
@pytest.mark.parametrize("goal", ["hash", "lookup"])
def test_each_target_has_its_share_of_the_function_that_they_jump_to(tmp_path, goal):
    (source := tmp_path / "operations.c").write_text(SOURCE)
    profile = record(tmp_path, compile_program("gcc", "-O2", "-g", f"-DGOAL={goal}", source)).profile
    get, put, whole = (profile.function(name) for name in ("get", "put", "hash"))
    assert (get.calls, put.calls) == (200_000, 100_000) and whole.timed_calls < whole.calls
    # By their steps, 1,000 in every 5,000 are get's.
    assert (get.total_ns / whole.total_ns, put.total_ns / whole.total_ns) == approx((0.2, 0.8), abs=0.08)
