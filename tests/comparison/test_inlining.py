"""`diff` and `--repeat` where functions are inlined, on profiles whose figures are chosen."""

from instrumenter import open_profile
from instrumenter.recorder.repeats import record_repeats
from tests.comparison.test_verdicts import BASE, findings, flat
from tests.reports.asking import ask, ask_json, row_of
from tests.store.profiles import MS, Node, write


def program(*callees, main_ms=40):
    return [*flat(BASE), Node("main", main_ms * MS, list(callees), line=20)]


def test_a_function_is_the_same_whether_or_not_it_was_inlined(tmp_path):
    called = program(Node("key", 60 * MS, calls=900))
    inlined = program(Node("key", 60 * MS, calls=900, inlined=True))
    for clock in ("auto", "none"):
        assert findings(tmp_path, called, inlined, clock=clock) == {}
        (row,) = [row for row in ask_json(tmp_path, "diff") if row["name"] == "key"]
        assert (row["calls_before"], row["calls_after"]) == (900, 900)
    slower = program(Node("key", 120 * MS, calls=900, inlined=True))
    assert findings(tmp_path, called, slower, clock="auto") == {"key": "slower"}


def test_the_copies_of_a_header_s_function_are_one(tmp_path):
    def key(ms, **more):
        return Node("key", ms * MS, calls=ms, file="key.h", lines={2: (ms, ms * MS)}, **more)

    before, after = program(key(20), key(40, copy=1)), program(key(60, inlined=True))
    assert findings(tmp_path, before, after, clock="auto", lines=True) == {}
    (line,) = ask_json(tmp_path, "diff", "--lines")
    assert (line["hits_before"], line["hits_after"], line["verdict"]) == (60, 60, "same")


def test_a_count_in_doubt_proves_no_change(tmp_path):
    before = program(Node("key", MS, calls=900), Node("hash", MS, calls=10))
    after = program(
        Node("key", MS, calls=901, inlined=True, in_doubt=True), Node("hash", MS, calls=11, inlined=True)
    )
    assert findings(tmp_path, before, after, clock="none") == {"key": "unclear", "hash": "more calls"}
    output = ask(tmp_path, "diff")
    assert row_of(output, " key") == "unclear 900 -> ~901 key" and "in doubt" in output


def test_a_profile_without_inlined_functions_is_compared_where_it_can_be(tmp_path):
    whole = program(main_ms=100)
    divided = program(Node("key", 60 * MS, calls=900, inlined=True))
    divided[1].self_ns *= 2
    expected = {"main": "unclear", "key": "not measured"}
    assert findings(tmp_path, whole, divided, {"old": True}, clock="auto") == expected | {"b": "slower"}
    assert "Only profile.db measured inlined functions" in ask(tmp_path, "diff")
    assert findings(tmp_path, divided, whole, None, {"old": True}, clock="auto") == expected | {"b": "faster"}


def test_each_repeat_keeps_its_inlined_runs(tmp_path):
    runs = iter([5, 9, 7])

    def record(path, say):
        write(path, program(Node("key", MS, calls=next(runs), inlined=True)), clock="auto")
        return 0

    record_repeats(record, 3, tmp_path / "profile.db", print)
    with open_profile(tmp_path / "profile.db") as profile:
        counts = [(row.calls, row.inlined_calls) for row in profile.repeats() if row.function == "key"]
    assert counts == [(0, 5), (0, 9), (0, 7)]
