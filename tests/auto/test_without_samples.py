"""Where running threads cannot be sampled, times are NULL, and the notices give the true reason."""

from tests.auto.subject import program
from tests.profiling import INSTRUMENT, assert_no_internal_error, execute
from tests.sampler.subjects import limited, notices

LEAK_CHECKED = "-fsanitize=address"


def assert_no_times(folder, outcome, reason):
    assert_no_internal_error(outcome)
    profile, told = outcome.profile, notices(outcome.profile)
    for view in ("functions", "lines", "call_tree"):
        assert not profile.rows(f"SELECT * FROM {view} WHERE coalesce(self_ns, total_ns, wait_ns) NOT NULL")
    assert f"could not be sampled: there are no perf events, and {reason}" in told
    assert "Threads were stopped" not in told
    assert "before their next sample" not in told
    for command in (["report"], ["tree"], ["callers", "tiny"], ["lines", "heat"]):
        assert_no_internal_error(execute(folder, *INSTRUMENT, *command))


def test_a_program_that_may_trace_itself_keeps_its_counts(tmp_path):
    options = "--clock", "sampled", "--only", "frequent.c"
    outcome = execute(tmp_path, *limited("no perf"), *INSTRUMENT, *options, program(LEAK_CHECKED), "mixed")
    assert_no_times(tmp_path, outcome, "libasan")
    assert outcome.profile.function("tiny").calls == 20_000_000
    assert "Only counts could be measured" in outcome.stderr


def test_sampling_alone_stops_a_program_that_may_trace_itself(tmp_path):
    outcome = execute(tmp_path, *limited("no perf"), *INSTRUMENT, "--sample", program(LEAK_CHECKED), "deep")
    assert outcome.profile.function("fibonacci").self_ns > 0
    assert "Threads were stopped" in notices(outcome.profile)
