"""Turns a sample's addresses into places. Those and their symbols are numbered, for cheap sums."""

from functools import cache
from weakref import WeakKeyDictionary

from instrumenter.places.binaries import Binary
from instrumenter.places.places import Places
from instrumenter.places.symbol import UNKNOWN_CODE, Symbol
from instrumenter.sampler.samples import Sample
from instrumenter.sampler.scope import Scope
from instrumenter.symbols.model import SourceLine
from instrumenter.unwinding.code_map import CodeMap

_MOST_ADDRESSES = 500_000
_I386_SYSTEM_CALL = "__kernel_vsyscall"  # its caller's name says which call it is
_marker = cache(Symbol)


class Stacks:
    """A place is a symbol with a line, or with none."""

    def __init__(self, scope: Scope) -> None:
        # By symbol.
        self.symbols: list[Symbol] = []
        self.measures_symbol: list[bool] = []
        # By place.
        self.symbol_of: list[int] = []
        self.line_of: list[SourceLine | None] = []
        self.is_measured: list[bool] = []
        self.has_kept_a_stack = False
        self._scope, self._places = scope, Places(scope.modules)
        self._inside_symbols: set[int] = set()
        self._inside_places: set[int] = set()
        self._symbol_numbers: dict[Symbol, int] = {}
        self._place_numbers: dict[tuple[int, SourceLine | None], int] = {}
        self._by_offset: dict[tuple[Binary, int], int] = {}
        self._by_address: WeakKeyDictionary[CodeMap[Binary], dict[int, int]] = WeakKeyDictionary()

    def stack(self, sample: Sample) -> tuple[int, ...]:
        """The sample's places, innermost first; none if the selection or --inside leaves it out."""
        code_map, sites = sample.code_map, sample.sites
        known = self._by_address.get(code_map)
        if known is None or len(known) > _MOST_ADDRESSES:
            self._scope.offer(region.owner for region in code_map.regions)
            known = self._by_address[code_map] = {}
        # What a cut stack ends in, outside all code, is no return address that we can vouch for.
        if len(sites) > 1 and code_map.find(sites[-1]) is None:
            sites = sites[:-1]
        for site in set(sites).difference(known):
            region = code_map.find(site)
            known[site] = (
                self._locate(region.owner, site - region.base) if region else self._marked(UNKNOWN_CODE)
            )
        stack = tuple(map(known.__getitem__, sites))
        if len(stack) > 1 and self.symbols[self.symbol_of[stack[0]]].name == _I386_SYSTEM_CALL:
            stack = stack[1:]
        if sample.root:
            stack += (self._marked(_marker(sample.root)),)
        if self._scope.needs_inside and self._inside_places.isdisjoint(stack):
            return ()
        if not any(map(self.is_measured.__getitem__, stack)):
            return ()
        self.has_kept_a_stack = True
        return stack

    def _marked(self, marker: Symbol) -> int:
        if marker not in self._symbol_numbers:
            self._add_symbol(marker, is_measured=True)
        return self._place(self._symbol_numbers[marker], None)

    def _locate(self, binary: Binary, address: int) -> int:
        """Each library that comes or goes makes a new map, in which most code is the same as before."""
        if (binary, address) not in self._by_offset:
            if len(self._by_offset) > _MOST_ADDRESSES:
                self._by_offset.clear()
            self._by_offset[binary, address] = self._look_up(binary, address)
        return self._by_offset[binary, address]

    def _look_up(self, binary: Binary, address: int) -> int:
        scope, symbol = self._scope, self._places.symbol_at(binary, address)
        if symbol not in self._symbol_numbers:
            self._add_symbol(symbol, is_measured=scope.measures(binary, symbol))
        number = self._symbol_numbers[symbol]
        has_lines = scope.shows_lines_of(symbol, is_measured=self.measures_symbol[number])
        return self._place(number, self._places.line_at(binary, address) if has_lines else None)

    def _add_symbol(self, symbol: Symbol, *, is_measured: bool) -> None:
        number = self._symbol_numbers[symbol] = len(self.symbols)
        self.symbols.append(symbol)
        self.measures_symbol.append(is_measured)
        if self._scope.is_inside(symbol):
            self._inside_symbols.add(number)
        if symbol.is_own and symbol.module and symbol.module.problem:
            self._scope.modules.note(symbol.module.problem)

    def _place(self, symbol: int, line: SourceLine | None) -> int:
        if (symbol, line) not in self._place_numbers:
            place = self._place_numbers[symbol, line] = len(self.symbol_of)
            self.symbol_of.append(symbol)
            self.line_of.append(line)
            self.is_measured.append(self.measures_symbol[symbol])
            if symbol in self._inside_symbols:
                self._inside_places.add(place)
        return self._place_numbers[symbol, line]
