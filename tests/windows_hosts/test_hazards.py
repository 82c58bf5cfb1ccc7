"""The hazards that matter most on Windows, by both hosts. The matrix has the rest: --platforms win64."""

import pytest

from tests.hazards.catalogue import HAZARDS
from tests.hazards.catalogue import WINDOWS as WINDOWS_HAZARDS
from tests.hazards.output import parse_output
from tests.hazards.targets import TARGETS
from tests.hazards.test_matrix import assert_counts, assert_tree
from tests.profiling import execute
from tests.windows_hosts.hosts import HOSTS, LINUX, WINDOWS

QUICK = {
    LINUX: {
        *(hazard.name for hazard in WINDOWS_HAZARDS),
        *("throw_and_rethrow", "longjmp", "busy_threads", "fibers", "reload_library", "constructors"),
        "floating_arguments",
    },
    WINDOWS: {"structured_exceptions", "reload_library", "constructors", "many_tls_slots"},
}


def cases():
    for host in HOSTS:
        for hazard in HAZARDS:
            targets = [
                target for target in TARGETS if target.platform == "win64" and target.can_build(hazard)
            ]
            is_quick = hazard.name in QUICK[host]
            if targets and (is_quick or host is WINDOWS):
                marks = () if is_quick else pytest.mark.long
                yield pytest.param(host, hazard, targets[0], id=f"{host.name}-{hazard.name}", marks=marks)


@pytest.mark.parametrize("host, hazard, target", list(cases()))
def test_hazard(tmp_path, host, hazard, target):
    command = [target.build(hazard, "2"), *hazard.arguments]
    untouched = execute(tmp_path, *target.runner, *command, env=target.environment())
    outcome = host.instrument(tmp_path, "--lines", *hazard.options, "--", *command)
    assert outcome.status == untouched.status == hazard.exit_status, outcome.stderr
    output, expected = parse_output(outcome.stdout), parse_output(untouched.stdout)
    assert (output.fixed, output.calls) == (expected.fixed, expected.calls)
    assert_counts(outcome.profile, output.calls, hazard.may_skip)
    assert_tree(outcome.profile, hazard)
    if hazard.check:
        hazard.check(outcome, output)
