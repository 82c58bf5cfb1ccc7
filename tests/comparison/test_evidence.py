"""What `diff` makes of a busy machine, of counts and of code, on profiles whose figures are chosen."""

import sqlite3
from contextlib import closing

import pytest

import instrumenter
from tests.reports.asking import ask, attempt, row_of
from tests.store.profiles import MS, LibraryCall, Node, write

OTHERS = {"b": 200, "c": 150, "d": 100}


def node(name, cpu_ms, ready_ms=0, asleep_ms=0, instructions=None, code=1, children=(), **more):
    ns, wait_ns = (cpu_ms + ready_ms + asleep_ms) * MS, (ready_ms + asleep_ms) * MS
    if instructions:
        more |= {"lines": {1: (1, ns)}, "instructions": {1: instructions}}
    return Node(name, ns, [*children], wait_ns=wait_ns, ready_ns=ready_ms * MS, fingerprint=code, **more)


def verdicts(folder, before, after, ready_ms=0, arguments=(), **how):
    """With three other functions that stay as they are."""
    for changed, argv in ((before, ()), (after, arguments)):
        others = [
            node(name, ms, ready_ms, instructions=ms * 1000 * bool(changed.lines))
            for name, ms in OTHERS.items()
        ]
        how = {"clock": "auto", "lines": bool(changed.lines), **how, "argv": ("app", *argv)}
        write(folder / "profile.db", [changed, *others], **how)
    comparison = instrumenter.compare(folder / "profile.old.db", folder / "profile.db")
    return {row.name: row.verdict for row in comparison.functions if row.verdict != "same"}


def test_a_fix_is_faster_however_long_the_runs_waited_for_a_processor(tmp_path):
    assert verdicts(tmp_path, node("a", 264, 900), node("a", 40, 1500, code=2), 400) == {"a": "faster"}
    assert row_of(ask(tmp_path, "diff"), "edited").startswith("faster 6.6x less 264 ms 40.0 ms")


def test_unchanged_code_on_a_busy_machine_is_within_the_noise(tmp_path):
    assert verdicts(tmp_path, node("a", 100), node("a", 193, 700), 400) == {}
    output = ask(tmp_path, "diff", "--fail-if-slower", 5)
    assert row_of(output, "+93.0%").startswith("within noise +93.0% 100 ms 193 ms 150 ms same")
    assert verdicts(tmp_path, node("a", 100), node("a", 400), 400) == {"a": "unclear"}
    assert verdicts(tmp_path, node("a", 100), node("a", 900), 400) == {"a": "slower"}
    assert verdicts(tmp_path, node("a", 100), node("a", 193)) == {"a": "unclear"}


def test_a_change_of_code_counts_or_arguments_is_evidence(tmp_path):
    before = node("a", 100, calls=100)
    assert verdicts(tmp_path, before, node("a", 130, calls=100), 400) == {}
    assert verdicts(tmp_path, before, node("a", 130, calls=100, code=2), 400) == {"a": "slower"}
    assert verdicts(tmp_path, before, node("a", 112, calls=130), 400) == {"a": "slower"}
    assert verdicts(tmp_path, before, node("a", 130, calls=100), 400, arguments=["more"]) == {"a": "slower"}
    callers = [node("a", 1, code=code, children=[node("loop", ms)]) for code, ms in ((1, 100), (2, 130))]
    assert verdicts(tmp_path, *callers, 400) == {"loop": "slower"}


def test_instructions_outweigh_the_code_around(tmp_path):
    before = node("a", 100, instructions=100_000)
    assert verdicts(tmp_path, before, node("a", 160, instructions=100_000), 400, arguments=["more"]) == {}
    assert verdicts(tmp_path, before, node("a", 110, instructions=130_000), 400) == {"a": "slower"}
    assert row_of(ask(tmp_path, "diff"), "slower ").split()[-3:] == ["+30.0%", "1", "a"]


def test_one_run_does_not_overrule_the_instructions(tmp_path):
    before = node("a", 200, instructions=100_000)
    assert verdicts(tmp_path, before, node("a", 110, instructions=130_000)) == {"a": "unclear"}
    assert verdicts(tmp_path, before, node("a", 80, instructions=100_000)) == {"a": "unclear"}
    assert verdicts(tmp_path, before, node("a", 50, instructions=130_000, code=2)) == {"a": "faster"}


def compare_builds(folder, *build_ids):
    paths = folder / "profile.old.db", folder / "profile.db"
    for path, build_id in zip(paths, build_ids, strict=True):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("INSERT INTO module VALUES (99, 'app', 'app', ?)", [build_id])
            database.execute("UPDATE function SET module_id = 99")
    return instrumenter.compare(*paths)


def test_a_rebuild_with_the_same_code_is_never_slower_by_one_run(tmp_path):
    verdicts(tmp_path, node("a", 100), node("a", 150), 400)
    first = compare_builds(tmp_path, "one", "other").functions[0]
    assert (first.name, first.verdict, first.work) == ("a", "unclear", None)


@pytest.mark.parametrize(
    ("cpu_ms", "callee_calls", "ready_ms", "verdict", "is_told"),
    [
        (400, 10, 400, "same", True),
        (900, 10, 400, "slower", True),
        (400, 20, 400, "unclear", False),
        (400, 10, 0, "unclear", False),
    ],
)
def test_a_rerun_on_a_busy_machine_differs_by_noise(
    tmp_path, cpu_ms, callee_calls, ready_ms, verdict, is_told
):
    before = node("a", 100, children=[node("callee", 1, calls=10)])
    verdicts(tmp_path, before, node("a", cpu_ms, children=[node("callee", 1, calls=callee_calls)]), ready_ms)
    comparison = compare_builds(tmp_path, "one", "one")
    assert next(row.verdict for row in comparison.functions if row.name == "a") == verdict
    assert any("up to 7x is taken for noise" in text for text in comparison.warnings) == is_told


def test_calls_of_the_library_that_does_the_work_are_evidence(tmp_path):
    def sorter(sorts, ms):
        return node("a", ms, code=sorts, library_calls=[LibraryCall("sort", 1, sorts, (ms - 5) * MS)])

    assert verdicts(tmp_path, sorter(10, 100), sorter(13, 116)) == {"a": "slower"}


def test_a_new_closure_leaves_the_later_ones_paired(tmp_path):
    def record(*texts):
        (tmp_path / "main.c").write_text("\n".join(texts) + "\n")
        closures = [
            node(f"main::{{closure#{number}}}", 1, instructions=1000 * len(text), line=number + 1)
            for number, text in enumerate(texts)
        ]
        write(tmp_path / "profile.db", closures, clock="none", lines=True)

    record("|x| x + 1", "|x| something_long(x)")
    record("|| 0", "|x| x + 1", "|x| something_long(x)")
    changes = instrumenter.compare(tmp_path / "profile.old.db", tmp_path / "profile.db").functions
    assert [(row.name, row.verdict) for row in changes if row.verdict != "same"] == [
        ("main::{closure#0}", "added")
    ]


def test_waiting_is_judged_apart(tmp_path):
    assert verdicts(tmp_path, node("a", 100, asleep_ms=4), node("a", 100)) == {}
    assert verdicts(tmp_path, node("a", 100, asleep_ms=50), node("a", 100, asleep_ms=400)) == {"a": "slower"}
    assert row_of(ask(tmp_path, "diff"), "8.0x").startswith("slower (wait) 8.0x more 50.0 ms 400 ms")


def test_a_stall_of_the_machine_in_one_call_is_noise(tmp_path):
    def calls(total_ms, usual_us):
        return node(
            "a", total_ms, calls=30, code=None, shortest_ns=usual_us * 1000, median_ns=usual_us * 1000
        )

    assert verdicts(tmp_path, calls(12, 400), calls(20, 400), clock="cpu") == {}
    assert verdicts(tmp_path, calls(12, 400), calls(20, 660), clock="cpu") == {"a": "slower"}


def test_instructions_decide_where_the_calls_went_the_other_way(tmp_path):
    before, after = node("a", 1, calls=9, instructions=1000), node("a", 1, calls=3, instructions=1400)
    assert verdicts(tmp_path, before, after, clock="none") == {"a": "more work"}


def test_instructions_are_a_gate_without_a_clock(tmp_path):
    before, after = (node("a", 1, instructions=number) for number in (100_000, 103_000))
    assert verdicts(tmp_path, before, after, clock="none") == {"a": "more work"}
    failed = attempt(tmp_path, "diff", "--fail-if-slower", 2)
    assert (failed.status, failed.stderr) == (3, "instrument: more instructions, by more than 2%: a\n")
    assert "no library code, and no cache miss" in ask(tmp_path, "diff", "--fail-if-slower", 4)
    verdicts(tmp_path, node("a", 1, instructions=10), node("a", 1, instructions=20), clock="none")
    ask(tmp_path, "diff", "--fail-if-slower", 2)
