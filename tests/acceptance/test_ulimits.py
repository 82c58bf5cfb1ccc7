"""Under a low limit the profiler either works, or names the limit and leaves the program unharmed."""

import sys

import pytest

from tests.acceptance.tour import ROUNDS, build_for_windows, build_service, serving
from tests.profiling import INSTRUMENT, assert_no_internal_error, execute, record
from tests.users import instrument_as_user, needs_root, new_home
from tests.windows import wine_environment

MB = 1024  # ulimit counts kilobytes
# From where Python can just start, past what reading, sampling and probes each need.
SWEEPS = {
    "-v": [size * MB for size in (32, 64, 128, 200, 240, 512, 1024, 1500, 1800, 1950, 2500)],
    "-d": [size * MB for size in (20, 64, 150, 250, 400)],
    "-n": [5, 8, 12, 20, 28, 36, 42, 48, 64],
}


def under(option, value):
    return "bash", "-c", f'ulimit {option} {value} && exec "$@"', "bash"


def works(outcome, option, value, status=125):
    """False after a clear refusal."""
    if outcome.status == 0:
        assert_no_internal_error(outcome)
        assert "Errno" not in outcome.stderr
        return True
    (line,) = outcome.stderr.splitlines()
    assert f"`ulimit {option}` is {value}. Raise it" in line
    assert (outcome.status, outcome.stdout) == (status, "")
    return False


def assert_one_threshold(results):
    assert results == sorted(results) and results[-1] and not results[0]


@pytest.mark.parametrize("option", SWEEPS)
@pytest.mark.parametrize("way", ["--lines", "--sample"])
def test_starting(tmp_path, option, way):
    def works_at(value):
        outcome = execute(tmp_path, *under(option, value), *INSTRUMENT, way, build_service(), ROUNDS)
        if result := works(outcome, option, value):
            assert outcome.profile.parents("serve") == {"main"}
        return result

    assert_one_threshold([*map(works_at, SWEEPS[option])])


@pytest.mark.parametrize("option", ["-v", "-n"])
def test_attaching(tmp_path, option):
    def works_at(value):
        attach = "attach", "--lines", "--duration", "0.2", pid
        outcome = execute(tmp_path, *under(option, value), *INSTRUMENT, *attach)
        if result := works(outcome, option, value):
            assert outcome.profile.function("serve").calls > 0
        return result

    with serving(tmp_path, build_service()) as pid:
        assert_one_threshold([*map(works_at, SWEEPS[option])])


@pytest.mark.parametrize("option", ["-v", "-n"])
def test_reading(tmp_path, option):
    def works_at(value):
        outcome = execute(tmp_path, *under(option, value), *INSTRUMENT, "report")
        if result := works(outcome, option, value, status=1):
            assert "serve" in outcome.stdout
        return result

    record(tmp_path, build_service(), 1)
    assert_one_threshold([*map(works_at, SWEEPS[option][:4])])


def test_a_windows_program(tmp_path):
    program, environment = build_for_windows(tmp_path), wine_environment()
    without_wine, without_frida, enough = (
        execute(tmp_path, *under("-v", size * MB), *INSTRUMENT, way, program, env=environment)
        for size, way in ((512, "--sample"), (1980, "--lines"), (4096, "--lines"))
    )
    assert without_wine.status == 125 and "for Wine: `ulimit -v` is 524288" in without_wine.stderr
    assert not works(without_frida, "-v", 1980 * MB)
    assert works(enough, "-v", 4096 * MB) and enough.profile.function("serve").calls == ROUNDS


def test_the_python_api_raises_its_own_error(tmp_path):
    script = "import instrumenter as i\ntry: i.run('true')\nexcept i.InstrumenterError as error: print(error)"
    outcome = execute(tmp_path, *under("-v", 100 * MB), sys.executable, "-c", script)
    assert outcome.status == 0 and "`ulimit -v` is 102400" in outcome.stdout


@needs_root
def test_too_few_threads():
    """Root is exempt from this limit."""
    home = new_home(61004)  # a user whose threads no other test adds to
    outcome = execute(home, *under("-u", 12), *instrument_as_user(home), build_service(), 1)
    assert not works(outcome, "-u", 12)
