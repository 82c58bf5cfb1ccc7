import random
from pathlib import Path

import pytest

from instrumenter.selection.globs import split_function_list, split_list
from instrumenter.selection.patterns import FilePattern, FunctionPattern, Match, ModulePattern
from instrumenter.selection.third_party import is_system_library, is_third_party_source, runtime_test
from instrumenter.symbols.loading import open_module
from tests.symbols.elf.subjects import shapes

pytestmark = pytest.mark.quick

FILE = "/home/me/app/src/ui/MainFrm.cpp"
WINDOWS_FILE = "C:\\Work\\App\\src\\ui\\MainFrm.cpp"


def matches(text, file, unit=None, ignore_case=False):
    return bool(FilePattern("--only", text).match(file, unit, ignore_case))


@pytest.mark.parametrize(
    "text",
    [
        "MainFrm.cpp",
        "ui/MainFrm.cpp",
        "ui\\MainFrm.cpp",
        "src",
        "src/",
        "src\\ui\\",
        "src//ui",
        "*.cpp",
        "Main???.*",
        "[LM]ain*",
        "src/*",
        "src/*/*.cpp",
        "src/**/MainFrm.cpp",
        "ui/**/*.cpp",
        "*/ui/*",
    ],
)
def test_file_patterns_that_match(text):
    assert matches(text, FILE)
    assert matches(text.upper(), WINDOWS_FILE, ignore_case=True)


@pytest.mark.parametrize(
    "text",
    [
        "Frm.cpp",
        "MainFrm",
        "MainFrm.c",
        "mainfrm.cpp",
        "i/MainFrm.cpp",
        "sr",
        "s*",
        "u?",
        "src/*.cpp",
        "MainFrm.cpp/",
        "/src",
        "[!M]*",
    ],
)
def test_file_patterns_that_do_not(text):
    assert not matches(text, FILE)


def test_full_and_relative_paths(tmp_path, monkeypatch):
    assert matches("/home/me/app", FILE) and matches(FILE, "Z:" + FILE.replace("/", "\\"))
    assert matches("c:/work/app/", WINDOWS_FILE, ignore_case=True) and not matches("D:/Work", WINDOWS_FILE)
    assert matches(FILE, "ui/MainFrm.cpp") and not matches(FILE, "other/MainFrm.cpp")
    assert matches("a[1].c", "/x/a[1].c") and matches("c++ (old)", "/x/c++ (old)/a.c")
    (tmp_path / "build").mkdir()
    monkeypatch.chdir(tmp_path / "build")
    assert matches("../src/a.c", f"{tmp_path}/src/a.c") and not matches("../src/a.c", "/other/src/a.c")
    assert matches(".", f"{tmp_path}/build/a.c") and not matches(".", f"{tmp_path}/src/a.c")


def test_units():
    assert matches("mainform", "MainForm.pas") and matches("MainForm", None, "MainForm")
    assert matches("dx*", "shared.inc", "dxBar") and matches("Vcl.*", None, "Vcl.Forms")
    assert not matches("Main", "MainForm.pas", "MainForm")


def test_lists():
    assert split_list(["dx*;cx*", " a.c, 'b c.c' ,", 'src\\"', "a.c"]) == [
        "dx*",
        "cx*",
        "a.c",
        "b c.c",
        "src\\",
    ]
    names = ["f<int, g<a,b>>", "operator<<", "A::operator>", "h(int, char)", "operator->", "operator,", "x"]
    assert split_function_list([",".join(names)]) == split_function_list([";".join(names)]) == names


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("CMainFrame::*Sort", "CMainFrame::BubbleSort", Match.BROAD),
        ("CMainFrame::*Sort", "CMainFrame::Sorted", Match.NONE),
        ("BubbleSort", "CMainFrame::BubbleSort", Match.TAIL),
        ("Sort", "CMainFrame::BubbleSort", Match.NONE),
        ("A::operator*", "A::operator*", Match.EXACT),
        ("A::operator*", "A::operator+", Match.NONE),
        ("A::operator**", "A::operator+", Match.BROAD),
        ("*::operator[]", "A::operator[]", Match.BROAD),
        ("A::operator ()", "A::operator()", Match.EXACT),
        ("std::vector::size", "std::vector<int, std::allocator<int> >::size", Match.EXACT),
        ("max<int,long>", "max<int, long>", Match.EXACT),
        ("max<int>", "max<long>", Match.NONE),
        ("operator<", "operator< <int>", Match.EXACT),
        ("operator<<", "operator<< <int>", Match.EXACT),
        ("operator<", "operator<<", Match.NONE),
        ("hidden", "(anonymous namespace)::hidden", Match.EXACT),
        ("A::f(char *)", "A::f", Match.EXACT),
        ("A::f(int)", "A::f", Match.NONE),
    ],
)
def test_function_patterns(text, name, expected):
    assert FunctionPattern("--function", text).match(name, name + "(char*) const", False) == expected


def test_module_patterns():
    def naming(texts, path, ignore_case=False):
        return [ModulePattern("--module", text).matches(Path(path), ignore_case) for text in texts.split()]

    assert all(naming("libz.so.1.2 libz.so.1 libz.so libz z libz* opt/lib", "/opt/lib/libz.so.1.2"))
    assert not any(naming("lib libz.so.2 zz LIBZ usr/lib", "/opt/lib/libz.so.1.2"))
    assert all(naming("engine ENGINE.DLL *.dll", "/opt/Engine.dll", True))
    assert naming("python3.11 python3", "/opt/python3.11") == [True, False]


def test_a_module_also_has_the_names_of_the_links_beside_it(tmp_path):
    (program := tmp_path / "store-check").touch()
    (tmp_path / "store-server").symlink_to(program.name)
    assert ModulePattern("--module", "store-server").matches(program, False)
    assert not ModulePattern("--module", "store-server").matches(tmp_path / "other", False)


def test_any_text_is_a_valid_pattern():
    generator = random.Random(0)
    pieces = [*"*?[]!-^\\/.,;<>()az: \n", "**", "operator", "::", "C:"]
    for _ in range(1000):
        typed = ["".join(generator.choices(pieces, k=generator.randrange(8)))]
        for text in split_list(typed):
            assert FilePattern("--only", text).match(FILE, "Unit", True) in Match
            assert ModulePattern("--module", text).matches(Path(FILE), False) in (True, False)
        for text in split_function_list(typed):
            assert FunctionPattern("--function", text).match(text, text, False) == Match.EXACT


THIRD_PARTY = r"""
/usr/include/c++/12/bits/stl_algo.h
/usr/lib/gcc/x86_64-linux-gnu/12/include/emmintrin.h
/usr/lib/llvm-14/lib/clang/14.0.6/include/avxintrin.h
/opt/gcc-13/include/c++/13.2.0/vector
/usr/x86_64-w64-mingw32/include/stdio.h
/usr/share/mingw-w64/include/stdio.h
mingw-w64-crt/crt/crtexe.c
/build/sinl_internal.S
/build/floorf.S
C:\msys64\ucrt64\include\stdio.h
C:\Program Files\Microsoft Visual Studio\2022\Community\VC\Tools\MSVC\14.38.33130\include\vector
C:\Program Files (x86)\Windows Kits\10\Include\10.0.22621.0\ucrt\stdio.h
D:\a\_work\1\s\src\vctools\crt\vcstartup\src\startup\exe_common.inl
f:\dd\vctools\vc7libs\ship\atlmfc\src\mfc\wincore.cpp
minkernel\crts\ucrt\src\appcrt\stdio\output.cpp
D:\a\_work\1\s\src\ExternalAPIs\UnifiedCRT\inc\corecrt_stdio_config.h
D:\a\_work\1\s\src\ExternalAPIs\WindowsSDKInc\c\Include\10.0.22621.0\um\winnt.h
d:\agent\_work\3\s\src\externalapis\windows\10\sdk\inc\winnt.h
D:\a\_work\1\s\binaries\amd64ret\inc\vcruntime_new.h
f:\dd\internalapis\clr\inc\cor.h
C:\PROGRAM FILES\BORLAND\BDS\4.0\LIB\CP32MT.LIB\heap.cpp
/rustc/59807616e/library/core/src/ptr/mod.rs
/home/me/.cargo/registry/src/index.crates.io-6f17d22bba15001f/serde-1.0.0/src/lib.rs
/usr/share/fpcsrc/3.2.2/rtl/inc/system.inc
System.Generics.Collections.pas
Vcl.Forms.pas
FireDAC.Comp.Client.pas
IdHTTP.pas
SysUtils.pas
Consts.pas
ComStrs.pas
Dlgs.pas
ExtActns.pas
ListActns.pas
Mapi.pas
RegStr.pas
UrlMon.pas
IBDatabase.pas
"""
OWN = r"""
/home/me/app/include/vector.h
/usr/src/app/main.c
/home/me/mingw-port/src/main.c
Objects/listobject.c
C:\Users\me\Documents\Visual Studio 2022\Projects\App\MainFrm.cpp
C:\Users\me\Documents\Embarcadero\Studio\Projects\Unit1.pas
D:\a\_work\1\s\src\ExternalAPIs\Stripe\client.cpp
C:\Work\ExternalApis\Windows\printing.cpp
C:\Users\me\Documents\Borland\Projects\App\source\main.cpp
/home/me/crate/src/lib.rs
C:\Work\Types.pas
IdleTimer.pas
Data.Customers.pas
dxBar.pas
"""


def test_third_party_sources():
    assert [path for path in THIRD_PARTY.strip().splitlines() if not is_third_party_source(path)] == []
    assert [path for path in OWN.strip().splitlines() if is_third_party_source(path)] == []
    assert is_third_party_source(None, "Vcl.Forms") and not is_third_party_source(None, "MainForm")
    assert is_third_party_source("System.Generics.Collections.pas", "MainForm")


@pytest.mark.parametrize("lines", ["-g", "-g0"])
def test_runtime_names(lines):
    test = runtime_test(open_module(shapes("g++", lines)))

    def is_runtime(signature):
        return test(signature.partition("(")[0], signature)

    assert all(map(is_runtime, ["std::sort<int*>", "__gnu_cxx::f", "_start", "<alloc::X as a::B>::f"]))
    assert all(map(is_runtime, ["__udivti3", "operator new(unsigned long, void*)", "_Unwind_Resume"]))
    assert not any(map(is_runtime, ["main", "standard::f", "_helper", "<app::X as core::fmt::Debug>::fmt"]))
    # Beside code with lines, a reserved name without them is the runtime's.
    reserved = ["__helper", "_Helper", "operator new(unsigned long)", "operator delete(void*)"]
    assert set(map(is_runtime, reserved)) == {lines == "-g"}


def test_system_libraries():
    def is_system(library, program):
        return is_system_library(Path(library), Path(program))

    assert is_system("/usr/lib/x86_64-linux-gnu/libz.so.1", "/usr/bin/app")
    assert is_system("/usr/lib/libz.so.1", "/usr/lib/app")
    assert is_system("/opt/app/libstdc++.so.6", "/opt/app/app")
    assert is_system("/home/me/.wine/drive_c/windows/system32/user32.dll", "/home/me/app.exe")
    assert is_system("/home/me/VCRUNTIME140.dll", "/home/me/app.exe")
    assert not is_system("/usr/bin/app", "/usr/bin/app")
    assert not is_system("/usr/lib/app/libengine.so", "/usr/lib/app/app")
    assert not is_system("/home/me/lib/libengine.so", "/usr/bin/app")
