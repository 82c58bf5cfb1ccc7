"""Finds the measured function and the line timer at an address. It needs no symbols, only the plans."""

from bisect import bisect_right
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from instrumenter.arrays import Numbers, as_sequence
from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.memo import Memo
from instrumenter.places.binaries import Binary
from instrumenter.recorder.readout.slots import PlacedModule, Slots, module_site
from instrumenter.rewriter.plan import CLONED, SCOPE_START, TAIL_JUMP, TIMER_START
from instrumenter.symbols.model import Image
from instrumenter.unwinding.code_map import CodeMap


class Spot(NamedTuple):
    site: (
        int  # that of a call whose last byte this is: a `module_site` in a hooked module, or else an address
    )
    host_id: int = 0  # the compiled function, if the code is measured
    function_id: int = 0  # the same, if that function is hooked
    scope: int = 0
    timer: int = 0  # a slot in words; 0 if the code has no line timer
    is_tail_jump: bool = False
    is_part_call: bool = False  # the innermost function here goes on in a split-off part of its own


def _identity(image: Image) -> tuple[str, int]:
    return image.build_id or image.path.name.lower(), image.size


class _Stretches:
    """Each value holds from its address up to the next. Before the first it is 0."""

    def __init__(self, addresses: Numbers, values: Numbers) -> None:
        self._addresses, self._values = as_sequence(addresses), as_sequence(np.append(0, values))

    def at(self, address: int) -> int:
        return self._values[bisect_right(self._addresses, address)]


class HookedModuleCode:
    def __init__(self, placed: PlacedModule, slots: Slots) -> None:
        plan, self._placed, self._slots = placed.hooked.plan, placed, slots
        self.key, self.module = placed.hooked.key, placed.hooked.selection.module
        cloned, timers, scopes = (
            plan.cloned[plan.cloned[:, CLONED.function] >= 0],
            plan.timer_starts,
            plan.scope_starts,
        )
        self._ends = _Stretches(cloned[:, CLONED.start], cloned[:, CLONED.end])
        self._hosts = _Stretches(cloned[:, CLONED.start], placed.function_ids[cloned[:, CLONED.function]])
        self._timers = _Stretches(timers[:, TIMER_START.address], placed.slots(timers[:, TIMER_START.slot]))
        self._scopes = _Stretches(scopes[:, SCOPE_START.address], placed.scopes(scopes[:, SCOPE_START.scope]))
        self._jump_ends = set(plan.tail_jumps[:, TAIL_JUMP.end].tolist())
        self._part_calls = set(plan.part_calls.tolist())

    @cached_property
    def entries(self) -> set[int]:
        """Where the hooked functions can be called."""
        functions = self._placed.hooked.selection.functions
        hooked = (functions[position] for position in self._placed.hooked.plan.hooked_functions)
        return {piece.start for function in hooked for piece in function.pieces}

    def spot(self, offset: int) -> Spot:
        site = module_site(self.key, end := offset + 1)
        host_id = self._hosts.at(offset) if offset < self._ends.at(offset) else 0
        scope, timer = self._scopes.at(offset), self._timers.at(offset)
        is_hooked = self._slots.is_hooked[host_id]
        if not host_id or not (is_hooked or scope):
            return Spot(site)
        return Spot(
            site,
            host_id,
            host_id if is_hooked else 0,
            scope,
            timer if self._slots.host_of_timer[timer] == host_id else 0,
            end in self._jump_ends,
            end in self._part_calls,
        )


class HookedCode:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._modules: list[HookedModuleCode] = []
        self._by_identity: dict[tuple[str, int], HookedModuleCode] = {}
        self._spots: WeakKeyDictionary[CodeMap[Binary], Memo[int, Spot]] = WeakKeyDictionary()

    @property
    def modules(self) -> list[HookedModuleCode]:
        """By key."""
        self._update()
        return self._modules

    def _update(self) -> None:
        for placed in self._slots.modules[len(self._modules) :]:
            self._modules.append(code := HookedModuleCode(placed, self._slots))
            self._by_identity[_identity(code.module.image)] = code
            self._spots.clear()

    def of_binary(self, binary: Binary) -> HookedModuleCode | None:
        self._update()
        with ignoring(SymbolError, doing="opening a library of the program's"):
            return self._by_identity.get(_identity(binary.image))
        return None

    def spots(self, code_map: CodeMap[Binary], addresses: tuple[int, ...]) -> list[Spot]:
        self._update()
        if (known := self._spots.get(code_map)) is None:
            known = self._spots[code_map] = Memo(partial(self._spot_at, proxy(code_map)))
        return [*map(known.__getitem__, addresses)]

    def _spot_at(self, code_map: CodeMap[Binary], address: int) -> Spot:
        region = code_map.find(address)
        code = region and self.of_binary(region.owner)
        return code.spot(address - region.base) if region and code else Spot(address + 1)
