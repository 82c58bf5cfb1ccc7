"""The default clock's times, against what the program measures itself."""

import os
import re
import timeit
from functools import partial

import pytest

from benchmarks import subjects
from tests.auto.subject import MS, SOURCE, cpu_ns, line, run
from tests.profiling import execute, record, started
from tests.reports.asking import ask
from tests.toolchain import compile_program

pytestmark = pytest.mark.timed
WAYS = pytest.mark.parametrize("way", ["all", "unprivileged", "no perf"])


def close_to(nanoseconds):
    return pytest.approx(nanoseconds, rel=0.05)


@pytest.mark.parametrize("options, flags", [((), ()), (("--lines",), ()), ((), ("-m32",))], ids=str)
def test_a_short_handler_keeps_its_timer_and_its_stall_is_found(tmp_path, options, flags):
    profile = run(tmp_path, "serve", *options, flags=flags)[0].profile
    handler, tiny = profile.function("handler"), profile.function("tiny")
    assert handler.calls == handler.timed_calls == 6000
    assert tiny.timed_calls < tiny.calls / 100
    assert 1800 < handler.p50_ns < 2600
    assert handler.max_ns == close_to(50 * MS)
    first = ask(tmp_path, "slowest").splitlines()[1:]
    assert re.search(r"5\d\.\d ms .* handler", next(row for row in first if "serve" not in row))
    assert "tiny (" in ask(tmp_path, "slowest", "tiny")


@WAYS
def test_a_sleep_and_a_spin_beside_frequent_calls(tmp_path, way):
    outcome, own = run(tmp_path, "mixed", "--lines", way=way)
    sleeps, spins = (outcome.profile.row("SELECT * FROM lines WHERE line = ?", line(name)) for name in own)
    assert sleeps.self_ns == close_to(own["sleeps"])
    assert sleeps.wait_ns == close_to(own["sleeps"])
    reading_ns = outcome.profile.function("read_clock").total_ns  # inlined, and a row of its own
    assert spins.self_ns + reading_ns == pytest.approx(spins.total_ns, rel=0.01)
    if way == "no perf":  # the thread is stopped for each sample, and the clock that it spins on goes on
        assert 0.6 * own["spins"] < spins.total_ns < 1.05 * own["spins"]
    else:
        assert spins.total_ns == close_to(own["spins"])


@pytest.mark.parametrize("options", [(), ("--lines",)], ids=str)
def test_time_goes_through_tail_calls_and_recursion_to_frequent_functions(tmp_path, options):
    outcome, own = run(tmp_path, "hidden", *options)
    function = outcome.profile.function
    assert function("pausing").timed_calls < function("pausing").calls
    assert function("by_tail_call").total_ns == close_to(own["by_tail_call"])
    assert function("pausing").self_ns == close_to(own["by_tail_call"])
    assert function("napping").wait_ns == close_to(own["napping"])
    assert function("again").self_ns == pytest.approx(own["again"], rel=0.15)  # which includes the probes
    for name in ("by_tail_call", "between", "hidden"):
        assert function(name).self_ns - function(name).ready_ns < 0.05 * own["again"], name


def test_a_frequent_function_needs_no_timed_caller(tmp_path):
    outcome, own = run(tmp_path, "hidden", "--function", "pausing")
    assert outcome.profile.function("pausing").self_ns == pytest.approx(own["by_tail_call"], rel=0.1)


@WAYS
def test_a_busy_processor_and_an_idle_thread_take_no_cpu_time(tmp_path, way):
    one_processor = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    spin = *one_processor, "sh", "-c", "while :; do :; done"
    with started(tmp_path, *spin), started(tmp_path, *spin):
        outcome, own = run(tmp_path, "pool", way=way, before=one_processor)
    compute, idle = map(outcome.profile.function, ("compute", "idle"))
    assert cpu_ns(compute) == pytest.approx(own["compute"], rel=0.1)
    assert compute.ready_ns == pytest.approx(own["ready"], rel=0.2)
    assert own["ready"] > own["compute"] / 2
    assert cpu_ns(idle) < 0.02 * own["compute"]
    assert idle.wait_ns - idle.ready_ns > 2 * own["compute"]
    assert outcome.stderr.index("compute") < outcome.stderr.index("idle")
    assert "no processor free" in outcome.stderr


@pytest.mark.parametrize("way", ["all", "unprivileged"])
def test_time_without_a_processor_goes_to_the_code_that_was_kept_waiting(tmp_path, way):
    outcome, own = run(tmp_path, "rivalled", way=way)
    contested, alone = map(outcome.profile.function, ("contested", "alone"))
    assert contested.ready_ns > 0.3 * own["contested"]
    assert alone.self_ns / contested.self_ns == pytest.approx(own["alone"] / own["contested"], rel=0.1)


def test_the_unseen_sleep_of_brief_threads_is_neither_cpu_time_nor_that_of_a_loop(tmp_path):
    """Most of them take over the block of one that has ended."""
    outcome, own = run(tmp_path, "requests")
    assert outcome.profile.value("SELECT sum(self_ns - wait_ns) FROM functions") < own["all"]
    assert cpu_ns(outcome.profile.function("answer")) == pytest.approx(own["answer"], rel=0.15)
    assert outcome.profile.function("await").wait_ns > 2500 * 300_000 * 0.9


def test_brief_threads_that_samples_miss_in_part_keep_their_cpu_time_where_they_computed(tmp_path):
    outcome, own = run(tmp_path, "batches")
    assert cpu_ns(outcome.profile.function("await")) < own["await"] + 0.08 * own["answer"]
    assert cpu_ns(outcome.profile.function("answer")) == pytest.approx(own["answer"], rel=0.1)


def test_the_true_share_lies_within_two_errors(tmp_path):
    """Of 60 shares 57 should, and fewer than 51 would by chance once in a thousand runs."""
    distances = []
    for _ in range(6):
        profile = run(tmp_path, "shares")[0].profile
        rows = [profile.function(f"share_{n}") for n in range(1, 11)]
        assert all(row.timed_calls < row.calls for row in rows)
        whole = sum(map(cpu_ns, rows))
        distances += [abs(cpu_ns(row) - whole * n / 55) / row.error_ns for n, row in enumerate(rows, 1)]
    assert sum(distance <= 2 for distance in distances) >= 51
    assert sum(distance > 0.5 for distance in distances) >= 15  # nor is the error far too large


@WAYS
def test_system_calls_draw_no_more_than_their_time(tmp_path, way):
    outcome, own = run(tmp_path, "calls", way=way)
    brief, dozing = map(outcome.profile.function, ("brief", "dozing"))
    assert brief.timed_calls < brief.calls
    assert cpu_ns(brief) == pytest.approx(own["brief"], rel=0.25)
    assert dozing.self_ns == pytest.approx(own["dozing"], rel=0.1)


def test_no_resting_line_passes_for_exact(tmp_path):
    profile = run(tmp_path, "mixed", "--lines")[0].profile
    assert profile.value("SELECT min(error_ns) FROM lines WHERE hits > 1e6") > 0


@pytest.mark.parametrize("options", [(), ("--lines",)], ids=" ".join)
def test_counters_that_draw_a_tight_loop_s_samples_leave_it_its_time(tmp_path, options):
    """Samples alone would leave it a third."""
    program = subjects.workload("tight.cpp")
    profile = record(tmp_path, *options, program, "numbers").profile
    alone = timeit.repeat(partial(execute, tmp_path, program, "numbers"), number=1, repeat=3)
    assert profile.function("search_numbers").total_ns > 0.6e9 * min(alone)


@pytest.mark.parametrize("options", [(), ("--lines",), ("--events", "none")], ids=str)
def test_a_thread_s_function_that_jumps_to_a_library_has_that_time(tmp_path, options):
    (source := tmp_path / "worker.c").write_text(
        "#include <pthread.h>\n#include <unistd.h>\n"
        "__attribute__((noipa)) int back_off(void) { return usleep(300000); }\n"
        "int worker(void) { return back_off(); }\n"
        "int main(void) { pthread_t id; pthread_create(&id, 0, (void *)worker, 0); pthread_join(id, 0); }\n"
    )
    profile = record(tmp_path, *options, compile_program("gcc", "-O2", "-g", "-pthread", source)).profile
    assert profile.function("back_off").self_ns == close_to(300 * MS)
    assert profile.function("worker").total_ns == close_to(300 * MS)
    assert profile.rows("SELECT function, kind FROM waits")[0] == ("back_off", "sleep")


def test_samples_in_the_look_up_of_a_jump_s_target_are_kept(tmp_path):
    program = compile_program("gcc", "-O2", "-g", SOURCE.with_name("interpreter.c"))
    outcome = record(tmp_path, "--clock", "sampled", program)
    assert cpu_ns(outcome.profile.function("interpret")) == pytest.approx(int(outcome.stdout), rel=0.2)


@pytest.mark.parametrize("steps, options", [(10_000, ()), (10_000, ("--lines",)), (50_000, ())], ids=str)
def test_code_that_is_inlined_into_brief_threads_has_their_time(tmp_path, steps, options):
    program = compile_program("g++", "-O2", "-g", "-pthread", SOURCE.with_name("brief_jobs.cpp"))
    outcome = record(tmp_path, *options, program, steps, 300)
    times = dict(outcome.profile.rows("SELECT name, self_ns - wait_ns FROM functions WHERE name != 'main'"))
    assert sum(times.values()) == pytest.approx(int(outcome.stdout), rel=0.3)
    assert times["job"] > 0.9 * sum(times.values()) if options else times["cpu"] < 0.2 * sum(times.values())


def test_the_error_covers_what_brief_threads_do_before_their_first_sample(tmp_path):
    program = compile_program("g++", "-O2", "-g", "-pthread", SOURCE.with_name("brief_jobs.cpp"))
    outcome = record(tmp_path, program, 10_000, 300)
    job = outcome.profile.function("job")
    assert abs(cpu_ns(job) - int(outcome.stdout)) < 2 * job.error_ns < 3 * int(outcome.stdout)


def test_time_in_a_library_without_unwind_tables_is_not_taken_for_probe_cost(tmp_path):
    (library := tmp_path / "library.c").write_text(
        "unsigned far(unsigned x) { volatile unsigned v[4] = {x};"
        "for (int i = 0; i < 12; i++) x = x * x + i; return x + v[0]; }"
    )
    (source := tmp_path / "main.c").write_text(
        "#include <stdio.h>\n#include <time.h>\nunsigned far(unsigned);\n"
        "__attribute__((noinline)) unsigned near(unsigned x) {"
        "for (int i = 0; i < 10; i++) x = far(x); return x; }\n"
        "int main(void) { unsigned x = 1; for (int i = 0; i < 3000000; i++) x = near(x);"
        'printf("%ld", clock() * (1000000000L / CLOCKS_PER_SEC)); return x == 42; }'
    )
    far = compile_program("gcc", "-O2", "-c", "-fno-asynchronous-unwind-tables", library)
    outcome = record(tmp_path, "--function", "main,near", compile_program("gcc", "-O2", "-g", source, far))
    assert outcome.profile.value("SELECT sum(self_ns - wait_ns) FROM functions") > 0.75 * int(outcome.stdout)
