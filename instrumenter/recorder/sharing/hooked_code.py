"""Finds the hooked function and the line timer at an address. It needs no symbols, only the plans."""

from bisect import bisect_right
from typing import NamedTuple
from weakref import WeakKeyDictionary

from instrumenter.agent.layout import FIELD_BYTES
from instrumenter.arrays import Numbers
from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.recorder.patching.hooks import HookedModule
from instrumenter.recorder.readout.slots import Slots, module_and_offset, module_site
from instrumenter.rewriter.plan import CLONED, TIMER_START, TailJump
from instrumenter.symbols.model import Image
from instrumenter.unwinding.code_map import CodeMap


class Spot(NamedTuple):
    function_id: int
    timer: int  # a slot in words; 0 if the code has no line timer
    site: (
        int  # that of a call whose last byte this is: a `module_site` in a hooked module, or else an address
    )


def _identity(image: Image) -> tuple[str, int]:
    return image.build_id or image.path.name.lower(), image.size


class _Module:
    def __init__(self, hooked: HookedModule, function_ids: Numbers, slots: Slots) -> None:
        plan, self._slots, self._key = hooked.plan, slots, hooked.key
        cloned = plan.cloned[plan.cloned[:, CLONED.function] >= 0]
        self._starts, self._ends = cloned[:, CLONED.start].tolist(), cloned[:, CLONED.end].tolist()
        self._function_ids = function_ids[cloned[:, CLONED.function]].tolist()
        self._timer_starts = plan.timer_starts[:, TIMER_START.address].tolist()
        self._timers = ((plan.timer_starts[:, TIMER_START.slot] + hooked.first_slot) // FIELD_BYTES).tolist()
        jumps = [TailJump(*row) for row in plan.tail_jumps.tolist()]
        self.jump_ends = {jump.end for jump in jumps}
        self.leaks = {int(function_ids[jump.function]): jump.end - 1 for jump in jumps if jump.is_leaky}

    def spot(self, offset: int) -> Spot:
        index, site = bisect_right(self._starts, offset) - 1, module_site(self._key, offset + 1)
        if index < 0 or offset >= self._ends[index]:
            return Spot(0, 0, site)
        function_id, index = self._function_ids[index], bisect_right(self._timer_starts, offset) - 1
        timer = self._timers[index] if index >= 0 else 0
        owner = self._slots.function_of_line[self._slots.id_of_slot[timer]]
        return Spot(function_id, timer if owner == function_id else 0, site)


class HookedCode:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._modules: list[_Module] = []
        self._by_identity: dict[tuple[str, int], _Module] = {}
        self._spots: WeakKeyDictionary[CodeMap[Binary], dict[int, Spot]] = WeakKeyDictionary()

    def update(self) -> None:
        for hooked, function_ids in self._slots.function_ids[len(self._modules) :]:
            self._modules.append(module := _Module(hooked, function_ids, self._slots))
            self._by_identity[_identity(hooked.selection.module.image)] = module
            self._spots.clear()

    def _find(self, code_map: CodeMap[Binary], address: int) -> tuple[_Module | None, int]:
        if region := code_map.find(address):
            with ignoring(SymbolError, doing="opening a sampled library"):
                return self._by_identity.get(_identity(region.owner.image)), address - region.base
        return None, 0

    def spots(self, code_map: CodeMap[Binary], addresses: tuple[int, ...]) -> list[Spot]:
        known = self._spots.setdefault(code_map, {})
        for address in addresses:
            if address not in known:
                module, offset = self._find(code_map, address)
                known[address] = module.spot(offset) if module else Spot(0, 0, address + 1)
        return [known[address] for address in addresses]

    def call_at(self, code_map: CodeMap[Binary], site: int) -> tuple[Spot, bool]:
        """For a return address or a `module_site`: where the call is, and whether it is a tail jump."""
        if site >= 0 and (site := self.spots(code_map, (site - 1,))[0].site) >= 0:
            return Spot(0, 0, site), False
        key, end = module_and_offset(site)
        return self._modules[key].spot(end - 1), end in self._modules[key].jump_ends

    def leak(self, function_id: int) -> Spot | None:
        """Where the function may jump to code that is not hooked."""
        return next(
            (each.spot(each.leaks[function_id]) for each in self._modules if function_id in each.leaks), None
        )
