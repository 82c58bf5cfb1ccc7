"""Which module lies where in a process."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from instrumenter.memo import Memo
from instrumenter.unwinding.frame_sizes import frame_size
from instrumenter.unwinding.rules import PlainRule, Rule, UnwindTable

_AT_ENTRY = PlainRule(from_fp=False, offset=8, fp_offset=0)


class Code:
    """A module's unwind rules, compiled once for all the processes and addresses that it is loaded at."""

    def __init__(self, table: Callable[[], UnwindTable], read: Callable[[int, int], bytes]) -> None:
        """`table` is called when first needed."""
        self._open_table = table
        self._read = read
        self._rules = Memo[tuple[int, bool], Rule | None](lambda key: self.table.rule(*key))
        self._frame_sizes: dict[int, int | None] = {}

    @cached_property
    def table(self) -> UnwindTable:
        return self._open_table()

    def rule(self, address: int, interrupted: bool) -> Rule | None:
        return self._rules[address, interrupted]

    def frame_size(self, address: int) -> int | None:
        """How far the stack pointer lies below the CFA at an address, if the code proves it."""
        if address not in self._frame_sizes:
            entry = self.table.entry(address)
            size = None
            if entry and entry.start <= address and self.rule(entry.start, True) == _AT_ENTRY:
                size = frame_size(self._read(entry.start, entry.end - entry.start), address - entry.start)
            self._frame_sizes[address] = size
        return self._frame_sizes[address]


Owner = TypeVar("Owner", covariant=True)


@dataclass(frozen=True)
class Region(Generic[Owner]):
    start: int
    end: int
    base: int  # the module's load base
    code: Code
    owner: Owner  # whatever the caller knows the module by


class CodeMap(Generic[Owner]):
    """The regions of one moment. When a library comes or goes, a new map is made."""

    def __init__(self, regions: Iterable[Region[Owner]]) -> None:
        self.regions = tuple(sorted(regions, key=lambda region: region.start))
        self._starts = [region.start for region in self.regions]

    def find(self, address: int) -> Region[Owner] | None:
        index = bisect_right(self._starts, address) - 1
        return self.regions[index] if index >= 0 and address < self.regions[index].end else None
