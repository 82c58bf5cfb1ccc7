"""One thread's tree of functions, whether probes or samples fill it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import NULL, Numbers, positions, table

ROOT = -1  # the parent of the outermost functions


class _Path(NamedTuple):
    parent: int
    depth: int
    function: int


_PATH = positions(_Path)


class CallTree:
    """A path is one chain of calls from a root. Paths are numbered from 0, and only ever added."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, int], int] = {}
        self._paths: list[_Path] = []
        self._folded: dict[tuple[int, int], int] = {}
        self.children: defaultdict[int, list[int]] = defaultdict(list)
        self._table = table([], _PATH)
        self._ids = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._paths)

    def find(self, parent: int, function: int) -> int | None:
        return self._numbers.get((parent, function))

    def path(self, parent: int, function: int) -> int:
        """Adds it if it is new."""
        if (path := self._numbers.get((parent, function))) is None:
            path = self._numbers[parent, function] = len(self._paths)
            self._paths.append(
                _Path(parent, 0 if parent == ROOT else self._paths[parent].depth + 1, function)
            )
            self.children[parent].append(path)
        return path

    def enter(self, parent: int, function: int) -> int:
        """As `path`, but a recursive call leads back to the outer call's path."""
        if (path := self._folded.get((parent, function))) is None:
            outer = (each for each in self.ancestry(parent) if self.function(each) == function)
            path = next(outer, None)
            path = self._folded[parent, function] = self.path(parent, function) if path is None else path
        return path

    def ancestry(self, path: int) -> Iterator[int]:
        """From the path itself up to its root."""
        while path != ROOT:
            yield path
            path = self._paths[path].parent

    def function(self, path: int) -> int:
        return self._paths[path].function

    @property
    def functions(self) -> Numbers:
        return self._column(_PATH.function)

    @property
    def parents(self) -> Numbers:
        return self._column(_PATH.parent)

    def roll_up(self, self_ns: Numbers) -> Numbers:
        """Each path's total: the sum of the self times from it down."""
        parents, depths, total_ns = self.parents, self._column(_PATH.depth), self_ns.copy()
        order = np.argsort(depths)
        _roots, *levels = np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)
        for level in reversed(levels):
            np.add.at(total_ns, parents[level], total_ns[level])
        return total_ns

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
        }

    def _column(self, position: int) -> Numbers:
        if added := self._paths[len(self._table) :]:
            self._table = np.concatenate([self._table, table(added, _PATH)])
        return self._table[:, position]
