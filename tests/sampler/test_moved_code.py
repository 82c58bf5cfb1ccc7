"""Code keeps its names when a program moves it onto other memory, as for huge pages."""

import sys

import pytest
from pytest import approx

from tests.profiling import record
from tests.sampler.subjects import MS, attach_and_release, build, library, notices, path_ms, sample

pytestmark = [pytest.mark.timed, pytest.mark.skipif(sys.platform != "linux", reason="samples Linux programs")]

# The ELF header then moves with the code, so its new home looks like a binary.
WITH_HEADER = "gcc -O2 -Wl,-z,noseparate-code"


def assert_named(profile):
    for function in ("in_program", "in_library"):
        assert path_ms(profile, "main", function) == approx(150, rel=0.25)
    assert "no names" not in notices(profile)


@pytest.mark.parametrize(
    ("words", "how", "way"),
    [
        ("anonymous", "gcc -O2", "no perf"),
        ("anonymous part", "gcc -O2", "unprivileged"),
        ("anonymous whole", "gcc -O2", "all"),
        ("memfd", WITH_HEADER, "all"),
        ("memfd", WITH_HEADER, "unprivileged"),
    ],
)
def test_moved_code_keeps_its_names(tmp_path, words, how, way):
    program = build("moved", how)
    assert_named(sample(tmp_path, program, library("in_library"), *words.split(), way=way).profile)


def test_attaching_after_the_move(tmp_path):
    assert_named(attach_and_release(tmp_path, build("moved"), library("in_library"), "memfd", "wait")[1])


def test_counts_with_sampled_times(tmp_path):
    options = "--clock", "sampled", "--function", "main,in_program"
    function = record(tmp_path, *options, build("moved"), library("in_library")).profile.function(
        "in_program"
    )
    assert (function.calls, function.total_ns / MS) == (1, approx(150, rel=0.25))


@pytest.mark.parametrize("way", ["all", "no perf"])
def test_generated_code_does_not_inherit_an_unloaded_librarys_names(tmp_path, way):
    profile = sample(tmp_path, build("moved"), library("in_library"), "jit", way=way).profile
    assert profile.function("in_library").total_ns / MS == approx(150, rel=0.3)
    assert profile.function("[unknown code]").self_ns / MS == approx(300, rel=0.25)
