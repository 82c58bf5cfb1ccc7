import os
from contextlib import closing
from itertools import count, takewhile

import pytest

from instrumenter.store.sources import SourceFinder
from instrumenter.symbols.model import SourceLine
from tests.profiling import Profile
from tests.store.profiles import create, function

pytestmark = pytest.mark.quick

LINES = ["// café", "\x0c", "int x;"]
TEXT = "\n".join(LINES) + "\n"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def read(folder, recorded, *source_dirs, binary=None, windows=False):
    return SourceFinder(folder, source_dirs, ignore_case=windows).read(str(recorded), binary)


def lines(source):
    return [*takewhile(lambda text: text is not None, map(source.line, count(1)))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_end_gives_the_same_lines(tmp_path, encoding, line_end):
    (tmp_path / "a.c").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert lines(read(tmp_path, tmp_path / "a.c")) == LINES


def test_ansi_text_keeps_its_punctuation(tmp_path):
    (tmp_path / "a.c").write_bytes(b"// \x935 \x80\x94\x85\nint n;")
    assert lines(read(tmp_path, tmp_path / "a.c")) == ["// \u201c5 \u20ac\u201d\u2026", "int n;"]


def test_a_moved_file_is_found_by_its_longest_tail(tmp_path):
    put(tmp_path / "moved/a/util.c", "wrong")
    put(tmp_path / "moved/deep/net/util.c", "right")
    source = read(tmp_path, "/build/net/util.c", "moved")
    assert (lines(source), source.rivals) == (["right"], [])


def test_windows_paths_are_found_in_any_case(tmp_path):
    path = put(tmp_path / "Src/MainFrm.cpp", "found")
    through_wine = "Z:" + str(path).replace("/", "\\").lower()
    assert read(tmp_path, through_wine, windows=True).path == path
    assert read(tmp_path, r"D:\work\src\mainfrm.cpp", ".", windows=True).path == path
    assert read(tmp_path, r"D:\work\src\mainfrm.cpp", binary=tmp_path / "app.exe", windows=True).path == path
    assert read(tmp_path, "/build/src/mainfrm.cpp", ".") is None


def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.c")
    for recorded in (tmp_path / "pipe.c", tmp_path, "", "a\0b", "x" * 5000):
        assert read(tmp_path, recorded, ".", binary=tmp_path / "app", windows=True) is None


def test_a_file_is_read_no_further_than_its_size(tmp_path):
    """Some of the kernel's files never end. Like this one, they claim to be empty."""
    assert read(tmp_path, "/proc/self/status").text == ""


def test_a_file_that_is_left_out_is_noticed_once(tmp_path):
    os.truncate(put(tmp_path / "huge.c", ""), 1 << 30)
    finder = SourceFinder(tmp_path, (), ignore_case=False)
    assert finder.read("huge.c", None) is finder.read("absent.c", None) is None
    (notice,) = finder.take_notices()
    assert notice.startswith("The source of huge.c is left out: it is larger than 64 MB.")
    assert finder.take_notices() == []


@pytest.mark.parametrize(("age", "newer"), [(100, False), (-100, True)])
def test_a_source_newer_than_its_binary_is_noticed(tmp_path, age, newer):
    source, binary = put(tmp_path / "a.c", ""), put(tmp_path / "app", "")
    os.utime(source, (0, binary.stat().st_mtime - age))
    assert read(tmp_path, source, binary=binary).newer_than_binary == newer


def test_only_measured_own_code_has_its_text_stored_and_doubt_is_noticed(tmp_path):
    for name in ("one/own.c", "two/own.c", "one/system.h", "one/caller.c"):
        put(tmp_path / name, name)
    profile = Profile(tmp_path / "profile.db")
    with closing(create(profile.path, source_dir=(".",))) as writer:
        for name, measured, own in (
            ("own.c", True, True),
            ("system.h", True, False),
            ("caller.c", False, True),
        ):
            writer.catalog.function_id(None, function(name, f"/gone/{name}"), measured=measured, own=own)
    assert profile.value("SELECT text FROM source_text") == "one/own.c\n"
    assert "two/own.c" in profile.value("SELECT text FROM notices")


def test_lines_have_their_text_whether_they_come_before_it_or_after(tmp_path):
    file = str(put(tmp_path / "a.h", "one\ntwo\nthree"))
    profile = Profile(tmp_path / "profile.db")
    with closing(create(profile.path)) as writer:
        for line, own in ((1, False), (2, True), (3, False), (4, True)):
            id = writer.catalog.function_id(None, function(f"f{line}", file), measured=True, own=own)
            writer.catalog.line_id(id, SourceLine(file, line))
            writer.commit()
    sources = [row[0] for row in profile.rows("SELECT source FROM lines ORDER BY line")]
    assert sources == ["one", "two", "three", None]
