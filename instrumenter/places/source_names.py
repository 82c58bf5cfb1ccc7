"""From the symbol that a call was linked to, back to the name that the programmer wrote."""

import re

from instrumenter.architecture import X86
from instrumenter.symbols.pe.names import demangle, undecorate

# What compilers and the C libraries' headers put in the place of a function. The groups spell its name.
_SUBSTITUTES = re.compile(
    "|".join(
        (
            r"__(?!fdelt)(\w+)_chk",  # _FORTIFY_SOURCE; __fdelt_chk serves several macros
            r"__((?:mq_)?open(?:at)?(?:64)?)_2",  # likewise
            r"__(?:isoc99|isoc23|xpg)_(\w+)|__sysv_(signal)",  # as a standard defines it
            r"__(\w+)_finite",  # -ffinite-math-only
            r"__([fl]?)x((?:stat|mknod)(?:at)?(?:64)?)|_IO_(getc|putc)",  # older glibc
            r"__(\w+?)(?:64)?_time64|__(?!_)(\w*(?:time|clock|sleep|select)\w*?)64(_r)?",  # _TIME_BITS=64
            r"_(setjmp)(?:3|ex)?|__(sigsetjmp)|__intrinsic_(setjmp)(?:ex)?",
            r"__(?:mingw|ms)_(\w*(?:printf|scanf)|(?:str|wcs)to(?:f|d|ld))",
            r"__[amt]san_(mem(?:cpy|move|set))",
        )
    )
)


def source_name(symbol: str, library: str | None = None) -> str:
    """Without parameters. `library` is the file name of the Windows library that exports it."""
    if library and library.lower().endswith(".bpl"):
        from instrumenter.symbols.delphi.names import exported_routine

        if routine := exported_routine(symbol):
            return routine.name
    if "@" in symbol and not symbol.startswith("?"):
        symbol = undecorate(symbol, X86)  # __vectorcall is marked alike in 64-bit code
    found = _SUBSTITUTES.fullmatch(symbol)
    return "".join(found.groups("")) if found else demangle(symbol).name


def obscurity(name: str) -> tuple[bool, bool, int, str]:
    """Sorts the plainest of a function's names first."""
    return name.startswith("_"), name in _OUTDATED, len(name), name


# Shorter than the names that replaced them.
_OUTDATED = {"index", "rindex", "bcmp", "cfree", "drem", "dremf", "dreml", "gamma"}
