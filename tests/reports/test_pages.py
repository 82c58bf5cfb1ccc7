"""Reports on profiles whose figures are chosen."""

import csv
import io
import re

import pytest
from rich.cells import cell_len
from rich.text import Text

from instrumenter.profile.reader import FrozenProfile
from instrumenter.reports import advice, units
from instrumenter.reports.layout import Layout
from instrumenter.reports.page import Paragraph
from tests.profiling import instrument
from tests.reports.asking import ask, ask_json, refusal, row_of
from tests.store.profiles import MS, US, Node, write

LONG = "space::Container<" + "std::pair<int, 名前>, " * 12 + "int>::insert"
QUESTIONS = [["report"], ["lines"], ["tree"], ["callers", "insert"], ["slowest"], ["threads"], ["skipped"]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "main.c").write_text("".join(f"statement_{n}({'argument, ' * n});\n" for n in range(1, 41)))
    parse = Node("App::parse", 60 * MS, calls=1200, lines={2: (1200, 10 * MS), 30: (5, 50 * MS)})
    first = Node("main", 10 * MS, [parse, Node(LONG, 20 * MS, calls=4), Node("unused", 0, calls=0)])
    second = Node("work", 4 * MS, [Node("App::parse", 6 * MS, calls=3, lines={2: (3, 6 * MS)})])
    write(tmp_path / "profile.db", [first], [second], lines=True)
    return tmp_path


@pytest.mark.parametrize(
    ("ns", "text"),
    [(0, "0"), (999, "999 ns"), (1000, "1.00 us"), (999_499, "999 us"), (999_500, "1.00 ms"), (None, "-")],
)
def test_units_scale(ns, text):
    assert units.duration(ns) == text


def test_report_ranks_and_sums_threads(folder):
    output = ask(folder, "report")
    assert row_of(output, "App::parse").startswith("66.0 ms 66.0% ██████▋ 66.0 ms 1,203 ")
    assert "unused" not in output and "Never called: 1 hooked function." in output
    assert [row["name"] for row in ask_json(folder, "report")] == [
        "App::parse",
        LONG,
        "main",
        "work",
        "unused",
    ]
    assert [row["name"] for row in ask_json(folder, "report", "--sort", "total_ns", "--limit", 1)] == ["main"]
    assert "3 more functions" in ask(folder, "report", "--limit", 1)


@pytest.mark.parametrize("thread", [2, 78, "worker2"])
def test_one_thread(folder, thread):
    assert ask_json(folder, "report", "--thread", thread)[0]["calls"] == 3
    assert [row["hits"] for row in ask_json(folder, "lines", "--thread", thread)] == [3, 0]
    assert [row["caller"] for row in ask_json(folder, "callers", "parse", "--thread", thread)] == ["work"]
    assert [row["function"] for row in ask_json(folder, "tree", "--thread", thread)] == ["work", "App::parse"]
    assert [row["thread"] for row in ask_json(folder, "slowest", "parse", "--thread", thread)] == [2]


@pytest.mark.parametrize("columns", [60, 80, 120])
@pytest.mark.parametrize("question", QUESTIONS, ids=lambda words: words[0])
def test_pages_fit_the_terminal(folder, question, columns):
    assert max(map(cell_len, ask(folder, *question, columns=columns).splitlines())) <= columns


def test_a_report_on_one_thread_says_so_and_its_hints_keep_to_it(folder):
    assert "Only thread 1." in ask(folder, "report", "--thread", 1)
    assert "Only thread" not in ask(folder, "report")
    with FrozenProfile(folder / "profile.db", thread_asked="pool") as profile:
        assert advice.command(profile, "waits", "--idle").endswith(" --thread pool --idle")


def test_a_quoted_command_stays_on_one_line():
    page = [Paragraph("Threads were idle, which is set aside. `instrument waits --idle` shows  that.")]
    lines = [line.plain() for line in Layout(50, False).lines(page)]
    assert lines == ["Threads were idle, which is set aside.", "  `instrument waits --idle` shows  that."]


def test_a_cut_name_keeps_its_end_and_a_pipe_cuts_nothing(folder):
    assert "::insert" in ask(folder, "report", columns=50)
    assert "  space::Container<…>::insert  " in ask(folder, "report", columns=None)


@pytest.mark.parametrize(
    "target", ["App::parse", "parse", "PARSE", "app::p*", "pars*", "main.c", r".\MAIN.C"]
)
def test_lines_stand_beside_their_source(folder, target):
    (folder / "main.c").unlink()
    output = ask(folder, "lines", target)
    assert row_of(output, "statement_2(").startswith("1,203 16.0 ms 16.0% █▋ > 2 statement_2(")
    assert row_of(output, "statement_3(").startswith("3 statement_3(")
    assert "statement_15" not in output


def test_a_pascal_unit_s_name_gives_all_its_lines(tmp_path):
    nodes = [
        Node(f"{unit}.{name}", MS, file=f"{unit}.pas", line=line, lines={line: (1, MS)})
        for unit, name, line in (("Geometry", "Add", 3), ("Geometry", "Geometry", 9), ("Colors", "Mix", 5))
    ]
    write(tmp_path / "profile.db", nodes, lines=True)
    assert sorted(row["line"] for row in ask_json(tmp_path, "lines", "geometry")) == [3, 9]
    assert [row["line"] for row in ask_json(tmp_path, "lines", "Geometry.Geometry")] == [9]


def test_single_lines_can_be_ranked(folder):
    assert [row["line"] for row in ask_json(folder, "lines", "--limit", 1)] == [30]
    assert "main.c:2 " in ask(folder, "lines", "--sort", "hits").splitlines()[1]


def test_colour_changes_no_text(folder):
    coloured = ask(folder, "lines", env={"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None})
    assert "\x1b[1;7;31m> 30" in coloured
    assert Text.from_ansi(coloured).plain.split() == ask(folder, "lines").split()


def test_tree_keeps_the_heaviest_branches(folder):
    lines = ask(folder, "tree", "--limit", 2).splitlines()
    assert lines[1].endswith("  main (+2)") and lines[2].endswith("    App::parse")
    assert row_of(ask(folder, "tree", "parse"), "App::parse").endswith("66.0 ms 1,203 App::parse")
    assert [row["function"] for row in ask_json(folder, "tree", "--depth", 1)] == ["main", "work"]


def test_callers_go_both_ways(folder):
    assert row_of(ask(folder, "callers", "parse"), " work ").endswith(" 3 work main.c:101")
    assert row_of(ask(folder, "callers", "main"), "App::parse").endswith("1,200 App::parse main.c:101")


def test_slowest_gives_stack_and_time_of_day(folder):
    first = ask_json(folder, "slowest")[0]
    assert (first["stack"], first["duration_ns"]) == (["main", LONG], 5 * MS)
    assert first["started_at"] == "2024-03-01T12:00:00.003000+00:00"
    assert ask_json(folder, "slowest", "main")[0]["duration_ns"] == 90 * MS
    output = instrument(folder, "slowest", "--limit", 1, env={"TZ": "EAST-2"}).stdout
    assert "2024-03-01 14:00:00.003" in output and "from main" in output


def test_what_is_not_found_gets_a_suggestion(folder):
    assert "did you mean App::parse?" in refusal(folder, "callers", "prase")
    assert "did you mean main.c" in refusal(folder, "lines", "mian.c")
    assert "instrument threads" in refusal(folder, "report", "--thread", 9)
    assert "did not measure" in refusal(folder, "report", "--sort", "wait")


def test_doubtful_figures_are_marked_with_a_remedy(tmp_path):
    nodes = [
        Node("empty", 2 * MS, calls=10**6, overhead_ns=20 * MS),
        Node("small", 15 * MS, calls=10**6, overhead_ns=20 * MS),
        Node("large", 90 * MS, calls=10**6, overhead_ns=20 * MS),
        Node("jumper", 3 * US, also_inlined=True, cut=True),
    ]
    write(tmp_path / "profile.db", nodes, off_cpu_ns=100 * MS)
    output = ask(tmp_path, "report")
    marks = [row_of(output, f" {node.name} ").split()[2] for node in nodes]
    assert marks == ["?", "~", "84.1%", "it"]
    assert "--clock auto" in row_of(output, "below the probes' resolution")
    assert "--clock cpu" in row_of(output, "Thread 1 (worker1) spent 93%")
    assert "also inlined" in output and "time stops at a tail call" in output


def test_counts_alone_say_how_to_get_more(tmp_path):
    write(tmp_path / "profile.db", [Node("rare", 9, calls=1), Node("often", 1, calls=3)], clock="none")
    assert row_of(ask(tmp_path, "report"), "often").startswith("3 75.0% ")
    for question in (["tree"], ["slowest"]):
        assert "instrument rerun --clock auto" in refusal(tmp_path, *question)
    assert "instrument rerun --lines" in refusal(tmp_path, "lines")


@pytest.mark.parametrize(
    ("attached", "step"),
    [(False, "rerun --no-sample --only 'my sort.c'"), (True, "attach --only 'my sort.c' 77")],
)
def test_samples_rank_by_cpu_and_lead_to_own_code(tmp_path, attached, step):
    library = {"own": False, "file": "libc.c"}
    sort = Node("sort", 100 * MS, [Node("qsort", 500 * MS, [Node("compare", 50 * MS)], **library)])
    sort.file = "my sort.c"
    main = Node("main", 200 * MS, [sort, Node("sleep", 900 * MS, wait_ns=900 * MS, **library)])
    write(tmp_path / "profile.db", [Node("_start", MS, [main], **library)], clock="sample", attached=attached)
    assert ask_json(tmp_path, "report")[0]["name"] == "qsort"
    assert ask(tmp_path, "report").endswith(f"Next: instrument {step}\n")
    charged = [(row["name"], row["self_ns"], row["wait_ns"]) for row in ask_json(tmp_path, "report", "--own")]
    assert charged == [
        ("sort", 600 * MS, 0),
        ("main", 1100 * MS, 900 * MS),
        ("compare", 50 * MS, 0),
        ("[outside your code]", MS, 0),
    ]


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_text_from_the_program_stays_text(tmp_path, format):
    name = "[bold]:smile:\x1b[2J\x9b\r\u202e'; DROP TABLE function; --"
    (tmp_path / "main.c").write_text("// \x1b]0;title\x07 [/red]\n")
    write(tmp_path / "profile.db", [Node(name, 1, [Node("insert", 1)], lines={1: (1, 1)})], argv=[name])
    for question in [*QUESTIONS[:5], ["sql", "SELECT name FROM functions"]]:
        output = ask(tmp_path, *question, "--format", format)
        assert "[bold]:smile:" in output
        assert output.replace("\n", "").isprintable()
    assert ask_json(tmp_path, "report")[0]["name"] == name


def test_csv_holds_no_formula(folder):
    sql = "SELECT '=1+1' AS \"=x\", '  ++i;', '@a', '-b', char(9) || 'c', -1, 'a,\"b\"', NULL"
    header, row = csv.reader(io.StringIO(ask(folder, "sql", sql, "--format", "csv")))
    assert header[0] == "'=x"
    assert row == ["'=1+1", "'  ++i;", "'@a", "'-b", "'\tc", "-1", 'a,"b"', ""]


def test_a_narrow_encoding_gets_plain_bars(folder):
    output = instrument(folder, "report", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "66.0% ####### " in output


def test_lines_far_apart_in_a_large_file_keep_their_text(tmp_path):
    source = [f"int line{number};{' ' * (number % 90)}// é" for number in range(1, 3001)]
    (tmp_path / "main.c").write_text("\n".join(source), encoding="utf-8")
    measured = [*range(1, 700, 3), 1500, 3000]
    write(tmp_path / "profile.db", [Node("main", 1, lines=dict.fromkeys(measured, (1, 1)))])
    for env in ({}, {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None}):
        shown = Text.from_ansi(ask(tmp_path, "lines", env=env)).plain
        listed = re.findall(r"(\d+)  (int line.*)", shown)
        assert listed == [(str(n), source[n - 1]) for n in [*range(1, 699), 1499, 1500, 1501, 2999, 3000]]


def test_functions_without_cpu_time_rank_by_their_total(tmp_path):
    nap = Node("nap", 5 * MS, wait_ns=5 * MS)
    write(tmp_path / "profile.db", [Node("main", 0, [nap, Node("work", 50 * MS)])], clock="sample")
    assert [row["name"] for row in ask_json(tmp_path, "report")] == ["work", "main", "nap"]
