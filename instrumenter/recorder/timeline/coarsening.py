"""Makes a thread's sampled positions few, and keeps two sums true: the time beneath each frequent path, and
that of each frequent place. A place is a line with what it called and waited for.

A rare path's time goes to its nearest caller that is kept, and a rare place's to no place. Every pair of
those that remain might still need a row. So the rarer pairs are formed anew, which leaves both sums alone.
"""

from collections import defaultdict
from heapq import heapify, heappop, heappush

import numpy as np

from instrumenter.arrays import Numbers, numbered, summed
from instrumenter.store.call_tree import ROOT, CallTree

# The columns of a row.
_PATH, _PLACE, _CAUSE, _TIME = 0, slice(1, 4), 3, 4


def coarsened(rows: Numbers, tree: CallTree, most: int) -> Numbers:
    """Each row has a path, a place, a time, and any parts of that time. About `most` rows are returned."""
    if len(rows) <= most:
        return rows
    rows = rows.copy()
    rows[:, _PATH] = _kept_paths(rows[:, _PATH], rows[:, _TIME], tree, most // 2)
    places = numbered(*rows[:, _PLACE].T)
    ranks = np.argsort(np.argsort(-np.bincount(places, rows[:, _TIME])))
    rows[ranks[places] >= most // 3, _PLACE] = 0
    if len(rows := summed(_TIME, rows)) <= most:
        return rows
    frequent, rare = np.split(rows[np.argsort(-rows[:, _TIME])], [most // 6])
    by_cause = (rare[rare[:, _CAUSE] == cause] for cause in np.unique(rare[:, _CAUSE]))
    return summed(_TIME, frequent, *map(_paired_anew, by_cause))


def _paired_anew(rows: Numbers) -> Numbers:
    """Lays the paths' times end to end, and the places' beside them. Each overlap is a row."""
    paths, places = summed(1, rows[:, [_PATH, _TIME]]), summed(_TIME - 1, rows[:, _PLACE.start :])
    place_ns = places[:, _TIME - 1]
    path_ends, place_ends = np.cumsum(paths[:, 1]), np.cumsum(place_ns)
    ends = np.union1d(path_ends, place_ends)
    of_place, times = np.searchsorted(place_ends, ends), np.diff(ends, prepend=0)
    parts = places[of_place, _TIME:] * (times / np.maximum(place_ns[of_place], 1))[:, None]
    where = paths[np.searchsorted(path_ends, ends), 0], places[of_place, : _TIME - 1]
    return np.column_stack([*where, times, parts.astype(np.int64)])


def _kept_paths(paths: Numbers, times: Numbers, tree: CallTree, most: int) -> Numbers:
    """For each, itself or a caller's. Each turn of a recursion makes a path count for less, or one recursion
    would leave no room for other callees."""
    beneath = _time_beneath(paths, times, tree)
    turns, weights = {ROOT: 1}, {}
    for path in sorted(beneath):  # a parent comes before its children
        turns[path] = turns[tree.parent(path)] + (not tree.is_outermost(path))
        weights[path] = beneath[path] / turns[path]
    ranked, count, given = sorted(weights, key=lambda path: -weights[path]), len(weights), set(paths.tolist())
    while True:
        kept, goals = set(ranked[:count]), dict[int, int]()
        for path in weights:
            goals[path] = path if path in kept else goals.get(tree.parent(path), path)
        if len({goals[path] for path in given}) <= most or count <= most:
            return np.array([goals[path] for path in paths.tolist()], np.int64)
        count = max(most, min(3 * count // 4, 8 * most))


def _time_beneath(paths: Numbers, times: Numbers, tree: CallTree) -> dict[int, int]:
    """For the paths, and all above them."""
    beneath = defaultdict(int, summed(1, np.column_stack([paths, times])).tolist())
    heapify(pending := [-path for path in beneath])
    while pending:
        if (parent := tree.parent(path := -heappop(pending))) != ROOT:
            if parent not in beneath:
                heappush(pending, -parent)
            beneath[parent] += beneath[path]
    return beneath
