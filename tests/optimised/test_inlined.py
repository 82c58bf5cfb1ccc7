"""Inlined functions are functions, wherever the compiler put them."""

import pytest

from tests.optimised.paths import assert_tree_agrees
from tests.optimised.subjects import BUILDS, PROGRAMS, line, run, runs
from tests.profiling import record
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
