"""A selection that can measure nothing is refused at once, unless a library may still come that matches."""

from pathlib import Path

import pytest

from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.symbols.loading import open_image
from tests.profiling import instrument, record, started
from tests.symbols.elf.subjects import shapes
from tests.toolchain import build_once, compile_program, require, run_tool
from tests.windows import build_mingw

PROGRAMS = Path(__file__).resolve().parent / "programs"
SOURCE = PROGRAMS / "plugins.c"
REFUSED = 125


@pytest.fixture(scope="module")
def host():
    def build(folder):
        for words in ("-DPLUGIN -shared -o libplugin.so", "-DLOADER -shared -o libloader.so", "-L. -lloader"):
            run_tool("gcc", "-g", "-fPIC", SOURCE, "-Wl,-rpath,$ORIGIN", *words.split(), cwd=folder)

    return build_once("a library that loads a plug-in", build) / "a.out"


def may_load_more(program, **options):
    modules = Modules.before_launch(
        Options(**{name: (text,) for name, text in options.items()}), open_image(Path(program))
    )
    assert modules.is_empty
    return modules.may_load_more


def test_a_module_that_a_library_loads(tmp_path, host):
    outcome = record(tmp_path, "--module", "libplugin", host)
    assert outcome.profile.calls() == {"plugged": int(outcome.stdout)}


def test_a_system_library_that_can_load_others_counts_only_for_a_module(tmp_path):
    (tmp_path / "app.c").write_text("int main(void) { return 0; }")
    library = require("/usr/lib/x86_64-linux-gnu/libsqlite3.so.0", "libsqlite3-0")
    run_tool("gcc", "-g", "app.c", "-Wl,--no-as-needed", library, "-o", "app", cwd=tmp_path)
    assert may_load_more(tmp_path / "app", module="extension")
    assert not may_load_more(tmp_path / "app", function="mian")
    assert not may_load_more(tmp_path / "app", only="ap.c")
    assert not may_load_more(shapes("g++", "-g"), module="extension")


@pytest.mark.parametrize(
    ("call", "library", "expected"),
    [("CoCreateInstance(0, 0, 0, 0, 0)", "-lole32", True), ("GetTickCount()", "-lkernel32", False)],
)
def test_com_loads_libraries(tmp_path, call, library, expected):
    (tmp_path / "app.c").write_text(f"#include <objbase.h>\nint main(void) {{ return {call}; }}")
    assert may_load_more(build_mingw(tmp_path / "app.c", library), module="server") == expected


@pytest.mark.parametrize(
    ("inside", "words"),
    [
        ("chekced", 'no function matches "chekced" (--inside); did you mean checked?'),
        ("checked,chekced", '"chekced"'),
        ("innermost", "innermost (--inside) was inlined"),
        ("*push_back", 'only third-party code matches "*push_back"'),
    ],
)
def test_an_inside_that_selects_nothing_is_refused_before_the_start(tmp_path, inside, words):
    outcome = instrument(tmp_path, "-q", "--clock", "tsc", "--inside", inside, shapes("g++", "-g"))
    assert (outcome.status, outcome.stdout) == (REFUSED, "")
    assert words in outcome.stderr and not outcome.profile.path.exists()


def test_an_inside_is_judged_after_the_run_if_a_library_may_have_it(tmp_path, host):
    assert record(tmp_path, "-q", "--inside", "plugged", host).profile.calls()["plugged"] == 25
    outcome = instrument(tmp_path, "-q", "--inside", "pluged", host)
    assert (outcome.status, outcome.stdout) == (REFUSED, "25\n")
    assert "did you mean plugged?" in outcome.stderr


def test_an_inside_is_refused_on_attaching(tmp_path):
    with started(tmp_path, compile_program("gcc", "-g", PROGRAMS / "variants.c", "-lm"), "wait") as program:
        assert program.stdout.readline() == "ready\n"
        outcome = instrument(
            tmp_path, "attach", program.pid, "-q", "--only", "variants.c", "--inside", "call_al"
        )
    assert outcome.status == REFUSED and "did you mean call_all?" in outcome.stderr


def test_a_plan_names_the_functions_that_it_would_collect_inside(tmp_path):
    outcome = instrument(tmp_path, "plan", "--inside", "check*", shapes("g++", "-g"))
    assert "Collects only inside checked." in outcome.stdout
