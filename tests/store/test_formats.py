"""A profile that any release stored opens, whole, in this one."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from instrumenter import open_profile, schemas
from tests.reports.asking import ask


def restored(folder, version):
    with closing(sqlite3.connect(folder / "profile.db")) as connection:
        connection.executescript(Path(__file__).with_name(f"format_{version}.sql").read_text())
    return folder / "profile.db"


def definitions(connection):
    texts = connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {" ".join(re.sub("--.*", "", sql).split()) for (sql,) in texts}


def test_the_schema_changes_only_with_the_format(tmp_path):
    with (
        closing(sqlite3.connect(restored(tmp_path, schemas.FORMAT))) as stored,
        closing(sqlite3.connect(":memory:")) as new,
    ):
        new.executescript(schemas.script("tables") + schemas.script("views"))
        assert definitions(new) == definitions(stored)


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
