"""Where no memory may be both writable and executable, all that needs no probes still works."""

from pathlib import Path

import pytest

from tests.acceptance.tour import Tour, build_service, serving
from tests.profiling import INSTRUMENT, execute
from tests.toolchain import compile_program


@pytest.mark.parametrize("way", ["prctl", "seccomp"])
def test_sampling_and_reading(tmp_path, way):
    ban = compile_program("gcc", Path(__file__).with_name("no_writable_code.c")), way
    if execute(tmp_path, *ban, "true").status:
        pytest.skip(f"this kernel cannot set the ban by {way}")
    tour = Tour(tmp_path, (*ban, *INSTRUMENT))
    tour.samples()
    tour.reading()
    assert "serve" in tour.run("plan", "--format", "csv", build_service()).stdout
    with serving(tmp_path, *ban, build_service()) as pid:
        assert tour.run("attach", "-q", "--duration", "0.3", pid).profile.parents("serve") == {"main"}
