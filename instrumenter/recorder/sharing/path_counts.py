"""The calls along each path of the tree, as far as the counts by site settle them.

The calls of a resting function, and the runs of an inlined one, are counted by site but not by path.
"""

import numpy as np

from instrumenter.arrays import NULL, Numbers, as_lists, numbered, padded, side_by_side, summed, sums
from instrumenter.recorder.readout.edges import EDGE, Edges
from instrumenter.recorder.sharing.regions import Flags
from instrumenter.store.call_tree import ROOT, CallTree


def path_counts(tree: CallTree, edges: Edges, timed: Numbers, calls: Numbers, by_site_only: Flags) -> Numbers:
    """`timed` are the timed calls by path, and `calls` all calls and runs by function id. The result is NULL
    where it is not known."""
    if not by_site_only.any() or not len(tree):
        return timed
    functions, size = tree.functions, max(len(calls), int(tree.functions.max()) + 1)
    is_marker, paths_of = functions >= len(calls), np.bincount(functions)[functions]
    calls, by_site_only = padded(calls, size)[functions], padded(by_site_only, size)[functions]
    by_timers = np.where((timed > 0) | (calls == 0) | is_marker, timed, NULL)
    usual = np.where(by_site_only, NULL, by_timers)
    # These hold if every call of the parent's function lies on the parent.
    settled = np.where(by_site_only, _counts_by_site(tree, edges, calls, paths_of), by_timers)
    # A call that began before the collecting did has no count to tell its path by.
    all_calls = np.where(((calls > 0) | (paths_of == 1)) & ~is_marker, calls, NULL - 1)
    counts, is_only_way = list[int](), bytearray(len(tree))
    for path, (parent, if_settled, otherwise, whole) in enumerate(
        as_lists(side_by_side(tree.parents, settled, usual, all_calls))
    ):
        counts.append(if_settled if parent == ROOT or is_only_way[parent] else otherwise)
        is_only_way[path] = counts[-1] == whole
    return np.array(counts, np.int64)


def _counts_by_site(tree: CallTree, edges: Edges, calls: Numbers, paths_of: Numbers) -> Numbers:
    """All are by path, and tell of its function."""
    functions, rows = tree.functions, edges.rows
    callers, callees, made = summed(
        2, side_by_side(rows[:, EDGE.caller_id], rows[:, EDGE.callee_id], edges.calls + edges.runs)
    ).T
    size = int(max(functions.max(), callers.max(), callees.max())) + 1
    is_on_tree = np.bincount(functions, minlength=size)[callers] > 0
    from_hooked = sums(callees, made * is_on_tree, size)[functions]
    above = np.where(tree.parents == ROOT, -1, functions[tree.parents])
    pairs = numbered(np.append(callers, above), np.append(callees, functions))
    direct = padded(made, len(pairs))[pairs[len(made) :]]
    # Of several callers that are not measured, some may lie on a path that no sample has seen.
    has_one_caller = np.bincount(callees[made > 0], minlength=size)[functions] <= 1
    return np.where(
        (paths_of == 1) & (from_hooked == direct),
        np.where(has_one_caller, calls, NULL),
        np.where((from_hooked == calls) & (direct > 0), direct, NULL),
    )
