"""PE images, against llvm-readobj and against what the compilers' own code needs."""

import re
import shutil
import struct

import pytest

from instrumenter.errors import SymbolError
from instrumenter.symbols.loading import open_image, open_module
from instrumenter.symbols.model import Range
from instrumenter.symbols.pe.handlers64 import read_handlers
from tests.symbols.windows_checks import (
    SUBJECTS,
    assert_consistent,
    damaged_copies,
    instructions,
    line_of,
    named,
    pads_of,
    survives_damage,
    unreached_code,
)
from tests.toolchain import require, run_tool
from tests.windows import build_clang_pdb, build_mingw, build_msvc_abi, build_pascal, conda_python

BITS = pytest.mark.parametrize("bits", [64, 32])
CATCHES = SUBJECTS / "catches.cpp"


def readobj(option, path):
    return run_tool(require("llvm-readobj", "llvm"), option, path)


def library(bits, *flags):
    return build_mingw(SUBJECTS / "library.c", "-O2", "-shared", *flags, bits=bits, output="Library.dll")


def test_function_table_equals_readobj():
    path = conda_python().with_name("msvcp140.dll")
    image = open_image(path)
    table = image.function_table
    expected = readobj("--unwind", path).split("RuntimeFunction {")[1:]
    assert len(table) == len(expected) > 1000
    for index, text in enumerate(expected):
        entry, info = table[index], table.unwind_info(table[index])
        addresses = re.findall(r"(?:Address|Handler): .*\(0x(\w+)\)", text)
        ours = [*entry, *(info.chained or ()), *([info.handler] if info.handler else ())]
        assert ours == [int(address, 16) - image.link_base for address in addresses]
        assert f"PrologSize: {info.prologue_size}\n" in text
        assert f"UnwindCodeCount: {len(info.codes) // 2}\n" in text


@BITS
def test_linkage_equals_readobj(bits):
    path = library(bits)
    image = open_image(path)
    assert (image.arch.word_size, image.system, image.is_library) == (bits // 8, "windows", True)
    assert image.imports() == set(re.findall(r"Symbol: (\S+)", readobj("--coff-imports", path)))
    exports = re.findall(r"Name: (\S+)\n\s+RVA: (\w+)", readobj("--coff-exports", path))
    assert image.exports == {name: int(address, 16) for name, address in exports}
    relocations = re.findall(r"Type: (?:DIR64|HIGHLOW)\n\s+Address: (\w+)", readobj("--coff-basereloc", path))
    assert image.relocations(Range(0, image.size)) == sorted(int(address, 16) for address in relocations)
    assert all(image.pointer_at(int(address, 16)) is not None for address in relocations)
    assert image.pointer_at(image.export("exported_data")) is None


@BITS
def test_tls_callbacks_and_subsystem(bits):
    module = open_module(build_mingw(SUBJECTS / "shapes.cpp", SUBJECTS / "twin.cpp", "-mwindows", bits=bits))
    names = [module.function_at(callback).name for callback in module.image.tls_callbacks]
    assert names == ["__dyn_tls_init", "__dyn_tls_dtor"]
    assert module.image.subsystem == 2  # windowed
    assert open_image(conda_python()).subsystem == 3  # console


def test_guard_equals_readobj():
    path = conda_python().with_name("concrt140.dll")
    image, text = open_image(path), readobj("--coff-load-config", path)
    assert f"GuardEHContinuationCount: {len(image.guard.exception_continuations)}\n" in text
    assert open_image(library(64)).guard == ((), ())


@pytest.mark.parametrize("name", ["msvcp140.dll", "concrt140.dll", "vccorlib140.dll", "ucrtbase.dll"])
def test_handler_data_gives_the_continuations_that_msvc_lists(name):
    image = open_image(conda_python().with_name(name))
    table = image.function_table
    pads = set()
    for entry in map(table.__getitem__, range(len(table))):
        data = table.unwind_info(entry).handler_data
        if data and (handlers := read_handlers(image.file, table, entry, data)):
            pads |= handlers.pads
    assert pads
    assert pads <= set(image.guard.exception_continuations)
    # Beside a local unwind's target, MSVC lists the function's epilogue, where no handler resumes.
    for address in set(image.guard.exception_continuations) - pads:
        start, end, _ = table.primary(table.at(address))
        rest = [each[2] for each in instructions(image, Range(address, end))]
        assert any(start < pad < end for pad in pads)
        assert set(rest[: rest.index("ret")]) <= {"mov", "lea", "add", "pop"}


@BITS
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("build", "names"),
    [
        (lambda level, bits: build_mingw(CATCHES, level, bits=bits), ["Catches"]),
        (lambda level, bits: build_clang_pdb(CATCHES, level, bits=bits), ["Catches"]),
        (
            lambda level, bits: build_msvc_abi(CATCHES, flags=[level], bits=bits),
            ["Catches", "Excepts(int)", "Excepts(long)"],
        ),
        (
            lambda level, bits: build_pascal(SUBJECTS / "Guarded.pas", level.replace("0", "-"), bits=bits),
            ["Guarded.Clauses", "Guarded.CatchAll"],
        ),
    ],
    ids=["gcc", "clang", "msvc-abi", "free-pascal"],
)
def test_landing_pads_lead_to_all_the_code_that_calls_do_not(build, names, level, bits):
    module = open_module(build(level, bits))
    for name in names:
        function = named(module, name)
        assert function.unsafe_reason is None
        assert pads_of(module.image, function)
        assert unreached_code(module.image, function, pads_of(module.image, function)) == []


@BITS
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_dwarf_functions_and_lines(bits, level):
    module = open_module(build_mingw(SUBJECTS / "shapes.cpp", SUBJECTS / "twin.cpp", level, bits=bits))
    assert module.has_lines
    assert module.problem is None
    measure = named(module, "Measure")
    assert (measure.file, measure.line) == (
        str(SUBJECTS / "shapes.cpp"),
        line_of("shapes.cpp", "int Measure"),
    )
    assert named(module, "geometry::Box::Scale(int) const")
    chains = {tuple(source.line for source in span.chain) for span in module.line_table(measure).spans}
    assert (
        line_of("shapes.cpp", "in Measure"),
        line_of("shapes.h", "in Area"),
        line_of("shapes.h", "in Square"),
    ) in chains
    assert_consistent(module, module.functions().functions)


@BITS
def test_free_pascal_finally_block_is_a_piece_of_its_routine(bits):
    module = open_module(build_pascal(SUBJECTS / "Guarded.pas", bits=bits))
    function = named(module, "Guarded.CatchAll")
    assert [piece.kind for piece in function.pieces] == ["main", "funclet"]
    lines = {span.chain[0].line for span in module.line_table(function).spans}
    assert line_of("Guarded.pas", "Inc(Sink)") in lines
    assert_consistent(module, module.functions().functions)


@BITS
def test_coff_symbols_alone(bits):
    module = open_module(library(bits, "-Wl,--strip-debug"))
    assert (module.has_symbols, module.has_lines) == (True, False)
    assert "-g" in module.problem
    assert named(module, "decorated").address == named(open_module(library(bits)), "decorated").address


def test_debug_link(tmp_path):
    objcopy = require("x86_64-w64-mingw32-objcopy", "binutils-mingw-w64-x86-64")
    (tmp_path / "symbols").mkdir()
    program, debug = tmp_path / "Library.dll", tmp_path / "symbols" / "library.debug"
    run_tool(objcopy, "--only-keep-debug", library(64), debug)
    run_tool(objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", library(64), program)
    assert "library.debug" in open_module(program).problem
    assert named(open_module(program, [debug.parent]), "framed") == named(open_module(library(64)), "framed")
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert "another build" in open_module(program, [debug.parent]).problem


@BITS
def test_exports_alone(bits):
    full, module = open_module(library(bits)), open_module(library(bits, "-s"))
    assert not module.has_symbols
    functions = {function.name: function for function in module.functions().functions}
    assert functions.keys() == {"leaf", "framed", "decorated", "leaves_for_unnamed"}
    for name in ("leaf", "framed", "decorated"):
        assert functions[name].pieces == named(full, name).pieces
        assert functions[name].unsafe_reason is None
    assert module.function_at(named(full, "unnamed").address) is None
    # Only an unwind entry can tell that it jumps to another function, and not to a cold part of its own.
    assert (functions["leaves_for_unnamed"].unsafe_reason is None) == (bits == 64)


def test_exports_have_the_cold_parts_that_the_pdb_gives(tmp_path):
    path = conda_python().with_name("python314.dll")
    full, module = open_module(path), open_module(shutil.copyfile(path, tmp_path / path.name))
    functions = [function for function in module.functions().functions if not function.unsafe_reason]
    assert sum(len(function.pieces) > 1 for function in functions) > 100
    for function in functions:
        truth = full.function_at(function.address).pieces
        assert all(
            any(t.start <= piece.start and piece.end <= t.end for t in truth) for piece in function.pieces
        )
    assert_consistent(module, functions)


def test_libraries_are_found_in_any_case_and_of_the_right_width(tmp_path, monkeypatch):
    program = shutil.copy(build_mingw(SUBJECTS / "client.c", library(64)), tmp_path)
    for folder, bits in (("narrow", 32), ("wide", 64)):
        (tmp_path / folder).mkdir()
        shutil.copy(library(bits), tmp_path / folder / "LIBRARY.DLL")
    image = open_image(tmp_path / program)
    assert image.libraries() == []
    monkeypatch.setenv("PATH", f"{tmp_path}/narrow:{tmp_path}/wide")
    assert image.libraries() == [tmp_path / "wide" / "LIBRARY.DLL"]
    shutil.copy(tmp_path / "wide" / "LIBRARY.DLL", tmp_path / "library.dll")
    assert image.libraries() == [tmp_path / "library.dll"]


@pytest.mark.parametrize(
    ("offset", "patch", "message"),
    [
        (4, struct.pack("<H", 0xAA64), "built for ARM.*x64"),
        (24 + 112 + 14 * 8, struct.pack("<II", 0x2000, 72), r"\.NET program.*profiler"),
    ],
)
def test_refusals(tmp_path, offset, patch, message):
    data = bytearray(library(64).read_bytes())
    at = struct.unpack_from("<I", data, 0x3C)[0] + offset
    data[at : at + len(patch)] = patch
    (tmp_path / "app.exe").write_bytes(data)
    with pytest.raises(SymbolError, match=message):
        open_module(tmp_path / "app.exe")


@BITS
@pytest.mark.parametrize("subject", ["handlers", "exports", "symbols"])
def test_damaged_images(tmp_path, bits, subject):
    if subject == "handlers":
        original = build_msvc_abi(CATCHES, flags=["-O2"], bits=bits)
    else:
        original = library(
            bits, "-nostdlib", "-Wl,--entry=0", "-s" if subject == "exports" else "-Wl,--strip-debug"
        )
    program = tmp_path / original.name
    program.touch()
    survives_damage(program, program, damaged_copies(original.read_bytes(), 40, seed=bits))
