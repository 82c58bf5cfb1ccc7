"""Finds a program's libraries in the order, and in the places, that glibc's loader does."""

import os
import re
import struct
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.errors import SymbolError
from instrumenter.symbols.encoding import string

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_LIB_FOLDERS = {X86_64: ("lib/x86_64-linux-gnu", "lib64", "lib"), X86: ("lib/i386-linux-gnu", "lib32", "lib")}


class Dependencies(NamedTuple):
    """What one module asks of the loader."""

    path: Path
    arch: Architecture
    soname: str | None
    libraries: list[str]
    rpath: list[str]
    runpath: list[str]


def find_libraries(
    program: Dependencies, interpreter: Path | None, read: Callable[[Path], Dependencies]
) -> list[Path]:
    found: dict[Path, Path] = {}  # by real path
    loaded = {interpreter.name: interpreter} if interpreter else {}
    program = program._replace(
        path=Path(os.path.realpath(program.path)),
        libraries=[*re.findall(r"[^: ]+", os.environ.get("LD_PRELOAD", "")), *program.libraries],
    )
    environment = _folders(re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", "")), program)
    waiting: deque[tuple[Dependencies, list[str]]] = deque([(program, [])])
    while waiting:
        module, inherited = waiting.popleft()
        # RPATH serves a library's own libraries too; RUNPATH does not, and switches RPATH off.
        rpath = inherited if module.runpath else _folders(module.rpath, module) + inherited
        folders = [*environment, *_folders(module.runpath, module)] if module.runpath else rpath + environment
        for name in module.libraries:
            for path in [loaded[name]] if name in loaded else _candidates(name, folders, module):
                if not os.path.isfile(path):
                    continue
                real = Path(os.path.realpath(path))
                if real in found:
                    break
                try:
                    library = read(path)
                except SymbolError:  # the loader also passes over those of another machine
                    continue
                if library.arch == program.arch:
                    found[real] = loaded[name] = loaded[library.soname or name] = path
                    waiting.append((library, rpath))
                    break
    return list(found.values())


def _candidates(name: str, folders: list[str], module: Dependencies) -> Iterator[Path]:
    if "/" in name:
        yield from (Path(path).absolute() for path in _folders([name], module))
        return
    yield from (Path(folder, name).absolute() for folder in folders)
    yield from map(Path, _loader_cache().get(name, ()))
    yield from (Path(root, lib, name) for lib in _LIB_FOLDERS[module.arch] for root in ("/", "/usr"))


def _folders(entries: list[str], module: Dependencies) -> list[str]:
    if entries == [""]:
        return []
    folders: list[str] = []
    for entry in entries:
        entry = re.sub(r"\$(ORIGIN\b|\{ORIGIN\})", lambda _: str(module.path.parent), entry)
        folders += dict.fromkeys(
            re.sub(r"\$(LIB\b|\{LIB\})", lib, entry) for lib in _LIB_FOLDERS[module.arch]
        )
    return folders


@cache
def _loader_cache() -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    try:
        data = Path("/etc/ld.so.cache").read_bytes()
        data = data[data.index(_CACHE_MAGIC) :]
        (count,) = struct.unpack_from("<I", data, len(_CACHE_MAGIC))
        for name, path, capabilities in struct.iter_unpack("<4xII4xQ", data[48 : 48 + 24 * count]):
            if not capabilities:  # variants for particular processors come with a plain one
                paths.setdefault(string(data, name)[0], []).append(string(data, path)[0])
    except (OSError, ValueError, LookupError, struct.error):
        return {}  # the loader, too, goes on to the default folders
    return paths
