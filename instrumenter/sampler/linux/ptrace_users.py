"""Tells the code that may trace its own process, as LeakSanitizer and crash reporters do.

A thread has one tracer at a time, so that would fail if it came during one of our stops.
"""

from functools import lru_cache

from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.symbols.elf.image import ElfImage

# The C library only offers ptrace. The sanitizers make the system call themselves.
_NAMES = b"ptrace\0", b"__lsan_do_leak_check\0"


@lru_cache(maxsize=4096)
def may_use_ptrace(binary: Binary) -> bool:
    with ignoring(SymbolError, doing="looking for a use of ptrace"):
        if isinstance(image := binary.image, ElfImage) and not binary.path.name.startswith(
            ("libc.so", "libc-")
        ):
            tables = filter(
                None, map(image.section, (".dynstr", ".strtab") if binary.is_program else (".dynstr",))
            )
            return any(name in data for _, data in tables for name in _NAMES)
    return False
