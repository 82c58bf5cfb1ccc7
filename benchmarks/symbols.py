"""How long the symbols of large Windows programs take: a real PDB, and a generated Delphi map."""

import importlib
import shutil
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, NotMeasuredError, Run
from benchmarks.contestants import INSTRUMENT
from benchmarks.figures import Figure, Series

UNITS = 5000
SELECTED = "Unit7;Unit400;Unit1000"
EXCLUDED = "dx*;cx*;system*"
_LIBRARIES = ("dx", "cx", "System.", "Vcl.")  # the last is left out only as third-party code
_ROUTINES = 150  # in a unit
_LINES = 8  # in a routine
_CODE = b"\x48\x83\xec\x28" + b"\xff\xc0" * 11 + b"\x48\x83\xc4\x28\xc3\xcc"
_UNIT_SIZE = _ROUTINES * len(_CODE)
_BASE, _PAGE = 0x400000, 0x1000


def _plan(bench: Bench, only: str, program: Path) -> Run:
    return bench.run(*INSTRUMENT, "plan", "--only", only, str(program))


def pdb(bench: Bench) -> Iterator[Figure]:
    """`instrument plan --only FILE` on OpenSSL's 26 MB PDB, against llvm-pdbutil and a smaller PDB."""
    if not shutil.which("micromamba"):
        raise NotMeasuredError("micromamba is not installed")
    large: Path = importlib.import_module("tests.windows").conda_openssl()
    small = large.with_name("libssl-3-x64.dll")
    large_pdb, small_pdb = large.with_suffix(".pdb"), small.with_suffix(".pdb")
    # Into a file: reading its million lines from a pipe would count against it.
    dump = "sh", "-c", 'llvm-pdbutil dump -l -symbols "$0" > dump.txt', str(large_pdb)
    seconds = bench.interleave(
        {
            "large": lambda: _plan(bench, "bn_exp.c", large).whole_s,
            "small": lambda: _plan(bench, "s3_msg.c", small).whole_s,
            "pdbutil": lambda: bench.run(*dump).whole_s,
        }
    )
    sizes = large_pdb.stat().st_size / small_pdb.stat().st_size
    yield Figure("OpenSSL PDB, plan one file", seconds["large"], " s")
    yield Figure(
        "OpenSSL PDB, plan one file / llvm-pdbutil", seconds["large"] / seconds["pdbutil"], at_most=1
    )
    yield Figure(
        "PDB, growth in time / growth in size", seconds["large"] / seconds["small"] / sizes, at_most=1
    )


def delphi(bench: Bench) -> Iterator[Figure]:
    """`instrument plan` for three units of a generated map of 200 MB, and of one a quarter of that size."""
    programs = {units: write_delphi_program(bench.folder, units) for units in (UNITS, UNITS // 4)}
    peaks: list[float] = []

    def measure(units: int) -> float:
        run = _plan(bench, SELECTED, programs[units])
        peaks.extend([run.peak_bytes / 1e6] if units == UNITS else [])
        return run.whole_s

    excluding = *INSTRUMENT, "plan", "--exclude", EXCLUDED, str(programs[UNITS])
    seconds = bench.interleave(
        {
            "large": partial(measure, UNITS),
            "small": partial(measure, UNITS // 4),
            "excluding": lambda: bench.run(*excluding).whole_s,
        }
    )
    label = (
        f"Delphi map of {programs[UNITS].with_suffix('.map').stat().st_size / 1e6:.0f} MB, plan three units"
    )
    yield Figure(label, seconds["large"], " s", at_most=10)
    yield Figure(f"{label}, by leaving out the others", seconds["excluding"], " s", at_most=10)
    yield Figure(f"{label}, memory", Series(tuple(peaks), seconds["large"].failure), " MB", at_most=1000)
    yield Figure(
        "Delphi map, growth in time / growth in size", seconds["large"] / seconds["small"] / 4, at_most=1
    )


def write_delphi_program(folder: Path, units: int) -> Path:
    """A Win64 program of identical small routines, with its detailed map."""
    program = folder / f"units{units}.exe"
    program.write_bytes(_image(units * _ROUTINES))
    with program.with_suffix(".map").open("w", newline="\r\n") as file:
        file.writelines(_map(units))
    return program


def _image(routines: int) -> bytes:
    def paged(data: bytes) -> bytes:
        return data + bytes(-len(data) % _PAGE)

    code = _CODE * routines
    table_at = _PAGE + len(paged(code))
    starts = range(_PAGE, _PAGE + len(code), len(_CODE))
    table = b"".join(struct.pack("<3I", at, at + len(_CODE) - 1, table_at + 12 * routines) for at in starts)
    unwinding = table + b"\x01\x04\x01\x00\x04\x42\x00\x00"  # the one UNWIND_INFO: 0x28 bytes of stack
    headers = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xHH", 64, b"PE", 0x8664, 2, 240, 0x22)
    size = table_at + len(paged(unwinding))
    headers += struct.pack(
        "<H14xIIQII16xII4xH38xI", 0x20B, _PAGE, _PAGE, _BASE, _PAGE, _PAGE, size, _PAGE, 3, 16
    )
    headers += struct.pack("<24xII96x", table_at, len(table))
    for name, at, data, flags in (
        (b".text", _PAGE, code, 0x60000020),
        (b".pdata", table_at, unwinding, 0x40000040),
    ):
        headers += struct.pack("<8s4I12xI", name, len(data), at, len(paged(data)), at, flags)
    return paged(headers) + paged(code) + paged(unwinding)


def _map(units: int) -> Iterator[str]:
    names = [f"Unit{unit}" for unit in range(units)]
    own = SELECTED.split(";")
    names = [name if name in own else _LIBRARIES[unit % 4] + name for unit, name in enumerate(names)]
    yield "\n Start         Length     Name                   Class\n"
    yield f" 0001:{_BASE + _PAGE:08X} {units * _UNIT_SIZE:08X}H .text                   CODE\n"
    yield "\n\nDetailed map of segments\n\n"
    for unit in range(units):
        place = f"0001:{unit * _UNIT_SIZE:08X} {_UNIT_SIZE:08X}"
        yield f" {place} C=CODE     S=.text    G=(none)   M={names[unit]} ALIGN=4\n"
    for title, order in (
        ("Name", sorted(range(units), key=names.__getitem__)),
        ("Value", list(range(units))),
    ):
        yield f"\n\n  Address             Publics by {title}\n\n"
        for unit in order:
            for routine in range(_ROUTINES):
                offset = unit * _UNIT_SIZE + routine * len(_CODE)
                yield f" 0001:{offset:08X}       {names[unit]}.TForm.Method{routine:03}\n"
    for unit in range(units):
        yield f"\nLine numbers for {names[unit]}({names[unit]}.pas) segment .text\n\n"
        for line in range(_ROUTINES * _LINES):
            offset = (
                unit * _UNIT_SIZE + line // _LINES * len(_CODE) + (line % _LINES and 2 + 2 * (line % _LINES))
            )
            yield f"{line + 1:6} 0001:{offset:08X}" + "\n" * (line % 4 == 3)
    yield "\nBound resource files\n\n\nProgram entry point at 0001:00000000\n"
