"""Divides a thread's time by the anchors that it was spent under. Timers know how much each *cell* has.

Where they know an anchor's whole path, that is a cell. Elsewhere a cell is the innermost anchor with the set
of those above it, which neither folded recursion nor a resting function on the way can change.
"""

from dataclasses import dataclass

import numpy as np

from instrumenter.agent.layout import CONSTANTS, NODE
from instrumenter.arrays import Numbers, apportion, numbered, padded
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.sharing.regions import UNANCHORED, Anchors, Flags
from instrumenter.recorder.sharing.shares import Shares, float_sums, ratio
from instrumenter.recorder.sharing.stacks import CALL, Floats, SampledStacks
from instrumenter.store.call_tree import ROOT

_USUAL_SAMPLES = 4  # a cell with fewer has about the probe cost that is usual under its anchor


@dataclass(frozen=True)
class Cells:
    of_stack: Numbers
    of_node: Numbers
    node_ns: Floats  # each node's self time
    # By cell.
    group: Numbers  # of anchors
    sampled_ns: Floats  # what the shares give its stacks
    time_ns: Floats  # by its timers, less the probe cost that samples found


def _anchor_sets(totals: BlockTotals, stacks: SampledStacks, anchors: Anchors) -> Numbers:
    """For each stack and then each node, a number that stands for all the anchors on it."""
    marks = np.random.default_rng(0).integers(1 << 48, size=len(anchors.rested)) * ~anchors.rested
    marks[0] = 0
    of_stacks, nodes = stacks.members["called"].sums_by_stack(marks), totals.copy.nodes
    of_nodes = marks[totals.node_function_ids] * (nodes[:, NODE["flags"]] & CONSTANTS["OUTERMOST"] != 0)
    above = nodes[:, NODE["parent_index"]]
    while above.any():
        of_nodes, above = of_nodes + of_nodes[above], above[above]
    return np.concatenate([of_stacks, of_nodes])


def _split_by_path(
    sets: Numbers, stacks: SampledStacks, anchors: Anchors, timed: Floats, is_loose: Flags
) -> Numbers:
    tree, count = stacks.tree, len(anchors.of_stack)
    paths = np.concatenate([anchors.calls[:, CALL.path], tree.of_node[anchors.node_of_node]])
    uncertain = np.zeros(len(tree.paths), np.int64)
    uncertain[[*tree.uncertain]] = 1
    is_vague = np.append(tree.paths.roll_down(uncertain) > 0, True)[paths] | is_loose
    exact = numbered(sets, paths)
    is_vague[:count] |= float_sums(exact, timed)[exact[:count]] == 0
    return numbered(sets, np.where(np.bincount(sets, is_vague)[sets] > 0, ROOT, paths))


def find_cells(
    shares: Shares, anchors: Anchors, totals: BlockTotals, stacks: SampledStacks, period: float
) -> Cells:
    """A group of anchors is one cell if its samples are the better guide: where they were found under the
    wrong anchors, or where the agent's tree has reached its limit."""
    parts, count = shares.parts, len(anchors.of_stack)
    joined, group_of = np.unique(parts.group[parts.is_joined]), np.arange(len(anchors.groups))
    group_of[joined] = joined[:1]
    groups = group_of[np.concatenate([anchors.of_stack, anchors.of_node])]
    is_loose = np.isin(groups, [UNANCHORED, *joined, *anchors.of_node[totals.is_merged]])
    node_ns = apportion(totals.functions.self_ns, totals.node_function_ids, totals.node_self_ticks).astype(
        np.float64
    )
    sets = numbered(groups, _anchor_sets(totals, stacks, anchors) * ~is_loose)
    cells = _split_by_path(sets, stacks, anchors, np.append(np.zeros(count), node_ns), is_loose)

    group = np.zeros(cells.max() + 1, np.int64)
    group[cells] = groups
    timed = float_sums(cells[count:], node_ns, len(group))
    kept, lost = (float_sums(cells[:count], each[:count], len(group)) for each in (shares.kept, shares.lost))
    usual_cost = ratio(float_sums(group, lost), float_sums(group, kept + lost))[group]
    weight = _USUAL_SAMPLES * period
    net = timed * (1 - (lost + usual_cost * weight) / (kept + lost + weight)) + (group == UNANCHORED)
    whole = float_sums(group_of[parts.group], shares.kept, len(group_of))
    time_ns = net * ratio(whole, padded(float_sums(group, net), len(whole)))[group]
    return Cells(cells[:count], cells[count:], node_ns, group, kept, time_ns)
