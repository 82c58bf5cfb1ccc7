"""From the linker's names to the programmer's."""

import re
from functools import lru_cache
from string import ascii_letters, digits
from typing import Literal, NamedTuple

PieceKind = Literal["main", "clone", "part", "cold"]

_COMPILER_SUFFIX = re.compile(
    r"\.(cold|eh|__part|part|isra|constprop|clone|specialized|argelim|argprom|lto_priv|localalias|llvm|__uniq)"
    r"(?:\.\d+)?(?=\.|$)|\.\d+(?=\.|$)"
)
# clang's .eh has the landing pads, and .__part.N some blocks. Its .cold.N is called, and old gcc's is not.
_JUMPED_TO = re.compile(r"(.+)\.(?:cold|eh|__part\.\d+)")
_CLONES = {"isra", "constprop", "clone", "specialized", "argelim", "argprom"}
_RUST_LEGACY = re.compile(r"_ZN.*17h[0-9a-f]{16}E")
# The demangler refuses gcc's `Trait<T>::value`, as in std::swap's return type. A cast has the same parts.
_MEMBER_OF_CLASS = re.compile(r"(?:(?<=[XET_])|(?<=nt|aa|oo|Dt))sr(?=[SN\d])")
_INNERMOST_ARGUMENTS = re.compile(r"<[^<>]*>")
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_QUALIFIERS = re.compile(r"(?: (?:const|volatile|restrict|&&|&))+(?=$|::)")
_THUNK = re.compile(r"\{virtual override thunk\(\{.*?\}, (?!\{(?:virtual )?offset)(.*)\)\}")
_ENCLOSING_PARAMETERS = re.compile(r"(?<=[\w>)}])(?<!operator)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)(?=::)")
_COROUTINE_BODY = re.compile(r"(.*)\.[Ff]rame(\.(?:actor|destroy))")
_LENGTH_OF_SYMBOL = re.compile(r"\d+(?=_Z)")
# The demangler recurses, and nothing a person wrote is this long.
_LONGEST_MANGLED = 16384


class Name(NamedTuple):
    name: str  # qualified, without parameters
    signature: str


def split_suffixes(symbol: str) -> tuple[str, PieceKind]:
    """The function that a symbol such as `sort.part.0.cold` is a piece of, and the kind of piece."""
    if "." not in symbol:
        return symbol, "main"
    legacy = _RUST_LEGACY.match(symbol)  # these have dots of their own
    split = legacy.end() if legacy else 1
    suffixes = set(_COMPILER_SUFFIX.findall(symbol, split))
    base = symbol[:split] + _COMPILER_SUFFIX.sub("", symbol[split:])
    if suffixes & {"cold", "eh", "__part"}:
        return base, "cold"
    if "part" in suffixes:
        return base, "part"
    return base, "clone" if suffixes & _CLONES else "main"


def jumped_to_from(symbol: str) -> str | None:
    """For a piece that is certainly never called, the symbol of the code that it was moved out of."""
    found = _JUMPED_TO.fullmatch(symbol)
    return found[1] if found else None


def is_mangled(symbol: str) -> bool:
    return symbol.startswith(("_Z", "_R"))


@lru_cache(maxsize=1 << 16)
def demangle(symbol: str) -> Name:
    """Demangle an Itanium C++ or Rust name; any other stays as it is."""
    if not is_mangled(symbol) or len(symbol) > _LONGEST_MANGLED:
        return Name(symbol, symbol)
    if not symbol.isascii():
        return _demangle_beyond_ascii(symbol)
    from multi_demangle import DemangleOptions, demangle_symbol

    if symbol.startswith("_R") or _RUST_LEGACY.fullmatch(symbol):
        name = demangle_symbol(symbol, DemangleOptions.name_only())
        return Name(name, name)
    symbol = _as_coroutines_own(symbol)
    # What follows a dot is code of its own, such as a coroutine's body (.actor) or an OpenMP region.
    mangled, dot, suffix = symbol.partition(".")
    name = demangle_symbol(mangled, DemangleOptions.name_only())
    if name == mangled:
        as_cast = _MEMBER_OF_CLASS.sub("sc", mangled)
        if (respelled := demangle_symbol(as_cast, DemangleOptions.name_only())) != as_cast:
            mangled, name = as_cast, respelled
    name = without_enclosing_parameters(_tidy(name))
    signature = _tidy(demangle_symbol(mangled, DemangleOptions(return_type=False, parameters=True)))
    if mangled.endswith("D0Ev") and "::~" in name:
        signature += " [deleting]"
    return Name(name + dot + suffix, signature + dot + suffix)


def _as_coroutines_own(symbol: str) -> str:
    """gcc names a coroutine's body by its frame's type, whose name holds the coroutine's symbol."""
    if body := _COROUTINE_BODY.fullmatch(symbol):
        head, frame = body[1], len(".Frame")
        for found in _LENGTH_OF_SYMBOL.finditer(head):
            if found[0].endswith(str(len(head) - found.end() + frame)):
                return head[found.end() :] + body[2]
    return symbol


def _demangle_beyond_ascii(symbol: str) -> Name:
    """The demangler takes only ASCII. A name's length counts bytes, so each letter gets a stand-in as
    long."""
    unused = [*(character for character in "QJ$WYUX" if character not in symbol), ""]
    letters = sorted({character for character in symbol if not character.isascii()})
    stand_ins = {
        letter: (unused[0] + tail).ljust(len(letter.encode(errors="surrogateescape")), "_")
        for letter, tail in zip(letters, ascii_letters + digits, strict=False)
    }
    if not unused[0] or not (plain := symbol.translate(str.maketrans(stand_ins))).isascii():
        return Name(symbol, symbol)
    texts = [*demangle(plain)]
    for letter, stand_in in stand_ins.items():
        texts = [text.replace(stand_in, letter) for text in texts]
    return Name(*texts)


def without_enclosing_parameters(name: str) -> str:
    """`sort(int) const::Local::get` becomes `sort::Local::get`."""
    return _ENCLOSING_PARAMETERS.sub("", _QUALIFIERS.sub("", name))


def identifier_in_symbol(name: str, signature: str) -> str | None:
    """A function's own name, if any symbol for it is sure to spell that out.

    Operators and constructors have codes, and C libraries rename what begins with an underscore.
    """
    if name == signature and name.endswith(">"):  # Rust may write a generic's types into its identifier
        return None
    count = 1
    while count:
        name, count = _INNERMOST_ARGUMENTS.subn("", name)
    *scopes, own = name.split("::")
    is_plain = re.fullmatch(r"[A-Za-z]\w*", own, re.ASCII) and "operator" not in name
    return own if is_plain and [own] != scopes[-1:] else None


def _tidy(demangled: str) -> str:
    if thunk := _THUNK.fullmatch(demangled):
        demangled = f"{thunk[1]} [thunk]"
    return _ABI_TAG.sub("", demangled)
