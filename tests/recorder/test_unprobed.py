"""Code that can run without its probes has no count, where 0 would be untrue."""

from pathlib import Path

from tests.profiling import record
from tests.toolchain import compile_program

FOLDER = Path(__file__).parent


def test_a_library_that_cannot_be_hooked(tmp_path):
    source = FOLDER / "unreachable_library.c"
    library = compile_program("gcc", "-O2", "-g", "-shared", "-fPIC", "-DLIBRARY", source, output="libfar.so")
    outcome = record(tmp_path, compile_program("gcc", "-O2", "-g", source), library)
    assert outcome.stdout == "2, in the hole: 1\n"
    assert outcome.profile.calls() == {"main": 1, "reserve": 0, "library_step": None}
    assert "libfar.so could not be hooked" in outcome.profile.skipped()["library_step"]
    assert "Never called" not in record(tmp_path, "report").stdout


def test_an_ifunc_resolver(tmp_path):
    profile = record(tmp_path, compile_program("gcc", "-O1", "-g", FOLDER / "resolver.c")).profile
    unprobed = {"choose / triple.resolver": None, "has_feature": None}
    assert profile.calls() == {"main": 1, "quick": 2, "unused": 0, **unprobed}
    assert "ifunc" in profile.skipped()["has_feature"]
