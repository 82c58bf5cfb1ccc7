"""What threads wait for: the kind, the object, and the function that holds a lock."""

import os
import re

import pytest
from pytest import approx

from instrumenter.places.variables import _name_in
from instrumenter.sampler.waiting_functions import kind_of_wait_among
from instrumenter.symbols.model import Variable
from tests.profiling import execute, line_of, started
from tests.reports.asking import ask, ask_json, row_of
from tests.timeline.subjects import PROGRAMS, build, environment, figures, run
from tests.toolchain import compile_program
from tests.windows import build_mingw
from tests.windows_hosts.hosts import LINUX, WINDOWS


@pytest.mark.timed
@pytest.mark.parametrize(
    ("system", "host", "options"),
    [
        ("linux", LINUX, ()),
        ("linux32", LINUX, ("--sample",)),
        ("win64", LINUX, ()),
        ("win32", LINUX, ()),
        pytest.param("win64", WINDOWS, (), marks=pytest.mark.long),
    ],
    ids=["linux", "linux32 sampled", "wine", "wine32", "windows"],
)
def test_a_lock_has_its_name_and_its_holder_and_the_pool_is_idle(tmp_path, system, host, options):
    outcome = run(tmp_path, "cache", options=options, system=system, host=host)
    profile, line = outcome.profile, line_of(PROGRAMS / "cache.c", "the waiting line")
    first = profile.rows("SELECT * FROM waits")[0]
    assert first[1:7] == ("lookup", "cache.c", line, "lock", "cache_lock", "flush")
    assert ask(tmp_path, "waits").splitlines()[1].split()[4:8] == ["lock", "lookup", "cache_lock", "flush"]
    kinds = "SELECT kind FROM waits WHERE function = ? GROUP BY kind ORDER BY sum(wait_ns) DESC LIMIT 1"
    assert [profile.value(kinds, name) for name in ("member", "write_out")] == ["idle", "sleep"]
    assert not re.search("idle +member", ask(tmp_path, "waits"))
    assert re.search("idle +member", ask(tmp_path, "waits", "--idle"))

    own = {row["name"]: row for row in ask_json(tmp_path, "report", "--own")}
    assert own["member"]["idle_ns"] == approx(own["member"]["wait_ns"], rel=0.1)
    waiting_table = ask(tmp_path, "report", "--own").split("\n\n")[2]
    assert "lookup" in waiting_table.splitlines()[1] and "member" not in waiting_table
    assert "Threads were idle for" in outcome.stderr
    if not options:
        by_functions = profile.value("SELECT sum(wait_ns) FROM functions")
        assert profile.value("SELECT sum(wait_ns) FROM waits") == by_functions


@pytest.mark.parametrize(("system", "options"), [("linux", ()), ("linux32", ("--sample",))], ids=str)
def test_each_way_to_wait_has_its_kind_and_object(tmp_path, system, options):
    # A first run brings the program and its loader off the disk, which would be one more wait.
    (first := tmp_path / "first").mkdir()
    assert execute(first, build("blocking", system)).status == 0
    outcome = run(tmp_path, "blocking", options=options, system=system)
    port, heap_lock = outcome.stdout.split()
    longest = "SELECT function, kind, object, holder, max(wait_ns) FROM waits WHERE kind <> 'cpu' GROUP BY 1"
    found = {row[0]: row[1:4] for row in outcome.profile.rows(longest) if row[0] != "main"}
    assert found == {
        "reads_fifo": ("io", str(tmp_path / "queue"), None),
        "opens_fifo": ("io", str(tmp_path / "unread"), None),
        "reads_reply": ("io", f"tcp to 127.0.0.1:{port}", None),
        "reads_request": ("io", f"tcp on 127.0.0.1:{port}", None),
        "accepts": ("idle", f"tcp on 127.0.0.1:{port}", None),
        "locks_file": ("lock", str(tmp_path / "locked"), None),
        "reads_table": ("lock", "table_lock", "main"),
        "locks_heap": ("lock", heap_lock, "main"),
        "polls_nothing": ("sleep", None, None),
        "awaits_events": ("idle", None, None),
        "awaits_counter": ("idle", "anon_inode:[eventfd]", None),
        "awaits_semaphore": ("idle", None, None),
        "hold_all": ("sleep", None, None),
    }
    assert "table_lock" in row_of(ask(tmp_path, "waits", "reads_table"), " lock ")


def test_a_path_is_not_read_once_its_call_has_returned(tmp_path):
    profile = run(tmp_path, "openings").profile
    objects = profile.rows("SELECT DISTINCT object FROM waits WHERE function = 'knock' AND kind = 'io'")
    assert {name for (name,) in objects} - {None, "a page of memory"} == {str(tmp_path / "door")}


@pytest.mark.parametrize("system", ["linux", "win64"])
def test_the_standard_library_s_waits_have_their_own_kinds_and_count_for_their_callers(tmp_path, system):
    source = PROGRAMS / "standard.cpp"
    if system == "linux":
        program = compile_program("g++", "-O2", "-g", "-pthread", source)
    else:
        program = build_mingw("-O2", source, threads="-posix")
    profile = LINUX.record(tmp_path, program, env=environment(system)).profile
    longest = "SELECT kind FROM waits WHERE function = ? AND kind <> 'cpu' ORDER BY wait_ns DESC LIMIT 1"
    assert [profile.value(longest, name) for name in ("take", "nap", "await")] == ["lock", "sleep", "idle"]
    beneath = ask_json(tmp_path, "waits", "request")
    assert ("take", "lock") in {(row["function"], row["kind"]) for row in beneath}
    assert {row["function"] for row in beneath} <= {"request", "take"}


def test_a_stretch_of_waiting_for_work_is_not_among_the_slowest(tmp_path):
    program = compile_program("g++", "-O2", "-g", "-pthread", PROGRAMS / "standard.cpp")
    LINUX.record(tmp_path, "--sample", program)
    listed = {row["function"] for row in ask_json(tmp_path, "slowest", "--limit", 0)}
    assert "take" in listed and "await" not in listed
    assert ask_json(tmp_path, "slowest", "await")


def test_a_line_s_samples_meet_its_timer_though_its_cold_part_lies_elsewhere(tmp_path):
    (source := tmp_path / "cold.cpp").write_text(
        "#include <string>\n#include <unistd.h>\n#define APART __attribute__((noipa))\n"
        "APART void use(const std::string &text) { if (text.empty()) throw 1; }\n"
        "APART void save(int n) { std::string text(n, 1); use(text); usleep(200000); use(text); }\n"
        "int main(int count, char **) { save(99 + count); }\n"
    )
    profile = LINUX.record(tmp_path, "--lines", compile_program("g++", "-O2", "-g", source)).profile
    assert profile.value("SELECT total_ns FROM library_calls WHERE callee = 'usleep'") > 150e6


@pytest.mark.timed
def test_a_part_of_the_run_tells_readiness_from_waiting(tmp_path):
    one_processor = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    with started(tmp_path, *one_processor, "sh", "-c", "while :; do :; done"):
        LINUX.record(tmp_path, *one_processor, build("game"))
    whole, parts = figures(tmp_path)["unpack"], figures(tmp_path, "--from", "0")["unpack"]
    assert whole["ready_ns"] > 0.2 * whole["self_ns"]
    assert parts["ready_ns"] > 0.7 * parts["wait_ns"] > 0


def test_a_function_that_has_given_its_own_lock_back_holds_no_other(tmp_path):
    profile = run(tmp_path, "requests", "pool").profile
    holders = profile.rows(
        "SELECT DISTINCT holder FROM waits WHERE object = 'store_lock' AND holder NOT NULL"
    )
    assert [row.holder for row in holders] == ["store"]


def overloads(folder, *options):
    source = PROGRAMS / "overloads.cpp"
    return LINUX.record(folder, *options, compile_program("g++", "-O2", "-g", "-pthread", source)).profile


@pytest.mark.parametrize("options", [(), ("--sample",)], ids=str)
def test_functions_of_one_name_are_told_apart_as_in_other_reports(tmp_path, options):
    overloads(tmp_path, *options)
    assert re.search(r"lock +save\(int\) +file_lock +save\(double\)", ask(tmp_path, "waits"))
    explained = ask(tmp_path, "slowest", "request", "--explain")
    assert re.search(r"a wait in save\(int\): .*file_lock.* save\(double\)", explained)


def test_a_wait_that_a_function_has_jumped_to_has_its_line(tmp_path):
    lines = overloads(tmp_path).rows("SELECT line FROM waits WHERE function = 'rest' AND kind = 'sleep'")
    assert [row.line for row in lines] == [line_of(PROGRAMS / "overloads.cpp", "the last call")]


@pytest.mark.parametrize(("level", "options"), [("-O2", ()), ("-O0", ("--sample",))], ids=str)
def test_the_holder_is_the_function_that_took_that_very_lock(tmp_path, level, options):
    program = compile_program("g++", level, "-g", "-pthread", PROGRAMS / "holders.cpp")
    rows = LINUX.record(tmp_path, *options, program).profile.rows(
        "SELECT object, holder FROM waits WHERE kind = 'lock' AND wait_ns > 100e6"
    )
    assert {("heap" if lock.startswith("0x") else lock): holder for lock, holder in rows} == {
        "outer": "holds_two",
        "second": "holds_both",
        "wrapped": "holds_by_helper",
        "heap": "Account::audit",
        "queue": "produces",
    }


def test_rust_s_locks_are_told_from_its_waits_for_work(tmp_path):
    profile = LINUX.record(tmp_path, compile_program("rustc", "-O", "-g", PROGRAMS / "locks.rs")).profile
    longest = "SELECT kind FROM waits WHERE function = 'locks::' || ? ORDER BY wait_ns DESC LIMIT 1"
    names = "locks", "reads", "writes", "initialises", "receives"
    assert [profile.value(longest, name) for name in names] == ["lock"] * 4 + ["idle"]


@pytest.mark.parametrize("suffix", ["", ".0", ".llvm.8215403416257417301"])
def test_a_lock_s_name_lacks_what_the_compiler_has_added(suffix):
    assert (
        _name_in([Variable(64, 40, f"_ZN6server5CACHE17h0123456789abcdefE{suffix}")], 64) == "server::CACHE"
    )


def test_the_names_of_rust_s_newer_symbols_tell_the_same():
    lock, once = (
        "<std::sys::sync::rwlock::futex::RwLock>::read_contended",
        "<std::sys::sync::once::Once>::call",
    )
    assert [kind_of_wait_among(["syscall", name]) for name in (lock, once)] == ["lock", "lock"]


def test_a_wait_outside_the_selection_is_told_of_and_is_no_selected_function_s(tmp_path):
    profile = run(tmp_path, "handlers", options=("--function", "jumps")).profile
    assert profile.value("SELECT count(*) FROM waits WHERE kind = 'idle'") == 0
    assert "sleep" in ask(tmp_path, "waits") and " ms elsewhere" in " ".join(ask(tmp_path, "waits").split())


def test_a_wait_in_a_case_of_a_switch_has_its_stack_with_frame_pointers(tmp_path):
    cases = "".join(f"case {n}: sink = {n}; syscall(SYS_poll, 0, 0, 100 * {n}); break;\n" for n in range(9))
    (source := tmp_path / "cases.c").write_text(
        "#include <sys/syscall.h>\n#include <unistd.h>\nvolatile int sink;\n"
        f"void obey(int order) {{ switch (order) {{ {cases} }} sink++; }}\n"
        "int main(int count, char **words) { obey(count + 1); }\n"
    )
    profile = LINUX.record(
        tmp_path, "--function", "main", compile_program("gcc", "-O0", "-g", source)
    ).profile
    assert profile.rows("SELECT function, line, kind FROM waits")[0] == ("main", 14, "sleep")
