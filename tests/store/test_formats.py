"""A profile that any release stored opens, whole, in this one."""

import os
import re
import sqlite3
from contextlib import closing

import pytest

from instrumenter import open_profile, schemas
from tests.reports.asking import ask, refusal
from tests.store.formats import restored

pytestmark = pytest.mark.quick


def definitions(connection):
    texts = connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {" ".join(re.sub("--.*", "", sql).split()) for (sql,) in texts}


def test_the_schema_changes_only_with_the_format(tmp_path):
    with (
        closing(sqlite3.connect(restored(tmp_path, schemas.FORMAT))) as stored,
        closing(sqlite3.connect(":memory:")) as new,
    ):
        new.executescript(schemas.script("tables") + schemas.script("views"))
        assert definitions(new) == definitions(stored), "see tests/store/formats.py"


def test_format_1_has_all_its_rows(tmp_path):
    with open_profile(restored(tmp_path, 1)) as profile:
        assert (profile.run.label, profile.run.status, profile.run.wall_ns) == ("first", "complete", 1368385)
        assert [(row.name, row.calls, row.self_ns) for row in profile.functions()] == [
            ("main", 1, 1224),
            ("square", 3, 273),
        ]
        assert [row.hits for row in profile.lines()] == [3, 3, 3, 1, 1, 4, 3, 1, 1]
        assert [(row.function, row.total_ns) for row in profile.call_tree()] == [
            ("main", 1497),
            ("square", 273),
        ]
        assert {(row.callee, row.line) for row in profile.callers()} == {("main", 58), ("square", 10)}
        assert [row.duration_ns for row in profile.calls()] == [1497, 129, 75, 68]
        assert (len(list(profile.events())), len(profile.repeats()), len(profile.threads())) == (24, 4, 1)
        assert profile.source("/project/app.c")[2] == "    return n * n;"


@pytest.mark.parametrize("question", ["report", "lines", "tree", "callers square", "slowest"])
def test_format_1_answers_the_reports(tmp_path, question):
    restored(tmp_path, 1)
    assert "square" in ask(tmp_path, *question.split())


def test_format_1_reads_as_the_current_format_and_stays_as_it_is(tmp_path):
    path = restored(tmp_path, 1)
    before = path.read_bytes()
    with (
        open_profile(path) as old,
        closing(sqlite3.connect(restored(tmp_path, schemas.FORMAT, "new.db"))) as new,
    ):
        for view in schemas.views():
            assert old.sql(f"SELECT * FROM {view}") == new.execute(f"SELECT * FROM {view}").fetchall()
    assert "No function changed" in ask(tmp_path, "diff", "new.db")
    assert "read-only" in refusal(tmp_path, "sql", "DROP VIEW functions")
    assert "Did you mean self_ns?" in refusal(tmp_path, "sql", "SELECT self_nz FROM functions")
    for format in ("html", "callgrind", "pprof", "trace", "folded", "speedscope"):
        ask(tmp_path, "export", "--to", format, "-o", os.devnull)
    assert path.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["new.db", "profile.db"]


def test_additions_to_the_schema_need_no_code_to_migrate(tmp_path, monkeypatch):
    path = restored(tmp_path, 1)
    with open_profile(path) as profile:
        expected = (
            profile.lines(1),
            profile.callers(1),
            list(profile.events()),
            profile.source("/project/app.c"),
        )
        tables = profile.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
    scripts = {name: schemas.script(name) for name in ("tables", "views")}
    scripts["tables"] += "".join(f"ALTER TABLE {name} ADD later DEFAULT 'seven';" for (name,) in tables)
    scripts["tables"] += "ALTER TABLE thread ADD unknown; CREATE TABLE novelty (id INTEGER PRIMARY KEY);"
    scripts["views"] += (
        "CREATE VIEW novelties AS SELECT later, unknown, (SELECT count(*) FROM novelty) FROM thread;"
    )
    monkeypatch.setattr(schemas, "script", scripts.get)
    with open_profile(path) as profile:
        assert profile.sql("SELECT * FROM novelties") == [("seven", None, 0)]
        assert (profile.lines(1), profile.callers(1), list(profile.events())) == expected[:3]
        assert profile.source("/project/app.c") == expected[3]
        assert profile.sql(
            "SELECT count(*) FROM sqlite_temp_master WHERE name = 'call_event' AND type = 'view'"
        ) == [(1,)]
