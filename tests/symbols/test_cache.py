import os
import random

import pytest

from instrumenter import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("INSTRUMENTER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_what_is_saved_comes_back_and_is_private(folder):
    assert cache.load("a") is None
    cache.save("a", b"first")
    cache.save("../b \udc80", b"")
    assert (cache.load("a"), cache.load("../b \udc80")) == (b"first", b"")
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]


def test_the_default_folder_is_the_users(tmp_path, monkeypatch):
    monkeypatch.delenv("INSTRUMENTER_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.save("a", b"data")
    assert len(list((tmp_path / "instrumenter").iterdir())) == 1


def test_a_damaged_entry_is_a_miss(folder):
    cache.save("a", bytes(range(100)))
    (entry,) = folder.iterdir()
    stored, generator = entry.read_bytes(), random.Random(0)
    for at in range(len(stored)):
        flipped = stored[:at] + bytes([stored[at] ^ generator.randrange(1, 256)]) + stored[at + 1 :]
        for damaged in (stored[:at], flipped):
            entry.write_bytes(damaged)
            assert cache.load("a") is None


def test_other_code_does_not_see_our_entries(folder, monkeypatch):
    cache.save("a", b"data")
    monkeypatch.setattr(cache, "_code_version", lambda: b"another")
    assert cache.load("a") is None


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    cache.save("a", b"data")
    folder.chmod(0o777)
    cache.save("b", b"data")
    assert cache.load("a") is None and len(list(folder.iterdir())) == 1


def test_an_unusable_folder_fails_nothing(folder):
    folder.touch()
    cache.save("a", b"data")
    assert cache.load("a") is None


def test_trimming_removes_the_least_used_and_the_abandoned(folder):
    for key in "abc":
        cache.save(key, bytes(1000))
    for name in ("killed.unfinished", "notes.txt"):
        (folder / name).touch()
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    (folder / "writing.unfinished").touch()
    cache.load("b")
    cache.trim(1500)
    assert [key for key in "abc" if cache.load(key)] == ["b"]
    assert {path.name for path in folder.iterdir() if path.suffix != ".entry"} == {
        "notes.txt",
        "writing.unfinished",
    }


def test_saving_keeps_the_size_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "SIZE_LIMIT", 16_000)
    monkeypatch.setattr(cache, "_TRIM_INTERVAL", 1000)
    for number in range(200):
        cache.save(str(number), bytes(400))
    assert 10_000 < sum(path.stat().st_size for path in folder.iterdir()) <= 17_000
