"""An ordinary user who may not inspect their own process is told which setting to change, and how."""

import pytest

from tests.profiling import INSTRUMENT, execute, started
from tests.sampler.subjects import as_root, build
from tests.toolchain import require

pytestmark = as_root


def as_nobody(capabilities="+dac_read_search"):
    """This capability only lets it read the checkout and Python, wherever they are."""
    user = require("setpriv", "util-linux"), "--reuid=65534", "--regid=65534", "--clear-groups"
    return *user, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"


def seeing_yama(scope):
    """Only the command sees this value. The kernel's own is not changed, and it may have none."""
    script = (
        "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
        'echo "$0" > /proc/sys/kernel/yama/ptrace_scope && exec "$@"'
    )
    return require("unshare", "util-linux"), "--mount", "sh", "-c", script, scope


def refusal(folder, program, scope):
    with started(folder, *program) as process:
        assert process.stdout.readline() == "ready\n"
        outcome = execute(folder, *seeing_yama(scope), *as_nobody(), *INSTRUMENT, "attach", process.pid)
    assert outcome.status == 125, outcome.stderr
    assert f"no permission to inspect process {process.pid}" in outcome.stderr
    return " ".join(outcome.stderr.split())


@pytest.mark.parametrize("scope", [0, 1])
def test_a_process_that_is_not_dumpable(tmp_path, scope):
    message = refusal(tmp_path, (*as_nobody(), build("undumpable"), "hide"), scope)
    assert "PR_SET_DUMPABLE" in message
    assert "with sudo" in message
    assert "yama" not in message  # changing that would not help


@pytest.mark.parametrize(
    ("scope", "advice"),
    [
        (0, "has a group or capabilities that you lack. Run the same command with sudo"),
        (1, "ptrace_scope is 1. Run the same command with sudo, or first: sudo sysctl kernel.yama.ptrace_"),
        (3, "kernel.yama.ptrace_scope is 3, which forbids it to everyone. Set it to 0"),
    ],
)
def test_the_advice_follows_yamas_setting(tmp_path, scope, advice):
    """The kernel refuses here because of the program's extra capability."""
    program = *as_nobody("+dac_read_search,+net_bind_service"), build("undumpable")
    assert advice in refusal(tmp_path, program, scope)
