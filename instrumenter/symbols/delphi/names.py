"""Routines' names, from a map's publics and from a package's exports."""

import re

from instrumenter.architecture import X86, Architecture
from instrumenter.symbols.mangling import Name
from instrumenter.symbols.pe.names import demangle

_GENERIC = re.compile(r"\{([\w.]+)\}")
_SPECIAL_METHODS = {"$bctr": "Create", "$bdtr": "Destroy", "$bcctr": "Create@", "$bcdtr": "Destroy@"}
# A scope or name; or a generic, with its type arguments between percent signs.
_BORLAND_PART = re.compile(r"@(?:%(\w+?)(?:__\d+)?\$((?:[^%]|%(?!@|\$|$))*)%|(@?[^@$%]+))")
_BORLAND_ROUTINE = re.compile(r"(?:@(\$b\w+))?\$q(?:q[a-z])?(.*)")
# fmt: off
_BORLAND_TYPES = {
    "i": "Integer", "ui": "Cardinal", "s": "SmallInt", "us": "Word", "c": "AnsiChar", "uc": "Byte",
    "zc": "ShortInt", "j": "Int64", "uj": "UInt64", "l": "LongInt", "ul": "LongWord", "o": "Boolean",
    "b": "Char", "f": "Single", "d": "Double", "g": "Extended", "pv": "Pointer", "pc": "PAnsiChar",
    "pb": "PChar",
}
# fmt: on
_BORLAND_TYPE = re.compile(r"[xr]*(?:p*x?(\d{1,4})|(p[vcb]|[uz]?[isjlcobfdg])|t([1-9]))")
_LONGEST_MANGLED = 2048
# In 32-bit code, these work on the stack frame of the routine that reached them.
_FRAME_ROUTINES = re.compile(
    r"System\.@(Handle(Any|On|Auto)Exception|HandleFinally\w*|DoneExcept|RaiseAgain|RaiseExcept|RaiseAtExcept"
    r"|TryFinallyExit|ClassCreate|ExceptionHandler|Start(Exe|Lib)|Halt0)",
    re.IGNORECASE,
)


def qualified(public: str, unit: str) -> str:
    """Up to Delphi 7, publics lack their unit."""
    name = public.removeprefix(f"{unit}.")
    if name.startswith(".."):  # from a linked object file
        name = demangle(name[2:]).name
    return f"{unit}.{name}" if unit else public


def generic_unit(name: str) -> str | None:
    """The unit that implements `Owner.{Unit}TList<T>.Add`."""
    found = _GENERIC.search(name.partition("<")[0])
    return found[1] if found else None


def private_convention(name: str, arch: Architecture) -> str | None:
    if arch is X86 and _FRAME_ROUTINES.fullmatch(name):
        return "it is part of Delphi's exception handling, and works on its caller's stack frame"
    return None


def itanium_parameters(symbol: str) -> str:
    """Win64 maps keep each routine's mangled name beside its unwind entry."""
    signature = demangle(symbol).signature
    return (
        signature[signature.index("(") : signature.rfind(")") + 1].replace("::", ".")
        if "(" in signature
        else ""
    )


def exported_routine(symbol: str) -> Name | None:
    """The routine that a package exports under this name, unless it is data."""
    if len(symbol) > _LONGEST_MANGLED:
        return None
    if symbol.startswith("_Z"):
        return _itanium_routine(symbol)
    if not symbol.startswith("@"):
        return Name(symbol, symbol)
    name, rest = _borland_name(symbol)
    if name and (found := _BORLAND_ROUTINE.fullmatch(rest)):
        if found[1]:
            name += "." + _SPECIAL_METHODS.get(found[1], found[1])
        return Name(name, f"{name}({_borland_types(found[2])})")
    return None


def _itanium_routine(symbol: str) -> Name | None:
    parameters = itanium_parameters(symbol)
    if not parameters or symbol.startswith("_ZT"):
        return None
    *scopes, last = demangle(symbol).name.split("::")
    if last.startswith("~"):
        last = "Destroy"
    elif re.search(r"C[123]E", symbol) and scopes and last == scopes[-1]:
        last = "Create"
    name = ".".join([*scopes, last])
    return Name(name, name + parameters)


def _borland_name(mangled: str) -> tuple[str, str]:
    """The qualified name at the start, and what follows it."""
    parts = []
    while found := _BORLAND_PART.match(mangled):
        parts.append(found[3] or f"{found[1]}<{_borland_types(found[2])}>")
        mangled = mangled[found.end() :]
    return ".".join(parts), mangled


def _borland_types(mangled: str) -> str:
    """What is not understood stays mangled, which still tells overloads apart."""
    types: list[str] = []
    while found := _BORLAND_TYPE.match(mangled):
        end = found.end() + int(found[1] or 0)
        if found[1]:
            types.append("".join(_borland_name("@" + mangled[found.end() : end])))
        elif found[2]:
            types.append(_BORLAND_TYPES.get(found[2], found[2]))
        else:
            types += types[int(found[3]) - 1 :][:1]
        mangled = mangled[end:]
    return ", ".join(types if mangled in ("", "v") else [*types, mangled])
