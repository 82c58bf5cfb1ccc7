"""The calls along each path of the tree, as far as the counts by site settle them.

The calls of a resting function, and the runs of an inlined one, are counted by site but not by path.
"""

from collections import Counter, defaultdict

import numpy as np

from instrumenter.arrays import NULL, Numbers, as_lists
from instrumenter.recorder.readout.edges import Edges
from instrumenter.recorder.sharing.regions import Flags
from instrumenter.store.call_tree import ROOT, CallTree


def path_counts(tree: CallTree, edges: Edges, timed: Numbers, calls: Numbers, by_site_only: Flags) -> Numbers:
    """`timed` are the timed calls by path, and `calls` all calls and runs by function id. The result is NULL
    where it is not known."""
    if not by_site_only.any():
        return timed
    functions, counts = tree.functions.tolist(), timed.tolist()
    paths_of, pairs, from_hooked = Counter(functions), Counter[tuple[int, int]](), Counter[int]()
    callers = defaultdict[int, set[int]](set)
    for (_, caller, callee), count in zip(
        as_lists(edges.rows), (edges.calls + edges.runs).tolist(), strict=True
    ):
        callers[callee].update([caller] * (count > 0))
        if caller in paths_of:
            pairs[caller, callee] += count
            from_hooked[callee] += count
    is_only_way = {ROOT: True}  # whether every call of the path's function lies on it
    for path, (parent, function) in enumerate(zip(tree.parents.tolist(), functions, strict=True)):
        if function >= len(calls):  # a marker
            is_only_way[path] = False
            continue
        direct = 0 if parent == ROOT else pairs[functions[parent], function]
        if not by_site_only[function]:
            counts[path] = counts[path] if counts[path] or not calls[function] else NULL
        elif paths_of[function] == 1 and from_hooked[function] == direct and is_only_way[parent]:
            # Of several callers that are not measured, some may lie on a path that no sample has seen.
            counts[path] = int(calls[function]) if len(callers[function]) <= 1 else NULL
        elif is_only_way[parent] and from_hooked[function] == calls[function]:
            counts[path] = direct or NULL
        else:
            counts[path] = NULL
        # A call that began before the collecting did has no count to tell its path by.
        is_only_way[path] = counts[path] == calls[function] and (
            calls[function] > 0 or paths_of[function] == 1
        )
    return np.array(counts, np.int64)
