"""How entries lead to each other: to what they are an instance of, and to the scope around them."""

from collections import defaultdict

from instrumenter.symbols.dwarf.codes import At, Tag
from instrumenter.symbols.dwarf.units import Entry, Unit

CLASSES = frozenset({Tag.CLASS, Tag.STRUCTURE, Tag.UNION, Tag.ENUMERATION})
_SCOPES = CLASSES | {Tag.NAMESPACE, Tag.SUBPROGRAM}
_LONGEST_CHAIN = 16


def origins(entry: Entry) -> list[Entry]:
    """The entry, the abstract function that it is an instance of, and the declaration in its class."""
    chain = [entry]
    while origin := chain[-1].follow(At.ABSTRACT_ORIGIN) or chain[-1].follow(At.SPECIFICATION):
        chain.append(origin)
        if len(chain) > _LONGEST_CHAIN:
            raise ValueError("entries refer to each other in a circle")
    return chain


def plain_name(chain: list[Entry]) -> str | None:
    return next(filter(None, (entry.text(At.NAME) for entry in chain)), None)


def linkage_name(chain: list[Entry]) -> str | None:
    names = (entry.text(At.LINKAGE_NAME) or entry.text(At.MIPS_LINKAGE_NAME) for entry in chain)
    return next(filter(None, names), None)


class Scopes:
    """Namespaces, classes and functions. An entry does not name its parent, so this takes a unit's walk."""

    def __init__(self) -> None:
        self._parents: dict[Unit, dict[int, int]] = {}
        self._members: dict[Unit, dict[int, list[int]]] = {}

    def parent(self, entry: Entry) -> Entry | None:
        offset = self._parents_in(entry.unit).get(entry.offset)
        return entry.unit.entry(offset) if offset else None

    def siblings(self, entry: Entry) -> list[Entry]:
        """The scopes with the same parent as this one, which is among them."""
        return self._within(entry.unit, self._parents_in(entry.unit).get(entry.offset, 0))

    def members(self, entry: Entry) -> list[Entry]:
        return self._within(entry.unit, entry.offset)

    def _within(self, unit: Unit, offset: int) -> list[Entry]:
        if unit not in self._members:
            self._members[unit] = defaultdict(list)
            for child, parent in self._parents_in(unit).items():
                self._members[unit][parent].append(child)
        return [unit.entry(child) for child in self._members[unit][offset]]

    def _parents_in(self, unit: Unit) -> dict[int, int]:
        if unit not in self._parents:
            self._parents[unit] = {child: parent for child, _, parent in unit.walk(unit.first_entry, _SCOPES)}
        return self._parents[unit]
