"""Inlined functions are functions, wherever the compiler put them."""

import pytest

from tests.optimised.paths import assert_tree_agrees
from tests.optimised.subjects import BUILDS, PROGRAMS, line, run, runs
from tests.profiling import record
from tests.reports.asking import ask, ask_json
from tests.toolchain import compile_program

COUNTED = ("mixed", "before", "note", "fill")
HOT_LINE = "mixing.h", line("mixing.h", "the hot line")


def at(marker):
    return line("sorting.cpp", marker)


def hottest_line(profile):
    return tuple(profile.row("SELECT filename, line FROM lines ORDER BY self_ns - wait_ns DESC LIMIT 1"))


def assert_mixed_is_hottest(profile):
    assert profile.value("SELECT name FROM functions ORDER BY self_ns - wait_ns DESC LIMIT 1") == "mixed"
    assert hottest_line(profile) == HOT_LINE
    assert profile.parents("mixed") == {"before"}
    assert profile.value("SELECT min(inlined) FROM call_tree WHERE function = 'before'") == 1
    calling = profile.value(
        "SELECT total_ns FROM lines WHERE line = ? AND function = 'before'", at("calls mixed")
    )
    assert calling >= 0.95 * profile.function("mixed").total_ns


@BUILDS
def test_code_inlined_into_a_library_template_is_counted_and_timed(tmp_path, build):
    profile, own = run(tmp_path, "sorting.cpp", "--lines", build=build)
    for name, row in ((name, profile.function(name)) for name in COUNTED):
        assert runs(profile)[name] == pytest.approx(own[name], rel=0.2 * row.inlined_calls_in_doubt), name
    assert_mixed_is_hottest(profile)
    assert profile.parents("note") == {"main", "fill"}
    site = profile.row("SELECT * FROM callers WHERE caller = 'fill' AND callee = 'note'")
    assert (site.line, site.calls) == (at("calls note"), own["note"] - 1)
    assert profile.value("SELECT line FROM callers WHERE callee = 'fill'") == at("calls fill")
    assert not profile.rows("SELECT name FROM functions WHERE name LIKE 'std::%'")
    assert profile.hits("sorting.cpp")[at("uses the STL")] >= own["note"] - 1
    assert_tree_agrees(profile)


@pytest.mark.parametrize("options", ["--sample", "--sample --only sorting.cpp,mixing.h", "--clock sampled"])
def test_samples_show_inlined_functions(tmp_path, options):
    profile, own = run(tmp_path, "sorting.cpp", *options.split())
    assert_mixed_is_hottest(profile)
    assert profile.function("before").inlined_calls == (own["before"] if "--clock" in options else None)


@pytest.mark.parametrize("options", ["--function mixed", "--only mixing.h", "--function mixed --clock none"])
def test_an_inlined_function_can_be_selected_alone(tmp_path, options):
    profile, own = run(tmp_path, "sorting.cpp", *options.split())
    assert runs(profile) == {"mixed": own["mixed"]}
    assert "none" in options or profile.function("mixed").self_ns > 0.3 * profile.value(
        "SELECT cpu_ns FROM threads"
    )


@pytest.mark.parametrize("clock", ["auto", "none"])
def test_inside_an_inlined_function(tmp_path, clock):
    profile, own = run(tmp_path, "sorting.cpp", "--inside", "fill", "--clock", clock)
    assert {name: count for name, count in runs(profile).items() if count} == {
        "fill": 1,
        "note": own["note"] - 1,
    }
    assert profile.value("SELECT calls FROM library_calls WHERE callee = 'puts'") == 1
    if clock == "auto":
        assert (profile.parents("fill"), profile.parents("note")) == ({None}, {"fill"})


@pytest.mark.parametrize("clock", ["auto", "none"])
@pytest.mark.parametrize("others", [(), ("--inside", "host")], ids=" ".join)
def test_inside_a_copy_that_runs_once_in_each_call_of_its_host(tmp_path, clock, others):
    program = compile_program("gcc", "-O2", "-g", PROGRAMS / "opening.c")
    profile = record(tmp_path, "--inside", "opening", *others, "--clock", clock, program).profile
    assert profile.function("opening").inlined_calls == 1010


def test_timers_alone_say_that_they_cannot_follow_inlined_code(tmp_path):
    profile, _ = run(tmp_path, "sorting.cpp", "--clock", "tsc")
    assert "inlined everywhere" in profile.skipped()["fill"]
    assert profile.rows("SELECT * FROM functions WHERE inlined_calls NOT NULL OR library_ns NOT NULL") == []


def test_the_plan_lists_inlined_functions(tmp_path):
    program = compile_program("g++", "-O2", "-g", PROGRAMS / "sorting.cpp")
    (row,) = (each for each in record(tmp_path, "plan", program).stdout.splitlines() if " fill" in f" {each}")
    assert "inlined" in row


def test_a_rust_test_and_its_closure(tmp_path):
    profile = record(
        tmp_path, "--lines", compile_program("rustc", "-O", "-g", "--test", PROGRAMS / "closures.rs")
    ).profile
    assert hottest_line(profile) == ("closures.rs", line("closures.rs", "the hot line"))
    test = profile.function("closures::digests")
    assert test.calls + test.inlined_calls == 1
    assert test.total_ns > 0.8 * profile.value("SELECT max(cpu_ns) FROM threads")


def test_a_recursion_that_was_inlined_into_itself_is_in_doubt(tmp_path):
    (source := tmp_path / "steps.c").write_text(
        "static int steps(int n) { return n < 2 ? 1 : steps(n - 1) + steps(n - 2); }\n"
        "int main(int count, char **arguments) { return !steps(20 + count); }\n"
    )
    steps = record(tmp_path, compile_program("gcc", "-O2", "-g", source)).profile.function("steps")
    assert steps.inlined_calls > 0 and steps.inlined_calls_in_doubt


def test_a_recursive_function_heads_the_bottom_up_tree_with_all_its_calls(tmp_path):
    (source := tmp_path / "steps.c").write_text(
        "int steps(int n) { return n < 2 ? 1 : steps(n - 1) + steps(n - 2); }\n"
        "int main(int count, char **arguments) { return !steps(35 + count); }\n"
    )
    profile = record(tmp_path, compile_program("gcc", "-O1", "-g", source)).profile
    assert None in [row.calls for row in profile.rows("SELECT calls FROM tree_node")]
    assert ask_json(tmp_path, "tree", "steps", "--bottom-up")[0]["calls"] == profile.function("steps").calls


def test_a_slow_call_s_stack_numbers_its_closure(tmp_path):
    (source := tmp_path / "nap.rs").write_text(
        "#[inline(never)] fn nap() { std::thread::sleep(std::time::Duration::from_millis(9)) }\n"
        "fn main() { (0..2).for_each(|_| nap()); }\n"
    )
    record(tmp_path, compile_program("rustc", "-g", source))
    assert "from nap::main::{closure#0}" in ask(tmp_path, "slowest", "nap::nap")


def test_each_turn_of_an_unrolled_loop_runs_its_closure(tmp_path):
    (source := tmp_path / "waves.rs").write_text(
        "#[inline(never)] fn score(v: &[f64]) -> f64 {\n"
        "    v.iter()\n    .map(|x| x.sqrt().sin())\n    .sum() }\n"
        'fn main() { println!("{}", score(std::hint::black_box(&vec![2.0; 1003]))); }\n'
    )
    profile = record(tmp_path, "--clock", "none", compile_program("rustc", "-O", "-g", source)).profile
    assert profile.value("SELECT inlined_calls FROM functions WHERE name LIKE 'waves::score::%'") == 1003


def test_a_line_that_holds_a_closure_has_its_time_once(tmp_path):
    (source := tmp_path / "short.rs").write_text(
        "fn mix(n: u64) -> u64 { (0..n).fold(1, |x, k| x.wrapping_mul(0x9e37_79b9) ^ (x >> 29) ^ k) }\n"
        'fn main() {\n    println!("{}", mix(std::env::args().count() as u64 * 100_000_000));\n}\n'
    )
    profile = record(tmp_path, "--lines", compile_program("rustc", "-O", "-g", source)).profile
    assert profile.value("SELECT count(*) FROM lines WHERE line = 1 AND total_ns > 1e7") == 2
    listing = record(tmp_path, "lines", "short.rs").stdout.splitlines()
    column = listing[1].index("Total") + len("Total")
    inner, outer = (float(row[:column].split()[-2]) for row in listing if "mix(" in row)
    assert inner == pytest.approx(outer, rel=0.2)


def test_a_lambda_takes_no_hits_from_the_statement_on_its_line(tmp_path):
    profile, own = run(tmp_path, "passing.cpp", "--clock", "none", "--lines")
    hits = "SELECT hits FROM lines WHERE line = ? AND function = 'main'"
    assert profile.value(hits, line("passing.cpp", "passes it on")) == own["turns"]


@BUILDS
def test_an_inlined_function_s_loop_does_not_turn_the_line_that_calls_it(tmp_path, build):
    profile, _ = run(tmp_path, "looping.c", "--lines", build=build)
    assert profile.value("SELECT hits FROM lines WHERE line = ?", line("looping.c", "calls scan")) == 1


def test_a_loop_on_one_line_turns_once_for_each_run_of_its_inlined_body(tmp_path):
    profile, own = run(tmp_path, "ledger.cpp", "--clock", "none", "--lines")
    hits = profile.value("SELECT hits FROM lines WHERE line = ?", line("ledger.cpp", "adds each"))
    assert hits == own["turns"] + 1  # as gcov has it


def test_a_path_does_not_get_the_runs_of_one_that_no_sample_saw(tmp_path):
    profile, own = run(tmp_path, "two_sorts.cpp")
    assert profile.function("Before::operator()").inlined_calls > own["many"]
    counts = {
        row.calls for row in profile.rows("SELECT calls FROM call_tree WHERE function LIKE 'Before::%'")
    }
    assert counts <= {None, own["many"]} and counts
    assert "includes your functions that ran within it" in ask(tmp_path, "callers", "sort_many")


def test_a_closure_in_an_unrolled_loop_counts_every_turn(tmp_path):
    (source := tmp_path / "harmonic.rs").write_text(
        "#[inline(never)] fn harmonic(n: u64) -> f64 {\n(1..n).map(|i| 1.0 / i as f64).sum()\n}\n"
        'fn main() { println!("{}", harmonic(1001 + std::env::args().count() as u64)); }\n'
    )
    program = compile_program("rustc", "-Copt-level=3", "-g", source)
    profile = record(tmp_path, "--clock", "none", program).profile
    assert profile.value("SELECT inlined_calls FROM functions WHERE name LIKE '%harmonic::{%'") == 1001


@pytest.mark.parametrize("compiler, body", [("g++", "count.actor"), ("clang++", "count.resume")])
def test_a_coroutine_s_name_stands_for_its_body_too(tmp_path, compiler, body):
    program = compile_program(compiler, "-std=c++20", "-O2", "-g", PROGRAMS / "coroutine.cpp")
    profile = record(tmp_path, "--lines", "--function", "count", program).profile
    assert profile.calls()[body] >= 500
    hits = {row["line"]: row["hits"] for row in ask_json(tmp_path, "lines", "count")}
    assert hits[line("coroutine.cpp", "each turn")] == 500


def test_a_closure_in_a_loop_that_is_wholly_unrolled_is_right_or_in_doubt(tmp_path):
    (source := tmp_path / "mix.rs").write_text(
        "#[inline(never)] fn mix(x: u64) -> u64 {\n"
        "(0..12u64).map(|i| x.rotate_left(i as u32) % (i + x % 7 + 3)).sum()\n}\n"
        'fn main() { println!("{}", mix(std::env::args().count() as u64)); }\n'
    )
    profile = record(tmp_path, "--clock", "none", compile_program("rustc", "-O", "-g", source)).profile
    closure = profile.row("SELECT * FROM functions WHERE name LIKE '%mix::{%'")
    assert closure.inlined_calls == 12 or closure.inlined_calls_in_doubt
