"""Programs that make threads by the thousand, and threads whose ids are used again."""

import re
import signal
import sys
import time

import pytest

from tests.profiling import INSTRUMENT, execute, finish, started
from tests.sampler.subjects import MS, as_root, attach_and_release, build, limited, notices, sample
from tests.toolchain import require

pytestmark = [pytest.mark.timed, pytest.mark.skipif(sys.platform != "linux", reason="samples Linux programs")]

EACH = 6000
# A thread is joined a moment before the kernel is done with it, and may lose its CPU in between.
LEEWAY_NS = 250 * MS


def assert_churn_is_accounted_for(profile, output):
    longest_ns, cpu_ns = map(int, output.split())
    threads = profile.rows("SELECT * FROM threads ORDER BY wall_ns DESC")
    short, crowd = threads[3:-1], threads[-1]
    assert len(short) < 2500
    assert len(short) + int(re.sub(r"\D", "", crowd.name)) == 2 * EACH
    assert all(thread.cpu_ns <= thread.wall_ns < longest_ns + LEEWAY_NS for thread in short)
    # The program's own sum lacks what each thread spends on ending.
    assert cpu_ns / 2 < sum(thread.cpu_ns for thread in (*short, crowd)) < 5 * cpu_ns
    assert "damaged" not in notices(profile)


def test_threads_that_end_on_two_cpus_at_once(tmp_path):
    outcome = sample(tmp_path, build("churn"), EACH)
    assert_churn_is_accounted_for(outcome.profile, outcome.stdout)


def test_the_same_with_makers_that_were_there_before(tmp_path):
    output, profile = attach_and_release(tmp_path, build("churn"), EACH, "wait")
    assert_churn_is_accounted_for(profile, output)


@pytest.mark.parametrize("way", ["all", "unprivileged"])
@pytest.mark.parametrize("starter", ["main", "other"])
def test_a_thread_that_starts_short_ones_keeps_its_samples(tmp_path, starter, way):
    outcome = sample(tmp_path, build("starter"), starter, way=way)
    assert outcome.profile.function("work").self_ns == pytest.approx(int(outcome.stdout), rel=0.2)


@as_root
def test_threads_whose_ends_were_lost_do_not_last_until_that_is_noticed(tmp_path):
    """The kernel's rings overflow while the profiler is stopped."""
    with started(
        tmp_path, *INSTRUMENT, "--sample", "--rate", 10_000, build("churn"), 3000, "wait"
    ) as profiler:
        assert profiler.stdout.readline() == "ready\n"
        time.sleep(0.5)
        profiler.send_signal(signal.SIGSTOP)
        profiler.stdin.write("\n")
        profiler.stdin.flush()
        longest_ns = int(profiler.stdout.readline().split()[0])
        time.sleep(1)
        profiler.send_signal(signal.SIGCONT)
        profile = finish(profiler, tmp_path).profile
    assert profile.value("SELECT max(wall_ns) FROM threads WHERE id > 3") < longest_ns + LEEWAY_NS
    assert "an unknown number of samples and short threads were missed" in notices(profile)


@as_root
@pytest.mark.parametrize(
    ("options", "way", "ending"),
    [
        ("--clock sampled", "all", "usually"),
        ("--clock sampled", "no perf", "silently"),
        ("--clock tsc", "all", "silently"),
    ],
)
def test_a_thread_does_not_live_on_in_the_next_with_its_id(tmp_path, options, way, ending):
    namespace = require("unshare", "util-linux"), "--pid", "--fork", "--mount-proc"
    program = build("reused_ids"), 20, ending
    outcome = execute(tmp_path, *namespace, *limited(way), *INSTRUMENT, *options.split(), *program)
    assert outcome.status == 0, outcome.stderr
    threads = outcome.profile.rows("SELECT * FROM threads")
    brief, lasting = ([each for each in threads if each.name == name] for name in ("brief", "lasting"))
    assert sorted(each.tid for each in lasting) == list(range(1010, 1020))
    assert all(each.wall_ns > 1300 * MS for each in lasting)
    assert len(brief) == 20
    assert all((each.wall_ns or 0) < int(outcome.stdout) + LEEWAY_NS for each in brief)
