"""Functions and lines, against the sources, nm and llvm-symbolizer."""

import random
from itertools import pairwise
from pathlib import Path

import pytest

from instrumenter.symbols.loading import open_module
from tests.symbols.elf.subjects import PROGRAMS, addresses, named, nm, place, shapes, symbolized
from tests.toolchain import build_once, compile_program, require, run_tool

BUILDS = [
    "g++ -g -O0",
    "g++ -g -O2",
    "g++ -gdwarf-2 -O2 -no-pie",
    "g++ -gdwarf-4 -O2 -m32",
    "g++ -g -gdwarf64 -O2",
    "g++ -g -O2 -flto -flto-partition=max",
    "g++ -g -O2 -ffunction-sections -Wl,--gc-sections",
    "g++ -gdwarf-4 -O2 -ffunction-sections -Wl,--gc-sections -fuse-ld=gold -fdebug-types-section",
    "clang++ -g -O0",
    "clang++ -g -O2 -ffunction-sections -Wl,--gc-sections -fuse-ld=lld",
    "clang++ -gdwarf-4 -O2 -flto -fuse-ld=lld",
]
DEFINITIONS = [
    ("Shape::Shape", "shapes.cpp", "Shape::Shape"),
    ("Shape::area", "shapes.cpp", "area(int"),
    ("Shape::area", "shapes.cpp", "area(double"),
    ("Shape::operator()", "shapes.cpp", "operator()"),
    ("Shape::operator*", "shapes.cpp", "operator*"),
    ("Shape::operator[]", "shapes.cpp", "operator[]"),
    ("operator<<", "shapes.cpp", "operator<<"),
    ("checked", "shapes.cpp", "int checked"),
    ("local", "shapes.cpp", "int local"),
    ("local", "main.cpp", "int local"),
    ("scaled", "main.cpp", "int scaled"),
    ("(anonymous namespace)::hidden", "main.cpp", "int hidden"),
    ("main", "main.cpp", "int main"),
    ("larger<int, long>", "shapes.h", "larger"),
    ("in_every_unit", "shapes.h", "in_every_unit"),
]


def module_of(build):
    return open_module(shapes(*build.split()))


@pytest.mark.parametrize("build", BUILDS)
def test_each_function_is_listed_once_where_it_is_defined(build):
    module = module_of(build)
    listed = module.functions()
    found = [(function.name, function.file, function.line) for function in listed.functions]
    for name, file, text in DEFINITIONS:
        assert found.count((name, *place(file, text))) == 1, name
    assert {function.signature for function in named(module, "Shape::area")} == {
        "Shape::area(int) const",
        "Shape::area(double) const",
    }
    (lambda_body,) = [row for row in found if row[0].startswith("main::")]
    assert lambda_body[0].endswith("::operator()") and lambda_body[1:] == place("main.cpp", "auto add")
    assert not named(module, "Shape::Shape")[0].aliases
    assert bool(named(module, "never_called")) == ("gc-sections" not in build and "lto" not in build)
    inlined = {(function.name, function.file, function.line) for function in listed.inlined}
    assert ("innermost", *place("shapes.h", "int innermost")) in inlined
    assert not inlined & set(found)
    assert bool(named(module, "sometimes_inlined")[0].inlined_as) == ("-O2" in build)
    assert all(f.compiled and not f.unsafe_reason for f in listed.functions if f.file)
    assert {function.file for function in listed.functions if function.file} <= set(module.source_files())


@pytest.mark.parametrize("build", BUILDS)
def test_pieces_are_the_linkers_symbols(build):
    module = module_of(build)
    pieces = sorted(piece for function in module.functions().functions for piece in function.pieces)
    assert all(before.end <= after.start for before, after in pairwise(pieces))
    code = module.image.code_ranges
    symbols = [row for row in nm(module.image) if row[2] and any(a <= row[1] < b for a, b in code)]
    assert {piece[:2] for piece in pieces} == {(start, start + size) for _, start, size in symbols}
    cold = {start for name, start, _ in symbols if name.endswith(".cold")}
    assert {piece.start for piece in pieces if piece.kind == "cold"} == cold


@pytest.mark.parametrize("build", [build for build in BUILDS if "gc-sections" in build])
def test_dropped_code_lends_no_lines_to_live_code(build):
    """llvm-symbolizer is misled here, so the truth is the same build with nothing dropped."""

    def lines(module):
        functions = module.functions().functions
        return {(f.signature, f.file): [span.chain for span in module.line_table(f).spans] for f in functions}

    kept, whole = (
        lines(module_of(build)),
        lines(module_of(build.replace("--gc-sections", "--no-gc-sections"))),
    )
    assert kept.items() < whole.items()


@pytest.mark.parametrize("build", [build for build in BUILDS if "gc-sections" not in build])
def test_lines_agree_with_llvm(build):
    module = module_of(build)
    functions = [function for function in module.functions().functions if function.file]
    wanted = [at for f in functions for piece in f.pieces for at in range(piece.start, piece.end)[:600]]
    expected = dict(zip(wanted, symbolized(module.image, wanted), strict=True))
    assert any(len(chain) >= 3 for chain in expected.values())
    fresh = module_of(build)
    assert {address: fresh.locate(address).chain for address in wanted} == expected
    for function in functions:
        table = module.line_table(function)
        assert all(span.chain == expected.get(span.start, span.chain) for span in table.spans)
        assert (table.statements is not None) == (build.startswith("g++") and "-O2" in build)


@pytest.mark.parametrize("build", BUILDS)
def test_partial_decoding_finds_the_same_functions(build):
    complete = module_of(build).functions().functions
    for name in ("main.cpp", "shapes.cpp", "shapes.h"):
        path = str(PROGRAMS / name)
        found = module_of(build).functions(path.__eq__).functions
        assert [f for f in found if f.file == path] == [f for f in complete if f.file == path]
    for function in complete:
        found = module_of(build).function_at(function.pieces[-1].end - 1)
        assert (found.signature, found.pieces) == (function.signature, function.pieces)


def test_statements_are_the_rows_that_readelf_marks():
    module = module_of("g++ -g -O2")
    (function,) = named(module, "checked")
    dump = run_tool("readelf", "-W", "--debug-dump=decodedline", module.image.path)
    rows = [row for row in map(str.split, dump.splitlines()) if row[-1:] == ["x"] and row[1].isdigit()]
    marked = [(int(row[2], 16), int(row[1])) for row in rows]
    expected = [row for row in marked if any(p.start <= row[0] < p.end for p in function.pieces)]
    statements = module.line_table(function).statements
    assert expected and [(at, source.line) for at, source in statements] == sorted(
        expected, key=lambda r: r[0]
    )


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_cold_parts_and_clones_join_their_function(debug):
    module = open_module(shapes("g++", debug, "-O3"))
    symbols = addresses(module.image)
    assert [(piece.start, piece.kind) for piece in named(module, "checked")[0].pieces] == [
        (symbols["_Z7checkedi"], "main"),
        (symbols["_Z7checkedi.cold"], "cold"),
    ]
    assert [piece.kind for piece in named(module, "scaled")[0].pieces] == ["clone"]
    assert len(named(module, "local")) == 2
    assert named(module, "checked")[0].compiled == module.has_lines == (debug == "-g")


@pytest.mark.parametrize("build", ["g++ -fuse-ld=gold", "g++ -fuse-ld=lld", "clang++ -fuse-ld=lld"])
def test_folded_functions_are_one_that_either_file_finds(build):
    program = shapes(*build.split(), "-g", "-O2", "-ffunction-sections", "-Wl,--icf=all")
    twins = {
        ("twin_in_main", *place("main.cpp", "twin_in")),
        ("twin_in_shapes", *place("shapes.cpp", "twin_in")),
    }
    for wanted in (None, *(file.__eq__ for _, file, _ in twins)):
        module = open_module(program)
        (twin,) = [f for f in module.functions(wanted).functions if f.name.startswith("twin")]
        found = {(twin.name, twin.file, twin.line), *twin.aliases}
        assert {name for name, _, _ in found} == {"twin_in_main", "twin_in_shapes"}
        # Nothing leads from the function that lld kept to the unit of the other.
        assert found == twins or ("lld" in build and wanted and wanted(twin.file))
        assert {span.chain for span in module.line_table(twin).spans} == {((twin.file, twin.line),)}


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_assembly_is_known_by_its_sizes_alone(debug):
    module = open_module(compile_program("gcc", debug, PROGRAMS / "startup.c", PROGRAMS / "handwritten.S"))
    symbols = addresses(module.image)
    function = module.function_at(symbols["with_size"] + 1)
    assert (function.name, function.compiled, function.unsafe_reason) == ("with_size", False, None)
    assert function.file == (str(PROGRAMS / "handwritten.S") if debug == "-g" else None)
    assert named(module, "two_entries")[0].unsafe_reason
    assert module.function_at(symbols["second_entry"]).unsafe_reason
    assert module.locate(symbols["without_size"]) == (None, ())
    assert "entry point" in named(module, "_start")[0].unsafe_reason


@pytest.mark.parametrize(
    ("flags", "name", "reason"),
    [
        ("-fnon-call-exceptions", "checked", "-fnon-call-exceptions"),
        ("-fnon-call-exceptions -flto", "checked", "-fnon-call-exceptions"),
        ("-m32", "__x86.get_pc_thunk.bx", "return address"),
    ],
)
def test_code_that_must_not_be_rewritten_says_why(flags, name, reason):
    module = open_module(shapes("g++", "-g", "-O1", *flags.split()))
    assert reason in named(module, name)[0].unsafe_reason


def test_the_c_librarys_functions_have_their_public_names():
    libraries = open_module(shapes("g++", "-g", "-O0")).image.libraries()
    libc = open_module(next(path for path in libraries if path.name == "libc.so.6"))
    malloc, vfork = (libc.function_at(libc.image.export(name)) for name in ("malloc", "vfork"))
    assert (malloc.name, malloc.unsafe_reason) == ("malloc", None)
    assert vfork.name == "vfork" and "returns twice" in vfork.unsafe_reason


def test_rust():
    module = open_module(compile_program("rustc", "-g", "-O", PROGRAMS / "counter.rs"))
    functions = module.functions(lambda file: file.endswith("counter.rs")).functions
    (bump,) = [function for function in functions if "bump" in function.name]
    assert bump.name.replace("<", "").replace(">", "") == "counter::Counter::bump"
    assert (bump.file, bump.line, bump.compiled) == (*place("counter.rs", "fn bump"), True)
    wanted = [at for f in functions for piece in f.pieces for at in range(piece.start, piece.end)]
    assert [module.locate(at).chain for at in wanted] == symbolized(module.image, wanted)


@pytest.mark.parametrize("flags", ["-gw2", "-gw3", "-gw3 -XX -CX"])
def test_free_pascal(flags):
    command = [require("fpc", "fp-compiler"), *flags.split(), "-FE.", PROGRAMS / "tally.pas"]
    module = open_module(build_once(command, lambda folder: run_tool(*command, cwd=folder)) / "tally")
    functions = {
        function.name.lower(): function for function in module.functions().functions if function.file
    }
    assert set(functions) == {"tally.tcounter.bump", "tally.twice", "tally.main"}
    bump = functions["tally.tcounter.bump"]
    assert (bump.unit, bump.compiled, bump.file) == ("tally", False, str(PROGRAMS / "tally.pas"))
    assert (place("tally.pas", "Count + 1"),) in {span.chain for span in module.line_table(bump).spans}


def test_debians_python_agrees_with_llvm():
    require("/usr/bin/python3.11d", "python3.11-dbg")
    module = open_module(Path("/usr/bin/python3.11"))
    functions = module.functions(lambda file: file.endswith("/listobject.c")).functions
    assert {"PyList_New", "list_dealloc"} <= {function.name for function in functions}
    code = [at for f in functions for piece in f.pieces for at in range(piece.start, piece.end)]
    assert all(module.locate(f.address).chain[0].file == f.file for f in functions)
    wanted = random.Random(1).sample(code, 1000)
    assert [module.locate(at).chain for at in wanted] == symbolized(module.image, wanted)
