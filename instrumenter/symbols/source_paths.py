"""One spelling for each source file, however the compiler came to it."""

import ntpath
import posixpath
import re
from functools import lru_cache

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\")


@lru_cache(maxsize=1 << 16)
def full_path(directory: str, name: str) -> str:
    if _WINDOWS_ROOT.match(name) or _WINDOWS_ROOT.match(directory):
        return ntpath.normpath(ntpath.join(directory, name))
    return posixpath.normpath(posixpath.join(directory, name).replace("\\", "/"))
