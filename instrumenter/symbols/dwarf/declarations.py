"""What a function is called and where it is defined, which DWARF spreads over a chain of entries."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import At, Language, Tag
from instrumenter.symbols.dwarf.cpp_names import CppNames
from instrumenter.symbols.dwarf.line_program import line_program_of
from instrumenter.symbols.dwarf.scopes import Scopes, linkage_name, origins, plain_name
from instrumenter.symbols.dwarf.units import Entry, Unit
from instrumenter.symbols.mangling import Name, demangle, is_mangled, split_suffixes
from instrumenter.symbols.model import Definition

_DEEPEST_SCOPE = 64
_RUST_CLOSURE = re.compile(r"\{\w+#\d+\}")


class Declaration(NamedTuple):
    symbol: str  # the linker's name, where the compiler gave it; else the plain name
    name: str  # qualified, unless `symbol` is mangled and so says it better
    file: str | None
    line: int | None
    signature: str = ""  # where it says more than the name, and `symbol` is not mangled

    def named_by(self, symbol: str) -> Name:
        """The function's name, given one of its symbols without a compiler's suffixes."""
        if not is_mangled(symbol):
            return Name(self.name, self.signature or self.name)
        name, signature = demangle(symbol)
        if name == signature and not name.endswith(">"):
            # Rust's symbols leave out a closure's number and a generic's types.
            if name.endswith("{{closure}}") and (numbered := _RUST_CLOSURE.match(self.name)):
                signature = name.removesuffix("{{closure}}") + numbered[0]
            signature += "".join(self.name.partition("<")[1:])
        return Name(name, signature)


@lru_cache(maxsize=1 << 16)
def definition_of(declaration: Declaration) -> Definition:
    """It depends on no symbol table, so that a function's own code and its inlined copies agree."""
    name = declaration.named_by(split_suffixes(declaration.symbol)[0])
    return Definition(*name, declaration.file, declaration.line)


class Declarations:
    def __init__(self, respelled: Mapping[str, str]) -> None:
        self._respelled = respelled
        self._files: dict[Unit, list[str]] = {}
        self._scopes = Scopes()
        self._cpp_names = CppNames(self._scopes)
        self._known: dict[tuple[Unit, int], Declaration] = {}

    def file(self, entry: Entry, attribute: int) -> str | None:
        number, unit = entry.number(attribute), entry.unit.skeleton
        if number is None:
            return None
        if unit not in self._files:
            program = line_program_of(unit)
            self._files[unit] = [self._respelled.get(path, path) for path in program.files] if program else []
        files = self._files[unit]
        return (files[number] or None) if 0 <= number < len(files) else None

    def of(self, chain: list[Entry], user: Unit) -> Declaration:
        """`user` is the unit that led to it, since those that dwz makes have no language of their own."""
        key = chain[0].unit, chain[0].offset
        if key not in self._known:
            units = (entry.unit for entry in reversed(chain))
            self._known[key] = self._read(
                chain, next((u for u in units if At.LANGUAGE in u.root.values), user)
            )
        return self._known[key]

    def place(self, chain: list[Entry]) -> tuple[str | None, int | None]:
        """The nearest entry wins: a definition repeats only what differs from its declaration."""
        file = line = None
        for entry in chain:
            file = file or self.file(entry, At.DECL_FILE)
            line = line or entry.number(At.DECL_LINE)
        # gcc places a lambda's class, and not its operator().
        if file is None and (parent := self._scopes.parent(chain[-1])):
            file, line = self.file(parent, At.DECL_FILE), parent.number(At.DECL_LINE)
        return file, (line or None) if file else None

    def _read(self, chain: list[Entry], home: Unit) -> Declaration:
        symbol, name, signature = linkage_name(chain), plain_name(chain), ""
        name = name or symbol or ""
        symbol = symbol or name
        language = home.root.number(At.LANGUAGE)
        if not is_mangled(symbol) and language not in Language.C:
            if language in Language.CPP and _describes_types_for_symbols(home):
                name, signature = self._cpp_names.of(chain)
            else:
                name = ("." if language == Language.PASCAL else "::").join(
                    [*self._scope_names(chain[-1]), name]
                )
        return Declaration(symbol, name, *self.place(chain), signature)

    def _scope_names(self, entry: Entry) -> list[str]:
        names: list[str] = []
        while (parent := self._scopes.parent(entry)) and len(names) < _DEEPEST_SCOPE:
            chain = origins(parent)
            unnamed = "(anonymous namespace)" if parent.tag == Tag.NAMESPACE else "{unnamed}"
            names.append(plain_name(chain) or unnamed)
            entry = chain[-1]
        return names[::-1]


def _describes_types_for_symbols(unit: Unit) -> bool:
    """Whether gcc made it, which leaves some symbols out, and with more than -g1, which has no types."""
    return unit.producer.startswith("GNU ") and re.findall(r" -g(?:gdb)?(\d?)(?!\S)", unit.producer)[-1:] != [
        "1"
    ]
