"""However the debug information is stored, the result is that of the plain file."""

import shutil
from dataclasses import replace

import pytest

from instrumenter.symbols.dwarf import reader, stored
from instrumenter.symbols.loading import open_module
from tests.symbols.elf.subjects import PROGRAMS, addresses, everything, named, shapes
from tests.toolchain import compile_program, require, run_tool


@pytest.fixture
def plain():
    return shapes("g++", "-g", "-O2")


def strip(program, folder, debug_file, link):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run_tool("objcopy", "--only-keep-debug", program, debug_file)
    run_tool("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug_file}"][:link], program, folder / "app")
    return folder / "app"


@pytest.mark.parametrize("method", ["zlib-gabi", "zlib-gnu", "zstd"])
def test_compressed(plain, tmp_path, method):
    run_tool("objcopy", f"--compress-debug-sections={method}", plain, tmp_path / "app")
    assert (tmp_path / "app").stat().st_size < plain.stat().st_size
    assert everything(open_module(tmp_path / "app")) == everything(open_module(plain))


@pytest.mark.parametrize("build_id", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.parametrize("place", ["symbols.dbg", ".debug/symbols.dbg"])
def test_debug_link(tmp_path, place, build_id):
    program = shapes("g++", "-g", "-O2", build_id)
    module = open_module(strip(program, tmp_path, tmp_path / place, link=True))
    assert (module.debug_path, module.problem) == (tmp_path / place, None)
    assert everything(module) == everything(open_module(program))


def test_symbols_option(plain, tmp_path):
    build_id = open_module(plain).image.build_id
    debug_file = tmp_path / "store" / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    program = strip(plain, tmp_path, debug_file, link=False)
    (tmp_path / "unstripped").mkdir()
    shutil.copy(plain, tmp_path / "unstripped" / "app")
    for given in (tmp_path / "store", debug_file, tmp_path / "unstripped"):
        assert everything(open_module(program, [given])) == everything(open_module(plain))


def test_no_symbols_says_where_it_looked(plain, tmp_path):
    module = open_module(strip(plain, tmp_path, tmp_path / "away" / "x", link=False), [tmp_path / "given"])
    assert (module.has_symbols, module.has_lines, module.debug_path) == (False, False, None)
    assert all(
        words in module.problem for words in ("no symbols", str(tmp_path / "given"), "-g", "--symbols")
    )
    assert module.locate(addresses(open_module(plain).image)["main"]) == (None, ())


def test_another_builds_file_is_refused_naming_both_ids(plain, tmp_path):
    other = shapes("g++", "-g", "-O0")
    program = strip(plain, tmp_path, tmp_path / "app.debug", link=True)
    run_tool("objcopy", "--only-keep-debug", other, tmp_path / "app.debug")
    module = open_module(program)
    assert not module.has_symbols
    for each in (plain, other):
        assert run_tool("readelf", "-n", each).split("Build ID: ")[1].split()[0] in module.problem


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("options", [[], ["--dwarf-5"]])
def test_dwz(tmp_path, version, options):
    program = shapes("g++", version, "-O2")
    for name in ("app", "sibling"):
        shutil.copy(program, tmp_path / name)
    run_tool(require("dwz", "dwz"), *options, "-m", "shared.debug", "app", "sibling", cwd=tmp_path)
    assert comparable(open_module(tmp_path / "app")) == comparable(open_module(program))
    (tmp_path / "shared.debug").unlink()
    module = open_module(tmp_path / "app")
    assert "shared.debug" in module.problem and module.has_symbols and not module.has_lines


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split(tmp_path, compiler, version):
    expected = comparable(open_module(shapes(compiler, version, "-O2")))
    sources = PROGRAMS / "main.cpp", PROGRAMS / "shapes.cpp"
    run_tool(compiler, version, "-O2", "-gsplit-dwarf", "-c", *sources, cwd=tmp_path)
    run_tool(compiler, "main.o", "shapes.o", "-o", "app", cwd=tmp_path)
    assert comparable(open_module(tmp_path / "app")) == expected

    moved = tmp_path / "moved"
    moved.mkdir()
    for name in ("main.dwo", "shapes.dwo"):
        (tmp_path / name).rename(moved / name)
    assert comparable(open_module(tmp_path / "app", [moved])) == expected
    module = open_module(tmp_path / "app")
    assert "main.dwo" in module.problem
    assert named(module, "checked")[0].file == str(PROGRAMS / "shapes.cpp")

    if (compiler, version) != ("g++", "-gdwarf-5"):  # which llvm-dwp 14 cannot pack
        run_tool(require("llvm-dwp", "llvm"), *moved.iterdir(), "-o", tmp_path / "app.dwp")
        assert comparable(open_module(tmp_path / "app")) == expected


def comparable(module):
    listed, tables = everything(module)
    assert module.problem is None
    return listed.functions, set(listed.inlined), tables


def test_paths_keep_their_spaces_and_letters(tmp_path):
    source = tmp_path / "é, 漢字 x" / "start up.c"
    source.parent.mkdir()
    shutil.copy(PROGRAMS / "startup.c", source)
    (tmp_path / "build").mkdir()
    run_tool("gcc", "-g", f"../{source.parent.name}/./{source.name}", "-o", "app", cwd=tmp_path / "build")
    assert named(open_module(tmp_path / "build" / "app"), "main")[0].file == str(source)


def test_a_second_run_takes_the_same_answer_from_the_cache(plain, tmp_path, monkeypatch):
    monkeypatch.setenv("INSTRUMENTER_CACHE", str(tmp_path))
    monkeypatch.setattr(stored, "WORTH_CACHING", 0)
    first = everything(open_module(plain))
    monkeypatch.delattr(reader, "read_contents")
    assert everything(open_module(plain)) == first
    function = next(function for function in first[0].functions if function.name == "checked")
    assert replace(open_module(plain).function_at(function.address), inlined_as=None) == function


def test_a_rebuilt_program_is_read_afresh(tmp_path):
    """Even one whose build id stays the same."""
    for source, name in (("startup.c", "second"), ("handwritten.S", "with_size")):
        built = compile_program(
            "gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id=0x1234", "-fuse-ld=gold", PROGRAMS / source
        )
        shutil.copy(built, tmp_path / "library")
        assert named(open_module(tmp_path / "library"), name)[0].file == str(PROGRAMS / source)
