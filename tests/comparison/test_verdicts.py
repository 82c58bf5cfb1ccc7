"""The rules of `diff`, on profiles whose figures are chosen."""

import pytest

import instrumenter
from tests.reports.asking import ask, ask_json, attempt, refusal, row_of
from tests.store.profiles import MS, US, Node, write

BASE = {"a": 100 * MS, "b": 50 * MS, "c": 30 * MS, "d": 20 * MS}


def flat(times, **more):
    return [Node(name, int(ns), **more) for name, ns in times.items()]


def findings(folder, before, after, first=None, second=None, **both):
    write(folder / "profile.db", before, **both, **(first or {}))
    write(folder / "profile.db", after, **both, **(second or {}))
    comparison = instrumenter.compare(folder / "profile.old.db", folder / "profile.db")
    return {row.name: row.verdict for row in comparison.functions if row.verdict != "same"}


def test_a_slowdown_is_flagged_in_words_and_fails_the_build(tmp_path):
    assert findings(tmp_path, flat(BASE), flat(BASE | {"b": 65 * MS, "a": 105 * MS})) == {"b": "slower"}
    assert row_of(ask(tmp_path, "diff"), "+30.0%").startswith("slower +30.0% 50.0 ms 65.0 ms")
    assert ask_json(tmp_path, "diff", "profile.db", "profile.old.db")[0]["verdict"] == "faster"
    failed = attempt(tmp_path, "diff", "--fail-if-slower", "20%")
    assert (failed.status, failed.stderr) == (3, "instrument: slower by more than 20%: b\n")
    ask(tmp_path, "diff", "--fail-if-slower", 35)


def test_tiny_rows_without_a_finding_need_a_limit(tmp_path):
    findings(tmp_path, flat(BASE | {"speck": 20 * US}), flat(BASE | {"speck": 30 * US, "mote": US}))
    assert "mote" in (text := ask(tmp_path, "diff")) and "speck" not in text and "1 more function" in text
    assert "speck" in ask(tmp_path, "diff", "--limit", 0)


def test_a_slow_new_function_fails_through_the_total(tmp_path):
    assert findings(tmp_path, flat(BASE), flat(BASE | {"new": 100 * MS})) == {"new": "added"}
    assert "the total" in attempt(tmp_path, "diff", "--fail-if-slower", 10).stderr


def test_a_slower_machine_is_noise_but_a_slower_build_is_not(tmp_path):
    assert findings(tmp_path, flat(BASE), flat({name: ns * 1.25 for name, ns in BASE.items()})) == {}
    doubled = findings(tmp_path, flat(BASE), flat({name: ns * 2 for name, ns in BASE.items()}))
    assert doubled == dict.fromkeys(BASE, "slower")


def test_tiny_and_drowned_times_are_noise(tmp_path):
    def run(factor):
        return [
            *flat(BASE),
            Node("tiny", 20 * US * factor),
            Node("hot", 9 * MS * factor, overhead_ns=90 * MS),
        ]

    assert findings(tmp_path, run(1), run(2)) == {}


def test_few_samples_are_noise(tmp_path):
    before, after = {"few": 10 * MS, "many": 900 * MS}, {"few": 20 * MS, "many": 1300 * MS, "stray": MS}
    assert findings(tmp_path, flat(before), flat(after), clock="sample") == {}
    before["steady"] = after["steady"] = before["firm"] = after["firm"] = 900 * MS
    assert findings(tmp_path, flat(before), flat(after), clock="sample") == {"many": "slower"}


def test_time_off_the_cpu_makes_a_change_unclear_unless_every_call_grew(tmp_path):
    lost = {"off_cpu_ns": 25 * MS}
    after = BASE | {"b": 75 * MS}
    assert findings(tmp_path, flat(BASE), flat(after), second=lost) == {"b": "unclear"}
    ask(tmp_path, "diff", "--fail-if-slower", 1)
    assert findings(tmp_path, flat(BASE, calls=10), flat(after, calls=10), second=lost) == {"b": "slower"}
    stalled = flat(after, calls=10)
    stalled[1].shortest_ns = stalled[1].median_ns = 5 * MS
    assert findings(tmp_path, flat(BASE, calls=10), stalled, second=lost) == {"b": "unclear"}


def test_a_busy_machine_is_told_from_a_sleeping_program_when_few_functions_are_measured(tmp_path):
    before, after = flat(BASE), flat(BASE | {"b": 100 * MS})
    busy = {"unmeasured_ns": 300 * MS, "off_cpu_ns": 330 * MS}
    assert findings(tmp_path, before, after, **busy) == {"b": "unclear"}
    asleep = {"unmeasured_ns": 300 * MS, "off_cpu_ns": 490 * MS}
    assert findings(tmp_path, before, after, **asleep) == {"b": "slower"}


def test_the_lines_of_an_unclear_function_are_unclear(tmp_path):
    for ms in (50, 90):
        node = Node("f", (10 + ms) * MS, lines={1: (1, 10 * MS), 2: (1, ms * MS)})
        write(tmp_path / "profile.db", [node], lines=True, off_cpu_ns=(ms - 50) * MS)
    assert [row["verdict"] for row in ask_json(tmp_path, "diff", "--lines")] == ["unclear", "same"]


def test_a_shortest_call_that_is_as_quick_as_ever_makes_a_change_unclear(tmp_path):
    after = flat(BASE | {"b": 75 * MS}, calls=10)
    after[1].shortest_ns = 5 * MS
    assert findings(tmp_path, flat(BASE, calls=10), after) == {"b": "unclear"}
    after[1].median_ns = 5 * MS  # only the tail grew, and not for want of a CPU
    assert findings(tmp_path, flat(BASE, calls=10), after) == {"b": "slower"}


def test_repeats_narrow_or_widen_the_noise(tmp_path):
    def verdicts(before, after):
        runs = [{"repeats": [BASE | {"b": ms * MS} for ms in side]} for side in (before, after)]
        return findings(tmp_path, flat(BASE), flat(BASE), *runs)

    assert verdicts([50, 51, 50, 90, 50], [57, 58, 57, 57, 58]) == {"b": "slower"}
    assert verdicts([40, 50, 60, 70, 80], [55, 65, 75, 85, 95]) == {}


def test_functions_are_matched_across_a_rebuild(tmp_path):
    before = [
        Node("init", 10 * MS, file="/old/a.c"),
        Node("init", 90 * MS, file="/old/b.c"),
        Node("add", 20 * MS, signature="add(int)", line=1),
        Node("add", 70 * MS, signature="add(long)", line=5),
        Node("moved", 30 * MS, file="a.c"),
        Node("widened", 40 * MS, signature="widened(int)"),
        Node("gone", MS),
    ]
    after = [
        Node("widened", 40 * MS, signature="widened(int, int)"),
        Node("moved", 30 * MS, file="b.c"),
        Node("add", 70 * MS, signature="add(long)", line=1),
        Node("add", 20 * MS, signature="add(int)", line=5),
        Node("init", 90 * MS, file="/new/b.c", line=7),
        Node("init", 10 * MS, file="/new/a.c", line=9),
    ]
    assert findings(tmp_path, before, after, second={"argv": ["renamed"]}) == {"gone": "removed"}


def test_lines_are_matched_across_an_edit(tmp_path):
    def run(text, times):
        (tmp_path / "main.c").write_text(text)
        lines = {line: (1, ms * MS) for line, ms in times.items()}
        write(tmp_path / "profile.db", [Node("f", sum(times.values()) * MS, lines=lines)], lines=True)

    run("a();\nb(1);\nc();\nd();\n", {1: 10, 2: 20, 3: 30, 4: 5})
    run("// new\nfresh();\n  a( );\nb(2);\nc();\n", {2: 1, 3: 10, 4: 60, 5: 30})
    changes = ask_json(tmp_path, "diff", "--lines")
    assert [(row["line_before"], row["line_after"], row["verdict"]) for row in changes] == [
        (2, 4, "slower"),
        (4, None, "removed"),
        (None, 2, "added"),
        (1, 3, "same"),
        (3, 5, "same"),
    ]
    assert row_of(ask(tmp_path, "diff", "--lines"), "b(2)").endswith("main.c:4 (was 2) f b(2);")


@pytest.mark.parametrize(
    ("option", "named"),
    [({"clock": "cpu"}, "the clock"), ({"lines": True}, "--lines"), ({"only": ("a.c",)}, "--only")],
)
def test_unlike_runs_are_refused_unless_forced(tmp_path, option, named):
    write(tmp_path / "profile.db", flat(BASE))
    assert "record twice" in refusal(tmp_path, "diff")
    write(tmp_path / "profile.db", flat(BASE), **option)
    assert f"differ in {named}" in refusal(tmp_path, "diff")
    assert f"Forced, although the runs differ in {named}" in ask(tmp_path, "diff", "--force")


def test_one_selection_may_be_spelled_two_ways(tmp_path):
    spellings = {"only": ("A.c,src\\b.c",)}, {"only": ("src/b.c", "a.c")}
    assert findings(tmp_path, flat(BASE), flat(BASE), *spellings, system="windows") == {}


def test_counts_alone_are_compared_exactly(tmp_path):
    before, after = flat(BASE, calls=1000), flat(BASE, calls=1000)
    after[2].calls += 1
    assert findings(tmp_path, before, after, clock="none") == {"c": "more calls"}
    assert row_of(ask(tmp_path, "diff"), "->") == "more calls 1,000 -> 1,001 c"
    assert "needs times or instructions" in refusal(tmp_path, "diff", "--fail-if-slower", 5)


def test_lines_have_hits_and_those_of_one_place_their_functions(tmp_path):
    (tmp_path / "main.c").write_text("each(items, [](int item) { return weight(item) * factor; });\n")
    for hits in (1_000_000, 2_000_000):
        nodes = [Node(name, MS, lines={1: (hits, MS)}) for name in ("outer", "inner")]
        write(tmp_path / "profile.db", nodes, lines=True, clock="none")
    output = ask(tmp_path, "diff", "--lines", columns=60)
    assert "Lines: 2 more hits." in output and "outer" in output and "inner" in output


def test_two_tiny_times_get_no_ratio(tmp_path):
    for tiny_ns in (200, 80_000):
        write(tmp_path / "profile.db", [Node("large", 500 * MS), Node("tiny", tiny_ns)])
    assert row_of(ask(tmp_path, "diff", "--limit", 0), " tiny").startswith("within noise 200 ns 80.0 us")
