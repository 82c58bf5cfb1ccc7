"""Finds the inlined functions that are shown at an address."""

from collections.abc import Iterator
from functools import cache, partial

from instrumenter.errors import SymbolError
from instrumenter.places.places import Places
from instrumenter.places.symbol import Symbol
from instrumenter.sampler.scope import Scope
from instrumenter.selection.ownership import Ownership
from instrumenter.symbols.inlining import HOST, Inlining
from instrumenter.symbols.model import Function, SourceLine


class InlinedFrames:
    def __init__(self, scope: Scope, places: Places) -> None:
        self._scope, self._places = scope, places
        self._copies_in = cache(self._find_copies)

    def at(self, host: Symbol, address: int) -> Iterator[tuple[Symbol, SourceLine | None]]:
        """Innermost first, each with the line that calls it."""
        if not (found := self._copies_in(host)):
            return
        ownership, symbols = found
        copy = ownership.owner_at(address)
        while copy != HOST:
            yield symbols[ownership.measured[copy]], ownership.calling_line(copy)
            copy = ownership.owner[ownership.inlining.copies[copy].parent]

    def _find_copies(self, host: Symbol) -> tuple[Ownership, list[Symbol]] | None:
        module, function, scope = host.module, host.function, self._scope
        if (
            not module
            or host.is_nameless
            or not isinstance(function, Function)
            or not scope.may_host(module, function)
        ):
            return None
        try:
            copies = module.inlined_copies(function)
            forms = {each: scope.measured_form(module, each) for each in {copy.definition for copy in copies}}
        except SymbolError as error:
            scope.modules.note(str(error))
            return None
        symbols = {each: self._places.inlined_symbol(module, form) for each, form in forms.items() if form}
        positions = {each: position for position, each in enumerate(symbols)}
        counts_lines_of = partial(scope.modules.counts_lines_of, module)
        return Ownership(function, HOST, Inlining(copies), positions, frozenset(), counts_lines_of), [
            *symbols.values()
        ]
