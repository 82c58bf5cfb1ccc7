"""Notes what the sampler must know to follow the stack from within a probe."""

from array import array

from instrumenter.arrays import Numbers, table
from instrumenter.rewriter.emitting.code_cache import CodeCache
from instrumenter.rewriter.plan import (
    BEHIND_PROBE,
    FREE_PROBE,
    PROBE_START,
    SAMPLE_SPOT,
    WITHIN_PROBE,
)


class SampleSpots:
    """Each note is for the end of the cache. Of those for one offset, the last counts."""

    def __init__(self, cache: CodeCache, *, are_wanted: bool) -> None:
        self._cache, self._are_wanted = cache, are_wanted
        self._rows = array("i")
        self._address, self._kind = 0, WITHIN_PROBE
        self._behind_at = -1
        self.beneath = 0  # bytes of ours on the stack, under those that `within` is told of

    def table(self) -> Numbers:
        return table(self._rows, SAMPLE_SPOT)

    def _note(self, address: int, pushed: int, kind: int) -> None:
        if self._are_wanted:
            self._rows.extend((len(self._cache.data), address, pushed, kind))  # a SampleSpot

    def start(self, address: int, pushed: int = 0, *, is_free: bool = False) -> None:
        """Our own code follows, entered in the state that the program has at the address, but for the bytes
        that we have pushed."""
        self._address, self._kind = address, FREE_PROBE if is_free else WITHIN_PROBE
        is_ours = is_free or self._behind_at == len(self._cache.data)
        self._note(address, pushed, self._kind if is_ours else PROBE_START)

    def amid(self, address: int, pushed: int, *, is_free: bool = False) -> None:
        """As `start`, where our code has already begun."""
        self._address, self._kind = address, FREE_PROBE if is_free else WITHIN_PROBE
        self.within(pushed)

    def within(self, pushed: int) -> None:
        if self._address:
            self._note(self._address, self.beneath + pushed, self._kind)

    def behind(self, address: int) -> None:
        """What follows is reached only from our own code. Entry and exit probes get no such note: it would
        leave short functions too little."""
        self._address, self._kind, self._behind_at = address, WITHIN_PROBE, len(self._cache.data)
        self._note(address, 0, BEHIND_PROBE)

    def unknown(self) -> None:
        """Until the next `start`."""
        if self._address:
            self._address = 0
            self._note(0, 0, WITHIN_PROBE)
