"""Names the caller and the line behind a return address."""

from dataclasses import dataclass, field

from instrumenter.errors import SymbolError
from instrumenter.hosts.model import LoadedImage
from instrumenter.recorder.modules import Modules
from instrumenter.selection.selector import ModuleSelection
from instrumenter.store.catalog import Catalog
from instrumenter.symbols.locations import Locations
from instrumenter.symbols.model import Module, selected_chain

_NO_MODULE = "[no module]"


@dataclass
class _Callers:
    """What is known of one image so far. The ids are by offset."""

    module: Module | None
    selection: ModuleSelection | None
    function_ids: dict[int, int] = field(default_factory=dict)
    site_ids: dict[int, int] = field(default_factory=dict)


class CallSites:
    def __init__(self, modules: Modules, first_pid: int) -> None:
        self._modules = modules
        self._first_pid = first_pid
        self._images: dict[int, list[LoadedImage]] = {}
        self._callers: dict[LoadedImage, _Callers] = {}
        self._locations: dict[Module, Locations] = {}

    def images_of(self, pid: int) -> list[LoadedImage]:
        """A forked child has its parent's until it loads one itself."""
        return self._images.get(pid) or self._images.get(self._first_pid, [])

    def set_images(self, pid: int, images: list[LoadedImage]) -> None:
        self._images[pid] = images

    def site_id(self, catalog: Catalog, pid: int, return_address: int) -> int:
        everywhere = (image for images in (self.images_of(pid), *self._images.values()) for image in images)
        image = next((image for image in everywhere if image.start < return_address <= image.end), None)
        if image is None:
            return catalog.call_site_id(catalog.named_function_id(_NO_MODULE, measured=False), None)
        if image not in self._callers:
            self._callers[image] = _Callers(self._modules.module(image), self._modules.selection(image))
        callers, offset = self._callers[image], return_address - image.start
        if offset not in callers.site_ids:
            callers.site_ids[offset] = self._identify(catalog, image, callers, offset)
        return callers.site_ids[offset]

    def remember(self) -> None:
        """For the next run."""
        for locations in self._locations.values():
            locations.save()

    def _locations_of(self, module: Module) -> Locations:
        if module not in self._locations:
            self._locations[module] = Locations(module)
        return self._locations[module]

    def _identify(self, catalog: Catalog, image: LoadedImage, callers: _Callers, offset: int) -> int:
        module, selection = callers.module, callers.selection
        try:
            function, chain = self._locations_of(module).locate(offset - 1) if module else (None, ())
        except SymbolError:
            function, chain = None, ()
        if module is None or function is None:
            return catalog.call_site_id(
                catalog.unknown_function_id(image.path.name, offset, measured=False), None
            )
        chain = selected_chain(chain, selection.counts_lines_of) if selection else chain[:1]
        if function.address not in callers.function_ids:
            own = self._modules.selector.is_own(module, function)
            id = catalog.function_id(module, function, measured=False, own=own)
            callers.function_ids[function.address] = id
        return catalog.call_site_id(callers.function_ids[function.address], chain[-1] if chain else None)
