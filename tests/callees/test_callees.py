"""The names of called functions, against llvm-objdump, the loader's own answers and the sources."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from instrumenter.options import Options
from instrumenter.places.binaries import Binary
from instrumenter.places.callees import Callee, Callees
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.places.source_names import source_name
from instrumenter.symbols.model import Import
from tests.toolchain import compile_program, require, run_tool
from tests.windows import build_clang_pdb, build_mingw, build_msvc_abi, build_pascal, conda_openssl

PROGRAMS = Path(__file__).resolve().parent / "programs"
WINE_LIBRARIES = "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows"
LIBC, BITS = "libc.so.6", pytest.mark.parametrize("bits", [64, 32])
FROM_LIBC = "dlsym dladdr fprintf malloc strlen memcpy snprintf sscanf strchr free memcmp"
CALLED = {Callee("pow", "libm.so.6"), *(Callee(name, LIBC) for name in FROM_LIBC.split())}


class Call(NamedTuple):
    end: int
    target: int | None  # of a direct call, or the word that one goes through
    is_direct: bool


def binary(path, name=None):
    return Binary(Path(name or os.path.realpath(path)), lambda: Path(path))


class Program:
    def __init__(self, path):
        self.path, self.binary = path, binary(path)
        self.modules = Modules(Options(), path)
        self.callees = Callees(self.modules, Places(self.modules))
        self.module = self.modules.module(self.binary)
        self.image = self.module.image
        self.loaded = [self.binary, *map(binary, self.image.libraries())]

    def calls(self, *options):
        """As llvm-objdump decodes them."""
        text = run_tool(require("llvm-objdump", "llvm"), "-d", *options, self.path)
        for address, code, operand in re.findall(r"(?m)^ *(\w+): ([0-9a-f ]+)\t.*\bcall[lq]\t(.*)", text):
            found = re.match(r"0x(\w+)|\*0x(\w+)$|\*(\d+)$|\*\S+\(%rip\) +# 0x(\w+)", operand)
            target = found and int(found[found.lastindex], 10 if found[3] else 16) - self.image.link_base
            end = int(address, 16) + len(code.split()) - self.image.link_base
            yield Call(end, target, bool(found and found[1]))

    def called_by(self, name, *options):
        """What the function's calls are linked to, by their targets."""
        calls = [each for each in self.calls(*options) if self.function_name(each.end - 1) == name]
        targets = filter(None, (self.callees.target_before(self.module, call.end) for call in calls))
        return {target: self.callees.linked(self.module, target, self.loaded) for target in targets}

    def function_name(self, address):
        return (function := self.module.function_at(address)) and function.name

    def check_targets(self, *options):
        calls = list(self.calls(*options))
        assert calls
        for end, target, is_direct in calls:
            is_known = is_direct or (target and self.image.import_through(target))
            assert self.callees.target_before(self.module, end) == (target if is_known else None), hex(end)


def linux_program(command):
    compiler, *flags = command.split()
    return Program(compile_program(compiler, "-g", "-O2", *flags, PROGRAMS / "calls.c", "-lm"))


@pytest.mark.parametrize(
    "command",
    [
        "gcc",
        "gcc -D_FORTIFY_SOURCE=2 -fno-plt",
        "gcc -fno-pie -no-pie -fuse-ld=gold",
        "gcc -fcf-protection -Wl,-z,ibtplt,-z,now",
        "clang -fuse-ld=lld",
        "clang -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
        "clang -fuse-ld=lld -Wl,-z,retpolineplt",
        "gcc -m32",
        "gcc -m32 -fno-pie -no-pie",
        "gcc -m32 -fno-pie -no-pie -fno-plt",
        "gcc -m32 -fuse-ld=gold",
        "gcc -m32 -fcf-protection -Wl,-z,ibtplt,-z,now",
        "clang -m32 -fuse-ld=lld",
    ],
)
def test_linux_calls_have_their_source_names(command):
    program = linux_program(command)
    program.check_targets()
    called = program.called_by("main")
    assert ("only_a_tail_call", "program") in called.values()
    assert {callee for callee in called.values() if callee.module_name != "program"} == CALLED
    for target, callee in called.items():
        if "-fno-plt" not in command:  # a pointer to a stub, and a sample within one
            for offset in (target, target + 2):
                assert program.callees.reached(program.module, program.binary, offset) == callee


@pytest.mark.parametrize("command", ["gcc", "gcc -D_FORTIFY_SOURCE=2 -fno-plt", "gcc -m32"])
def test_only_the_loader_s_slots_and_stubs_are_imports(command):
    program = linux_program(command)
    image, objdump = program.image, require("llvm-objdump", "llvm")
    rows = re.findall(r"(\w+) R_\w+_(?:JUMP_SLOT|GLOB_DAT) +(\w+)", run_tool(objdump, "-R", program.path))
    rows += re.findall(r"(?m)^(\w+) <(\w+)@plt>:", run_tool("objdump", "-d", program.path))
    expected = {int(at, 16) - image.link_base: Import(name, None) for at, name in rows if name != "stdout"}
    found = {at: imported for at in range(image.size) if (imported := image.import_through(at))}
    assert found == expected


@pytest.mark.parametrize("has_debug_file", [True, False])
@pytest.mark.parametrize("command", ["gcc", "gcc -m32"])
def test_what_the_loader_chose_has_the_name_that_was_linked(command, has_debug_file, tmp_path):
    program = linux_program(command)
    names = [callee.name for callee in CALLED] + ["__isoc99_sscanf", "strcmp", "nanosleep", "calloc", "sin"]
    libraries = {}
    for symbol, path, offset in map(str.split, run_tool(program.path, *names).splitlines()):
        name = Path(path).name
        if name not in libraries and not has_debug_file:
            run_tool("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", path, tmp_path / name)
        library = libraries.setdefault(name, binary(path if has_debug_file else tmp_path / name, path))
        for inside in (0, 4):
            reached = program.callees.reached(program.module, library, int(offset) + inside)
            assert reached == (symbol.removeprefix("__isoc99_"), name)
        assert has_debug_file or not program.modules.module(library).has_symbols


def test_a_static_program_calls_its_ifuncs_by_their_names():
    called = linux_program("gcc -static").called_by("main", "--disassemble-symbols=main")
    assert {"strlen", "memcpy", "strchr", "memcmp", "malloc", "sscanf"} <= {
        name for name, _ in called.values()
    }


def test_the_first_file_that_exports_it_provides_it(tmp_path):
    program = linux_program("gcc")
    (tmp_path / "own.c").write_text("void free(void *block) {}")
    own = compile_program("gcc", "-shared", tmp_path / "own.c", output="own.so")
    program.loaded[1:1] = binary(PROGRAMS / "calls.c"), binary(own, "[vdso]"), binary(own)
    assert {("free", "own.so"), ("malloc", LIBC)} <= set(program.called_by("main").values())
    program.loaded = []
    assert ("free", None) in program.called_by("main").values()


def test_a_function_without_a_symbol_is_named_by_its_offset(tmp_path):
    built = linux_program("gcc")
    (target,) = (at for at, callee in built.called_by("main").items() if callee.name == "only_a_tail_call")
    run_tool("strip", built.path, "-o", tmp_path / "bare")
    program = Program(tmp_path / "bare")
    assert program.callees.linked(program.module, target, []) == (f"bare+{target:#x}", "bare")
    assert program.callees.reached(program.module, program.binary, target + 1) == (
        f"bare+{target:#x}",
        "bare",
    )


def test_cpp_names_are_demangled():
    program = Program(compile_program("g++", "-g", PROGRAMS / "calls.cpp"))
    called = dict(program.called_by("main").values())
    assert called["operator new"] == called["operator delete"] == program.loaded[1].path.name
    assert any(re.fullmatch(r"std::.*basic_string<.*>::append", name) for name in called), called


def test_rust_calls_through_slots():
    program = Program(compile_program("rustc", "-O", "-Cstrip=debuginfo", PROGRAMS / "calls.rs"))
    program.check_targets()
    assert ("memcpy", LIBC) in program.called_by("calls::main").values()


def test_bytes_that_only_look_like_a_direct_call():
    program = Program(compile_program("gcc", PROGRAMS / "lookalikes.s"))
    program.check_targets()
    assert list(program.called_by("main").values()) == [("main", "program")]


def windows_program(build, bits):
    return Program(build(PROGRAMS / "windows.c", "-O2", "-D__USE_MINGW_ANSI_STDIO", "-lgdi32", bits=bits))


@BITS
@pytest.mark.parametrize("build", [build_mingw, build_clang_pdb])
def test_windows_calls_have_their_source_names(build, bits):
    program = windows_program(build, bits)
    program.check_targets()
    called = {(name, module.lower()) for name, module in program.called_by("main").values()}
    kernel = {(name, "kernel32.dll") for name in ("HeapAlloc", "GetProcessHeap", "Sleep")}
    assert {("BitBlt", "gdi32.dll"), ("memcpy", "msvcrt.dll"), ("snprintf", "app.exe"), *kernel} <= called


def exports(path):
    text = run_tool(require("llvm-readobj", "llvm"), "--coff-exports", path)
    return {name: int(at, 16) for name, at in re.findall(r"Name: (\S+)\n\s+RVA: (\w+)", text)}


def test_a_forwarded_export_has_the_name_that_was_linked():
    program, folder = windows_program(build_mingw, 64), Path(require(WINE_LIBRARIES, "wine64"))
    loaded = {name: binary(folder / f"{name}.dll") for name in ("ntdll", "kernel32", "kernelbase", "msvcrt")}
    program.loaded = loaded.values()
    linked = program.called_by("main").values()
    for library, export, expected in [
        ("ntdll", "RtlAllocateHeap", ("HeapAlloc", "kernel32.dll")),
        ("kernelbase", "Sleep", ("Sleep", "kernel32.dll")),
        ("msvcrt", "memcpy", ("memcpy", "msvcrt.dll")),
    ]:
        offset = exports(loaded[library].path)[export]
        assert program.callees.reached(program.module, loaded[library], offset + 1) == expected
        assert expected in linked


@BITS
@pytest.mark.parametrize("delay", [[], ["/delayload:library.dll"]], ids=["at once", "delayed"])
def test_imports_by_ordinal_and_with_decoration(bits, delay):
    decorated = "_Decorated@4" if bits == 32 else "Decorated"
    listed = [f"/export:{each}" for each in (decorated, "Numbered,@7", "Nameless,@9,NONAME")]
    library = build_msvc_abi(PROGRAMS / "library.c", link_flags=listed, bits=bits, output="library.dll")
    listed[1] += ",NONAME"
    by_ordinal = build_msvc_abi(PROGRAMS / "library.c", link_flags=listed, bits=bits, output="library.dll")
    flags = [by_ordinal.with_suffix(".lib"), *delay]
    program = Program(build_msvc_abi(PROGRAMS / "late.c", link_flags=flags, bits=bits))
    program.check_targets()
    names = [name for name, _ in program.called_by("start").values()]
    assert names == ["Decorated", "library.dll#7", "library.dll#9"]
    program.loaded.append(binary(library))
    called = list(program.called_by("start").values())
    assert called == [(name, "library.dll") for name in ("Decorated", "Numbered", "library.dll#9")]
    functions = program.modules.module(program.loaded[-1]).functions().functions
    assert [
        program.callees.reached(program.module, program.loaded[-1], f.address) for f in functions
    ] == called


@BITS
def test_free_pascal_s_thunks(bits):
    program = Program(build_pascal(PROGRAMS / "sleeps.pas", bits=bits))
    targets = {call.target for call in program.calls() if call.is_direct}
    assert Import("Sleep", "kernel32.dll") in map(program.image.import_through, targets)


def test_calls_through_an_incremental_link_s_thunks():
    program = Program(conda_openssl())
    function = program.module.function_at(program.image.skip_thunk(exports(program.path)["CRYPTO_strndup"]))
    start, end = (program.image.link_base + at for at in function.pieces[0][:2])
    called = program.called_by(function.name, f"--start-address={start}", f"--stop-address={end}")
    assert {("CRYPTO_malloc", program.path.name), ("memcpy", "vcruntime140.dll")} <= set(called.values())


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__open64_2", "open64"),
        ("__isoc23_strtol", "strtol"),
        ("__fxstatat", "fstatat"),
        ("__localtime64_r", "localtime_r"),
        ("__stat64_time64", "stat"),
        ("_setjmp", "setjmp"),
        ("@Quick@8", "Quick"),
        ("??2@YAPEAX_K@Z", "operator new"),
        ("?Draw@Shape@@QEAAXH@Z", "Shape::Draw"),
        *((name, name) for name in ("__stack_chk_fail", "__fdelt_chk", "_exit", "fopen64", "CreateFileW")),
    ],
)
def test_source_names(symbol, name):
    assert source_name(symbol) == name


def test_a_delphi_package_s_names():
    assert source_name("@System@Classes@TList@Add$qqrpv", "rtl290.bpl") == "System.Classes.TList.Add"
