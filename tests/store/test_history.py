"""Earlier profiles are kept, and a run that measured nothing replaces none of them."""

import errno
import itertools
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from instrumenter.errors import InstrumenterError
from instrumenter.store import history
from tests.profiling import Profile
from tests.reports.asking import ask, ask_json, attempt
from tests.store.profiles import Node, create, write

KEPT = ".profile.db.kept"


def record_each(path, labels):
    for label in labels:
        write(path, [Node("main", 1)], label=str(label))


def listed(folder, *options):
    return [row["label"] for row in ask_json(folder, "runs", *options)]


def profiles(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.db")}


@pytest.mark.parametrize("name", ["profile.db", "out", "a [1]*.2.sqlite"])
def test_the_previous_one_and_ten_before_it_are_kept(tmp_path, name):
    record_each(tmp_path / name, range(1, 15))
    runs = ask_json(tmp_path, "runs", "--db", name)
    assert [row["label"] for row in runs] == [str(number) for number in range(13, 2, -1)]
    for row in runs:
        assert f"({row['label']}," in ask(tmp_path, "report", "--db", row["path"])
    assert set(os.listdir(tmp_path)) == {name, runs[0]["path"], f".{name}.kept"}
    assert len(list((tmp_path / f".{name}.kept").glob("*.db"))) == 10
    narrow = ask(tmp_path, "runs", "--db", name, "--limit", 2, columns=40)
    assert runs[1]["path"] in narrow and "9 more profiles" in narrow


def test_one_that_is_too_large_goes_alone(tmp_path, monkeypatch):
    path = tmp_path / "profile.db"
    record_each(path, "ab")
    size = path.stat().st_size
    monkeypatch.setattr(history, "MOST_KEPT_BYTES", 3 * size)
    os.truncate(path, 4 * size)
    record_each(path, "cd")
    assert listed(tmp_path) == ["c", "a"]
    record_each(path, "efg")
    assert listed(tmp_path) == ["f", "e", "d", "c"]


def test_other_files_among_the_kept_ones_are_left_alone(tmp_path):
    path, kept = tmp_path / "profile.db", tmp_path / KEPT
    record_each(path, "abc")
    shutil.copy(path, kept / "mine.db")
    (kept / "2.db").write_text("notes")
    (kept / "3.db").symlink_to("mine.db")
    record_each(path, range(14))
    assert (kept / "2.db").read_text() == "notes"
    assert Profile(kept / "3.db").run.label == "c"
    assert len(listed(tmp_path)) == 11
    with pytest.raises(InstrumenterError, match="deleted from that folder"):
        create(kept / "99.db")


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to(".")])
def test_something_else_in_the_folder_s_place_stops_the_run(tmp_path, make):
    record_each(tmp_path / "profile.db", "ab")
    make(tmp_path / KEPT)
    with pytest.raises(InstrumenterError, match=r"kept.* is not a writable folder"):
        create(tmp_path / "profile.db")
    assert listed(tmp_path) == ["a"]


def test_a_damaged_one_hides_no_other(tmp_path):
    record_each(tmp_path / "profile.db", "abc")
    os.truncate(tmp_path / "profile.old.db", 5000)
    assert [row["status"] for row in ask_json(tmp_path, "runs")] == ["unreadable", "complete"]


@pytest.mark.parametrize("earlier", [1, 2, 13])
def test_a_run_that_measured_nothing_moves_nothing(tmp_path, earlier):
    path = tmp_path / "profile.db"
    record_each(path, range(earlier))
    before = profiles(tmp_path)
    for label in ("first", "second"):
        write(path, [Node("idle", 0, calls=0)], label=label)
        after = profiles(tmp_path)
        del after[f"{KEPT}/empty.db"]
        assert after == before
        own = Profile(tmp_path / KEPT / "empty.db")
        assert (own.run.label, own.calls()) == (label, {"idle": 0})
    assert "from before the last run" in attempt(tmp_path, "report").stderr
    record_each(path, ["good"])
    assert attempt(tmp_path, "report").stderr == ""
    assert (tmp_path / KEPT).exists() == (earlier > 1)


def test_a_live_run_has_the_path_and_gives_it_back_under_a_reader(tmp_path):
    path = tmp_path / "profile.db"
    record_each(path, "a")
    writer = create(path, label="live")
    with closing(sqlite3.connect(path)) as reader:
        assert reader.execute("SELECT label, status FROM run").fetchall() == [("live", "running")]
        assert listed(tmp_path) == ["a"]
        writer.notice("why")
        writer.close()
    assert Profile(path).run.label == "a"
    assert Profile(tmp_path / KEPT / "empty.db").value("SELECT text FROM notices") == "why"


def test_a_file_that_took_the_path_during_the_run_stays(tmp_path):
    path = tmp_path / "profile.db"
    record_each(path, "a")
    with closing(create(path)):
        path.rename(tmp_path / "moved.db")
        path.write_text("notes")
    assert (path.read_text(), listed(tmp_path)) == ("notes", ["a"])


@pytest.mark.parametrize("calls", [0, 1])
def test_no_step_loses_a_profile_when_it_fails(tmp_path, monkeypatch, calls):
    """Each rename in turn is refused, and so are all after it: to the files, that is also a kill."""
    (tmp_path / "start").mkdir()
    record_each(tmp_path / "start" / "profile.db", "abc")
    real = os.replace
    for allowed in itertools.count():
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(allowed))
        renames = itertools.count()

        def replace(source, destination, renames=renames, allowed=allowed):
            if source != destination and next(renames) >= allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            real(source, destination)

        with monkeypatch.context() as patched:
            patched.setattr(os, "replace", replace)
            try:
                write(folder / "profile.db", [Node("main", 0, calls=calls)], label="new")
                break
            except InstrumenterError as error:
                assert "No space left" in str(error)
        record_each(folder / "profile.db", "d")
        assert listed(folder) == ["c", "b", "a"]
    assert allowed == (3 if calls else 6)
