"""Joins the plans of a module's shards into one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from instrumenter.arrays import Numbers
from instrumenter.rewriter.emitting.code_cache import ROUTINE_ALIGNMENT, TRAP, Imports
from instrumenter.rewriter.plan import (
    CLONED,
    FIXUP,
    HIT_TERM,
    HOOK,
    LIBRARY_SITE,
    MOVE,
    PLANNED_LINE,
    SAMPLE_SPOT,
    SCOPE,
    SCOPE_START,
    SITE_COUNTER,
    TIME_TERM,
    TIMER_START,
    Bases,
    Plan,
    add_to_fields,
)

_NARROW = ("fixups", "sample_spots", "patch_groups")  # the largest tables, which are kept for the whole run
_IN_ORDER = ("cloned", "kept_calls", "patch_jumps", "timer_starts", "scope_starts")


@dataclass(frozen=True)
class Fragment:
    """A plan that counts its offsets, slots and rows from its own start. A field that names another
    fragment's label leads to that start for now."""

    plan: Plan
    labels: dict[Hashable, int]  # those that others need
    distances: Imports  # fields of the code
    entry_checks: Imports  # likewise, but one byte further up
    patches: Imports  # by the address of the field


class _Linker:
    def __init__(self, labels: dict[Hashable, int]) -> None:
        self._labels = labels
        self.code = bytearray()
        self.files: dict[str, int] = {}
        self.slot_bytes = self._groups = self._lines = self._scopes = self._patch_bytes = 0

    def placed(self, fragment: Fragment) -> Plan:
        """Appends its code, and returns its tables as they are in the whole."""
        plan, base, slot = fragment.plan, len(self.code), self.slot_bytes
        bases = Bases(0, base, 0, 0, 0, slot, -base)
        code, patches = plan.linked_code(bases), bytearray(plan.linked_patches(bases))
        add_to_fields(code, fragment.distances.offsets, 4, self._goals(fragment.distances) - base)
        add_to_fields(code, fragment.entry_checks.offsets, 4, self._goals(fragment.entry_checks) - base << 8)
        fields = np.searchsorted(plan.patch_addresses, fragment.patches.offsets)
        add_to_fields(patches, fields, 4, self._goals(fragment.patches) - base)
        self.code += code + TRAP * (-len(code) % ROUTINE_ALIGNMENT)

        files = np.array([*(self.files.setdefault(name, len(self.files)) for name in plan.files), -1])
        scopes = np.append(0, np.arange(1, len(plan.scopes)) + self._scopes)
        lines = np.arange(len(plan.lines)) + self._lines
        placed = replace(
            plan,
            fixups=_changed(plan.fixups, {FIXUP.offset: base}),
            patch_bytes=np.frombuffer(patches, np.uint8),
            patch_groups=plan.patch_groups + self._groups,
            patch_distances=plan.patch_distances + self._patch_bytes,
            moves=_changed(plan.moves, {MOVE.offset: base}),
            cloned=_changed(plan.cloned, {CLONED.group: self._groups}),
            sample_spots=_changed(plan.sample_spots, {SAMPLE_SPOT.offset: base}),
            timer_starts=_changed(plan.timer_starts, {TIMER_START.slot: slot}),
            pointers=_changed(plan.pointers, {0: base}),
            hooks=_changed(plan.hooks, {HOOK.slot: slot}),
            site_counters=_changed(plan.site_counters, {SITE_COUNTER.slot: slot}),
            library_sites=_changed(plan.library_sites, {LIBRARY_SITE.slot: slot}),
            lines=_changed(plan.lines, {PLANNED_LINE.file: files}),
            hit_terms=_changed(plan.hit_terms, {HIT_TERM.row: lines, HIT_TERM.slot: slot}),
            instruction_terms=_changed(plan.instruction_terms, {HIT_TERM.row: lines, HIT_TERM.slot: slot}),
            time_terms=_changed(plan.time_terms, {TIME_TERM.line: lines, TIME_TERM.slot: slot}),
            scopes=_changed(plan.scopes[1 if base else 0 :], {SCOPE.parent: scopes, SCOPE.file: files}),
            scope_starts=_changed(plan.scope_starts, {SCOPE_START.scope: scopes}),
            run_terms=_changed(plan.run_terms, {HIT_TERM.row: scopes, HIT_TERM.slot: slot}),
            doubt_terms=_changed(plan.doubt_terms, {HIT_TERM.row: scopes, HIT_TERM.slot: slot}),
            counters=_changed(plan.counters, {HIT_TERM.slot: slot}),
            inside_slots=plan.inside_slots + slot,
        )
        self.slot_bytes += plan.slot_bytes
        self._groups = int(placed.patch_groups.max(initial=self._groups - 1)) + 1
        self._lines += len(plan.lines)
        self._scopes += len(plan.scopes) - 1
        self._patch_bytes += len(patches)
        return placed

    def _goals(self, imports: Imports) -> Numbers:
        return np.array([self._labels[name] for name in imports.names], np.int64)[imports.numbers]


def _changed(rows: Numbers, changes: dict[int, int | Numbers]) -> Numbers:
    """In place. A column is either moved by a number, or looked up in an array."""
    for column, change in changes.items():
        rows[:, column] = rows[:, column] + change if isinstance(change, int) else change[rows[:, column]]
    return rows


def link(fragments: Sequence[Fragment]) -> Plan:
    """Uses them up. The last has the probes' routines."""
    labels, base = dict[Hashable, int](), 0
    for fragment in fragments:
        labels.update((name, base + offset) for name, offset in fragment.labels.items())
        routines_offset = base
        base += len(fragment.plan.code) + -len(fragment.plan.code) % ROUTINE_ALIGNMENT
    linker = _Linker(labels)
    plans = [linker.placed(fragment) for fragment in fragments]
    tables = {
        field.name: np.concatenate(
            [getattr(plan, field.name) for plan in plans], dtype=np.int32 if field.name in _NARROW else None
        )
        for field in fields(Plan)
        if isinstance(getattr(plans[0], field.name), np.ndarray) and field.name != "code"
    }
    for name in _IN_ORDER:
        tables[name] = tables[name][np.lexsort(np.atleast_2d(tables[name].T)[::-1])]
    order = np.argsort(tables["patch_addresses"], kind="stable")
    for name in ("patch_addresses", "patch_bytes", "patch_groups"):
        tables[name] = tables[name][order]
    assert np.diff(tables["patch_addresses"]).all(), "two patches overlap"
    tables["patch_distances"] = np.argsort(order)[tables["patch_distances"]]
    tables["return_sites"].sort()
    return replace(
        plans[0],
        code=np.frombuffer(linker.code, np.uint8),
        routines_offset=routines_offset,
        slot_bytes=linker.slot_bytes,
        files=tuple(linker.files),
        **tables,  # type: ignore[arg-type]
    )
