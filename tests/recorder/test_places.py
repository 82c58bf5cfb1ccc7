"""From an address to a function and a line, when files change or cannot be opened."""

import os
import resource

import pytest

from instrumenter.options import Options
from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.sampler.scope import Scope
from tests.toolchain import run_tool

pytestmark = pytest.mark.quick


def plugin(folder, line):
    """A build whose one function is on that line, and the function's address. All go by one path."""
    source, built = folder / "plugin.c", folder / f"build{line}.so"
    source.write_text("\n" * (line - 1) + "int step(int n) { return n + 1; }\n")
    run_tool("gcc", "-g", "-shared", source, "-o", built)
    (address,) = (row.split()[0] for row in run_tool("nm", built).splitlines() if row.endswith(" step"))
    return Binary(folder / "plugin.so", lambda: built), int(address, 16)


@pytest.mark.parametrize("remember", [False, True])
def test_a_rebuilt_library_is_the_same_function_with_its_own_lines(tmp_path, remember):
    places = Places(Modules(Options(sample=True), tmp_path / "app"), remember=remember)
    old, new = plugin(tmp_path, 3), plugin(tmp_path, 8)
    assert places.symbol_at(*old) is places.symbol_at(*new)
    assert (places.line_at(*old).line, places.line_at(*new).line) == (3, 8)


def test_a_library_that_is_touched_stays_selected(tmp_path):
    options, (binary, address) = Options(sample=True, function=("step",)), plugin(tmp_path, 1)
    scope = Scope(options, Modules(options, tmp_path / "app"))
    scope.offer([binary])
    os.utime(binary.readable, (1, 1))
    assert scope.measures(binary, Places(scope.modules).symbol_at(binary, address))


@pytest.mark.parametrize(
    "options", [Options(sample=True), Options(clock="sampled")], ids=["alone", "with probes"]
)
def test_too_few_descriptors_cost_only_the_names(tmp_path, options):
    modules, (binary, address) = Modules(options, tmp_path / "app"), plugin(tmp_path, 1)
    debug_file = tmp_path / "plugin.debug"  # the library itself is open by the time that names are wanted
    run_tool("objcopy", "--only-keep-debug", binary.readable, debug_file)
    run_tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", binary.readable)
    assert binary.code.table.entry(address)  # the sampler has unwound through it
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        symbol = Places(modules).symbol_at(binary, address)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert symbol.name == f"plugin.so+{address:#x}"
    assert "Some code has no names" in "".join(modules.problems)
