"""Functions with variants for several processors, against the number of calls that the program makes."""

import signal
from pathlib import Path

import pytest

from tests.profiling import INSTRUMENT, Profile, finish, line_of, record, started, wait_until
from tests.toolchain import build_once, compile_program, run_tool

SOURCE = Path(__file__).resolve().parent / "programs" / "variants.c"
CALLS = 1000
TYPED = "scale,total,strlen,memcpy,wmemchr,expf"
COUNTS = dict.fromkeys(["scale", "total", "strlen", "wmemchr", "expf"], CALLS) | {
    "memcpy / memmove": 2 * CALLS
}


def build(command="gcc -O2 -g"):
    return compile_program(*command.split(), "-fno-builtin", "-Wl,-z,now", SOURCE, "-lm")


def without_library_symbols():
    """An environment with copies of the C libraries whose debug files cannot be found."""

    def copy(folder):
        for name in ("libc.so.6", "libm.so.6"):
            library = run_tool("gcc", f"-print-file-name={name}").strip()
            data = Path(library).read_bytes()
            build_id = bytes.fromhex(run_tool("readelf", "-n", library).partition("Build ID:")[2].split()[0])
            (folder / name).write_bytes(data.replace(build_id, bytes(len(build_id))))

    return {"LD_LIBRARY_PATH": str(build_once("C libraries without symbols", copy))}


@pytest.mark.parametrize(
    ("command", "options", "environment"),
    [
        ("gcc -O2 -g", [], dict),
        ("gcc -O0 -no-pie", ["--clock", "none"], without_library_symbols),
        ("clang -O2 -g", [], lambda: {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-AVX512VL,-FMA,-ERMS"}),
        ("gcc -O2 -g -m32", [], dict),
    ],
)
def test_whichever_variant_runs_is_counted_under_the_typed_name(tmp_path, command, options, environment):
    outcome = record(tmp_path, *options, "--function", TYPED, build(command), env=environment())
    assert outcome.stdout == f"{CALLS}\n"
    # The 32-bit library gives `memcpy` code of its own.
    apart = {name.partition(" / ")[0]: CALLS for name in COUNTS}
    assert outcome.profile.calls() == (apart if "-m32" in command else COUNTS)


def test_clones_are_one_function_and_written_variants_stay_apart(tmp_path):
    profile = record(tmp_path, "--lines", build()).profile
    calls = profile.calls()
    assert (calls["scale_wide"], calls["scale_narrow"], calls["total"]) == (CALLS, 0, CALLS)
    assert not {"scale", "total.avx2", "total.default", "set_cpu_feature"} & calls.keys()
    assert profile.hits(SOURCE.name)[line_of(SOURCE, "int total(")] == CALLS


@pytest.mark.parametrize("command", ["gcc -O2 -g", "gcc -O0 -no-pie"])
def test_a_choice_that_cannot_be_read_is_not_shown_as_never_called(tmp_path, command):
    profile = record(tmp_path, "--function", "shift,time,shift_right", build(command)).profile
    assert {name: calls for name, calls in profile.calls().items() if calls is not None} == {
        "shift_right": CALLS
    }
    assert all("ifunc" in profile.skipped()[name] for name in ("shift", "time"))


def test_options_that_name_an_ifunc_or_a_variant(tmp_path):
    def planned(*options):
        return set(record(tmp_path, "plan", *options, build()).stdout.split())

    assert not {"total.default", "total.avx2"} & planned("--exclude-function", "total")
    assert {"total.avx2"} == {"total", "total.avx2", "total.default"} & planned("--function", "total.avx2")
    assert {"scale_wide"} == {"scale", "scale_wide"} & planned("--function", "scale*")
    assert "index" in planned("--function", "index")


def test_attached(tmp_path):
    with started(tmp_path, build(), "wait") as program:
        assert program.stdout.readline() == "ready\n"
        with started(tmp_path, *INSTRUMENT, "attach", program.pid, "--function", TYPED) as profiler:
            profile = Profile(tmp_path / "profile.db")
            while "attached to" not in (line := profiler.stderr.readline()):
                assert line
            wait_until(lambda: profile.path.exists() and profile.run.wall_ns)
            program.stdin.write("\n")
            program.stdin.flush()
            assert program.stdout.readline() == f"{CALLS}\n"
            profiler.send_signal(signal.SIGINT)
            assert finish(profiler, tmp_path).status == 0
    assert profile.calls() == COUNTS


@pytest.mark.parametrize("environment", [dict, without_library_symbols])
def test_sampled(tmp_path, environment):
    options = ["--sample", "--function", "strlen,memmove,total"]
    profile = record(tmp_path, *options, build(), "long", env=environment()).profile
    busy = {
        row.name for row in profile.rows("SELECT name FROM functions WHERE self_ns > 0 AND module NOT NULL")
    }
    assert busy == {"strlen", "memcpy / memmove", "total"}
