"""Gives each return address its call site in the profile: the caller and the line."""

from instrumenter.hosts.model import LoadedImage
from instrumenter.places.binaries import Binary
from instrumenter.places.places import Places
from instrumenter.places.symbol import UNKNOWN_CODE
from instrumenter.store.catalog import Catalog


class CallSites:
    """Knows where each process has its modules. What lies at an offset in one is for `Places` to say."""

    def __init__(self, places: Places, catalog: Catalog, first_pid: int, images: list[LoadedImage]) -> None:
        self._places, self._catalog, self._first_pid = places, catalog, first_pid
        self._images = {first_pid: images}
        self._binaries: dict[LoadedImage, Binary] = {}
        self._site_ids: dict[tuple[Binary, int], int] = {}

    def images_of(self, pid: int) -> list[LoadedImage]:
        """A forked child has its parent's until it loads one itself."""
        return self._images.get(pid) or self._images[self._first_pid]

    def set_images(self, pid: int, images: list[LoadedImage]) -> None:
        self._images[pid] = images

    def site_id(self, pid: int, return_address: int) -> int:
        catalog, call = self._catalog, return_address - 1  # the call's last byte, since it may end a function
        everywhere = (image for images in (self.images_of(pid), *self._images.values()) for image in images)
        image = next((image for image in everywhere if image.start <= call < image.end), None)
        if image is None:
            return catalog.call_site_id(catalog.symbol_id(UNKNOWN_CODE, measured=False), None)
        if image not in self._binaries:
            self._binaries[image] = Binary(image.path, lambda: image.readable)
        binary, offset = self._binaries[image], call - image.start
        if (binary, offset) not in self._site_ids:
            caller = self._places.symbol_at(binary, offset)
            self._site_ids[binary, offset] = catalog.call_site_id(
                catalog.symbol_id(caller, measured=False), self._places.line_at(binary, offset)
            )
        return self._site_ids[binary, offset]
