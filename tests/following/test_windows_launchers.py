"""A Windows launcher gives the counts that its programs print of themselves, on both hosts."""

import shutil
from pathlib import Path

import pytest

from tests import windows
from tests.profiling import Profile, finish, read_line, wait_until
from tests.sampler.subjects import notices
from tests.toolchain import ON_WINDOWS
from tests.windows_hosts.hosts import HOSTS, LOCAL

SOURCE = Path(__file__).resolve().with_name("worker_windows.c")
BOTH_HOSTS = pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)


@pytest.fixture
def folder(tmp_path):
    shutil.copy(windows.build_mingw("-O2", SOURCE), tmp_path / "worker.exe")
    shutil.copy(windows.build_mingw("-O2", "-s", SOURCE), tmp_path / "launcher.exe")
    return tmp_path


def processes(profile):
    return profile.rows("SELECT * FROM processes")


@BOTH_HOSTS
def test_a_launcher_without_symbols_and_a_program_with_probes_start_others(folder, host):
    command = 'worker 4 system "worker 30 exit 7"'
    outcome = host.instrument(folder, folder / "launcher.exe", 1, "suspended", command)
    assert (outcome.status, outcome.stdout.split()) == (7, ["1", "4", "30"]), outcome.stderr
    assert outcome.profile.calls()["work"] == 34
    launcher, first, shell, second = processes(outcome.profile)
    assert [each.parent_pid for each in (first, shell, second)] == [launcher.pid, first.pid, shell.pid]
    assert [each.exit_code for each in (launcher, first, shell, second)] == [7] * 4
    assert (first.command, shell.command.lower()[-7:]) == (command, "cmd.exe")
    assert {row.pid for row in outcome.profile.rows("SELECT pid FROM threads")} == {first.pid, second.pid}


@BOTH_HOSTS
def test_a_batch_file_gets_its_arguments_as_text(folder, host):
    (folder / "Run.BAT").write_bytes(b"@echo %2\r\n@worker %1\r\n@exit /b 3\r\n")
    outcome = host.instrument(folder, folder / "Run.BAT", 5, "a&echo")
    assert (outcome.status, outcome.stdout.split()) == (3, ['"a&echo"', "5"]), outcome.stderr
    assert outcome.profile.calls()["work"] == 5


def test_a_batch_file_passes_on_an_argument_that_ends_in_a_backslash(folder):
    (folder / "run.bat").write_bytes(b"@worker 1 %*\r\n")
    profile = LOCAL.instrument(folder, folder / "run.bat", "my folder\\", "next").profile
    assert processes(profile)[-1].command.endswith(' "my folder\\\\" next')


def test_each_program_of_a_batch_file_has_its_exit_code(folder):
    (folder / "run.bat").write_bytes(b"".join(b"@worker 1 exit %d\r\n" % code for code in (1, 2, 3)))
    profile = LOCAL.instrument(folder, folder / "run.bat").profile
    assert [each.exit_code for each in processes(profile)[1:]] == [1, 2, 3]


def test_an_argument_that_the_shell_would_act_on_is_refused(folder):
    (folder / "run.bat").write_bytes(b"@worker 1\r\n")
    outcome = LOCAL.instrument(folder, folder / "run.bat", "%PATH%")
    assert (outcome.status, outcome.stdout, "percent sign" in outcome.stderr) == (126, "", True)


@pytest.mark.parametrize("clock", ["auto", "sampled"])
def test_threads_start_programs_at_once(folder, clock):
    profile = LOCAL.record(folder, "--clock", clock, folder / "worker.exe", 1, "threads", "worker 20").profile
    assert profile.calls()["work"] == 61
    pids = {row.pid for row in profile.rows("SELECT pid FROM threads")}
    assert sorted(pids) == sorted(each.pid for each in processes(profile))
    assert len(pids) == 4


def test_programs_of_both_word_sizes_start_each_other(folder):
    shutil.copy(windows.build_mingw("-O2", "-DWORK=other", SOURCE, bits=32), folder / "narrow.exe")
    words = folder / "worker.exe", 1, "create", 'narrow 20 create "worker 300"'
    calls = LOCAL.record(folder, *words, env=windows.wine_environment(32)).profile.calls()
    assert (calls["work"], calls["other"]) == (301, 20)


@pytest.mark.skipif(ON_WINDOWS, reason="only Wine's debuggees are sure to see their debugger")
def test_a_child_with_a_debugger_of_its_own_is_left_to_that(folder):
    outcome = LOCAL.record(folder, folder / "worker.exe", 1, "debugged", "worker 20")
    assert (outcome.stdout.split(), outcome.profile.calls()["work"]) == (["1", "21"], 1)
    assert "has a debugger already" in notices(outcome.profile)


def test_after_duration_children_start_untouched(folder):
    with LOCAL.started(folder, "--duration", 1, folder / "worker.exe", 1, "later", "worker 20") as process:
        assert read_line(process, timeout=120) == "1\n"
        wait_until(lambda: Profile(folder / "profile.db").run.status == "detached")
        outcome = finish(process, folder, "\n")
    assert (outcome.status, outcome.stdout, outcome.profile.calls()["work"]) == (0, "20\n", 1)


def test_children_start_after_the_profiler_is_killed(folder):
    with LOCAL.started(folder, folder / "worker.exe", 1, "later", "worker 20") as process:
        assert read_line(process, timeout=120) == "1\n"
        process.kill()
        print(file=process.stdin, flush=True)
        assert read_line(process) == "20\n"


def test_a_sampled_program_may_be_deleted_once_it_has_run(folder):
    (folder / "run.bat").write_bytes(b"@worker 100000000\r\n@del worker.exe\r\n")
    outcome = LOCAL.instrument(folder, "--sample", folder / "run.bat")
    assert outcome.status == 0, outcome.stderr
    assert outcome.profile.value("SELECT sum(self_ns) FROM functions WHERE name IN ('work', 'main')") > 0
