"""Names the caller and the line behind a return address."""

from instrumenter.errors import SymbolError
from instrumenter.hosts.model import LoadedImage
from instrumenter.recorder.modules import Modules
from instrumenter.rewriter.line_marks import selected_chain
from instrumenter.store.catalog import Catalog
from instrumenter.symbols.locations import Locations
from instrumenter.symbols.model import Module

_NO_MODULE = "[no module]"


class CallSites:
    def __init__(self, modules: Modules, first_pid: int) -> None:
        self._modules = modules
        self._first_pid = first_pid
        self._images: dict[int, list[LoadedImage]] = {}
        self._locations: dict[Module, Locations] = {}
        self._ids: dict[tuple[LoadedImage | None, int], int] = {}

    def images_of(self, pid: int) -> list[LoadedImage]:
        """A forked child has its parent's until it loads one itself."""
        return self._images.get(pid) or self._images.get(self._first_pid, [])

    def set_images(self, pid: int, images: list[LoadedImage]) -> None:
        self._images[pid] = images

    def site_id(self, catalog: Catalog, pid: int, return_address: int) -> int:
        everywhere = (image for images in (self.images_of(pid), *self._images.values()) for image in images)
        image = next((image for image in everywhere if image.start < return_address <= image.end), None)
        key = (image, return_address if image else 0)
        if key not in self._ids:
            self._ids[key] = self._identify(catalog, image, return_address)
        return self._ids[key]

    def remember(self) -> None:
        """For the next run."""
        for locations in self._locations.values():
            locations.save()

    def _locations_of(self, module: Module) -> Locations:
        if module not in self._locations:
            self._locations[module] = Locations(module)
        return self._locations[module]

    def _identify(self, catalog: Catalog, image: LoadedImage | None, return_address: int) -> int:
        if image is None:
            return catalog.call_site_id(catalog.named_function_id(_NO_MODULE, measured=False), None)
        offset = return_address - image.start
        module = self._modules.module(image)
        try:
            function, chain = self._locations_of(module).locate(offset - 1) if module else (None, ())
        except SymbolError:
            function, chain = None, ()
        if module is None or function is None:
            return catalog.call_site_id(
                catalog.unknown_function_id(image.path.name, offset, measured=False), None
            )
        selection = self._modules.selection(image)
        chain = selected_chain(chain, selection.counts_lines_of) if selection else chain[:1]
        own = self._modules.selector.is_own(module, function)
        caller = catalog.function_id(module, function, measured=False, own=own)
        return catalog.call_site_id(caller, chain[-1] if chain else None)
