"""A runtime package without a map, known by the routines that it exports."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from instrumenter.symbols.delphi.names import exported_routine, private_convention
from instrumenter.symbols.model import Function
from instrumenter.symbols.pe.flow import Outline
from instrumenter.symbols.pe.module import ExportsModule, linked_function


class PackageModule(ExportsModule):
    def _is_function(self, symbol: str) -> bool:
        """A package also exports class tables and type information, which lie among its code."""
        return exported_routine(symbol) is not None

    def _describe(self, symbols: Sequence[str], shape: Outline) -> Function | None:
        names = sorted(filter(None, map(exported_routine, symbols)), key=lambda name: "." not in name.name)
        function = linked_function(names, shape)
        if function is None:
            return None
        unit = function.name
        while unit and unit not in self._units:
            unit = unit.rpartition(".")[0]
        reason = private_convention(function.name, self.image.arch) or function.unsafe_reason
        return replace(function, unit=unit or None, unsafe_reason=reason)

    @cached_property
    def _units(self) -> set[str]:
        """A unit's name may hold dots. What gives it away is the initialization that each one exports."""
        symbols = (symbol for symbol in self.image.exports if "nitialization" in symbol)
        names = (name.name.rpartition(".") for name in map(exported_routine, symbols) if name)
        return {unit for unit, _, routine in names if routine.lower() == "initialization"}
