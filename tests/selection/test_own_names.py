"""A function is the user's by where it is defined, whatever its name."""

from pathlib import Path

import pytest

from instrumenter.options import Options
from instrumenter.selection.selector import Selector
from instrumenter.symbols.loading import open_module
from tests.profiling import line_of, record
from tests.toolchain import compile_program
from tests.windows import build_clang_pdb, build_mingw

SOURCE = Path(__file__).resolve().parent / "programs" / "own_runtime.c"
IN_C = {"main", "malloc", "free", "memcpy", "cbrt", "_helper", "_Helper", "__helper", "__private_helper"}
IN_CPP = IN_C | {"operator new", "operator delete"}


def selected(program, **options):
    functions = Selector(Options(**options), program).select(open_module(program)).functions
    return {function.name: function for function in functions}


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (lambda: compile_program("gcc", "-O2", "-g", SOURCE), IN_C),
        (lambda: compile_program("gcc", "-O2", "-g", "-flto", SOURCE), IN_C),
        (lambda: compile_program("g++", "-O2", "-g", SOURCE), IN_CPP),
        (lambda: build_mingw("-O2", SOURCE), IN_C),
        (lambda: build_clang_pdb("-O2", SOURCE), IN_C),
    ],
    ids=["gcc", "lto", "g++", "mingw", "pdb"],
)
def test_the_file_that_defines_it_selects_it(build, names):
    program = build()
    functions = selected(program)
    assert functions.keys() == selected(program, only=(SOURCE.name,)).keys() == names
    assert functions["free"].line == line_of(SOURCE, "void free(")


def test_without_lines_a_reserved_name_is_not_enough_to_be_left_out():
    assert selected(compile_program("g++", "-O2", SOURCE)).keys() == IN_CPP


def test_the_programs_own_free_is_counted(tmp_path):
    outcome = record(tmp_path, "--clock", "none", compile_program("gcc", "-O2", "-g", SOURCE))
    assert outcome.profile.function("free").calls == int(outcome.stdout.split()[0]) == 100
