"""Lays a thread's time on the paths of its tree, so that the tree agrees with the timers.

The shares say how much time each function has. The timers say how much was spent under each set of anchors,
which is a *cell*. The rows are scaled to the one and the other in turn, and to the cells last: what lies
beneath a timed function then adds up to what its timer measured.
"""

from dataclasses import dataclass

import numpy as np

from instrumenter.agent.layout import CONSTANTS, NODE
from instrumenter.arrays import Numbers, apportion, padded
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.regions import UNANCHORED, Anchors, Flags
from instrumenter.recorder.sharing.shares import Shares, ratio
from instrumenter.recorder.sharing.stacks import CALL, MEMBER, STACK, Floats, SampledStacks
from instrumenter.store.call_tree import ROOT

_ROUNDS = 6
_LEAST_SCALE = 1e-3  # leaves a row the means to fill a cell that has no other
_USUAL_SAMPLES = 4  # a cell with fewer has about the probe cost that is usual under its anchor


@dataclass(frozen=True)
class PathTimes:
    """In nanoseconds, without the probes' cost."""

    by_path: Floats
    by_stack: Floats


def _sums(keys: Numbers, values: Floats, count: int) -> Floats:
    return np.bincount(keys, values, count).astype(np.float64)


def _anchor_sets(totals: BlockTotals, stacks: SampledStacks, anchors: Anchors) -> Numbers:
    """For each stack and then each node, a number that stands for all the anchors on it."""
    marks = np.random.default_rng(0).integers(1 << 48, size=len(anchors.rested)) * ~anchors.rested
    marks[0] = 0
    members, nodes = stacks.members("called"), totals.copy.nodes
    of_stacks = np.zeros(len(anchors.of_stack), np.int64)
    np.add.at(of_stacks, members[:, MEMBER.stack], marks[members[:, MEMBER.key]])
    of_nodes = marks[totals.node_function_ids] * (nodes[:, NODE["flags"]] & CONSTANTS["OUTERMOST"] != 0)
    above = nodes[:, NODE["parent_index"]]
    while above.any():
        of_nodes, above = of_nodes + of_nodes[above], above[above]
    return np.concatenate([of_stacks, of_nodes])


def _numbered(*columns: Numbers) -> Numbers:
    """Small numbers, equal where all the columns are."""
    order = np.lexsort(columns)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(
        np.any([np.diff(each[order], prepend=each[order[0]]) for each in columns], axis=0)
    )
    return numbers


def _cells(
    totals: BlockTotals,
    stacks: SampledStacks,
    anchors: Anchors,
    groups: Numbers,
    timed: Floats,
    is_loose: Flags,
) -> Numbers:
    """For each stack and then each node. Where the timers know an anchor's whole path, that has its own cell."""
    tree, count = stacks.tree, len(anchors.of_stack)
    sets = _numbered(groups, _anchor_sets(totals, stacks, anchors) * ~is_loose)
    paths = np.concatenate([anchors.calls[:, CALL.path], tree.of_node[anchors.node_of_node]])
    uncertain = np.zeros(len(tree.paths), np.int64)
    uncertain[[*tree.uncertain]] = 1
    is_vague = np.append(tree.paths.roll_down(uncertain) > 0, True)[paths] | is_loose
    exact = _numbered(sets, paths)
    is_vague[:count] |= _sums(exact, timed, 1)[exact[:count]] == 0
    return _numbered(sets, np.where(np.bincount(sets, is_vague)[sets] > 0, ROOT, paths))


def _targets(
    cells: Numbers, groups: Numbers, timed: Floats, kept: Floats, lost: Floats, whole: Floats, period: float
) -> Floats:
    """Each cell's time. `whole` is each group's. A cell that no timer knows keeps what its samples have."""
    group_of_cell = np.zeros(cells.max() + 1, np.int64)
    group_of_cell[cells] = groups
    timed, kept, lost = (_sums(cells, each, len(group_of_cell)) for each in (timed, kept, lost))

    def by_group(values: Floats) -> Floats:
        return _sums(group_of_cell, values, len(whole))

    usual_cost = ratio(by_group(lost), by_group(kept + lost))[group_of_cell]
    weight = _USUAL_SAMPLES * period
    net = timed * (1 - (lost + usual_cost * weight) / (kept + lost + weight))
    untimed = kept * (timed == 0)
    return np.asarray(
        untimed + net * ratio(np.maximum(whole - by_group(untimed), 0), by_group(net))[group_of_cell]
    )


def _unsampled_copies(
    shares: Shares, totals: BlockTotals, slots: Slots, stacks: SampledStacks, node_ns: Floats
) -> tuple[Numbers, Numbers, Floats]:
    """Inlined code that its line timers alone have seen goes beneath its host's heaviest node.

    Returns those nodes, the paths and the times.
    """
    parts, order = shares.parts, np.argsort(node_ns)
    scopes = slots.scope_of_timer[parts.timer]
    rows = np.flatnonzero((parts.timed_ns > 0) & (shares.kept > 0) & (scopes > 0))
    heaviest = np.zeros(slots.function_count, np.int64)
    heaviest[totals.node_function_ids[order]] = order
    nodes = heaviest[parts.host_id[rows]]
    starts = zip(stacks.tree.of_node[nodes].tolist(), scopes[rows].tolist(), strict=True)
    return nodes, np.array([stacks.tree.enter_scope(*each) for each in starts], np.int64), shares.kept[rows]


def fit_to_timers(
    shares: Shares, anchors: Anchors, totals: BlockTotals, slots: Slots, stacks: SampledStacks, period: float
) -> PathTimes:
    """The rows are the stacks, the agent's nodes, and the copies without samples."""
    parts, tree, count = shares.parts, stacks.tree, len(anchors.of_stack)
    node_ns = apportion(totals.functions.self_ns, totals.node_function_ids, totals.node_self_ticks).astype(
        float
    )
    copy_nodes, copy_paths, copy_ns = _unsampled_copies(shares, totals, slots, stacks, node_ns)

    # Where samples were found under the wrong anchors, those anchors have one cell between them.
    joined = np.unique(parts.group[parts.is_joined])
    group_of = np.arange(slots.function_count)
    group_of[joined] = joined[:1]
    groups = group_of[np.concatenate([anchors.of_stack, anchors.of_node])]
    timed = np.pad(node_ns, (count, 0))
    cells = _cells(totals, stacks, anchors, groups, timed, np.isin(groups, [UNANCHORED, *joined]))
    kept, lost = (padded(each[:count], len(cells)) for each in (shares.kept, shares.lost))
    whole = _sums(group_of[parts.group], shares.kept, len(group_of))
    targets = _targets(cells, groups, timed, kept, lost, whole, period)

    paths = np.concatenate([stacks.stacks()[:, STACK.path], tree.of_node, copy_paths])
    has_samples = np.append(
        tree.paths.roll_up(np.bincount(paths[:count], minlength=len(tree.paths))) > 0, True
    )
    unseen_ns = np.minimum(node_ns, period) * ~has_samples[tree.of_node]
    is_sampled = _sums(cells, kept, 1)[cells[count:]] > 0
    times = np.concatenate([kept[:count], np.where(is_sampled, unseen_ns, node_ns), copy_ns])
    cells = np.concatenate([cells, cells[count + copy_nodes]])
    ids = np.append(tree.paths.functions, 0)[paths]
    wanted = _sums(parts.function_id, shares.kept, int(ids.max()) + 1)
    for _ in range(_ROUNDS):
        times *= np.maximum(ratio(wanted, _sums(ids, times, len(wanted))), _LEAST_SCALE)[ids]
        times *= ratio(targets, _sums(cells, times, len(targets)))[cells]
    return PathTimes(_sums(paths + 1, times, len(tree.paths) + 1)[1:], times[:count])
