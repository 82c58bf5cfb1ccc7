"""The linker's symbol table: names for code, with or without debug information."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from instrumenter.symbols.mangling import demangle, jumped_to_from, split_suffixes


class LinkerSymbol(NamedTuple):
    """A function's symbol."""

    address: int
    size: int  # 0 when unknown: such a symbol names code, but never defines a function
    name: str  # mangled, without a version or the leading underscore of 32-bit Windows
    scope: int = 0  # the same for the static symbols of one object file; 0 for global ones


class SymbolColumns(NamedTuple):
    """The fields of many LinkerSymbols, in the order of their addresses."""

    addresses: Sequence[int] = ()
    sizes: Sequence[int] = ()
    names: Sequence[str] = ()
    scopes: Sequence[int] = ()

    @classmethod
    def of(cls, symbols: Iterable[LinkerSymbol]) -> "SymbolColumns":
        return cls(*zip(*sorted(symbols), strict=True))


class SymbolTable:
    """A run often needs a few of very many symbols, so only those become objects."""

    def __init__(self, read: Callable[[], SymbolColumns]) -> None:
        """They are read when they are first needed, which an answer from the cache avoids."""
        self._read = read
        self._by_address: dict[int, list[LinkerSymbol]] = {}
        self._families: dict[str, dict[str, list[LinkerSymbol]]] = {}  # by stem, and then by base
        self._found: dict[str, list[int]] = {}

    @cached_property
    def _columns(self) -> SymbolColumns:
        return self._read()

    @property
    def is_empty(self) -> bool:
        return not self._columns.addresses

    @cached_property
    def addresses(self) -> list[int]:
        return list(dict.fromkeys(self._columns.addresses))

    def at(self, address: int) -> Sequence[LinkerSymbol]:
        """The symbols that start at an address, with the one that a programmer would call first."""
        symbols = self._starting_at(address)
        if len(symbols) < 2:
            return symbols
        # If a function's first block was only a jump that the linker deleted, its next piece starts here.
        names = {symbol.name for symbol in symbols}
        return sorted((each for each in symbols if jumped_to_from(each.name) not in names), key=_obscurity)

    def is_called_at(self, address: int) -> bool:
        """Whether a function starts here, and not merely a piece that its function jumps to."""
        return any(not jumped_to_from(symbol.name) for symbol in self._starting_at(address))

    def size_at(self, address: int) -> int:
        return max((symbol.size for symbol in self._starting_at(address)), default=0)

    def start_of(self, address: int) -> int | None:
        """The start of the outermost symbol whose size covers the address."""
        starts, ends = self._extents
        index = bisect_right(starts, address) - 1
        return starts[index] if index >= 0 and address < ends[index] else None

    def first_within(self, start: int, end: int) -> LinkerSymbol | None:
        """A function that starts in the middle of this code."""
        addresses = self._columns.addresses
        inside = addresses[bisect_right(addresses, start) : bisect_left(addresses, end)]
        return next((self.at(address)[0] for address in inside if self.is_called_at(address)), None)

    def is_folded(self, address: int) -> bool:
        """Whether different functions start here; a constructor's two symbols do not count."""
        symbols = self._starting_at(address)
        return len(symbols) > 1 and len({demangle(split_suffixes(s.name)[0]) for s in symbols}) > 1

    def containing(self, identifier: str) -> list[int]:
        """The addresses of the functions whose own name, in any case, may be this."""
        if identifier not in self._found:
            self._found[identifier] = self._search(identifier.lower())
        return self._found[identifier]

    def _search(self, plain: str) -> list[int]:
        (text, starts), (addresses, _, names, _) = self._spelled, self._columns
        rows = {bisect_right(starts, match.start()) - 1 for match in re.finditer(re.escape(plain), text)}
        length = len(plain.encode())
        # A C name; the tail of one such as `total.avx2`; a mangled one; and Rust's form of that
        spellings = f"\0{plain}\0", f".{plain}\0", f"{length}{plain}", f"{length}_{plain}"
        bases = ((row, f"\0{split_suffixes(names[row])[0].lower()}\0") for row in sorted(rows))
        return [addresses[row] for row, base in bases if any(each in base for each in spellings)]

    @cached_property
    def has_statics(self) -> bool:
        """A linker may have discarded them."""
        return any(self._columns.scopes)

    def family(self, base: str) -> Sequence[LinkerSymbol]:
        """Every symbol of this name, with or without a compiler's suffixes."""
        if (stem := base.partition(".")[0]) not in self._families:
            families = self._families[stem] = {}
            for symbol in sorted(map(self._symbol, self._rows_by_stem.get(stem, ()))):
                families.setdefault(split_suffixes(symbol.name)[0], []).append(symbol)
        return self._families[stem].get(base, ())

    def _symbol(self, row: int) -> LinkerSymbol:
        addresses, sizes, names, scopes = self._columns
        return LinkerSymbol(addresses[row], sizes[row], names[row], scopes[row])

    def _starting_at(self, address: int) -> list[LinkerSymbol]:
        if address not in self._by_address:
            addresses = self._columns.addresses
            rows = range(bisect_left(addresses, address), bisect_right(addresses, address))
            self._by_address[address] = sorted(map(self._symbol, rows))
        return self._by_address[address]

    @cached_property
    def _rows_by_stem(self) -> dict[str, list[int]]:
        """A stem is a name up to its first dot, which no suffix can change."""
        rows = defaultdict(list)
        for row, name in enumerate(self._columns.names):
            rows[name.partition(".")[0]].append(row)
        return rows

    @cached_property
    def _spelled(self) -> tuple[str, list[int]]:
        """All names as one text to search, and where each begins in it."""
        names = [*map(str.lower, self._columns.names)]
        return "\0".join(names), list(accumulate((len(name) + 1 for name in names), initial=0))

    @cached_property
    def _extents(self) -> tuple[list[int], list[int]]:
        starts: list[int] = []
        ends: list[int] = []
        for address, size in zip(self._columns.addresses, self._columns.sizes, strict=True):
            if size and (not ends or address >= ends[-1]):
                starts.append(address)
                ends.append(address + size)
            elif size and address == starts[-1]:
                ends[-1] = max(ends[-1], address + size)
        return starts, ends


def _obscurity(symbol: LinkerSymbol) -> tuple[bool, int, bool, int, str]:
    name = symbol.name
    return symbol.size == 0, len(name) - len(name.lstrip("_")), symbol.scope != 0, len(name), name
