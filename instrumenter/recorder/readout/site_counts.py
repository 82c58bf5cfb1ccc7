"""Reads the tables in which a thread counts each function's calls by site, and each pointer's by target."""

from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import (
    CONSTANTS,
    FIELD_BYTES,
    FUNCTION_SLOTS,
    SITE_COUNT,
    SITE_TABLE,
    STRAY_COUNT,
    THREAD,
)
from instrumenter.arrays import Numbers, positions, spread
from instrumenter.recorder.arena import MOST, Arena, check_range, impossible
from instrumenter.recorder.readout.slots import Slots
from instrumenter.rewriter.plan import LIBRARY_SITE, SITE_COUNTER, THROUGH_POINTER

_MOST_GENERATIONS = 10  # each table is four times the size of the one before
_MOST_ENTRIES = 1 << 26
_TABLES_AT_A_TIME = 4096  # they are mostly empty


class SiteCalls(NamedTuple):
    slot: int  # the function's, in words
    site: int
    calls: int


SITE_CALLS = positions(SiteCalls)


def _strays(words: Numbers, function_slots: Numbers) -> Numbers:
    rows = words[THREAD["strays"] :][: CONSTANTS["STRAY_WORDS"]].reshape(-1, STRAY_COUNT.words)
    slots, sites, calls = (rows[:, STRAY_COUNT[field]] for field in ("function", "site", "calls"))
    found = np.column_stack([slots // FIELD_BYTES, sites, calls])[calls != 0]
    check_range("calls from signal handlers", found[:, [SITE_CALLS.slot, SITE_CALLS.calls]], 0, MOST)
    return np.asarray(found[np.isin(found[:, SITE_CALLS.slot], function_slots)] if len(found) else found)


def copy_site_counts(arena: Arena, words: Numbers, slots: Slots) -> Numbers:
    """Rows of SiteCalls, from the copy of a block. A site may have several. Raises DamagedArenaError."""
    rows = _copy_tables(arena, words, slots.function_slots[: None if slots.probing.counts_sites else 0])
    check_range("call sites", rows[:, SITE_CALLS.site], 0, MOST)
    return rows


def copy_target_counts(arena: Arena, words: Numbers, slots: Slots) -> Numbers:
    """The same for the calls through pointers: the slot is a LibrarySite's, and the site is its target."""
    sites = slots.library_sites
    rows = _copy_tables(
        arena, words, sites[sites[:, LIBRARY_SITE.target] == THROUGH_POINTER, LIBRARY_SITE.slot]
    )
    targets = rows[:, SITE_CALLS.site].view(np.uint64)
    for shift in (4, 8, 16, 32):  # undoes the probes' mix_target
        targets ^= targets >> np.uint64(shift)
    return rows


def _copy_tables(arena: Arena, words: Numbers, function_slots: Numbers) -> Numbers:
    parts, slots, tables = (
        [_strays(words, function_slots)],
        function_slots,
        words[function_slots + FUNCTION_SLOTS["sites"]],
    )
    for _ in range(_MOST_GENERATIONS):
        slots, tables = slots[tables != 0], tables[tables != 0]
        if not len(tables):
            return np.concatenate(parts)
        heads = arena.gather(tables, SITE_TABLE)
        check_range("tables of call sites", heads[:, SITE_TABLE["mask"]], 0, _MOST_ENTRIES)
        sizes = heads[:, SITE_TABLE["mask"]] // SITE_COUNT.size + 1
        if sizes.sum() > _MOST_ENTRIES:
            break
        for first in range(0, len(tables), _TABLES_AT_A_TIME):
            some = slice(first, first + _TABLES_AT_A_TIME)
            parts.append(_used_entries(arena, slots[some], tables[some], sizes[some]))
        tables = heads[:, SITE_TABLE["previous"]]
    raise impossible("tables of call sites")


def _used_entries(arena: Arena, slots: Numbers, tables: Numbers, sizes: Numbers) -> Numbers:
    offsets = SITE_TABLE.size + spread(np.zeros_like(sizes), sizes) * SITE_COUNT.size
    entries = arena.gather(np.repeat(tables, sizes) + offsets, SITE_COUNT)
    sites, calls = entries[:, SITE_COUNT["site"]], entries[:, SITE_COUNT["calls"]]
    check_range("counts of calls", calls, -MOST, MOST)  # a table may take back what a counter has
    return np.asarray(np.column_stack([np.repeat(slots, sizes), sites, calls])[calls != 0])


def calls_by_site(words: Numbers, table_counts: Numbers, slots: Slots) -> tuple[Numbers, Numbers, Numbers]:
    """The sites, the callees' ids and the calls, from a block's tables and its counters together."""
    counters = slots.site_counters[words[slots.site_counters[:, SITE_COUNTER.slot]] > 0]
    return (
        np.concatenate([table_counts[:, SITE_CALLS.site], counters[:, SITE_COUNTER.site]]),
        np.concatenate(
            [slots.id_of_slot[table_counts[:, SITE_CALLS.slot]], counters[:, SITE_COUNTER.callee]]
        ),
        np.concatenate([table_counts[:, SITE_CALLS.calls], words[counters[:, SITE_COUNTER.slot]]]),
    )
