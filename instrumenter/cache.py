"""A small per-user store for results that are slow to compute. Losing it only costs time.

Entries are plain bytes under a checksum, keyed also by the state of our own code.
Keys hold build ids and file times, which a program's owner can choose, so what is made for another user's
process is kept apart.
"""

import hashlib
import json
import os
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from instrumenter import held_files
from instrumenter.log import ignoring
from instrumenter.named_files import rights
from instrumenter.shipped import AGENT, PACKAGE

Result = TypeVar("Result")

SIZE_LIMIT = 512 << 20
_ABANDONED_AFTER_S = 3600
_CHECKSUM_SIZE = 4
_ENTRY = ".entry"
_UNFINISHED = ".unfinished"

# Listing the folder on every save would be quadratic, so it is trimmed once per this many bytes.
_TRIM_INTERVAL = SIZE_LIMIT // 16
_saved_since_trim: dict[Path, int] = {}


def _json(result: Any) -> bytes:
    return json.dumps(result, separators=(",", ":"), check_circular=False).encode()


def remembered(
    key: str,
    make: Callable[[], Result],
    encode: Callable[[Result], bytes] = _json,
    decode: Callable[[bytes], Result] = json.loads,
) -> Result:
    """What was made before under the key, or else a new result. From JSON, tuples come back as lists."""
    if (stored := load(key)) is not None:
        return decode(stored)
    result = make()
    save(key, encode(result))
    return result


def load(key: str) -> bytes | None:
    """What was saved under the key, unless it is missing or damaged."""
    try:
        path = _entry_path(key)
        with path.open("rb", buffering=0) as file:
            checksum, data = file.read(_CHECKSUM_SIZE), file.readall()
        os.utime(path)  # eviction goes by last use
    except OSError:
        return None
    return data if checksum == _checksum(path, data) else None


def save(key: str, data: bytes) -> None:
    """Store the data if that is possible: a full or read-only disk must not fail a run."""
    with ignoring(OSError, doing="saving to the cache"):
        path = _entry_path(key)
        unfinished = path.with_name(os.urandom(8).hex() + _UNFINISHED)
        try:
            unfinished.touch(0o600, exist_ok=False)
            with unfinished.open("wb") as file:
                file.writelines([_checksum(path, data), data])
            held_files.replace(unfinished, path)
        finally:
            held_files.remove(unfinished)
        saved = _saved_since_trim.get(path.parent, _TRIM_INTERVAL) + len(data)
        _saved_since_trim[path.parent] = saved if saved < _TRIM_INTERVAL else 0
        if saved >= _TRIM_INTERVAL:
            trim(SIZE_LIMIT)


def trim(limit: int) -> None:
    """Remove what killed writers left behind, and the least recently used entries beyond the limit."""
    entries = []
    for path in private_folder().iterdir():
        with suppress(OSError):  # another profiler may be trimming too
            status = path.stat()
            if path.suffix == _ENTRY:
                entries.append((status.st_mtime, status.st_size, path))
            elif path.suffix == _UNFINISHED and time.time() - status.st_mtime > _ABANDONED_AFTER_S:
                held_files.remove(path)
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            held_files.remove(path)


def folder() -> Path:
    if override := os.environ.get("INSTRUMENTER_CACHE"):
        return Path(override)
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or os.path.expanduser("~/.cache")) / "instrumenter"


def private_folder() -> Path:
    """Entries become machine code in the user's program, so nobody else may have written them."""
    path = folder()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":
        status = path.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"{path} is not private")
    return path


def _entry_path(key: str) -> Path:
    key = f"{rights().other_users} {key}"
    digest = hashlib.sha256(_code_version() + key.encode(errors="surrogatepass")).hexdigest()
    return private_folder() / (digest[:40] + _ENTRY)


def _checksum(path: Path, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(path.name.encode())).to_bytes(_CHECKSUM_SIZE, "little")


@cache
def _code_version() -> bytes:
    """Changes with any file of the package or the agent, so that an edited checkout is a new version too."""
    digest = hashlib.sha256()
    for parent, folders, names in chain(os.walk(PACKAGE), os.walk(AGENT)):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            with suppress(FileNotFoundError):  # an editor's temporary file
                status = os.stat(os.path.join(parent, name))
                digest.update(f"{name!a} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.digest()
