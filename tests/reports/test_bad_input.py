import os
import random
import signal
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from instrumenter.cli.recording_options import options_from
from instrumenter.cli.run import command as run_command
from instrumenter.options import Options
from tests.profiling import INSTRUMENT, execute, finish, instrument, started
from tests.reports.asking import ask, ask_json, attempt, refusal
from tests.store.profiles import MS, Node, write

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def profile(tmp_path):
    (tmp_path / "main.c").write_text("int x;\n" * 30)
    children = [Node(f"f{n}", n * MS, calls=n, overhead_ns=n, lines={n: (n, MS)}) for n in range(1, 20)]
    return write(tmp_path / "profile.db", [Node("main", MS, children)], lines=True)


def alter(profile, sql):
    with closing(sqlite3.connect(profile.path)) as connection:
        connection.executescript(sql)


def test_a_missing_foreign_or_newer_file_is_named(tmp_path, profile):
    assert "no profile at absent.db" in refusal(tmp_path, "report", "--db", "absent.db")
    assert not (tmp_path / "absent.db").exists()
    assert "main.c is not a profile" in refusal(tmp_path, "report", "--db", "main.c")
    alter(profile, "PRAGMA user_version = 99")
    assert "format 99, which is newer" in refusal(tmp_path, "report")
    alter(profile, "PRAGMA application_id = 0")
    assert "profile.db is not a profile" in refusal(tmp_path, "sql", "SELECT 1")


def test_a_damaged_profile_gives_an_answer_or_a_clear_error(tmp_path, profile):
    whole = profile.path.read_bytes()
    used = [offset for offset, byte in enumerate(whole) if byte]
    generator = random.Random(1)
    questions = [["report", "--own"], ["lines"], ["tree"], ["callers", "f3"], ["slowest"], ["threads"]]
    questions += [["diff", "profile.db", "profile.db", "--lines"], ["sql", "SELECT * FROM lines"]]
    statuses = set()
    for number in range(int(os.environ.get("DAMAGE_ROUNDS", 60))):
        data = bytearray(whole[: generator.randrange(len(whole))] if number % 6 == 0 else whole)
        # Most of a small profile is its schema; half the rounds spare that, to reach the rows.
        targets = [offset for offset in used if offset < len(data) and (number % 2 or offset > 4096)]
        for offset in generator.sample(targets, min(len(targets), generator.choice([1, 3, 8]))):
            data[offset] = generator.randrange(256)
        profile.path.write_bytes(data)
        for question in questions:
            outcome = attempt(tmp_path, *question)
            assert outcome.status == 0 or (outcome.status == 1 and outcome.stderr.startswith("instrument: "))
            statuses.add(outcome.status)
    assert statuses == {0, 1}


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM function",
        "DROP VIEW run",
        "PRAGMA user_version = 7",
        "PRAGMA journal_mode = WAL",
        "PRAGMA query_only = OFF",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "SELECT 1; DELETE FROM function",
    ],
)
def test_sql_changes_nothing(tmp_path, profile, statement):
    before = profile.path.read_bytes()
    refusal(tmp_path, "sql", statement)
    assert profile.path.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["main.c", "profile.db"]


def test_wrong_sql_lists_the_views(tmp_path, profile):
    message = refusal(tmp_path, "sql", "SELECT nmae FROM functions")
    assert "no such column: nmae" in message and "Did you mean name?" in message and "skipped" in message


def test_sql_gives_every_kind_of_value(tmp_path, profile):
    sql = "SELECT 1 AS a, 2 AS a, x'ff' AS b, NULL AS c, 1e999 AS d"
    assert ask_json(tmp_path, "sql", sql) == [{"a": 1, "a_2": 2, "b": "ff", "c": None, "d": "inf"}]
    assert ask(tmp_path, "sql", sql).splitlines()[1].split() == ["1", "2", "ff", "NULL", "inf"]
    assert ask_json(tmp_path, "sql", "SELECT 1 WHERE 0") == []
    assert "first 1,000 rows" in ask(tmp_path, "sql", f"{ENDLESS} SELECT i FROM n")


@pytest.mark.parametrize("format", ["table", "csv"])
def test_a_closed_pipe_is_quiet(tmp_path, profile, format):
    words = ["sql", f"{ENDLESS} SELECT i FROM n", "--format", format, "--limit", 30_000]
    with started(tmp_path, *INSTRUMENT, *words) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_ctrl_c_stops_a_query(tmp_path, profile):
    sql = f"{ENDLESS} SELECT i FROM n WHERE i < 9000"
    with started(tmp_path, *INSTRUMENT, "sql", sql, "--format", "csv") as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        outcome = finish(process, tmp_path)
    assert (outcome.status, outcome.stderr) == (130, "")


def test_reading_imports_nothing_heavy(tmp_path, profile):
    imports = execute(tmp_path, sys.executable, "-X", "importtime", "-m", "instrumenter", "report").stderr
    assert "sqlite3" in imports
    assert not [
        name for name in ("numpy", "sqlite_utils", "frida", "pygments", "capstone") if name in imports
    ]


def test_wrong_usage(tmp_path):
    assert instrument(tmp_path).status == 2
    assert "--bogus" in refusal(tmp_path, "report", "--bogus", status=2)
    for words in (["--events", "5"], ["--duration", "0"], ["--clock", "x"], ["--source-dir", "absent"]):
        assert words[0] in refusal(tmp_path, *words, "true", status=125)


def parsed(*words, stored=None):
    values = run_command.make_context("run", list(words)).params
    argv = values.pop("argv")
    del values["output"], values["quiet"]
    return argv, options_from(values, stored)


def test_options_end_at_the_program():
    argv, options = parsed("--only", "a,b", "--duration", "500ms", "app", "--lines", "--", "*")
    assert argv == ("app", "--lines", "--", "*")
    assert options == Options(only=("a,b",), duration=0.5)


def test_given_options_replace_stored_ones():
    stored = Options(only=("a",), exclude=("b",), lines=True, clock="none", label="x")
    assert parsed("app", stored=stored)[1] == stored
    changed = parsed("--only", "c", "--exclude", "", "--no-lines", "--label", "", "app", stored=stored)[1]
    assert changed == Options(only=("c",), clock="none")


def test_clock_and_sample_replace_each_other():
    assert parsed("--sample", "--clock", "cpu", "app")[1] == Options(clock="cpu")
    assert parsed("--clock", "cpu", "--sample", "app")[1] == Options(sample=True)
    assert parsed("--clock", "tsc", "app", stored=Options(sample=True))[1] == Options(clock="tsc")
