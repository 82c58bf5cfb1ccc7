"""One object file's share of a PDB, decoded as far as it is asked for."""

import re
from functools import cached_property

from instrumenter.symbols.pdb.database import Pdb
from instrumenter.symbols.pdb.lines import CompilandLines
from instrumenter.symbols.pdb.records import Procedure, read_procedures
from instrumenter.symbols.pe.image import PeImage

# MSVC's names in C++ and in C, and clang's.
_FUNCLET = re.compile(
    r"`(.+)'::`\d+'::(?:catch|dtor|fin|filt)\$\d+|(.+)\$(?:catch|dtor|fin|filt)\$\d+|\?(?:fin|filt)\$\d+@\d+@(.+)@@(?:\.\d+)?"
)


class Compiland:
    def __init__(self, database: Pdb, index: int, image: PeImage) -> None:
        self._database = database
        self._entry = database.compilands[index]
        self._image = image

    @cached_property
    def symbols(self) -> bytes:
        return self._database.msf.read(self._entry.stream, 0, self._entry.symbols_size)

    @cached_property
    def lines(self) -> CompilandLines:
        data = self._database.msf.read(self._entry.stream, self._entry.lines_offset, self._entry.lines_size)
        return CompilandLines(self._database, data)

    @cached_property
    def procedures(self) -> list[Procedure]:
        return read_procedures(self._database, self.symbols)

    @cached_property
    def by_start(self) -> dict[int, list[Procedure]]:
        """The procedures whose code, or one of whose cold parts, begins at an address."""
        found: dict[int, list[Procedure]] = {}
        for procedure in self.procedures:
            for part in (procedure.code, *procedure.cold):
                found.setdefault(part.start, []).append(procedure)
        return found

    @cached_property
    def parents(self) -> dict[Procedure, Procedure]:
        """The procedure that each funclet serves: by its name, and among overloads by exception tables."""
        funclets = {
            each: match
            for each in self.procedures
            if "$" in each.name and (match := _FUNCLET.fullmatch(each.name))
        }
        if not funclets:
            return {}
        named: dict[str, list[Procedure]] = {}
        for procedure in self.procedures:
            if procedure not in funclets:
                named.setdefault(procedure.name, []).append(procedure)
        parents = {}
        for funclet, match in funclets.items():
            name = match[1] or match[2] or "::".join(reversed(match[3].split("@")))
            candidates = named.get(name, [])
            if len(candidates) != 1:
                callers = [each for each in self._callers.get(funclet.code.start, []) if each not in funclets]
                # Where no table names it, as in 32-bit code, it comes after its procedure.
                earlier = [each for each in reversed(candidates) if each.records < funclet.records]
                candidates = [each for each in callers if each.name == name] or callers or earlier
            if candidates:
                parents[funclet] = candidates[0]
        return parents

    @cached_property
    def funclets(self) -> dict[Procedure, list[Procedure]]:
        found: dict[Procedure, list[Procedure]] = {}
        for funclet, parent in self.parents.items():
            found.setdefault(parent, []).append(funclet)
        return found

    @cached_property
    def _callers(self) -> dict[int, list[Procedure]]:
        callers: dict[int, list[Procedure]] = {}
        for procedure in self.procedures:
            for funclet in self._image.funclets(procedure.code):
                callers.setdefault(funclet, []).append(procedure)
        return callers
