"""Tells the user's own code from that of the system, the compiler and its runtime."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from instrumenter.selection.installed import is_installed
from instrumenter.selection.pascal_units import LIBRARY_UNITS, UNSCOPED
from instrumenter.selection.patterns import pascal_unit_of
from instrumenter.symbols.model import Module

RuntimeTest = Callable[[str, str], bool]  # takes a function's name and its signature


def _any_of(*expressions: str) -> str:
    """Left uncompiled, because most runs need only some of these."""
    return "|".join(expressions)


# Each is searched for in a lower-case path with forward slashes.
_SOURCES = _any_of(
    # System headers, also those of a cross compiler's root
    r"^(z:)?/usr/(local/)?include/|^(z:)?/usr/lib(32|64)?/(gcc|llvm|clang)[^/]*/|/sysroot/usr/include/",
    r"/include/c\+\+/|/lib(64)?/(gcc|gcc-cross|clang)/[^/]+/(.*/)?include(-fixed)?/|^/nix/store/[^/]+/include/",
    # The sources of runtimes that get linked in
    r"(^|/)(libstdc\+\+-v3|libgcc|libsanitizer|libcxx|libcxxabi|compiler-rt)/|(^|/)sysdeps/(x86|i386|unix|generic)",
    r"(^|/)csu/[^/]+$|/glibc-[\d.]+/|(^|/)crtstuff\.c$|/gcc/config/i386/",
    r"/musl-[\d.]+/|(^|/)crt/[rs]?crt1\.c$|(^|/)ldso/dlstart\.c$",
    # mingw
    r"(^|/)mingw-w64-(crt|headers|libraries)/|-w64-mingw32/(sys-root/mingw/)?include/|/mingw-w64/include/",
    r"/(mingw|mingw32|mingw64|ucrt64|clang64)/include/",
    # Its assembly files record no folder.
    r"(^|/)((sin|cos)l_internal|internal_logl|_chgignl|mingw_getsp|(copysign|ilogb|log10|tan)l)\.s$",
    r"(^|/)(ceil|floor|trunc|exp2|log1p|log2|nearbyint|remainder|remquo|scalbn)[fl]?\.s$",
    # Visual C++: its headers, STL, CRT, ATL and MFC, and the Windows SDK
    r"/vc/tools/msvc/|/microsoft visual studio[^/]*/(.*/)?vc(98)?/|/windows kits/|/microsoft sdks/|/atlmfc/",
    r"/vctools/|(^|/)minkernel/|(^|/)onecore/|/vcstartup/|/crt/(src|vcruntime)/|/sdk/inc/|/public/(sdk|shared)/",
    # The machines on which Microsoft builds those. Users have Azure's D:\a\1\s and _work\1\s too.
    r"/(ex|in)ternalapis/(unifiedcrt|windowssdk\w*|vscommon|netfx|(windows|sdk|config|legacy|wdk\w*)/(.*/)?inc)/",
    r"/tools/devdiv/|/binaries[./](x86|amd64)(ret|chk)/|^[a-z]:/(dd|rtm|sp)/(external|internal)apis/",
    r"\.(public|obj|binaries)\.((x86|amd64)?fre)/|^[a-z]:/os/(obj/(x86|amd64)fre|public/(x86|amd64)fre)/",
    r"/vc/(include|crt)/|/vc7libs/|/crt_bld/",
    # Rust: the standard library, its dependencies, and crates from a registry or from git
    r"^/rustc/|^/rust/deps/|/lib/rustlib/|^library/(core|alloc|std|panic_\w+|unwind|backtrace)/",
    r"/\.?cargo/(registry|git/checkouts)/|/registry/src/[^/]+-[0-9a-f]{16}/|^/usr/src/rustc-",
    # Free Pascal, Lazarus and Delphi
    r"/fpc(src|-?[\d.]+)?/(.*/)?(rtl|packages)/|(^|/)rtl/(inc|objpas|linux|unix|win|win32|win64|x86_64|i386)/",
    r"/lazarus/([\d.]+/)?(lcl|components)/",
    r"/(embarcadero|embarc~\d|borland|codegear)/(?!projects/)[^/]+/([\d.]+/)?(source|include|lib)/",
    # C++Builder, wherever it is installed, and the machines on which Embarcadero builds it
    r"/include/(dinkumware(64)?|windows/(crtl|rtl|vcl|fmx|sdk))/|/builds/tp/|/emuvcl/|/cpprtl/",
    r"(^|/)((rtl|vcl|fmx)[ex]?|c[pw]32(mt)?i?|import32|memmgr|bcbsmp|dbrtl|vcldb|vclimg)\.lib/",
    r"(^|/)(c0(fmx)?[dwx]?32\w?|sysinit)\.(cpp|pas)$",
)
# What the headers of C++Builder's libraries define. Its maps give it to the object file that uses it.
_HEADER_NAMES = rf"(std|System|Vcl|Fmx|Winapi|Sysutils|Sysinit)::|(?i:{UNSCOPED})::[TEI][A-Z]\w*::"
# Without a source file, only the name can tell.
_RUNTIME_NAMES = _any_of(
    r"[<&*]*(mut |const |dyn )?(std|core|alloc|hashbrown|gimli|addr2line|miniz_oxide|adler2?)::",
    r"<&?(str|char|[uif]\d+|[ui]size|\[\w+\])(>| as object)::|<?&?object::read::",
    r"<?&?(rustc_demangle|panic_unwind|panic_abort|compiler_builtins)::",
    r"rust_(begin_unwind|panic|eh_personality)$",
    r"<[^:]* as (std|core|alloc)::|(ATL|Concurrency)::",
    r"_(start|init|fini|dl_relocate_static_pie)$|(de)?register_tm_clones$|frame_dummy$",
    r"(atexit|at_quick_exit|pthread_atfork)$|(w?(main|WinMain)|_?DllMain)CRTStartup$",
    r"(get_available_features|(has|set)_cpu_feature)$",  # libgcc's, for target_clones
    r"TMethodImplementationIntercept$|_*dbk_fcall_wrapper$",  # every Delphi program exports these
    rf"(?i:fpc_|(\w+_?\$)?({LIBRARY_UNITS}|DL|Errors|Linux)(_\$\$_|\$_\$))",
)
# C and C++ reserve these to the runtime, though programs define them too.
_RESERVED_NAMES = r"__|_[A-Z]|operator (new|delete)"
# The reserved names that compilers and their libraries put into a dynamically linked Linux program.
_LINUX_RUNTIME_NAMES = _any_of(
    r"__(cx[ax]|gnu|gxx|gcc|gthread|libc|x86|i686|llvm|clang|rust|rdl_|rg_|gcov|cpu_|do_global|stack_chk|pstl)",
    r"__([almt]san|ubsan|sanitizer|interce|morestack|splitstack|generic_|static_init|tls_init|tcf_|dynamic_cast)",
    r"__(de)?register_frame|__[a-z]+[sdtxh][ifc]\d?$|__bswap_|__uint\d+_identity|_(Unwind|GLOBAL_|Z[A-Z])",
    r"operator (new|delete)(\[\])?\([^,]+, void\*\)",  # placement forms, which the headers define
)
_SYSTEM_FOLDERS = _any_of(
    r"^(/usr)?/lib(32|64|x32|exec)?/|^/nix/store/|^/snap/|/lib/rustlib/",
    r"(^[a-z]:|/drive_c|/dosdevices/c:)/windows/|/wine/[^/]+-(windows|unix)/",
)
_SHARED_FOLDER = r"(/usr)?/lib(32|64|x32|exec)?(/[^/]+-linux-[^/]+)?|.*/windows(/sys[^/]+)?"
# These are the compiler's wherever they were copied to.
_RUNTIME_LIBRARIES = _any_of(
    r"(ld-(linux|musl).*|linux-(vdso|gate)|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|unwind|gomp|omp|atomic))\.so.*",
    r"lib([almt]san|ubsan|std-[0-9a-f]+|clang_rt.*)\.so.*|(lib)?frida-.*|\[vdso\]",
    r"(lib(gcc_s_.*|stdc\+\+-6|winpthread-1|c\+\+|unwind|gomp-1|ssp-0)|std-[0-9a-f]+|ucrtbased?|api-ms-.*)\.dll",
    r"((vcruntime|msvc[pr]|mfcm?|concrt|vcomp|vccorlib)\d+\w*|borlndmm|cc(32|64)\w*)\.dll",
    r"(rtl|vcl[a-z]*|fmx[a-z]*|dbrtl|xmlrtl|soaprtl|firedac[a-z]*|indy[a-z]*)\d+\.bpl",
)


@lru_cache(maxsize=1 << 14)
def is_third_party_source(
    file: str | None, unit: str | None = None, own_units: frozenset[str] = frozenset()
) -> bool:
    """`own_units` are known to be the user's, and in lower case."""
    path = (file or "").replace("\\", "/")
    if re.search(_SOURCES, path.lower()):
        return True
    # A generic's code lies in the unit that uses it, and is defined in the file that declares it.
    unit = pascal_unit_of(path) or unit
    if not unit or unit.lower() in own_units or not re.fullmatch(LIBRARY_UNITS, unit, re.IGNORECASE):
        return False
    # The user may have a Types.pas too; the library's own comes with no folder, or with the vendor's.
    return "." in unit or unit.startswith("Id") or not re.match("/|[A-Za-z]:", path)


def is_from_library_header(name: str) -> bool:
    """For a function whose file is known only by its object file."""
    return "::" in name and re.match(_HEADER_NAMES, name) is not None


def runtime_test(module: Module) -> RuntimeTest:
    """How to tell, in this module, whether a function without a source file is the runtime's."""
    has_own_lines = not all(map(is_third_party_source, module.source_files()))
    if has_own_lines and (module.image.system == "windows" or module.image.is_static):
        return lambda name, signature: True  # such programs link much of their runtime in
    # Where the user's code has no lines either, a reserved name alone is too little to leave it out.
    is_exact = not has_own_lines and module.image.system == "linux" and module.image.imports()
    reserved = _LINUX_RUNTIME_NAMES if is_exact else _RESERVED_NAMES
    return lambda name, signature: bool(re.match(_RUNTIME_NAMES, name) or re.match(reserved, signature))


def is_runtime_library(path: Path) -> bool:
    return re.fullmatch(_RUNTIME_LIBRARIES, path.name.lower()) is not None


def is_installed_with(path: Path, program: Path) -> bool:
    """Whether a library is the program's own, or has its prefix, as jdk/lib/libjli.so has jdk/bin/java's."""
    if not is_system_library(path, program):
        return True
    real, real_program = (Path(os.path.realpath(each)) for each in (path, program))
    prefix = real_program.parent.parent
    is_private = real_program.parent.name == "bin" and prefix.as_posix() not in ("/", "/usr")
    return is_private and real.is_relative_to(prefix) and not is_runtime_library(path)


def is_system_library(path: Path, program: Path | None) -> bool:
    """Without one program that is meant, whatever is installed is the system's, executables too."""
    if program is None:
        return is_runtime_library(path) or is_installed(path)
    real, real_program = (Path(os.path.realpath(each)).as_posix().lower() for each in (path, program))
    if real == real_program:
        return False
    if is_runtime_library(path):
        return True
    # A program that is installed in a folder of its own keeps its libraries there.
    home = real_program.rpartition("/")[0]
    has_own_folder = re.search(_SYSTEM_FOLDERS, home + "/") and not re.fullmatch(_SHARED_FOLDER, home)
    if has_own_folder and real.startswith(home + "/"):
        return False
    return re.search(_SYSTEM_FOLDERS, real) is not None
