"""Names what a sample's thread waited for: the kind, the lock or file, and the function that held the
lock."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from weakref import WeakKeyDictionary

from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.places.variables import Variables
from instrumenter.recorder.timeline.locking import Frame, LockTakers
from instrumenter.sampler.samples import Cause, Sample, WaitKind
from instrumenter.sampler.waiting_functions import kind_of_wait_among
from instrumenter.store.catalog import Catalog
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
        self._takers = LockTakers()

    def kind_of(self, sample: Sample) -> WaitKind:
        if not sample.wait_ns:
            return "cpu"
        cause = sample.cause or Cause("other")
        # What has an owner is a lock, also where a condition's wait takes it back.
        return (cause.is_guess and not cause.holder and self._kind_by_names(sample)) or cause.kind

    def id_of(self, sample: Sample, function_id: int, functions_on: _FunctionsOn) -> int:
        """`function_id` is the one that waits."""
        kind, name, holder_id = self.kind_of(sample), None, None
        if sample.wait_ns and sample.cause:
            name = self._object(sample.code_map, sample.cause, kind)
        if kind == "lock":
            self._waiters[name].add(function_id)
            if sample.cause and sample.cause.holder:
                if name not in self._taken_directly and self._locks_by_itself(sample):
                    self._taken_directly.add(name)
                holder_id = self._holder_id(name, sample.cause, functions_on)
        return self._catalog.cause_id(kind, name, holder_id)

    def _holder_id(self, name: str | None, cause: Cause, functions_on: _FunctionsOn) -> int | None:
        """A stack with no function that takes locks may be from a moment before. Or the lock is always taken
        within a library, and then the innermost function has called that."""
        holder = cause.holder
        assert holder
        holding = functions_on(holder)
        waiters = (id for id in holding if id in self._waiters[name])
        calls = self._takers.find(self._frames_of(holder), cause.address)
        takers = (id for call in calls for id in functions_on(holder._replace(sites=(call,), root=None))[:1])
        if id := next(chain(waiters, takers), None):
            self._taken_directly.add(name)
        return id or (holding[0] if holding and name not in self._taken_directly else None)

    def _locks_by_itself(self, waiter: Sample) -> bool:
        own = next((frame.symbol for frame in self._frames_of(waiter) if frame.symbol.is_own), None)
        return own is not None and self._takers.is_seen_to_lock(own)

    def _frames_of(self, sample: Sample) -> Iterator[Frame]:
        """Innermost first."""
        for site in sample.sites:
            if region := sample.code_map.find(site):
                offset = site - region.base
                yield Frame(region.base, offset, self._places.symbol_at(region.owner, offset))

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
