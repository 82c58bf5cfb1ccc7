"""One thread's tree of functions, whether probes or samples fill it.

Recursion is folded, but only in a way that drops no function from a stack, and keeps each call under its
caller: a call goes back to an earlier one between the same two functions, unless a function has come onto the
path for the first time since then.

So a > a > a is a > a, a > b > a > b is a > b, and a > b > a > c stays as it is. agent/runtime/tree.c folds in
the same way.
"""

from array import array
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import NULL, Numbers, sums

ROOT = -1  # the parent of the outermost functions


class CallTree:
    """A path is one chain of calls from a root. Paths are numbered from 0, and only ever added."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # by `_call`
        # These are by path. A long run keeps finding new ones, so they are kept small.
        self._parents, self._depths, self._functions = array("i"), array("i"), array("i")
        self._are_outermost = bytearray()  # no path above it has its function
        self._are_inlined = bytearray()  # it was reached only as inlined code
        self._last_children, self._earlier_siblings = array("i", [ROOT]), array("i")  # the root's come first
        self._ids = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._parents)

    def find(self, parent: int, function: int) -> int | None:
        """The path that a call leads to, if there is one yet."""
        if (path := self._numbers.get(_call(parent, function))) is None:
            path = self._repeated_call(parent, function)
            if path is not None:
                self._numbers[_call(parent, function)] = path
        return path

    def _repeated_call(self, parent: int, function: int) -> int | None:
        for path in self.ancestry(parent):
            above, own = self._parents[path], self._functions[path]
            if own == function and above != ROOT and self.function(above) == self.function(parent):
                return path
            if self._are_outermost[path]:
                break
        return None

    def enter(self, parent: int, function: int, *, is_inlined: bool = False) -> int:
        """The path that a call leads to. Adds it if it is new."""
        if (path := self.find(parent, function)) is None:
            path = self._numbers[_call(parent, function)] = len(self)
            above = [self.function(each) for each in self.ancestry(parent)]
            self._parents.append(parent)
            self._depths.append(len(above))
            self._functions.append(function)
            self._are_outermost.append(function not in above)
            self._are_inlined.append(True)
            self._earlier_siblings.append(self._last_children[parent - ROOT])
            self._last_children.append(ROOT)
            self._last_children[parent - ROOT] = path
        if not is_inlined:
            self._are_inlined[path] = False
        return path

    def children(self, parent: int) -> list[int]:
        """The earliest first."""
        found, path = [], self._last_children[parent - ROOT]
        while path != ROOT:
            found.append(path)
            path = self._earlier_siblings[path]
        return found[::-1]

    def ancestry(self, path: int) -> Iterator[int]:
        """From the path itself up to its root."""
        while path != ROOT:
            yield path
            path = self._parents[path]

    def outermost(self, is_wanted: Callable[[int], bool]) -> Callable[[int], Mapping[int, int]]:
        """Gives, for a path, the functions on it, each with its outermost path if that is wanted. It
        remembers its answers."""
        known: dict[int, dict[int, int]] = {ROOT: {}}

        def on(path: int) -> Mapping[int, int]:
            if path not in known:
                for each in reversed([*takewhile(lambda each: each not in known, self.ancestry(path))]):
                    parent, function = self._parents[each], self._functions[each]
                    is_new = self._are_outermost[each] and is_wanted(each)
                    known[each] = {**known[parent], function: each} if is_new else known[parent]
            return known[path]

        return on

    def parent(self, path: int) -> int:
        return self._parents[path]

    def function(self, path: int) -> int:
        return self._functions[path]

    def is_outermost(self, path: int) -> bool:
        return bool(self._are_outermost[path])

    def is_inlined(self, path: int) -> bool:
        return bool(self._are_inlined[path])

    @property
    def functions(self) -> Numbers:
        return np.array(self._functions, np.int64)

    @property
    def parents(self) -> Numbers:
        return np.array(self._parents, np.int64)

    @property
    def are_outermost(self) -> NDArray[np.bool_]:
        return np.array(self._are_outermost, bool)

    def _levels(self) -> list[Numbers]:
        """The paths of each depth but the first."""
        depths = np.array(self._depths)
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
            "depth": np.array(self._depths, np.int64),
            "function_id": self.functions,
            "self_ns": self_ns,
            "total_ns": self.roll_up(self_ns),
            "inlined": np.array(self._are_inlined, np.int64),
        }


def _call(parent: int, function: int) -> int:
    return int(parent) << 32 | int(function)
