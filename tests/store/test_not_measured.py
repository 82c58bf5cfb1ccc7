"""A function that could run without its probes is shown as not measured, never as 0."""

import gzip

import pytest

import instrumenter
from tests.reports.asking import ask, ask_json, row_of
from tests.store.profiles import MS, Node, write

pytestmark = pytest.mark.quick

REASON = "plugin was not measured: no room for its code"


def profile_of(folder, name="profile.db", plugin=None, **how):
    (folder / "main.c").write_text("int a;\nint b;\nint c;\nint d;\n")
    here = {"file": str(folder / "main.c")}
    plugin = Node("plugin", **here, line=3, **plugin or {"self_ns": 0, "calls": 0, "unprobed": True})
    plugin.lines = {3: (plugin.calls, plugin.self_ns)}
    idle = Node("idle", 0, calls=0, line=2, lines={2: (0, 0)}, **here)
    main = Node("main", 9 * MS, [idle], lines={1: (1, 9 * MS)}, **here)
    return write(folder / name, [main], [plugin], lines=True, **how)


@pytest.mark.parametrize("clock", ["tsc", "none", "sampled"])
def test_its_figures_are_null(tmp_path, clock):
    # Whatever probes saw of it is only a part.
    seen = {"self_ns": 0 if clock == "sampled" else MS, "calls": 2, "unprobed": True}
    profile = profile_of(tmp_path, plugin=seen, clock=clock)
    assert profile.calls() == {"main": 1, "idle": 0, "plugin": None}
    with instrumenter.open_profile(profile.path) as opened:
        for thread in (None, 1, 2):
            (function,) = [row for row in opened.functions(thread) if row.name == "plugin"]
            assert function[7:16] == (None,) * 9
            (line,) = [row for row in opened.lines(thread) if row.function == "plugin"]
            assert (line.hits, line.self_ns, line.total_ns, line.overhead_ns, line.wait_ns) == (None,) * 5


def test_times_from_samples_stay(tmp_path):
    profile = profile_of(tmp_path, plugin={"self_ns": 5 * MS, "unprobed": True}, clock="sampled")
    assert profile.row("SELECT calls, self_ns FROM functions WHERE name = 'plugin'") == (None, 5 * MS)
    assert profile.row("SELECT hits, self_ns FROM lines WHERE function = 'plugin'") == (None, 5 * MS)
    row = row_of(ask(tmp_path, "report"), "plugin")
    assert row.startswith("5.00 ms n") and " - " in row


def test_reports_tell_it_from_one_never_called(tmp_path):
    profile_of(tmp_path)
    report = ask(tmp_path, "report")
    assert "Never called: 1 hooked function." in report
    assert "Not measured: 1 function;" in report
    for command in ("lines", "callers", "tree", "slowest"):
        assert REASON in ask(tmp_path, command, "plugin")
    listing = ask(tmp_path, "lines", "main.c")
    assert row_of(listing, "int b;") == "0 0 2 int b;"
    assert row_of(listing, "int c;") == "- - 3 int c;"


@pytest.mark.parametrize("clock", ["tsc", "none"])
@pytest.mark.parametrize("order", [("a.db", "b.db"), ("b.db", "a.db")])
def test_diff_finds_no_change_in_it(tmp_path, clock, order):
    profile_of(tmp_path, "a.db", {"self_ns": 50 * MS, "calls": 7}, clock=clock)
    profile_of(tmp_path, "b.db", clock=clock)
    verdicts = {"main": "same", "plugin": "not measured"}
    assert {row["name"]: row["verdict"] for row in ask_json(tmp_path, "diff", *order)} == verdicts
    lines = ask_json(tmp_path, "diff", "--lines", *order)
    assert {row["function"]: row["verdict"] for row in lines} == verdicts
    assert "Only one of the runs measured plugin." in ask(tmp_path, "diff", *order)


def test_a_repeat_that_missed_it_is_not_its_fastest(tmp_path):
    measured = {"self_ns": 50 * MS}
    profile_of(tmp_path, "a.db", measured)
    runs = [{"main": 9 * MS, "plugin": ns} for ns in (50 * MS, -1, 51 * MS)]
    profile_of(tmp_path, "b.db", measured, repeats=runs)
    (row,) = [row for row in ask_json(tmp_path, "diff", "a.db", "b.db") if row["name"] == "plugin"]
    assert (row["verdict"], row["self_ns_after"]) == ("same", 50 * MS)


def test_exports_name_it(tmp_path):
    profile_of(tmp_path)
    for format in ("callgrind", "pprof", "folded", "speedscope", "html"):
        ask(tmp_path, "export", "--to", format, "-o", format)
    assert "desc: Not measured: plugin\n" in (tmp_path / "callgrind").read_text()
    assert b"Not measured: plugin" in gzip.decompress((tmp_path / "pprof").read_bytes())
    assert "plugin" not in (tmp_path / "folded").read_text()
