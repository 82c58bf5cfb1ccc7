"""The options, applied to a real program with a library of its own."""

from pathlib import Path

import pytest

from instrumenter.options import Options
from instrumenter.selection.selector import THIRD_PARTY, Selector
from instrumenter.symbols.loading import open_module
from tests.symbols.elf.subjects import PROGRAMS, named, shapes
from tests.toolchain import build_once, compile_program, require, run_tool

MAIN = {
    "main",
    "main::{lambda(int)#1}::operator()",
    "(anonymous namespace)::hidden",
    "local",
    "scaled",
    "twin_in_main",
    "sometimes_inlined",
}
HEADER = {"larger<int, long>", "in_every_unit"}


@pytest.fixture(scope="module")
def program():
    def build(folder):
        run_tool("g++", "-g", "-shared", "-fPIC", PROGRAMS / "shapes.cpp", "-o", "libshapes.so", cwd=folder)
        run_tool(
            "g++",
            "-g",
            PROGRAMS / "main.cpp",
            "-L.",
            "-lshapes",
            "-Wl,-rpath,$ORIGIN",
            "-o",
            "app",
            cwd=folder,
        )

    return build_once("shapes with a library", build) / "app"


class Run:
    def __init__(self, program, **options):
        typed = {name: (value,) if isinstance(value, str) else value for name, value in options.items()}
        self.selector = Selector(Options(**typed), program)
        paths = [program, *open_module(program).image.libraries()]
        wanted = (path for path in paths if self.selector.wants(path))
        self.selections = {path.name: self.selector.select(open_module(path)) for path in wanted}
        self.functions = [function for each in self.selections.values() for function in each.functions]
        self.names = {function.name for function in self.functions}


def test_the_default_is_the_users_own_code(program):
    run = Run(program)
    assert list(run.selections) == ["app", "libshapes.so"]
    app = run.selections["app"]
    assert {function.name for function in app.functions} == MAIN | HEADER
    assert {function.name for function in app.inlined} == {"middle", "innermost"}
    everything = app.module.functions().functions
    assert app.removed == {THIRD_PARTY: len(everything) - len(app.functions)}
    assert tuple(each for each in everything if run.selector.is_own(app.module, each)) == app.functions
    assert Run(program, third_party=True).selections["app"].functions == everything


def test_one_kind_adds_up_and_kinds_narrow(program):
    assert Run(program, only="main.cpp").names == MAIN
    assert Run(program, only="main.cpp;shapes.h").names == MAIN | HEADER
    assert Run(program, only="main.cpp", function=("twin*", "scaled")).names == {"twin_in_main", "scaled"}
    assert [Path(f.file).name for f in Run(program, function="local", module="shapes").functions] == [
        "shapes.cpp"
    ]
    assert [f.signature for f in Run(program, function="Shape::area(int)").functions] == [
        "Shape::area(int) const"
    ]
    assert Run(program, function="Shape::operator*,operator<<").names == {"Shape::operator*", "operator<<"}
    assert Run(program, function="area").names == {"Shape::area"}


def test_exclusion_wins_and_is_counted(program):
    run = Run(program, only="main.cpp,shapes.h", exclude="*.h", exclude_function=("main*", "missing"))
    assert run.names == {name for name in MAIN if not name.startswith("main")}
    assert run.selections["app"].removed == {"--exclude *.h": 2, "--exclude-function main*": 2}
    assert ["missing" in message for message in run.selector.unmatched()] == [True]


def test_what_is_named_is_not_third_party(program):
    assert {Path(f.file).name for f in Run(program, only="stl_vector.h").functions} == {"stl_vector.h"}
    assert len(Run(program, function="std::vector::push_back").functions) == 1
    assert len(Run(program, function="std::vector<*").functions) > 3
    assert len(Run(program, only="/usr/include").functions) > 3
    # These reach the STL too, but name nothing in it.
    assert Run(program, only="*.h").names == HEADER
    assert Run(program, only="s*.h").names == HEADER
    assert Run(program, function="s*").names == {"scaled", "sometimes_inlined"}


def test_system_libraries_are_reached_by_name_or_as_a_last_resort(program):
    run = Run(program, module="libstdc++", function="std::runtime_error::*")
    assert list(run.selections) == ["libstdc++.so.6"] and "std::runtime_error::runtime_error" in run.names
    run = Run(program, function="qsort,scaled")
    assert {name for name, each in run.selections.items() if each.functions} == {"app", "libc.so.6"}
    assert len(run.functions) == 2 and not run.selector.unmatched()
    libc = run.selections["libc.so.6"]
    assert not run.selector.is_own(libc.module, libc.functions[0])
    assert "libc.so.6" not in Run(program, function="scaled").selections


def test_inside_is_always_selected(program):
    run = Run(program, only="main.cpp", inside="checked", exclude="shapes.cpp", module="app")
    assert run.names == MAIN | {"checked"}
    assert [function.name for function in run.functions if run.selector.is_inside(function)] == ["checked"]


def test_which_files_keep_their_inlined_lines(program):
    files = [str(PROGRAMS / "main.cpp"), str(PROGRAMS / "shapes.h"), "/usr/include/c++/12/bits/stl_vector.h"]

    def counted(**options):
        return [Run(program, **options).selections["app"].counts_lines_of(file) for file in files]

    assert counted() == counted(function="main") == counted(only="*.h,*.cpp") == [True, True, False]
    assert counted(only="main.cpp") == counted(exclude="shapes.h") == [True, False, False]
    assert counted(only="main.cpp,stl_vector.h") == [True, False, True]
    assert counted(third_party=True) == [True, True, True]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"only": "Shapes.cp"}, 'no source file matches "Shapes.cp" (--only); did you mean shapes.cpp'),
        ({"function": "Shape::aera"}, "did you mean Shape::area?"),
        ({"module": "libshape"}, "did you mean libshapes.so?"),
        ({"function": "innermost", "clock": "tsc"}, "inlined into its callers: innermost."),
        ({"only": "main.cpp", "exclude": "*.cpp"}, "7 functions by --exclude *.cpp"),
        ({"function": "*push_back"}, "--third-party"),
        ({"only": "main.cpp", "function": "checked"}, 'no function of the selected files matches "checked"'),
    ],
)
def test_an_empty_selection_says_why(program, options, words):
    run = Run(program, **options)
    assert not run.functions
    assert words in run.selector.explain_empty()


def test_without_lines_functions_are_selected_by_name(tmp_path):
    program = shapes("g++", "-g0")
    run = Run(program)
    assert run.names >= MAIN | HEADER and not any(name.startswith(("std::", "_")) for name in run.names)
    assert "no line table" in Run(program, only="main.cpp").selector.explain_empty()
    run_tool("strip", program, "-o", tmp_path / "app")
    assert "has no symbols" in Run(tmp_path / "app").selector.explain_empty()


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_either_file_selects_folded_functions(linker):
    program = shapes("g++", f"-fuse-ld={linker}", "-g", "-O2", "-ffunction-sections", "-Wl,--icf=all")
    module = open_module(program)
    (twin,) = named(module, "twin_in_main") + named(module, "twin_in_shapes")
    for options in (
        {"only": "main.cpp"},
        {"only": "shapes.cpp"},
        {"exclude": "main.cpp"},
        {"exclude": "shapes.cpp"},
        {"function": "twin_in_main"},
        {"function": "twin_in_shapes"},
    ):
        assert twin.pieces in [function.pieces for function in Run(program, **options).functions]


def test_rusts_library_is_left_out():
    run = Run(compile_program("rustc", "-g", "-O", PROGRAMS / "counter.rs"))
    assert {function.name.rpartition("::")[2] for function in run.functions} == {"main", "bump"}


def test_free_pascals_library_is_left_out():
    command = [require("fpc", "fp-compiler"), "-gw3", "-FE.", PROGRAMS / "tally.pas"]
    program = build_once(command, lambda folder: run_tool(*command, cwd=folder)) / "tally"
    names = {"tally.TCounter.Bump", "tally.Twice", "tally.main"}
    assert Run(program).names == Run(program, only="TALLY").names == names
    assert Run(program, function="tcounter.bump").names == {"tally.TCounter.Bump"}
