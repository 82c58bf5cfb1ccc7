"""Turns a sample's addresses into places. Those and their symbols are numbered, for cheap sums."""

from collections.abc import Hashable
from functools import cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

from instrumenter.memo import Memo
from instrumenter.places.binaries import Binary
from instrumenter.places.callees import Callee, Callees
from instrumenter.places.places import Places
from instrumenter.places.symbol import SIGNAL, UNKNOWN_CODE, Symbol
from instrumenter.sampler.inlined_frames import InlinedFrames
from instrumenter.sampler.samples import Sample
from instrumenter.sampler.scope import Scope
from instrumenter.symbols.model import Function, SourceLine
from instrumenter.symbols.pe.names import is_compiler_helper
from instrumenter.unwinding.code_map import CodeMap

_MOST_RECENT = 2000
_I386_SYSTEM_CALL = "__kernel_vsyscall"  # its caller's name says which call it is
_marker = cache(Symbol)


class _Code(NamedTuple):
    """What is at an address."""

    places: tuple[int, ...]  # innermost first; the last is the compiled function's
    symbol: Symbol  # that function
    binary: Binary | None = None
    offset: int = 0


class PlaceStack(NamedTuple):
    places: tuple[int, ...]  # innermost first
    inlined: tuple[int, ...]  # the positions of those that are in inlined code


class Stacks:
    """A place is a symbol with a line, or with none. A library call is a place too, between its caller's and
    those of the code that it led to."""

    def __init__(self, scope: Scope) -> None:
        # By symbol.
        self.symbols: list[Symbol] = []
        self.measures_symbol: list[bool] = []
        # By place.
        self.symbol_of: list[int] = []
        self.line_of: list[SourceLine | None] = []
        self.is_measured: list[bool] = []
        self.library_calls: set[int] = set()
        self.has_kept_a_stack = False
        self._scope, self._places = scope, Places(scope.modules)
        self._inlined, self._callees = (
            InlinedFrames(scope, self._places),
            Callees(scope.modules, self._places),
        )
        self._inside_symbols: set[int] = set()
        self._inside_places: set[int] = set()
        self._marks: set[int] = set()  # the markers' places
        self._symbol_numbers: dict[Symbol, int] = {}
        self._place_numbers: dict[tuple[int, SourceLine | None], int] = {}
        self._library_place = cache(self._add_library_call)
        self._linked: dict[tuple[Binary, int], Callee | None] = {}
        self._recent: dict[Hashable, PlaceStack | None] = {}
        # Each library that comes or goes makes a new map, in which most code is the same as before.
        self._by_offset = Memo(self._look_up)
        self._by_address: WeakKeyDictionary[CodeMap[Binary], Memo[int, _Code]] = WeakKeyDictionary()

    def stack(self, sample: Sample) -> PlaceStack | None:
        """None if the selection or --inside leaves it out."""
        if (key := (sample.code_map, sample.sites, sample.root)) not in self._recent:
            if len(self._recent) > _MOST_RECENT:
                self._recent.clear()
            self._recent[key] = self._find_stack(sample)
        return self._recent[key]

    def _find_stack(self, sample: Sample) -> PlaceStack | None:
        code_map, sites = sample.code_map, sample.sites
        known = self._by_address.get(code_map)
        if known is None:
            self._scope.offer(region.owner for region in code_map.regions)
            known = self._by_address[code_map] = Memo(partial(self._code_at, proxy(code_map)))
        # What a cut stack ends in, outside all code, is no return address that we can vouch for.
        if len(sites) > 1 and code_map.find(sites[-1]) is None:
            sites = sites[:-1]
        frames = [*map(known.__getitem__, sites)]
        if len(frames) > 1 and frames[0].symbol.name == _I386_SYSTEM_CALL:
            del frames[0]
        if sample.root:
            frames.append(self._marked(_marker(sample.root)))
        stack = self._places_of(frames, code_map)
        if self._scope.needs_inside and self._inside_places.isdisjoint(stack.places):
            return None
        if not any(map(self.is_measured.__getitem__, stack.places)):
            return None
        # A marker, such as that of a cut stack, is kept whatever is selected.
        self.has_kept_a_stack = self.has_kept_a_stack or any(
            self.is_measured[place] and place not in self._marks for place in stack.places
        )
        return stack

    def forget_binaries(self) -> None:
        """So that an ended program's files can be closed. What is still needed is worked out again."""
        self._linked.clear()
        self._recent.clear()
        self._by_offset = Memo(self._look_up)
        self._by_address.clear()

    def _places_of(self, frames: list[_Code], code_map: CodeMap[Binary]) -> PlaceStack:
        stack, inlined, is_measured, symbol_of = list[int](), list[int](), self.is_measured, self.symbol_of
        inner = None
        for frame in frames:
            places = frame.places
            if inner and not is_measured[stack[-1]]:
                if is_measured[places[0]] and (callee := self._library_callee(frame, inner, code_map)):
                    stack.append(self._library_place(callee))
            elif inner and symbol_of[stack[-1]] == symbol_of[places[0]] and _is_split_off(inner, frame):
                places = places[1:]
            if len(places) > 1:
                inlined += range(len(stack), len(stack) + len(places) - 1)
            stack += places
            inner = frame
        return PlaceStack(tuple(stack), tuple(inlined))

    def _library_callee(self, outer: _Code, inner: _Code, code_map: CodeMap[Binary]) -> Callee | None:
        module, binary = outer.symbol.module, outer.binary
        if not module or not binary or not inner.binary or inner.symbol is SIGNAL:
            return None
        if (key := (binary, outer.offset)) not in self._linked:
            target, self._linked[key] = self._callees.target_before(module, outer.offset + 1), None
            # A measured target has left by a jump.
            if target is not None and not self.is_measured[self._by_offset[binary, target].places[-1]]:
                loaded = dict.fromkeys(region.owner for region in code_map.regions)
                self._linked[key] = self._callees.linked(module, target, loaded)
        callee = self._linked[key] or self._callees.reached(module, inner.binary, inner.offset)
        return None if is_compiler_helper(callee.name) else callee

    def _add_library_call(self, callee: Callee) -> int:
        place = self._place(self._number(Symbol(*callee), is_measured=False), None)
        self.library_calls.add(place)
        return place

    def _marked(self, marker: Symbol) -> _Code:
        self._marks.add(place := self._place(self._number(marker, is_measured=True), None))
        return _Code((place,), marker)

    def _code_at(self, code_map: CodeMap[Binary], site: int) -> _Code:
        region = code_map.find(site)
        return self._by_offset[region.owner, site - region.base] if region else self._marked(UNKNOWN_CODE)

    def _look_up(self, where: tuple[Binary, int]) -> _Code:
        binary, address = where
        scope, host = self._scope, self._places.symbol_at(binary, address)
        number = self._symbol_numbers.get(host)
        number = self._number(host, is_measured=scope.measures(binary, host)) if number is None else number
        inlined = list(self._inlined.at(host, address))
        has_lines = inlined or scope.shows_lines_of(host, is_measured=self.measures_symbol[number])
        line, places = self._places.line_at(binary, address) if has_lines else None, []
        for symbol, call in inlined:
            places.append(self._place(self._number(symbol, is_measured=True), line))
            line = call
        return _Code((*places, self._place(number, line)), host, binary, address)

    def _number(self, symbol: Symbol, *, is_measured: bool) -> int:
        if symbol not in self._symbol_numbers:
            number = self._symbol_numbers[symbol] = len(self.symbols)
            self.symbols.append(symbol)
            self.measures_symbol.append(is_measured)
            if self._scope.is_inside(symbol):
                self._inside_symbols.add(number)
            if symbol.is_own and symbol.module and symbol.module.problem:
                self._scope.modules.note(symbol.module.problem)
        return self._symbol_numbers[symbol]

    def _place(self, symbol: int, line: SourceLine | None) -> int:
        if (key := (symbol, line)) not in self._place_numbers:
            place = self._place_numbers[key] = len(self.symbol_of)
            self.symbol_of.append(symbol)
            self.line_of.append(line)
            self.is_measured.append(self.measures_symbol[symbol])
            if symbol in self._inside_symbols:
                self._inside_places.add(place)
        return self._place_numbers[key]


def _is_split_off(inner: _Code, outer: _Code) -> bool:
    """For a function that seems to call itself: whether it only goes on in a part that the compiler split
    off."""
    function = inner.symbol.function
    parts = (
        (piece for piece in function.pieces if piece.kind in ("part", "funclet"))
        if isinstance(function, Function)
        else ()
    )
    return any(
        start <= inner.offset < end and (len(outer.places) > 1 or not start <= outer.offset < end)
        for start, end, _ in parts
    )
