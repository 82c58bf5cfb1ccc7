"""Builds the programs of this folder, as they would be shipped."""

from pathlib import Path

import pytest

from tests import windows
from tests.profiling import line_of, record
from tests.toolchain import compile_program

PROGRAMS = Path(__file__).resolve().with_name("programs")
BUILDS = pytest.mark.parametrize("build", ["gcc", "clang", "gcc -m32", "pdb"])


def run(folder, source, *options, build="gcc"):
    """The profile, and the counts that the program printed."""
    path, environment = PROGRAMS / source, None
    if build == "pdb":
        program, environment = windows.build_clang_pdb("-O2", path), windows.wine_environment()
    else:
        compiler, *flags = build.split()
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler] if path.suffix == ".cpp" else compiler
        program = compile_program(compiler, "-O2", "-g", *flags, path)
    outcome = record(folder, *options, program, env=environment)
    return outcome.profile, {name: int(count) for name, count in map(str.split, outcome.stdout.splitlines())}


def line(source, marker):
    return line_of(PROGRAMS / source, f"/* {marker} */")


def runs(profile):
    """By function: its calls and its inlined runs."""
    return dict(profile.rows("SELECT name, sum(calls + inlined_calls) FROM functions GROUP BY name"))
