"""Which inlined copies can be measured, given the functions that cannot be rewritten."""

from collections.abc import Mapping

from instrumenter.selection.ownership import Ownership
from instrumenter.selection.selector import ModuleSelection
from instrumenter.symbols.inlining import Inlining
from instrumenter.symbols.model import Function


class MeasuredCopies:
    """Functions go by their position among the selection's sources."""

    def __init__(self, selection: ModuleSelection, unsafe: Mapping[int, str]) -> None:
        self._selection, self._unsafe = selection, unsafe
        self._hosts = selection.host_addresses
        # A function that is skipped has no row, so its copies stay with their hosts.
        self._positions = {each: at for each, at in selection.positions.items() if at not in unsafe}
        self._counted: set[int] = set()
        self._missed: dict[int, str] = {}
        for position, reason in unsafe.items():
            host = selection.sources[position]
            assert isinstance(host, Function)
            for copy in self._inlining(host).copies:
                if copy.definition in self._positions:
                    why = f"it was inlined into {host.name}, which cannot be rewritten: {reason}"
                    self._missed.setdefault(self._positions[copy.definition], why)

    def _inlining(self, host: Function) -> Inlining:
        return Inlining(self._selection.module.inlined_copies(host) if host.address in self._hosts else ())

    def ownership(self, host: Function, position: int) -> Ownership:
        """For each function that is rewritten, before the methods below."""
        selection = self._selection
        ownership = Ownership(
            host, position, self._inlining(host), self._positions, selection.inside, selection.counts_lines_of
        )
        self._counted.update((position, *ownership.measured.values()))
        return ownership

    def skipped(self) -> dict[int, str]:
        """The selected functions of which nothing is measured, each with the reason."""
        unsafe = {at: why for at, why in self._unsafe.items() if at < len(self._selection.functions)}
        return unsafe | {at: why for at, why in self._missed.items() if at not in self._counted}

    def partly_counted(self) -> list[int]:
        return sorted(self._missed.keys() & self._counted)
