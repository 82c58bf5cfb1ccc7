"""A program's profile is the same however it is linked, and wherever its debug files and sources lie."""

import re
import shutil

import pytest

from tests.hazards.targets import PROGRAMS
from tests.profiling import execute, instrument, line_of, record
from tests.toolchain import require, run_tool

MAIN, OTHER = PROGRAMS / "two_files_main.c", PROGRAMS / "two_files_other.c"
ODD_LINE = line_of(OTHER, "the odd line")
CALLS = {"main": 1, "triple_here": 30, "triple_there": 30, "other_work": 30}


def build(folder, *flags, other=OTHER, compiler="gcc"):
    run_tool(require(compiler, compiler), "-O1", "-g", *flags, MAIN, other, "-o", "app", cwd=folder)
    return folder / "app"


def build_id(path):
    return re.search(r"Build ID: (\w+)", run_tool("readelf", "--notes", path))[1]


def detach_debug_file(program, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    run_tool("objcopy", "--only-keep-debug", program, destination)
    run_tool("strip", program)


def assert_plain_result(folder, *options):
    outcome = record(folder, "--lines", *options, "./app")
    assert outcome.stdout == execute(folder, "./app").stdout
    profile = outcome.profile
    assert {name: calls for name, calls in profile.calls().items() if calls} == CALLS
    assert profile.function("triple_here").filename == MAIN.name
    assert profile.function("other_work").filename == OTHER.name
    assert profile.hits(OTHER.name)[ODD_LINE] == 15
    return profile


@pytest.mark.parametrize(
    "flags",
    ["-flto", "-no-pie -fno-pie", "-fcf-protection", "-gdwarf-4", "-gdwarf-5", "-gz", "-gsplit-dwarf"],
)
def test_compiler_flags_change_nothing(tmp_path, flags):
    build(tmp_path, *flags.split())
    assert_plain_result(tmp_path)


def test_code_dropped_by_the_linker_is_not_hooked(tmp_path):
    build(tmp_path, "-ffunction-sections", "-Wl,--gc-sections")
    assert "never_called" not in assert_plain_result(tmp_path).calls()


def test_debug_information_shared_by_dwz(tmp_path):
    shutil.copy(build(tmp_path), tmp_path / "twin")
    run_tool(require("dwz", "dwz"), "-m", tmp_path / "shared.debug", "app", "twin", cwd=tmp_path)
    assert (tmp_path / "shared.debug").exists()
    assert_plain_result(tmp_path)


def test_debug_file_found_by_debuglink(tmp_path):
    detach_debug_file(build(tmp_path), tmp_path / "linked.debug")
    run_tool("objcopy", "--add-gnu-debuglink=linked.debug", "app", cwd=tmp_path)
    assert_plain_result(tmp_path)


def test_debug_file_found_by_build_id(tmp_path):
    identity = build_id(build(tmp_path))
    detach_debug_file(tmp_path / "app", tmp_path / f"store/.build-id/{identity[:2]}/{identity[2:]}.debug")
    assert_plain_result(tmp_path, "--symbols", "store")


def test_debug_file_of_another_build_is_refused(tmp_path):
    stale = build_id(build(tmp_path, "-O0"))
    detach_debug_file(tmp_path / "app", tmp_path / "app.debug")
    current = build_id(build(tmp_path))
    run_tool("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app", cwd=tmp_path)
    outcome = instrument(tmp_path, "./app")
    assert (outcome.status, outcome.stdout) == (125, "")
    assert stale in outcome.stderr
    assert current in outcome.stderr


@pytest.mark.parametrize("source", [MAIN, OTHER], ids=lambda source: source.name)
def test_folded_functions_are_one_row_that_names_both(tmp_path, source):
    require("ld.lld", "lld")
    build(tmp_path, "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all", compiler="clang")
    profile = record(tmp_path, "--only", source.name, "./app").profile
    row = profile.row("SELECT * FROM functions WHERE name LIKE '%triple%'")
    assert row.calls == 60
    assert "triple_here" in row.name + row.signature
    assert "triple_there" in row.name + row.signature


@pytest.mark.parametrize(
    "path, encoding, line_end",
    [
        ("my sources/with, comma.c", "utf-8", "\r\n"),
        ("données/été.c", "latin-1", "\n"),
        ("源码/排序.c", "utf-8-sig", "\r\n"),
    ],
    ids=["spaces-comma-crlf", "accents-latin1", "cjk-bom"],
)
def test_sources_as_people_save_them(tmp_path, path, encoding, line_end):
    source = tmp_path / path
    source.parent.mkdir()
    source.write_text(OTHER.read_text().replace("the odd line", "très impair"), encoding, newline=line_end)
    build(tmp_path, other=source)
    profile = record(tmp_path, "--only", path, "--lines", "./app").profile
    assert profile.calls() == {"never_called": 0, "triple_there": 30, "other_work": 30}
    row = profile.row("SELECT * FROM lines WHERE line = ?", ODD_LINE)
    assert (row.file, row.hits) == (str(source), 15)
    assert re.fullmatch(r"odd_numbers \+= 1; /\* tr.s impair \*/", row.source.lstrip())


def test_moved_sources_are_found_under_source_dir(tmp_path):
    (tmp_path / "old").mkdir()
    build(tmp_path, other=shutil.copy(OTHER, tmp_path / "old"))
    (tmp_path / "moved").mkdir()
    (tmp_path / "old").rename(tmp_path / "moved/deeper")
    sql = "SELECT source FROM lines WHERE filename = ? AND line = ?"
    assert assert_plain_result(tmp_path).value(sql, OTHER.name, ODD_LINE) is None
    assert "the odd line" in assert_plain_result(tmp_path, "--source-dir", "moved").value(
        sql, OTHER.name, ODD_LINE
    )
