"""The compilers that build hazard programs. To cover another system, add its targets to TARGETS."""

from dataclasses import dataclass
from pathlib import Path

from tests.toolchain import PACKAGES, build_once, require, run_tool

PROGRAMS = Path(__file__).resolve().parent / "programs"


@dataclass(frozen=True)
class Library:
    """A shared library built beside the program, or at `path` below it."""

    path: str
    source: str = "plugin.c"
    flags: tuple[str, ...] = ()
    linked: bool = False


@dataclass(frozen=True)
class Target:
    name: str
    platform: str
    compilers: dict[str, str]  # by the source's suffix
    flags: tuple[str, ...] = ()
    features: frozenset[str] = frozenset()
    runner: tuple[str, ...] = ()  # starts the program when it is not profiled
    program_suffix = ""
    library_suffix = ".so"

    def can_build(self, hazard):
        return Path(hazard.source).suffix in self.compilers and set(hazard.needs) <= self.features

    def build(self, hazard, level):
        """The hazard's program at an optimisation level ("0", "2" or "s"), with its libraries."""
        program = Path(hazard.source).stem + self.program_suffix

        def make(folder):
            linked = []
            for library in hazard.libraries:
                output = library.path + self.library_suffix
                (folder / output).parent.mkdir(exist_ok=True)
                self._compile(folder, library.source, level, output, "-shared", "-fPIC", *library.flags)
                linked += [output] * library.linked
            self._compile(folder, hazard.source, level, program, *hazard.flags, *linked)

        return build_once((self.name, level, hazard.source, hazard.flags, hazard.libraries), make) / program

    def flags_for(self, level, output):
        return f"-O{level}", "-g", "-pthread", "-Wl,-rpath,$ORIGIN"

    def _compile(self, folder, source, level, output, *flags):
        compiler = self.compilers[Path(source).suffix]
        require(compiler, PACKAGES.get(compiler, compiler))
        usual = [*self.flags_for(level, output), *self.flags]
        run_tool(compiler, *usual, PROGRAMS / source, *flags, "-o", output, cwd=folder)


class RustTarget(Target):
    def flags_for(self, level, output):
        return f"-Copt-level={level}", "-g", "--edition=2021"


class MingwTarget(Target):
    program_suffix = ".exe"
    library_suffix = ".dll"

    def flags_for(self, level, output):
        # The stack is as large as Linux's, for the deep recursions.
        return f"-O{level}", "-g", "-static", "-Wl,--stack,8388608"


class PdbTarget(MingwTarget):
    """clang against mingw's libraries, with a PDB."""

    def flags_for(self, level, output):
        gcc = require("x86_64-w64-mingw32-gcc-win32", "g++-mingw-w64-x86-64")
        runtime = Path(run_tool(gcc, "-print-libgcc-file-name").strip()).parent
        headers = [f"-isystem{runtime}/include/c++{folder}" for folder in ("", "/x86_64-w64-mingw32")]
        linking = ["-fuse-ld=lld", f"-L{runtime}", f"-Wl,--pdb={Path(output).with_suffix('.pdb')}"]
        return (
            "--target=x86_64-w64-mingw32",
            "-gcodeview",
            *super().flags_for(level, output),
            *headers,
            *linking,
        )


def _gnu(prefix=""):
    return {".c": f"{prefix}gcc", ".cpp": f"{prefix}g++"}


_CLANG = {".c": "clang", ".cpp": "clang++"}
_POSIX = frozenset({"posix"})
_POSIX_GCC = frozenset({"posix", "nested functions"})

GCC = Target("gcc", "linux64", _gnu(), features=_POSIX_GCC)
TARGETS = (
    GCC,
    Target("clang", "linux64", _CLANG, features=_POSIX),
    RustTarget("rustc", "linux64", {".rs": "rustc"}),
    Target("gcc32", "linux32", _gnu(), ("-m32",), _POSIX_GCC),
    Target("clang32", "linux32", _CLANG, ("-m32",), _POSIX),
    MingwTarget("mingw64", "win64", _gnu("x86_64-w64-mingw32-"), runner=("wine",)),
    PdbTarget("clang-pdb", "win64", _CLANG, runner=("wine",)),
    MingwTarget("mingw32", "win32", _gnu("i686-w64-mingw32-"), runner=("wine",)),
)
