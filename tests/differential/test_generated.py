"""Generated programs give the same output rewritten as untouched, and their hits agree with other counts."""

from pathlib import Path

import pytest

from tests.differential.generator import generate
from tests.gcov import gcov_hits
from tests.hazards.output import parse_output
from tests.profiling import EAGER, INSTRUMENT, execute
from tests.toolchain import require, run_tool

INCLUDE = f"-I{Path(__file__).resolve().parent}"
BUILDS = ["gcc -O2", "clang -O2", "gcc -Os", "clang -O0", "gcc -O3 -no-pie -fno-pie", "clang -Os", "gcc -O1"]
# Under the default clock, these programs would end before a timer rests.
PROFILERS = [(*INSTRUMENT, "--clock", "tsc"), EAGER, (*INSTRUMENT, "--clock", "none")]


def seeds(quick, long):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(quick, long))]


def profile_generated(folder, program, build, seed):
    """Checks the output and the program's own counts, and returns the profile's line hits."""
    (folder / "generated.c").write_text(program.text)
    compiler, *flags = build.split()
    run_tool(require(compiler, compiler), *flags, "-g", INCLUDE, "generated.c", "-o", "generated", cwd=folder)
    untouched = run_tool(folder / "generated")

    outcome = execute(folder, *PROFILERS[seed % len(PROFILERS)], "--lines", "./generated")
    assert (outcome.status, outcome.stdout) == (0, untouched), outcome.stderr
    own = parse_output(untouched)
    calls, hits = outcome.profile.calls(), outcome.profile.hits("generated.c")
    assert {name: calls.get(name) for name in own.calls} == dict(own.calls), outcome.profile.skipped()
    marks = {line: own.measured.get(str(line), 0) for line in program.marked_lines}
    assert {line: hits.get(line, 0) for line in marks} == marks
    return hits


@pytest.mark.parametrize("seed", seeds(quick=21, long=420))
def test_against_own_counters(tmp_path, seed):
    profile_generated(tmp_path, generate(seed), BUILDS[seed % len(BUILDS)], seed)


@pytest.mark.parametrize("seed", seeds(quick=6, long=100))
def test_against_gcov(tmp_path, seed):
    # gcc merges a function's computed gotos into one jump, which the line table gives to an unrelated line.
    program = generate(seed, computed_gotos=False)
    hits = profile_generated(tmp_path, program, "gcc -O0", seed)
    truth = gcov_hits(tmp_path, "gcc", tmp_path / "generated.c", INCLUDE)
    # Labels, braces and bare jumps are left out: gcov counts them by blocks that have no code.
    lines = program.statement_lines & truth.keys()
    assert len(lines) > 100
    assert {line: hits.get(line, 0) for line in lines} == {line: truth[line] for line in lines}
