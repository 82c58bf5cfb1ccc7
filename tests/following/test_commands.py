"""A command that only starts the user's program gives the counts that the program prints of itself."""

import json
import os
import re
import shlex
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.profiling import (
    INSTRUMENT,
    Profile,
    execute,
    finish,
    instrument,
    interrupt,
    read_line,
    record,
    started,
    wait_until,
)
from tests.sampler.subjects import limited, notices
from tests.toolchain import compile_program, require, run_tool
from tests.users import instrument_as_user, needs_root, new_home

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="follows Linux commands")
SOURCE = Path(__file__).with_name("worker.c")


def worker(*flags):
    return compile_program("gcc", "-g", "-O2", "-pthread", *flags, SOURCE, output="worker")


@pytest.fixture
def folder(tmp_path):
    shutil.copy(worker(), tmp_path)
    return tmp_path


def script(folder, text):
    (folder / "run.sh").write_text(f"#!/bin/sh\n{text}\n")
    (folder / "run.sh").chmod(0o755)
    return "./run.sh"


def assert_counted(outcome, *calls):
    assert sorted(map(int, filter(str.isdigit, outcome.stdout.split()))) == sorted(calls)
    assert outcome.profile.calls()["work"] == sum(calls)
    assert outcome.profile.calls()["main"] == len(calls)


SUBPROCESS = "import subprocess; subprocess.run(['worker', '7'], env={'PATH': '/no:/nor:.'})"


@pytest.mark.parametrize(
    "command",
    [
        ["env", "X=1", "./worker", "7"],
        ["timeout", "60", "nice", "./worker", "7"],
        ["bash", "-c", "./worker 7 | cat"],
        [sys.executable, "-c", SUBPROCESS],
    ],
    ids=lambda command: Path(command[0]).name,
)
def test_a_wrapper_is_passed_through(folder, command):
    outcome = record(folder, *command)
    assert_counted(outcome, 7)
    assert {row.module for row in outcome.profile.rows("SELECT module FROM functions")} == {"worker"}
    assert notices(outcome.profile).count("\n") == 0, "only third-party code is mentioned"


@pytest.mark.parametrize(
    "way, options",
    [("all", ()), ("no perf", ()), ("all", ("--clock", "tsc", "--lines")), ("all", ("--clock", "none"))],
    ids=str,
)
def test_a_script_with_programs_in_turn_and_at_once(folder, way, options):
    run = script(folder, "./worker 1\n./worker 2000000 & ./worker 3000000 &\nwait\n./worker 4\nexit 9")
    outcome = execute(folder, *limited(way), *INSTRUMENT, *options, run)
    assert outcome.status == outcome.profile.run.exit_code == 9, outcome.stderr
    assert_counted(outcome, 1, 2_000_000, 3_000_000, 4)
    assert outcome.profile.value("SELECT count(DISTINCT pid) FROM threads") == 4
    assert "No samples" not in notices(outcome.profile)


def test_an_exec_by_descriptor_is_followed(folder):
    assert_counted(record(folder, "./worker", 1, "exec by descriptor", "./worker", 20), 1, 20)


@pytest.mark.parametrize("setting", ["--ignore-signal=TRAP", "--block-signal=TRAP"])
@pytest.mark.parametrize("is_inherited", [True, False], ids=["from the profiler", "from the command"])
def test_a_program_that_survives_sigtrap_still_does(folder, setting, is_inherited):
    assert execute(folder, "./worker", 7, "trap").status == 128 + signal.SIGTRAP
    first, second = ("env", setting), INSTRUMENT
    outcome = execute(folder, *(first + second if is_inherited else second + first), "./worker", 7, "trap")
    assert outcome.status == 0, outcome.stderr
    assert_counted(outcome, 7)


@pytest.mark.parametrize(
    "command, reason",
    [
        ("/lib64/ld-linux-x86-64.so.2 ./worker 1", "is given to ld-linux-x86-64.so.2 as an argument"),
        ("strace -o /dev/null ./worker 1", "since it may need ptrace for itself"),
    ],
)
def test_the_error_says_why_a_program_could_not_be_followed(folder, command, reason):
    require("strace", "strace")
    outcome = instrument(folder, script(folder, command))
    assert (outcome.status, outcome.stdout) == (125, "1\n")
    assert "started no program of your own that could be followed" in outcome.stderr
    assert reason in outcome.stderr


def test_sampled_times_add_up_over_programs(folder):
    profile = record(folder, "--clock", "sampled", script(folder, "./worker 50000000\n" * 3)).profile
    by_thread = profile.rows("SELECT total_ns FROM call_tree WHERE function = 'main'")
    assert len(by_thread) == 3
    assert profile.function("main").total_ns == sum(row.total_ns for row in by_thread)


def test_sampling_takes_a_script(folder):
    profile = record(folder, "--sample", script(folder, "./worker 100000000")).profile
    assert profile.function("work").self_ns > 0


def test_make_builds_the_program_and_runs_it(tmp_path):
    rules = f"test: app\n\t@./app 5\n\t@./app 6\napp:\n\t@gcc -g -O2 -pthread {SOURCE} -o app\n"
    (tmp_path / "Makefile").write_text(rules)
    assert_counted(record(tmp_path, require("make", "make"), "-j2", "test"), 5, 6)


def test_ctest(folder):
    tests = (f'add_test(test{calls} "{folder}/worker" {calls})\n' for calls in (3, 40))
    (folder / "CTestTestfile.cmake").write_text("".join(tests))
    outcome = record(folder, require("ctest", "cmake"), "-j2")
    assert "100% tests passed" in outcome.stdout
    assert outcome.profile.calls()["work"] == 43


@pytest.mark.parametrize("verb, calls", [("run", 12), ("test", 5)])
def test_cargo(tmp_path, verb, calls):
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "app"\nversion = "0.1.0"\n')
    (tmp_path / "build.rs").write_text("fn main() {}\n")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text(
        "fn work() {}\nfn main() { for _ in 0..12 { work() } }\n"
        "#[test] fn few() { for _ in 0..5 { work() } }\n"
    )
    profile = record(tmp_path, require("cargo", "cargo"), verb, "--offline").profile
    assert profile.function("app::work").calls == calls
    assert {row.module[:3] for row in profile.rows("SELECT module FROM functions")} == {"app"}


@pytest.mark.parametrize("what", ["system", "exec", "exec from a thread"])
@pytest.mark.parametrize("wrapper", [(), ("env",)], ids=str)
def test_a_program_with_probes_starts_another(folder, what, wrapper):
    outcome = record(folder, *wrapper, "./worker", 3, what, "./worker 4")
    assert_counted(outcome, 3, 4)
    assert "called exec" not in outcome.stderr


def test_each_process_has_its_command_its_parent_and_its_end(folder):
    text = "./worker 1 system false\n./worker 20 abort\n./worker 300 daemon | cat\n/bin/echo secret\nexit 9"
    outcome = instrument(folder, run := script(folder, text))
    rows = outcome.profile.rows("SELECT * FROM processes")
    shell, *others = rows
    assert shell[1:] == (None, run, 9)
    found = [(row.command, row.exit_code, row.parent_pid == shell.pid) for row in others]
    assert sorted(each for each in found if "worker" in each[0]) == [
        ("./worker 1 system false", 1, True),
        ("./worker 20 abort", 134, True),
        ("./worker 300 daemon", 0, False),
        ("./worker 300 daemon", 0, True),
    ]
    assert (os.path.realpath("/bin/echo"), 0, True) in found, "and without its arguments"
    sums = json.loads(instrument(folder, "report", "--by", "process", "--format", "json").stdout)
    calls = sorted((row["command"], row["calls"]) for row in sums if row["calls"])
    assert [count for _, count in calls] == [2, 21, 1, 300]
    assert sum(row["self_ns"] for row in sums) == outcome.profile.value("SELECT sum(self_ns) FROM functions")
    assert re.search(r"21 .* 134 +\./worker 20 abort", instrument(folder, "report", "--by", "process").stdout)


def test_sampled_processes_have_their_commands(folder):
    run = script(folder, "./worker 100000000\n./worker 100000001\nexit 0")
    shell, *workers = record(folder, "--sample", run).profile.rows("SELECT * FROM processes")
    assert shell[1:] == (None, run, 0)
    assert [row[1:] for row in workers] == [(shell.pid, f"./worker {100000000 + n}", None) for n in (0, 1)]


def test_sums_by_module_and_by_file(folder):
    shutil.copy(worker("-DWORK=other"), folder / "second")
    record(folder, "--clock", "none", script(folder, "./worker 3\n./second 40"))

    def sums(by):
        rows = json.loads(instrument(folder, "report", "--by", by, "--format", "json").stdout)
        return [(row[by], row["calls"], row["self_ns"]) for row in rows]

    assert sums("module") == [("second", 41, None), ("worker", 4, None)]
    assert sums("file") == [(str(SOURCE), 45, None)]
    refused = instrument(folder, "report", "--by", "file", "--sort", "max")
    assert refused.status != 0 and "choose from calls, name" in refused.stderr


def test_a_selection_goes_to_the_program_that_has_it(folder):
    shutil.copy(worker("-DWORK=other"), folder / "second")
    outcome = record(folder, "--function", "other", "./worker", 3, "system", "./second 4")
    assert outcome.profile.calls() == {"other": 4}


def test_static_and_32_bit_programs(folder):
    run = script(folder, f"{worker('-static')} 3\n{worker('-m32')} 4")
    assert_counted(record(folder, run), 3, 4)


def test_a_program_that_is_rebuilt_meanwhile(folder):
    run = script(folder, f"./worker 3\nrm worker\ncp {worker('-DWORK=other')} worker\n./worker 4")
    calls = record(folder, run).profile.calls()
    assert (calls["work"], calls["other"]) == (3, 4)


@pytest.mark.parametrize("options", [(), ("--lines",), ("--clock", "sampled")], ids=" ".join)
@pytest.mark.parametrize("change", [": >worker", "cp /bin/true worker"])
def test_a_program_that_is_written_over_once_it_has_run(folder, change, options):
    outcome = record(folder, *options, script(folder, f"./worker 3\n{change}\nsleep 0.3"))
    assert_counted(outcome, 3)
    assert notices(outcome.profile).count("\n") == 0, "only third-party code is mentioned"
    callees = outcome.profile.rows("SELECT callee FROM library_calls WHERE caller = 'main'")
    assert ("printf",) in callees


def test_two_programs_that_are_built_to_one_path_keep_their_own_functions(folder):
    for name in ("one.c", "two.c"):
        shutil.copy(SOURCE, folder / name)
    run = script(folder, "gcc -g -O2 one.c && ./a.out 3\ngcc -g -O2 two.c && ./a.out 4")
    rows = record(folder, run).profile.rows("SELECT filename, calls FROM functions WHERE name = 'work'")
    assert sorted(rows) == [("one.c", 3), ("two.c", 4)]


def test_the_command_goes_on_if_the_profiler_fails_as_a_program_arrives(folder):
    failing = (
        "from instrumenter.cli.main import main; from instrumenter.recorder.session import Session;"
        "Session._connect = lambda self, collectors: collectors and 1 / 0; main()"
    )
    outcome = execute(folder, sys.executable, "-c", failing, script(folder, "./worker 3\necho 4"))
    assert (outcome.stdout, outcome.status) == ("3\n4\n", 125)
    assert "ZeroDivisionError" in outcome.stderr


@pytest.mark.parametrize("before, status", [("", 125), ("./worker 1", 0)])
def test_a_job_that_the_command_does_not_wait_for_is_mentioned(folder, before, status):
    outcome = instrument(folder, script(folder, f"{before}\n(sleep 1; ./worker 2) >/dev/null 2>&1 &"))
    assert outcome.status == status
    assert "The command left processes running" in outcome.stderr
    assert "--module" not in outcome.stderr


def test_an_interpreter_behind_a_shim_has_the_user_s_libraries_profiled(folder):
    (shims := folder / ".pyenv/shims").mkdir(parents=True)
    (folder / script(folder, f'exec {os.path.realpath(sys.executable)} "$@"')).rename(shims / "python3")
    library = compile_program("gcc", "-g", "-O2", "-shared", "-fPIC", SOURCE, output="libworker.so")
    outcome = record(folder, shims / "python3", "-c", f"import ctypes; ctypes.CDLL('{library}').work()")
    assert outcome.profile.calls()["work"] == 1


def test_samples_tell_a_program_from_the_one_that_it_was_copied_over(folder):
    run = script(folder, f"./worker 20000000\ncp {worker('-DWORK=other')} worker\n./worker 20000000")
    profile = record(folder, "--sample", run).profile
    assert profile.function("work").self_ns > 0 < profile.function("other").self_ns


def test_a_source_file_that_is_edited_between_two_builds_is_mentioned(folder):
    shutil.copy(SOURCE, folder / "one.c")
    build = "gcc -g -O2 one.c && ./a.out 3\n"
    assert "edited" not in record(folder, script(folder, build + build.replace("-O2", "-O1"))).stderr
    outcome = record(folder, script(folder, f"{build}sed -i 1d one.c\n{build}"))
    assert "one.c was edited during the run" in outcome.stderr


def test_a_daemon_outlives_its_parent(folder):
    assert record(folder, script(folder, "./worker 8 daemon | cat")).profile.calls()["work"] == 8


def test_the_launcher_hears_how_each_program_has_ended(folder):
    library = compile_program("gcc", "-shared", "-fPIC", "-Wl,-soname,libgone.so", "-DWORK=unused", SOURCE)
    broken = worker("-Wl,--no-as-needed", library)
    run = script(folder, f"./worker 2 abort\necho is $?\n{broken} 1\necho is $?")
    outcome = record(folder, run)
    assert outcome.stdout == execute(folder, run).stdout == "2\nis 134\nis 127\n"
    assert outcome.profile.calls()["work"] == 2


@pytest.mark.parametrize("clock", ["auto", "sampled"])
def test_many_programs_leave_nothing_open_and_share_the_limit_on_events(folder, clock):
    run = script(folder, "for n in $(seq 15); do ./worker 3000000; done >/dev/null\necho done\nread line")
    with started(folder, *INSTRUMENT, "--clock", clock, run) as process:
        assert read_line(process, timeout=120) == "done\n"

        def times_open(name):
            with suppress(FileNotFoundError):  # one was closed meanwhile
                return sum(name in os.readlink(each) for each in Path(f"/proc/{process.pid}/fd").iterdir())
            return float("inf")

        wait_until(lambda: times_open("memfd:instrumenter") <= 1 and times_open("/worker") <= 7)
        profile = finish(process, folder, "\n").profile
    assert profile.calls()["work"] == 45_000_000
    assert profile.value("SELECT count(*) FROM events") < 110_000


def test_a_long_loop_of_programs_does_not_use_up_the_open_files(folder):
    run = script(folder, "for n in $(seq 100); do ./worker 1; done")
    limit = require("prlimit", "util-linux"), "--nofile=256"
    outcome = execute(folder, *limit, *INSTRUMENT, run)
    assert outcome.status == 0, outcome.stderr
    assert_counted(outcome, *[1] * 100)


def test_a_leak_check_works_in_a_program_that_is_not_selected(folder):
    checked = worker("-fsanitize=address", "-DWORK=other")
    outcome = record(folder, "--function", "work", script(folder, f"set -e\n{checked} 1\n./worker 2"))
    assert (outcome.stdout, outcome.profile.calls()) == ("1\n2\n", {"work": 2})


def test_an_installed_program_is_profiled_once_it_is_named(tmp_path):
    run = script(tmp_path, f"{require('python3.11d', 'python3.11-dbg')} -c 'divmod(7, 2); divmod(9, 4)'")
    refused = instrument(tmp_path, run)
    assert refused.status == 125
    assert "only installed ones" in refused.stderr
    profile = record(tmp_path, "--module", "python3.11d", "--function", "builtin_divmod", run).profile
    assert profile.function("builtin_divmod").calls == 2


@pytest.mark.timed
@pytest.mark.parametrize("before", ["", "./worker 1"], ids=["the first", "a later one"])
def test_a_programs_preparation_does_not_use_up_the_duration(folder, before):
    """The profiler is stopped meanwhile. Only the first program's can be left out of the wall time."""
    run = script(folder, f"{before}\n{require('python3.11d', 'python3.11-dbg')} -ISc 'divmod(7, 2)'")
    options = "-v", "--duration", "3", "--module", "python3.11d,worker", "--only", "bltinmodule.c*,worker.c"
    with started(
        folder, *INSTRUMENT, *options, run, env={"INSTRUMENTER_CACHE": str(folder / "cold")}
    ) as profiler:
        while "symbols of /usr/bin/python3.11d" not in (line := profiler.stderr.readline()):
            assert line
        profiler.send_signal(signal.SIGSTOP)
        time.sleep(3)
        profiler.send_signal(signal.SIGCONT)
        profile = finish(profiler, folder).profile
    assert (profile.run.status, profile.function("builtin_divmod").calls) == ("complete", 1)
    assert (profile.run.wall_ns > 3e9) == ("waited for their probes" in notices(profile)) == bool(before)


def test_the_next_step_works_when_pasted(folder):
    outcome = record(folder, "--sample", script(folder, "./worker 100000000"))
    for _ in range(3):
        _, *words = shlex.split(outcome.stderr.rpartition("Next: ")[2])
        outcome = record(folder, *words)
    assert "(&done, 1)" in outcome.stdout or "WORK()" in outcome.stdout


def test_duration_takes_the_probes_out_and_the_command_runs_on(folder):
    run = script(folder, "./worker 5 read\n./worker 6")
    with started(folder, *INSTRUMENT, "--duration", "4", run) as process:
        assert read_line(process) == "5\n"
        wait_until(lambda: Profile(folder / "profile.db").run.status == "detached")
        outcome = finish(process, folder, "\n")
    assert (outcome.status, outcome.stdout, outcome.profile.calls()["work"]) == (0, "6\n", 5)


def test_duration_may_run_out_before_the_program_starts(folder):
    with started(
        folder, *INSTRUMENT, "--duration", "0.1", script(folder, "echo; read line; ./worker 6")
    ) as process:
        read_line(process)
        wait_until(lambda: Profile(folder / "profile.db").run.status == "detached")
        outcome = finish(process, folder, "\n")
    assert (outcome.status, outcome.stdout) == (125, "6\n")
    assert "--duration ran out" in outcome.stderr


def test_ctrl_c_reaches_the_script(folder):
    run = script(folder, "trap 'echo caught; exit 3' INT\n./worker 5 read")
    with started(folder, *INSTRUMENT, run) as process:
        assert read_line(process) == "5\n"
        interrupt(process)
        process.wait(60)
        outcome = finish(process, folder)
    assert (outcome.status, outcome.stdout, outcome.profile.calls()["work"]) == (3, "caught\n", 5)


def test_a_process_that_passes_can_be_stopped_and_continued(folder):
    with started(folder, *INSTRUMENT, script(folder, "echo $$\nkill -STOP $$\n./worker 5")) as process:
        shell = int(read_line(process))
        wait_until(lambda: Path(f"/proc/{shell}/stat").read_text().split()[2] in "tT")
        with pytest.raises(AssertionError, match="still false"):
            wait_until(lambda: process.poll() is not None, timeout=2)
        os.kill(shell, signal.SIGCONT)
        assert_counted(finish(process, folder), 5)


def test_a_script_has_the_name_that_was_typed(folder):
    assert record(folder, script(folder, "echo $0; ./worker 1")).stdout == "./run.sh\n1\n"


@pytest.mark.parametrize(
    "options, text, status, reason",
    [
        ((), "exit 7", 7, "ended with status 7 before"),
        (("--only", "other.c"), "./worker 1", 125, "no source file matches"),
    ],
)
def test_a_command_in_which_nothing_was_profiled(folder, options, text, status, reason):
    outcome = instrument(folder, *options, script(folder, text))
    assert (outcome.status, reason in outcome.stderr) == (status, True), outcome.stderr


@pytest.mark.parametrize("flags", [(), ("-m32",)], ids=str)
def test_a_program_that_waits_its_turn_goes_on_if_the_profiler_is_killed(tmp_path, flags):
    """The first program keeps the profiler busy, since a library's constructor waits before it is parked."""
    (source := tmp_path / "slow.c").write_text(
        "#include <unistd.h>\n__attribute__((constructor)) void dawdle(void) "
        '{ write(1, "busy\\n", 5); pause(); }\n'
    )
    slow = compile_program("gcc", "-shared", "-fPIC", source, output="libslow.so")
    run = script(
        tmp_path, f"LD_PRELOAD={slow} {worker()} 1 &\nread line\n{worker(*flags)} 5 & echo $!; wait $!"
    )
    with started(tmp_path, *INSTRUMENT, "--only", "worker.c", run) as process:
        assert read_line(process) == "busy\n"
        print(file=process.stdin, flush=True)
        waiting = Path(f"/proc/{int(read_line(process))}")
        wait_until(lambda: (waiting / "exe").readlink().name == "worker")
        wait_until(lambda: "TracerPid:\t0" in (waiting / "status").read_text())
        process.kill()
        assert read_line(process) == "5\n"


def test_a_program_that_outlives_the_command_is_mentioned(folder):
    run = script(folder, "mkfifo said never\n./worker 5 read <>never >said 2>&1 &\nhead -1 said")
    outcome = record(folder, run)
    assert_counted(outcome, 5)
    assert "outlived the command" in outcome.stderr


@needs_root
def test_an_ordinary_user_is_followed_and_a_set_user_id_child_has_its_rights():
    home = new_home()
    run_tool("install", "-m4755", require("id", "coreutils"), home)
    shutil.copy(worker(), home)
    run = script(home, "./id -u\n./worker 3 system './worker 4'")
    outcome = execute(home, *instrument_as_user(home), run)
    assert (outcome.status, outcome.stdout) == (0, "0\n3\n4\n"), outcome.stderr
    assert outcome.profile.calls()["work"] == 7
