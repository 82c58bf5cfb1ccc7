"""Functions whose blocks the compiler and the linker spread out, against the program's own counters."""

import pytest

from tests.profiling import line_of, record
from tests.symbols.elf.subjects import PROGRAMS
from tests.toolchain import compile_program, require, run_tool

SOURCE = PROGRAMS / "scattered.cpp"
SECTIONS = "-O2 -fbasic-block-sections=all"
LLD = f"{SECTIONS} -fuse-ld=lld -ffunction-sections -funique-basic-block-section-names"
# Samples that make `check` and `guard` hot, and leave their rare paths cold.
SAMPLES = "_Z5checki:100000:10000\n 1: 10000\n 3: 10000\n_Z5guardi:100000:10000\n 1: 10000\n 3: 10000\n"
SPLIT = "-O2 -fsplit-machine-functions -mllvm -mfs-psi-cutoff=0 -mllvm -mfs-count-threshold=100"


def check_counts(folder, program, *options):
    outcome = record(folder, *options, program)
    assert outcome.stdout == run_tool(program)
    counted = {name: int(count) for name, count in map(str.split, outcome.stdout.splitlines())}
    rescues = counted.pop("rescues")
    assert outcome.profile.calls() == counted
    if "--lines" in options:
        hits = outcome.profile.hits(SOURCE.name)
        assert hits[line_of(SOURCE, "rescues + 1")] == rescues > 0
        assert hits[line_of(SOURCE, "sums + 1")] == counted["sum"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (f"{SECTIONS} -g -fno-exceptions", []),
        (f"{SECTIONS} -g -fno-exceptions -Wl,--discard-all", ["--lines"]),
        (f"{SECTIONS} -fno-exceptions", []),
        # Deleting jumps spoils the unwind tables, with or without the profiler.
        (f"{LLD} -g -fno-exceptions -Wl,--optimize-bb-jumps", ["--lines"]),
        (f"{LLD} -fno-exceptions -Wl,--optimize-bb-jumps", []),
    ],
)
def test_a_section_for_each_block(tmp_path, flags, options):
    require("ld.lld", "lld")
    check_counts(tmp_path, compile_program("clang++", *flags.split(), SOURCE), *options)


@pytest.mark.parametrize(("lines", "options"), [("-g", ["--lines"]), ("-g0", [])])
def test_pieces_that_lie_before_their_entry(tmp_path, lines, options):
    require("ld.lld", "lld")
    symbols = run_tool("nm", "-j", "--defined-only", compile_program("clang++", *LLD.split(), SOURCE))
    (tmp_path / "order").write_text("\n".join(sorted(symbols.split(), reverse=True)))
    ordering = "-Wl,--symbol-ordering-file=order,--no-warn-symbol-ordering"
    run_tool("clang++", *LLD.split(), lines, ordering, SOURCE, "-o", "app", cwd=tmp_path)
    in_order = run_tool("nm", "-jn", tmp_path / "app").split()
    assert in_order.index("_Z5checki.eh") < in_order.index("_Z5checki")
    check_counts(tmp_path, tmp_path / "app", *options)


@pytest.mark.parametrize(("lines", "options"), [("-g", ["--lines"]), ("-g0", [])])
def test_cold_blocks_split_off_by_a_profile(tmp_path, lines, options):
    (tmp_path / "samples").write_text(SAMPLES)
    command = [require("clang++", "clang"), *SPLIT.split(), "-fprofile-sample-use=samples", lines]
    command.append("-fno-exceptions")  # clang 14 splits the landing pads wrongly
    run_tool(*command, SOURCE, "-o", "app", cwd=tmp_path)
    assert ".cold" in run_tool("nm", tmp_path / "app")
    check_counts(tmp_path, tmp_path / "app", *options)
