"""Adds one thread's rows of the whole run to another's."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from instrumenter.agent.layout import CONSTANTS
from instrumenter.arrays import NULL, Numbers, grouped, numbered
from instrumenter.store.rows import key_names, where

Rows = dict[str, Numbers]  # by column
_SLOWEST = CONSTANTS["SLOWEST_CALLS"]
_OF_DURATIONS = {"min_ns", "p50_ns", "p99_ns", "max_ns"}
_OF_A_PATH = {"parent_id", "thread_id", "depth", "function_id", "inlined"}


def added(earlier: Mapping[str, Rows], later: Mapping[str, Rows]) -> dict[str, Rows]:
    """Both are by table, and have the same ids for their thread and their paths."""
    tables = dict(earlier)
    for name, rows in later.items():
        sides = [earlier[name], rows] if name in earlier else [rows]
        both = {key: np.concatenate([side[key] for side in sides]) for key in rows}
        tables[name] = _slowest(both, _stretch_counts(sides)) if name == "slow_call" else _summed(name, both)
    if parts := tables.get("slow_part"):
        calls = tables["slow_call"]
        numbers = numbered(*(np.append(calls[key], parts[key]) for key in ("function_id", "start_tick")))
        kept, explained = np.split(numbers, [len(calls["place"])])
        tables["slow_part"] = where(np.isin(explained, kept), **parts)
    return tables


def _summed(table: str, rows: Rows) -> Rows:
    keys, is_tree = key_names(table), table == "tree_node"
    order, firsts = grouped(*(rows[key] for key in keys))
    result = {}
    for name, column in rows.items():
        values = column[order]
        least, most = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
        if name in keys or (is_tree and name in _OF_A_PATH):
            result[name] = least
        elif name in _OF_DURATIONS:
            result[name] = np.full_like(least, NULL)
        else:
            adding = np.hypot if name == "error_ns" else np.add
            whole = adding.reduceat(np.maximum(values, 0), firsts).astype(np.int64)
            # A path's calls are unknown if any part of them is. Other sums pass over NULL, as the views do.
            result[name] = np.where((least if is_tree else most) == NULL, NULL, whole)
    return result


def _stretch_counts(sides: list[Rows]) -> Counter[int]:
    """By function id. Each of a thread's stretches of a function has the count of them all."""
    counts = Counter[int]()
    for calls in sides:
        pairs = zip(calls["function_id"].tolist(), calls["stretches"].tolist(), strict=True)
        counts.update({id: count for id, count in pairs if count != NULL})
    return counts


def _slowest(calls: Rows, stretch_counts: Counter[int]) -> Rows:
    """Each function's few longest timed calls, and its longest stretches."""
    is_stretch, count = calls["stretches"] != NULL, len(calls["place"])
    kinds = numbered(calls["function_id"], is_stretch.astype(np.int64))
    stretches = np.array([stretch_counts[id] for id in calls["function_id"].tolist()], np.int64)
    order = np.lexsort((-calls["duration_ns"], kinds))
    ranks = np.empty(count, np.int64)
    ranks[order] = np.arange(count) - np.searchsorted(kinds[order], kinds[order])
    changed = {"place": ranks + _SLOWEST * is_stretch, "stretches": np.where(is_stretch, stretches, NULL)}
    return where(ranks < _SLOWEST, **(calls | changed))
