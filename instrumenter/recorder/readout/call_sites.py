"""Gives each return address its call site in the profile, and each target of a library call its name."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from instrumenter.errors import LimitError, SymbolError
from instrumenter.hosts.model import LoadedImage
from instrumenter.log import ignoring
from instrumenter.memo import Memo
from instrumenter.places.binaries import Binary
from instrumenter.places.callees import Callee, Callees
from instrumenter.places.places import Places
from instrumenter.places.symbol import UNKNOWN_CODE, Symbol
from instrumenter.recorder.arena import impossible
from instrumenter.recorder.readout.hooked_code import HookedCode, HookedModuleCode, Spot
from instrumenter.recorder.readout.slots import Slots, module_and_offset
from instrumenter.rewriter.plan import SCOPE, Scope
from instrumenter.store.catalog import Catalog
from instrumenter.unwinding.code_map import CodeMap


class Call(NamedTuple):
    site_id: int
    caller_id: int  # the function in the source, which may have been inlined
    spot: Spot


class Target(NamedTuple):
    callee: Callee
    may_forward: bool  # it may be a stub or a thunk on the way to a hooked function


class CallSites:
    """Knows where each process has its modules. What lies at an offset in one is for `Places` to say."""

    def __init__(
        self,
        places: Places,
        callees: Callees,
        catalog: Catalog,
        slots: Slots,
        first_pid: int,
        images: list[LoadedImage],
        unread_images: Callable[[], list[LoadedImage]],
    ) -> None:
        """`unread_images` gives those that the program has loaded without waiting for `set_images`."""
        self._unread_images = unread_images
        self.code, self._slots = HookedCode(slots), slots
        self._places, self._callees, self._catalog = places, callees, catalog
        self._first_pid, self._images = first_pid, dict[int, list[LoadedImage]]()
        self._binary = cache(lambda image: Binary(image.path, lambda: image.readable))
        self._site_ids = Memo(self._find_site_id)  # by `module_site`
        self._call_in_binary = cache(self._find_call_in_binary)
        self._linked: dict[tuple[HookedModuleCode, int], Target | None] = {}
        self.set_images(first_pid, images)

    def images_of(self, pid: int) -> list[LoadedImage]:
        """A forked child has its parent's until it loads one itself."""
        return self._images.get(pid) or self._images[self._first_pid]

    def set_images(self, pid: int, images: list[LoadedImage]) -> None:
        """The user's own are opened now, since the command may rebuild them before a call is named."""
        self._images[pid] = images
        for binary in map(self._binary, images):
            if binary.may_change:
                with ignoring(SymbolError, LimitError, doing=f"opening {binary.path}"):
                    binary.open()

    def _all_images(self, pid: int) -> Iterator[LoadedImage]:
        for images in (self.images_of(pid), *self._images.values()):
            yield from images
        yield from self._unread_images()

    def _locate(self, pid: int, address: int) -> tuple[Binary, int] | None:
        image = next((image for image in self._all_images(pid) if image.start <= address < image.end), None)
        return (self._binary(image), address - image.start) if image else None

    def _code_of(self, site: int) -> tuple[HookedModuleCode, int]:
        key, offset = module_and_offset(site)
        if key >= len(self.code.modules):
            raise impossible("call sites")
        return self.code.modules[key], offset

    def call(self, pid: int, return_address: int) -> Call:
        """It takes a `module_site` too. A call is looked up by its last byte, since it may end a function."""
        if return_address < 0:
            code, end = self._code_of(return_address)
            return self._call_in_module(code.spot(end - 1))
        if not (found := self._locate(pid, return_address - 1)):
            caller_id = self._symbol_id(UNKNOWN_CODE)
            return Call(self._catalog.call_site_id(caller_id, None), caller_id, Spot(return_address))
        binary, offset = found
        hooked = self.code.of_binary(binary)
        spot = hooked.spot(offset) if hooked else Spot(return_address)
        return (
            self._call_in_module(spot) if spot.host_id else Call(*self._call_in_binary(binary, offset), spot)
        )

    def _call_in_module(self, spot: Spot) -> Call:
        return Call(site_id := self._site_ids[spot.site], self._catalog.caller_at(site_id), spot)

    def _find_site_id(self, site: int) -> int:
        code, end = self._code_of(site)
        spot = code.spot(offset := end - 1)
        if spot.scope and spot.is_part_call:  # the rest of a call whose beginning was inlined
            return self.call_of_scope(spot.scope)[0]
        caller_id = int(self._slots.scopes[spot.scope, SCOPE.function]) if spot.scope else spot.function_id
        caller_id = caller_id or self._symbol_id(self._places.symbol_in(code.module, offset))
        line = self._places.line_in(code.module, offset)
        # A call without a line is listed where its time is.
        line = line or self._catalog.source_of_line(caller_id, int(self._slots.id_of_slot[spot.timer]))
        return self._catalog.call_site_id(caller_id, line)

    def _find_call_in_binary(self, binary: Binary, offset: int) -> tuple[int, int]:
        caller_id = self._symbol_id(self._places.symbol_at(binary, offset))
        return self._catalog.call_site_id(caller_id, self._places.line_at(binary, offset)), caller_id

    def without_line(self, function_id: int) -> int:
        """The site that stands for anywhere in a function."""
        return self._catalog.call_site_id(function_id, None)

    def _symbol_id(self, symbol: Symbol) -> int:
        return self._catalog.symbol_id(symbol, measured=False)

    def call_of_scope(self, number: int) -> tuple[int, int]:
        """The ids of the site and the caller."""
        scope = Scope(*self._slots.scopes[number].tolist())
        caller_id = int(self._slots.scopes[scope.parent, SCOPE.function]) or scope.host
        return self._catalog.call_site_id(caller_id, self._slots.calling_line(scope)), caller_id

    def linked_target(self, pid: int, site: int, offset: int) -> Target | None:
        """For a LibrarySite whose target is known. None if that is an import of a hooked function."""
        code, _ = self._code_of(site)
        if (code, offset) not in self._linked:
            callee = self._callees.linked(code.module, offset, map(self._binary, self.images_of(pid)))
            imported = code.module.image.import_through(offset)
            exporters = (each for each in self.code.modules if each.module.name == callee.module_name)
            is_hooked = imported and any(
                each.module.image.export(imported.symbol) in each.entries for each in exporters
            )
            may_forward = imported is not None or self._may_forward(code, offset)
            self._linked[code, offset] = None if is_hooked else Target(callee, may_forward)
        return self._linked[code, offset]

    def target_at(self, pid: int, site: int, address: int) -> Target | None:
        """For a call through a pointer. None if the target is hooked."""
        if not (found := self._locate(pid, address)):
            return Target(Callee(UNKNOWN_CODE.name, None), False)
        binary, offset = found
        hooked = self.code.of_binary(binary)
        if hooked and offset in hooked.entries:
            return None
        return Target(
            self.callee_at(site, binary, offset), bool(hooked and self._may_forward(hooked, offset))
        )

    def callee_at(self, site: int, binary: Binary, offset: int) -> Callee:
        """The function around an address, by the name that the module of the site knows it by."""
        return self._callees.reached(self._code_of(site)[0].module, binary, offset)

    def calls_through_pointer(self, code_map: CodeMap[Binary], last_byte: int) -> bool:
        region = code_map.find(last_byte)
        return not region or self._callees.calls_through_pointer(region.owner, last_byte + 1 - region.base)

    def _may_forward(self, code: HookedModuleCode, offset: int) -> bool:
        function = self._places.function_in(code.module, offset)
        return not function or not function.file

    def callee_id(self, callee: Callee) -> int:
        return self._catalog.named_function_id(*callee, measured=False)
