"""Gives each return address its call site in the profile: the caller and the line."""

from instrumenter.hosts.model import LoadedImage
from instrumenter.places.binaries import Binary
from instrumenter.places.places import Places
from instrumenter.places.symbol import UNKNOWN_CODE, Symbol
from instrumenter.recorder.arena import impossible
from instrumenter.recorder.patching.hooks import Hooks
from instrumenter.recorder.readout.slots import module_and_offset
from instrumenter.store.catalog import Catalog
from instrumenter.symbols.model import SourceLine


class CallSites:
    """Knows where each process has its modules. What lies at an offset in one is for `Places` to say."""

    def __init__(
        self, places: Places, catalog: Catalog, hooks: Hooks, first_pid: int, images: list[LoadedImage]
    ) -> None:
        self._hooked = hooks.modules
        self._places, self._catalog, self._first_pid = places, catalog, first_pid
        self._images = {first_pid: images}
        self._binaries: dict[LoadedImage, Binary] = {}
        self._site_ids: dict[tuple[Binary, int], tuple[int, int]] = {}

    def images_of(self, pid: int) -> list[LoadedImage]:
        """A forked child has its parent's until it loads one itself."""
        return self._images.get(pid) or self._images[self._first_pid]

    def set_images(self, pid: int, images: list[LoadedImage]) -> None:
        self._images[pid] = images

    def ids(self, pid: int, return_address: int) -> tuple[int, int]:
        """The site's and its caller's. It takes a `module_site` too."""
        if return_address < 0:
            key, offset = module_and_offset(return_address)
            if key >= len(self._hooked):
                raise impossible("call sites")
            module = self._hooked[key].selection.module
            return self._enter(*self._places.call_in(module, offset - 1))
        call = return_address - 1  # the call's last byte, since it may end a function
        everywhere = (image for images in (self.images_of(pid), *self._images.values()) for image in images)
        image = next((image for image in everywhere if image.start <= call < image.end), None)
        if image is None:
            return self._enter(UNKNOWN_CODE, None)
        if image not in self._binaries:
            self._binaries[image] = Binary(image.path, lambda: image.readable)
        binary, offset = self._binaries[image], call - image.start
        if (binary, offset) not in self._site_ids:
            caller, line = self._places.symbol_at(binary, offset), self._places.line_at(binary, offset)
            self._site_ids[binary, offset] = self._enter(caller, line)
        return self._site_ids[binary, offset]

    def _enter(self, caller: Symbol, line: SourceLine | None) -> tuple[int, int]:
        caller_id = self._catalog.symbol_id(caller, measured=False)
        return self._catalog.call_site_id(caller_id, line), caller_id
