"""Names what a sample's thread waited for: the kind, the lock or file, and the function that held the
lock."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from weakref import WeakKeyDictionary

from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.places.references import called_by
from instrumenter.places.symbol import Symbol
from instrumenter.places.variables import Variables
from instrumenter.sampler.samples import Cause, Sample, WaitKind
from instrumenter.sampler.waiting_functions import gives_lock, kind_of_wait_among, takes_lock
from instrumenter.store.catalog import Catalog
from instrumenter.symbols.model import Function
from instrumenter.unwinding.code_map import CodeMap

# The ids of the measured functions on a sample's stack, innermost first.
_FunctionsOn = Callable[[Sample], list[int]]

_MOST_OBJECTS = 500
_MOST_STACKS = 20_000
_WINDOWS = (".dll", ".exe")
_FURTHER_OBJECTS = "[further objects]"


class Causes:
    def __init__(self, modules: Modules, places: Places, catalog: Catalog) -> None:
        self._places, self._variables, self._catalog = places, Variables(modules), catalog
        self._kinds: WeakKeyDictionary[CodeMap[Binary], dict[tuple[int, ...], WaitKind | None]]
        self._kinds = WeakKeyDictionary()
        self._objects: set[str] = set()
        self._waiters: defaultdict[str | None, set[int]] = defaultdict(set)  # function ids, by lock
        self._taken_directly: set[str | None] = set()
        self._locking_calls = cache(_locking_calls)

    def kind_of(self, sample: Sample) -> WaitKind:
        if not sample.wait_ns:
            return "cpu"
        cause = sample.cause or Cause("other")
        return (cause.is_guess and self._kind_by_names(sample)) or cause.kind

    def id_of(self, sample: Sample, function_id: int, functions_on: _FunctionsOn) -> int:
        """`function_id` is the one that waits."""
        kind, name, holder_id = self.kind_of(sample), None, None
        if sample.wait_ns and sample.cause:
            name = self._object(sample.code_map, sample.cause, kind)
        if kind == "lock":
            self._waiters[name].add(function_id)
            if holder := sample.cause and sample.cause.holder:
                if name not in self._taken_directly and self._gives_lock_back(sample):
                    self._taken_directly.add(name)
                holder_id = self._holder_id(name, holder, functions_on)
        return self._catalog.cause_id(kind, name, holder_id)

    def _holder_id(self, lock: str | None, holder: Sample, functions_on: _FunctionsOn) -> int | None:
        """A stack with no function that takes locks may be from a moment before. Or the lock is always taken
        through a helper that has returned, and then the innermost function is the best that can be said."""
        holding = functions_on(holder)
        waiters = (id for id in holding if id in self._waiters[lock])
        if id := next(chain(waiters, self._lockers(holder, functions_on)), None):
            self._taken_directly.add(lock)
        return id or (holding[0] if holding and lock not in self._taken_directly else None)

    def _gives_lock_back(self, waiter: Sample) -> bool:
        """Whether the function that is taking a lock is more than a helper for that."""
        own = next((symbol for _, _, symbol in self._symbols_on(waiter) if symbol.is_own), None)
        return own is not None and not all(is_taken for _, is_taken in self._locking_calls(own))

    def _symbols_on(self, sample: Sample) -> Iterator[tuple[int, int, Symbol]]:
        """Innermost first, each after its module's base and the offset in that."""
        for site in sample.sites:
            if region := sample.code_map.find(site):
                yield (
                    region.base,
                    site - region.base,
                    self._places.symbol_at(region.owner, site - region.base),
                )

    def _lockers(self, holder: Sample, functions_on: _FunctionsOn) -> Iterator[int]:
        """The functions on the stack whose code takes some lock further up, and does not give it back."""
        for base, offset, symbol in self._symbols_on(holder):
            held: list[int] = []
            for address, is_taken in self._locking_calls(symbol):
                if address < offset:
                    held = [*held, address] if is_taken else held[:-1]
            if held:
                yield from functions_on(holder._replace(sites=(base + held[-1],), root=None))[:1]

    def _object(self, code_map: CodeMap[Binary], cause: Cause, kind: WaitKind) -> str | None:
        name = cause.name
        if cause.address:
            name = self._variables.name_at(code_map, cause.address)
            name = name or (f"0x{cause.address:x}" if kind == "lock" else None)
        if name and len(self._objects) < _MOST_OBJECTS:
            self._objects.add(name)
        return name if not name or name in self._objects else _FURTHER_OBJECTS

    def _kind_by_names(self, sample: Sample) -> WaitKind | None:
        """By the functions between the user's code and the system call."""
        known = self._kinds.setdefault(sample.code_map, {})
        if sample.sites not in known:
            if len(known) > _MOST_STACKS:
                known.clear()
            known[sample.sites] = kind_of_wait_among([*self._library_names(sample)])
        return known[sample.sites]

    def _library_names(self, sample: Sample) -> Iterator[str]:
        """Under Wine, only those of Windows' functions: Wine does each of them by some other wait."""
        found = [(region, site) for site in sample.sites if (region := sample.code_map.find(site))]
        for region, site in [
            each for each in found if each[0].owner.path.suffix.lower() in _WINDOWS
        ] or found:
            symbol = self._places.symbol_at(region.owner, site - region.base)
            if symbol.is_own and not symbol.is_nameless:
                return
            yield symbol.name


def _locking_calls(symbol: Symbol) -> list[tuple[int, bool]]:
    """In the order of their addresses, each with whether it takes a lock or gives one back."""
    with ignoring(SymbolError, doing="looking for a function's locks"):
        if symbol.is_own and symbol.module and isinstance(symbol.function, Function):
            calls = sorted(called_by(symbol.module, symbol.function))
            return [(at, not gives_lock(name)) for at, name in calls if takes_lock(name) or gives_lock(name)]
    return []
