"""Each call from selected code to other code has its count and its time, by line and by its name in the
source."""

import pytest

from tests.optimised.subjects import BUILDS, PROGRAMS, line, run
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


def test_a_merged_call_without_a_line_goes_to_its_function_s_first(tmp_path):
    profile = record(
        tmp_path, "--lines", compile_program("clang", "-O2", "-g", PROGRAMS / "merged.c")
    ).profile
    lines = {row.line: row for row in profile.rows("SELECT * FROM lines WHERE function = 'work'")}
    first, light, never = (
        line("merged.c", each) for each in ("the first line", "the light call", "never run")
    )
    assert (lines[never].instructions, lines[never].total_ns) == (0, 0)
    assert lines[light].total_ns < lines[first].total_ns / 10
    call = profile.row("SELECT * FROM library_calls WHERE callee = 'memset'")
    assert (call.line, call.calls) == (first, 5000)
    assert call.total_ns > profile.function("work").total_ns / 2


@pytest.mark.parametrize("flags", [(), ("-DAPART", "-Wl,-z,now")], ids=["own export", "other library"])
def test_a_tail_call_through_a_stub_has_its_caller(tmp_path, flags):
    inner = "volatile long sink; void inner(long n) { while (n--) sink += n; }\n"
    sources = {
        "inner": inner,
        "outer": f"#ifndef APART\n{inner}#endif\nvoid inner(long); void outer(long n) {{ inner(n + 1); }}",
        "main": "void outer(long); int main(void) { for (int i = 0; i < 10; i++) outer(1000); }",
    }
    for name, text in sources.items():
        (tmp_path / f"{name}.c").write_text(text)
    libraries = [
        compile_program("gcc", "-O2", "-g", "-shared", "-fPIC", *flags, tmp_path / f"{name}.c")
        for name in ("outer", "inner")[: 1 + bool(flags)]
    ]
    program = compile_program("gcc", "-O2", "-g", tmp_path / "main.c", *libraries)
    rows = record(tmp_path, program).profile.rows("SELECT caller, calls FROM callers WHERE callee = 'inner'")
    assert rows == [("outer", 10)]


def test_a_tail_call_of_a_function_that_the_program_replaces_has_its_caller(tmp_path):
    inner = "volatile long sink; void inner(long n) { while (n--) sink += n; }\n"
    (tmp_path / "outer.c").write_text(inner + "void outer(long n) { inner(n + 1); }")
    (tmp_path / "main.c").write_text(inner + "void outer(long); int main() { outer(1); outer(2); }")
    library = compile_program("gcc", "-O2", "-g", "-shared", "-fPIC", "-Wl,-z,now", tmp_path / "outer.c")
    program = compile_program("gcc", "-O2", "-g", tmp_path / "main.c", library)
    rows = record(tmp_path, program).profile.rows("SELECT caller, calls FROM callers WHERE callee = 'inner'")
    assert rows == [("outer", 2)]
