"""Where `export` and `view` write, and what they refuse."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.exports.recordings import export, workers
from tests.profiling import INSTRUMENT, execute, instrument
from tests.reports.asking import ask, attempt, refusal
from tests.store.profiles import MS, Node, write

FORMATS = ["callgrind", "folded", "speedscope", "trace", "pprof", "html"]


@pytest.fixture
def profile(tmp_path):
    return write(tmp_path / "profile.db", [Node("main", MS, [Node("sort", 2 * MS)])])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["profile.db", "other.db", "link", "profile.db-wal"])
def test_a_profile_is_never_overwritten(tmp_path, profile, name):
    shutil.copy(profile.path, tmp_path / "other.db")
    (tmp_path / "link").symlink_to("profile.db")
    before = contents(tmp_path)
    assert "is left alone" in refusal(tmp_path, "export", "--to", "folded", "-o", name)
    assert "is left alone" in refusal(tmp_path, "view", "-o", name)
    assert contents(tmp_path) == before


def test_a_failed_write_leaves_the_earlier_file(tmp_path, profile):
    (tmp_path / "report.html").write_text("earlier")
    before = contents(tmp_path)
    limited = ["sh", "-c", 'ulimit -f 8 && exec "$@"', "sh", *INSTRUMENT]
    outcome = execute(tmp_path, *limited, "export", "--to", "html", "-o", "report.html")
    assert (outcome.status, "cannot write report.html: File too large" in outcome.stderr) == (1, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("path", ["missing/out", "."])
def test_an_impossible_path_is_named(tmp_path, profile, path):
    assert f"cannot write {path}: " in refusal(tmp_path, "export", "--to", "folded", "-o", path)


def test_an_earlier_export_is_replaced_through_its_link(tmp_path, profile):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "export.folded").symlink_to("real")
    assert export(profile, "folded", tmp_path).is_symlink()
    assert (tmp_path / "real").read_text() == "main 1000000\nmain;sort 2000000\n"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_stdout_and_pipes(tmp_path, profile):
    expected = export(profile, "folded", tmp_path).read_text()
    assert ask(tmp_path, "export", "--to", "FOLDED", "-o", "-") == expected
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        ask(tmp_path, "export", "--to", "folded", "-o", "pipe")
        assert pipe.read() == expected


def test_options_that_do_not_apply(tmp_path, profile):
    for words in (["html", "--thread", "1"], ["folded", "--against", "x"], ["html", "--force"], ["svg"]):
        refusal(tmp_path, "export", "-o", "out", "--to", *words, status=2)
    assert not (tmp_path / "out").exists()


def test_view_hands_the_page_to_the_browser(tmp_path, profile):
    for _ in range(2):
        outcome = instrument(tmp_path, "view", env={"BROWSER": "echo %s"})
        assert (outcome.status, outcome.stdout) == (0, f"{(tmp_path / 'profile.html').as_uri()}\n")
    assert (tmp_path / "profile.html").read_text("utf-8") == ask(
        tmp_path, "export", "--to", "html", "-o", "-"
    )


def test_view_without_a_browser_says_where_the_page_is(tmp_path, profile):
    outcome = instrument(tmp_path, "view", env={"BROWSER": "", "PATH": str(tmp_path)})
    assert outcome.status == 0
    assert (tmp_path / "profile.html").as_uri() in outcome.stderr
    assert "found no browser" in outcome.stderr


def test_view_leaves_a_page_of_the_users_alone(tmp_path, profile):
    (tmp_path / "profile.html").write_text("<h1>About me</h1>")
    assert "is not a report" in refusal(tmp_path, "view")
    assert (tmp_path / "profile.html").read_text() == "<h1>About me</h1>"


def test_unlike_runs_are_compared_only_by_force(tmp_path, profile):
    write(tmp_path / "old.db", [Node("main", MS)], clock="cpu")
    words = ["export", "--to", "html", "-o", "out", "--against", "old.db"]
    assert "--force" in refusal(tmp_path, *words)
    ask(tmp_path, *words, "--force")


def test_a_damaged_profile_gives_an_export_or_a_clear_error(tmp_path):
    chance = random.Random(7)
    tables = ["function", "tree_node", "call_site", "call_total", "call_event", "open_call", "thread"]
    statuses = set()
    for table in tables * 4:
        shutil.copy(workers().path, tmp_path / "profile.db")
        with closing(sqlite3.connect(tmp_path / "profile.db")) as connection, connection:
            column = chance.choice(connection.execute(f"PRAGMA table_info({table})").fetchall())[1]
            value = chance.choice(["-5", "999", "1 << 62", "'text'", "NULL"])
            change = f"UPDATE OR IGNORE {table} SET {column} = {value}"
            connection.execute(f"DELETE FROM {table} WHERE id = 1" if column == "id" else change)
        for format in FORMATS:
            outcome = attempt(tmp_path, "export", "--to", format, "-o", "out")
            assert outcome.status == 0 or (outcome.status == 1 and "profile.db" in outcome.stderr)
            statuses.add(outcome.status)
    assert statuses == {0, 1}
    assert set(contents(tmp_path)) == {"profile.db", "out"}
