"""The calls along each path of the tree, as far as the counts by site settle them.

A resting function's calls are counted by site, but not by path.
"""

from collections import Counter

import numpy as np

from instrumenter.arrays import NULL, Numbers
from instrumenter.recorder.readout.edges import Edges
from instrumenter.recorder.sharing.regions import Flags
from instrumenter.store.call_tree import ROOT, CallTree


def path_counts(tree: CallTree, edges: Edges, timed: Numbers, calls: Numbers, rested: Flags) -> Numbers:
    """`timed` are the timed calls by path, and `calls` all calls by function id. NULL where it is not
    known."""
    if not rested.any():
        return timed
    functions, counts = tree.functions.tolist(), timed.tolist()
    paths_of, pairs, from_hooked = Counter(functions), Counter[tuple[int, int]](), Counter[int]()
    for (_, caller, callee), count in zip(edges.rows.tolist(), edges.calls.tolist(), strict=True):
        if caller in paths_of:
            pairs[caller, callee] += count
            from_hooked[callee] += count
    has_all = {ROOT: True}  # whether every call of the path's function lies on it
    for path, (parent, function) in enumerate(zip(tree.parents.tolist(), functions, strict=True)):
        if function >= len(calls):  # a marker
            has_all[path] = False
            continue
        direct = 0 if parent == ROOT else pairs[functions[parent], function]
        recursive = pairs[function, function]
        if not rested[function]:
            counts[path] = counts[path] if counts[path] or not calls[function] else NULL
        elif has_all[parent] and paths_of[function] == 1 and from_hooked[function] == direct + recursive:
            counts[path] = int(calls[function])
        elif has_all[parent] and not recursive and from_hooked[function] == calls[function]:
            counts[path] = direct or NULL
        else:
            counts[path] = NULL
        has_all[path] = counts[path] == calls[function]
    return np.array(counts, np.int64)
