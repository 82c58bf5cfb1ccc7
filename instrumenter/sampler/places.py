"""Gives each sampled address its function and line. Both are numbered, so that stacks are cheap to sum."""

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from instrumenter.errors import SymbolError
from instrumenter.sampler.binaries import Binary
from instrumenter.sampler.samples import NO_MODULE, SIGNAL, Sample
from instrumenter.sampler.scope import Scope
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.model import Function, Module, Piece, Range, SourceLine
from instrumenter.unwinding.code_map import CodeMap
from instrumenter.unwinding.rules import ComputedRule

_MOST_ADDRESSES = 500_000
_I386_SYSTEM_CALL = "__kernel_vsyscall"  # its caller's name says which call it is


@dataclass(frozen=True)
class Symbol:
    name: str
    module: Module | None = None  # None for a marker, and where the symbols cannot be opened
    function: Function | None = None  # made up for code that no symbol covers
    measured: bool = True
    own: bool = False
    inside: bool = False  # named by --inside


class Places:
    """A place is a symbol with a line, or with none."""

    def __init__(self, scope: Scope) -> None:
        self.symbols: list[Symbol] = []
        # By place.
        self.symbol_of: list[int] = []
        self.line_of: list[SourceLine | None] = []
        self.is_measured: list[bool] = []
        self.has_kept_a_stack = False
        self._scope = scope
        self._inside: set[int] = set()
        self._symbol_numbers: dict[Hashable, int] = {}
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
                self._locate(region.owner, site - region.base) if region else self._marker(NO_MODULE)
            )
        stack = tuple(map(known.__getitem__, sites))
        if len(stack) > 1 and self.symbols[self.symbol_of[stack[0]]].name == _I386_SYSTEM_CALL:
            stack = stack[1:]
        if sample.root:
            stack += (self._marker(sample.root),)
        if self._scope.needs_inside and self._inside.isdisjoint(stack):
            return ()
        if not any(map(self.is_measured.__getitem__, stack)):
            return ()
        self.has_kept_a_stack = True
        return stack

    def _marker(self, name: str) -> int:
        return self._place(self._number(name, Symbol(name)), None)

    def _locate(self, binary: Binary, address: int) -> int:
        """Each library that comes or goes makes a new map, in which most code is the same as before."""
        if (binary, address) not in self._by_offset:
            if len(self._by_offset) > _MOST_ADDRESSES:
                self._by_offset.clear()
            self._by_offset[binary, address] = self._look_up(binary, address)
        return self._by_offset[binary, address]

    def _look_up(self, binary: Binary, address: int) -> int:
        scope = self._scope
        module = scope.module(binary)
        nameless = Range(address, address + 1)
        try:
            if module and (function := module.function_at(address)):
                number = self._function(module, function)
                wanted = scope.shows_lines_of(self.symbols[number].own, self.symbols[number].measured)
                return self._place(
                    number, scope.line(module, module.locate(address).chain) if wanted else None
                )
            rule = binary.code.rule(address, False)
            if isinstance(rule, ComputedRule) and rule.interrupts and not scope.narrowed:
                return self._marker(SIGNAL)
            if module and (stubs := _linkage_stubs(module, address)):
                return self._place(self._nameless(binary, module, stubs, "@plt"), None)
            entry = binary.code.table.entry(address)
            if entry and not (module and module.function_at(entry.start)):
                nameless = entry
        except SymbolError as error:
            scope.problems.add(str(error))
        return self._place(self._nameless(binary, module, nameless, f"+0x{nameless.start:x}"), None)

    def _function(self, module: Module, function: Function) -> int:
        key = module.image.path, function.address
        if key in self._symbol_numbers:
            return self._symbol_numbers[key]
        scope = self._scope
        inside = scope.needs_inside and scope.selector.is_inside(function)
        measured, own = scope.measures(module, function), self._is_own(module, function)
        name = function.name if own else function.by_plainest_name().name
        return self._number(key, Symbol(name, module, function, measured, own, inside))

    def _nameless(self, binary: Binary, module: Module | None, entry: Range, suffix: str) -> int:
        name = binary.path.name + suffix
        function = Function(name, name, None, None, (Piece(*entry, "main"),))
        own = module is not None and self._is_own(module, function)
        symbol = Symbol(name, module, function, self._scope.measures_nameless_code_of(binary), own)
        return self._number(name if module is None else (binary.path, entry.start), symbol)

    def _is_own(self, module: Module, function: Function) -> bool:
        is_file = module.image.path.is_absolute()  # the vDSO is none
        own = is_file and self._scope.selector.is_own(module, function)
        if own and module.problem:
            self._scope.problems.add(module.problem)
        return own

    def _number(self, key: Hashable, symbol: Symbol) -> int:
        if key not in self._symbol_numbers:
            self._symbol_numbers[key] = len(self.symbols)
            self.symbols.append(symbol)
        return self._symbol_numbers[key]

    def _place(self, symbol: int, line: SourceLine | None) -> int:
        if (symbol, line) not in self._place_numbers:
            place = self._place_numbers[symbol, line] = len(self.symbol_of)
            self.symbol_of.append(symbol)
            self.line_of.append(line)
            self.is_measured.append(self.symbols[symbol].measured)
            if self.symbols[symbol].inside:
                self._inside.add(place)
        return self._place_numbers[symbol, line]


def _linkage_stubs(module: Module, address: int) -> Range | None:
    """All of the procedure linkage table, if the address is in it."""
    if not isinstance(image := module.image, ElfImage):
        return None
    sections = filter(None, map(image.section, (".plt", ".plt.got", ".plt.sec")))
    parts = [Range(start, start + len(data)) for start, data in sections]
    if any(start <= address < end for start, end in parts):
        return Range(min(parts).start, max(parts).end)
    return None
