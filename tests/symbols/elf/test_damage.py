"""Truncated and corrupt files end in a result or a SymbolError."""

import random
import shutil

import pytest

from instrumenter.errors import SymbolError
from instrumenter.symbols.elf.container import ElfFile
from instrumenter.symbols.loading import check_profilable, open_module
from instrumenter.symbols.model import Range
from tests.symbols.elf.subjects import PROGRAMS, everything, shapes
from tests.symbols.inlined_frames import ask_about_inlining
from tests.toolchain import require, run_tool

ROUNDS = 75
BYTES = (0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF)


def read_all(path):
    module = open_module(path)
    image = module.image
    listed, _ = everything(module)
    module.functions(lambda file: file.endswith(".h"))
    for function in listed.functions:
        module.locate(function.address)
        image.read(function.address, 16)
    ask_about_inlining(module, listed)
    whole = Range(0, image.size)
    image.landing_pads(whole)
    image.relocations(whole)
    image.imports()
    image.export("main")
    image.initialisers()
    image.libraries()
    check_profilable(image)


def corrupt(data, regions, generator):
    if generator.random() < 0.05:
        return data[: generator.randrange(len(data))]
    damaged = bytearray(data)
    offset, size = generator.choice(regions)
    for _ in range(generator.choice((1, 2, 8))):
        # Headers come first, and matter most.
        at = offset + generator.randrange(min(size, generator.choice((32, size, size))))
        value = generator.choice((*BYTES, generator.randrange(256), generator.randrange(64)))
        length = min(generator.choice((1, 1, 4, 24)), len(data) - at)
        damaged[at : at + length] = bytes([value]) * length
    return damaged


def survives_damage_to(victim, program, rounds):
    data = victim.read_bytes()
    file = ElfFile(victim)
    table_size = 40 * len(file.section_headers)
    regions = [(0, 64), (64, 600), (len(data) - table_size, table_size)]
    for name, header in file.sections.items():
        regions += [(header.offset, header.size)] * (3 if "debug" in name else 1)
    refused = 0
    for seed in range(rounds):
        victim.unlink()
        victim.write_bytes(corrupt(data, regions, random.Random(seed)))
        try:
            read_all(program)
        except SymbolError as error:
            assert str(program.parent) in str(error)
            refused += 1
    assert 0 < refused < rounds


@pytest.fixture
def rounds(request):
    return ROUNDS * (30 if request.config.getoption("--long") else 1)


@pytest.mark.parametrize("build", ["g++ -g -O2", "g++ -gdwarf-4 -O2 -m32", "clang++ -g -O2"])
def test_program(tmp_path, build, rounds):
    shutil.copy(shapes(*build.split()), tmp_path / "app")
    survives_damage_to(tmp_path / "app", tmp_path / "app", rounds)


@pytest.mark.parametrize("method", ["zlib-gabi", "zstd"])
def test_compressed_debug_file(tmp_path, method, rounds):
    program = shapes("g++", "-g", "-O2")
    run_tool(
        "objcopy", "--only-keep-debug", f"--compress-debug-sections={method}", program, tmp_path / "app.debug"
    )
    run_tool("objcopy", "--strip-all", program, tmp_path / "app")
    survives_damage_to(tmp_path / "app.debug", tmp_path / "app", rounds // 3)


def test_package_of_split_units(tmp_path, rounds):
    sources = PROGRAMS / "main.cpp", PROGRAMS / "shapes.cpp"
    run_tool(require("clang++", "clang"), "-g", "-O2", "-gsplit-dwarf", *sources, "-o", "app", cwd=tmp_path)
    run_tool(require("llvm-dwp", "llvm"), "-e", "app", "-o", "app.dwp", cwd=tmp_path)
    survives_damage_to(tmp_path / "app.dwp", tmp_path / "app", rounds // 3)
