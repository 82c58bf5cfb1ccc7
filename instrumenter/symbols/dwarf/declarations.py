"""What a function is called and where it is defined, which DWARF spreads over a chain of entries."""

from collections.abc import Mapping
from typing import NamedTuple

from instrumenter.symbols.dwarf.codes import At, Language, Tag
from instrumenter.symbols.dwarf.line_program import line_program_of
from instrumenter.symbols.dwarf.units import Entry, Unit
from instrumenter.symbols.mangling import is_mangled

_LONGEST_CHAIN = 16
_SCOPES = frozenset({Tag.NAMESPACE, Tag.CLASS, Tag.STRUCTURE, Tag.UNION, Tag.ENUMERATION, Tag.SUBPROGRAM})


class Declaration(NamedTuple):
    symbol: str  # the linker's name, where the compiler gave it; else the plain name
    name: str  # qualified, unless `symbol` is mangled and so says it better
    file: str | None
    line: int | None


def origins(entry: Entry) -> list[Entry]:
    """The entry, the abstract function that it is an instance of, and the declaration in its class."""
    chain = [entry]
    while origin := chain[-1].follow(At.ABSTRACT_ORIGIN) or chain[-1].follow(At.SPECIFICATION):
        chain.append(origin)
        if len(chain) > _LONGEST_CHAIN:
            raise ValueError("entries refer to each other in a circle")
    return chain


class Declarations:
    def __init__(self, respelled: Mapping[str, str]) -> None:
        self._respelled = respelled
        self._files: dict[Unit, list[str]] = {}
        self._parents: dict[Unit, dict[int, int]] = {}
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

    def of(self, chain: list[Entry]) -> Declaration:
        key = chain[0].unit, chain[0].offset
        if key not in self._known:
            self._known[key] = self._read(chain)
        return self._known[key]

    def _read(self, chain: list[Entry]) -> Declaration:
        """The nearest entry wins: a definition repeats only what differs from its declaration."""
        symbol = name = file = line = None
        for entry in chain:
            symbol = symbol or entry.text(At.LINKAGE_NAME) or entry.text(At.MIPS_LINKAGE_NAME)
            name = name or entry.text(At.NAME)
            file = file or self.file(entry, At.DECL_FILE)
            line = line or entry.number(At.DECL_LINE)
        name = name or symbol or ""
        symbol = symbol or name
        if not is_mangled(symbol):
            language = chain[-1].unit.root.number(At.LANGUAGE) or chain[0].unit.root.number(At.LANGUAGE)
            if language not in Language.C:
                name = ("." if language == Language.PASCAL else "::").join([*self._scopes(chain[-1]), name])
            # gcc places a lambda's class, and not its operator().
            if file is None and (parent := self._parent(chain[-1])):
                file, line = self.file(parent, At.DECL_FILE), parent.number(At.DECL_LINE)
        return Declaration(symbol, name, file, (line or None) if file else None)

    def _scopes(self, entry: Entry) -> list[str]:
        names: list[str] = []
        while (parent := self._parent(entry)) and len(names) < 4 * _LONGEST_CHAIN:
            chain = origins(parent)
            unnamed = "(anonymous namespace)" if parent.tag == Tag.NAMESPACE else "{unnamed}"
            names.append(next(filter(None, (link.text(At.NAME) for link in chain)), unnamed))
            entry = chain[-1]
        return names[::-1]

    def _parent(self, entry: Entry) -> Entry | None:
        unit = entry.unit
        if unit not in self._parents:
            self._parents[unit] = {child: parent for child, _, parent in unit.walk(unit.first_entry, _SCOPES)}
        offset = self._parents[unit].get(entry.offset)
        return unit.entry(offset) if offset else None
