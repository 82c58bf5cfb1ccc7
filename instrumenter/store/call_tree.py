"""One thread's tree of functions, whether probes or samples fill it.

Recursion is folded, but only in a way that drops no function from a stack, and keeps each call under its
caller: a call goes back to an earlier one between the same two functions, unless a function has come onto the
path for the first time since then.

So a > a > a is a > a, a > b > a > b is a > b, and a > b > a > c stays as it is. agent/runtime/tree.c folds in
the same way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import NULL, Numbers, positions, sums, table

ROOT = -1  # the parent of the outermost functions


class _Path(NamedTuple):
    parent: int
    depth: int
    function: int
    is_outermost: int  # no path above it has its function


_PATH = positions(_Path)


class CallTree:
    """A path is one chain of calls from a root. Paths are numbered from 0, and only ever added."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, int], int] = {}
        self._paths: list[_Path] = []
        self.children: defaultdict[int, list[int]] = defaultdict(list)
        self._called: set[int] = set()  # the others were reached only as inlined code
        self._table = table([], _PATH)
        self._ids = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._paths)

    def find(self, parent: int, function: int) -> int | None:
        """The path that a call leads to, if there is one yet."""
        if (path := self._numbers.get((parent, function))) is None:
            path = self._repeated_call(parent, function)
            if path is not None:
                self._numbers[parent, function] = path
        return path

    def _repeated_call(self, parent: int, function: int) -> int | None:
        for path in self.ancestry(parent):
            above, _, own, is_outermost = self._paths[path]
            if own == function and above != ROOT and self.function(above) == self.function(parent):
                return path
            if is_outermost:
                break
        return None

    def enter(self, parent: int, function: int, *, is_inlined: bool = False) -> int:
        """The path that a call leads to. Adds it if it is new."""
        if (path := self.find(parent, function)) is None:
            path = self._numbers[parent, function] = len(self._paths)
            above = [self.function(each) for each in self.ancestry(parent)]
            self._paths.append(_Path(parent, len(above), function, function not in above))
            self.children[parent].append(path)
        if not is_inlined:
            self._called.add(path)
        return path

    def ancestry(self, path: int) -> Iterator[int]:
        """From the path itself up to its root."""
        while path != ROOT:
            yield path
            path = self._paths[path].parent

    def outermost(self, is_wanted: Callable[[int], bool]) -> Callable[[int], Mapping[int, int]]:
        """Gives, for a path, the functions on it, each with its outermost path if that is wanted. It
        remembers its answers."""
        known: dict[int, dict[int, int]] = {ROOT: {}}

        def on(path: int) -> Mapping[int, int]:
            if path not in known:
                for each in reversed([*takewhile(lambda each: each not in known, self.ancestry(path))]):
                    parent, _, function, is_outermost = self._paths[each]
                    is_new = is_outermost and is_wanted(each)
                    known[each] = {**known[parent], function: each} if is_new else known[parent]
            return known[path]

        return on

    def function(self, path: int) -> int:
        return self._paths[path].function

    def is_inlined(self, path: int) -> bool:
        return path not in self._called

    @property
    def functions(self) -> Numbers:
        return self._column(_PATH.function)

    @property
    def parents(self) -> Numbers:
        return self._column(_PATH.parent)

    @property
    def are_outermost(self) -> NDArray[np.bool_]:
        return np.asarray(self._column(_PATH.is_outermost) == 1)

    def _levels(self) -> list[Numbers]:
        """The paths of each depth but the first."""
        depths = self._column(_PATH.depth)
        order = np.argsort(depths)
        return np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)[1:]

    def roll_up(self, self_ns: Numbers) -> Numbers:
        """Each path's total: the sum of the self times from it down."""
        parents, total_ns = self.parents, self_ns.copy()
        for level in reversed(self._levels()):
            np.add.at(total_ns, parents[level], total_ns[level])
        return total_ns

    def roll_down(self, values: Numbers) -> Numbers:
        """For each path, the sum of the values from its root to it."""
        parents, totals = self.parents, values.copy()
        for level in self._levels():
            totals[level] += totals[parents[level]]
        return totals

    def function_totals(self, self_ns: Numbers, count: int) -> Numbers:
        """By function: the time under its outermost paths."""
        return sums(self.functions, self.roll_up(self_ns) * self.are_outermost, count)

    def ids(self, unused_ids: Iterator[int]) -> Numbers:
        """Each path's id in the profile. New paths take theirs from `unused_ids`."""
        fresh = np.fromiter(unused_ids, np.int64, len(self) - len(self._ids))
        self._ids = np.concatenate([self._ids, fresh])
        return self._ids

    def columns(self, unused_ids: Iterator[int], self_ns: Numbers) -> dict[str, Numbers]:
        """For the table tree_node."""
        ids, parents = self.ids(unused_ids), self.parents
        return {
            "id": ids,
            "parent_id": np.where(parents == ROOT, NULL, ids[parents]),
            "depth": self._column(_PATH.depth),
            "function_id": self.functions,
            "self_ns": self_ns,
            "total_ns": self.roll_up(self_ns),
            "inlined": np.isin(np.arange(len(self)), [*self._called], invert=True).astype(np.int64),
        }

    def _column(self, position: int) -> Numbers:
        if added := self._paths[len(self._table) :]:
            self._table = np.concatenate([self._table, table(added, _PATH)])
        return self._table[:, position]
