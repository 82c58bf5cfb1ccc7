"""Each call from selected code to other code has its count and its time, by line and by its name in the
source."""

import pytest

from tests.optimised.subjects import BUILDS, line, run
from tests.profiling import record
from tests.toolchain import compile_program

EXPECTED = {
    ("main", "allocates", "malloc"): 100_000,
    ("main", "frees", "free"): 100_000,
    ("main", "through pointers", "toupper"): 30_000,
    ("main", "through pointers", "tolower"): 20_000,
    ("copy", "jumps", "memcpy"): 4000,
    ("main", "calls back", "qsort"): 1,
}


def assert_exact_counts(profile):
    rows = profile.rows("SELECT * FROM library_calls WHERE calls AND filename = 'libraries.c'")
    expected = {(caller, line("libraries.c", at), callee): n for (caller, at, callee), n in EXPECTED.items()}
    lines = {number for _, number, _ in expected}
    assert {(row.caller, row.line, row.callee): row.calls for row in rows if row.line in lines} == expected
    assert profile.calls()["own"] == 10_000


def call_of(profile, callee):
    return profile.row("SELECT * FROM library_calls WHERE callee = ? AND total_ns", callee)


@BUILDS
def test_counts_and_times(tmp_path, build):
    profile, own = run(tmp_path, "libraries.c", "--lines", build=build)
    assert_exact_counts(profile)
    assert profile.calls()["compare"] == own["compared"]
    copy, memcpy = profile.function("copy"), call_of(profile, "memcpy")
    assert memcpy.module.startswith("msvcrt" if build == "pdb" else "libc.so")
    assert memcpy.total_ns == pytest.approx(copy.library_ns, abs=1)
    assert 0.9 * copy.self_ns < copy.library_ns <= copy.self_ns
    assert profile.value("SELECT sum(library_ns) FROM lines WHERE function = 'copy'") == copy.library_ns


@pytest.mark.parametrize("clock", ["none", "sampled"])
def test_clocks_without_timers_count_them_too(tmp_path, clock):
    profile, _ = run(tmp_path, "libraries.c", "--clock", clock)
    assert_exact_counts(profile)
    assert (profile.value("SELECT sum(total_ns) FROM library_calls") is None) == (clock == "none")


def test_an_unselected_function_of_the_program_is_a_library_call(tmp_path):
    profile, _ = run(tmp_path, "libraries.c", "--function", "main")
    calls = dict(profile.rows("SELECT callee, calls FROM library_calls"))
    assert (calls["own"], calls["copy"]) == (10_000, 4000)
    assert call_of(profile, "copy").total_ns > 0.5 * profile.function("main").self_ns


def test_samples_alone_give_their_times(tmp_path):
    profile, _ = run(
        tmp_path, "libraries.c", "--sample", "--only", "libraries.c", build="gcc -fno-optimize-sibling-calls"
    )
    memcpy = call_of(profile, "memcpy")
    assert (memcpy.caller, memcpy.line, memcpy.calls) == ("copy", line("libraries.c", "jumps"), None)
    assert memcpy.total_ns == profile.function("copy").library_ns


def test_a_jump_within_a_function_is_no_library_call(tmp_path):
    """Without timers only the first bytes of such a function are cloned, and its loop begins with a jump."""
    (source := tmp_path / "loop.c").write_text(
        "int sum(int *items, int n) { int s = 0; for (int k = 0; k < n; k++) s += items[k]; return s; }\n"
        "int main(void) { int items[] = {1, -1}; return sum(items, 2); }\n"
    )
    profile = record(tmp_path, "--clock", "none", compile_program("gcc", "-g", source)).profile
    assert profile.calls()["sum"] == 1
    assert profile.rows("SELECT * FROM library_calls") == []
