"""Knows which function or line of the profile each slot of a thread's block stands for."""

from collections.abc import Iterable, Iterator

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, THREAD
from instrumenter.arrays import Numbers, padded, table
from instrumenter.progress import Progress
from instrumenter.recorder.patching.hooks import HookedModule, Hooks, measured_inlined, skipped_functions
from instrumenter.rewriter.plan import (
    HIT_TERM,
    HOOK,
    LIBRARY_SITE,
    PLANNED_LINE,
    SCOPE,
    SCOPE_START,
    SITE_COUNTER,
    TIME_TERM,
    TIMER_START,
    PlannedLine,
    Scope,
)
from instrumenter.selection.selector import ModuleSelection, Selector
from instrumenter.store.writer import ProfileWriter
from instrumenter.symbols.model import SourceLine


def module_site(key: int, offset: int) -> int:
    """Names a call site by its module, wherever that is loaded. Unlike an address, it is negative."""
    return ~(key << 32 | offset)


def module_and_offset(site: int) -> tuple[int, int]:
    return divmod(~site, 1 << 32)


class PlacedModule:
    """Turns a plan's numbers into those of the joined tables."""

    def __init__(self, hooked: HookedModule, function_ids: Numbers, first_scope: int) -> None:
        self.hooked, self._first_scope = hooked, first_scope
        self.function_ids = function_ids  # by position among the selection's sources

    def slots(self, offsets: Numbers) -> Numbers:
        return (offsets + self.hooked.first_slot) // FIELD_BYTES

    def scopes(self, numbers: Numbers) -> Numbers:
        return np.where(numbers > 0, numbers - 1 + self._first_scope, 0)

    def terms(self, terms: Numbers, rows: Numbers | None = None) -> Numbers:
        """For a table of HitTerm. `rows` has the new number of each of its rows."""
        terms = terms.copy()
        if rows is not None:
            terms[:, HIT_TERM.row] = rows[terms[:, HIT_TERM.row]]
        terms[:, HIT_TERM.slot] = self.slots(terms[:, HIT_TERM.slot])
        terms[:, HIT_TERM.host] = self.function_ids[terms[:, HIT_TERM.host]]
        return terms


class Slots:
    """The plans' tables, joined. Here a slot is a word's index in the block, and a function or line is its
    id."""

    def __init__(self, hooks: Hooks, selector: Selector, writer: ProfileWriter) -> None:
        self.probing = hooks.probing
        self._hooks, self._selector, self._writer = hooks, selector, writer
        self._missed_ids: set[int] = set()
        self._files: list[str] = []
        self.modules: list[PlacedModule] = []
        # In order. The frames that --inside opens for inlined functions have theirs too, with the id 0.
        self.function_slots = np.zeros(0, np.int64)
        self.is_hooked = np.zeros(1, bool)  # by id, up to the last measured function or host
        self.inside_ids: set[int] = set()
        self.phase_ids: set[int] = set()
        self.partly_counted: set[int] = set()  # some of their copies have no counters
        self.site_counters = table([], SITE_COUNTER)  # each with a `module_site`
        self.library_sites = table([], LIBRARY_SITE)  # likewise
        self.callee_slots = np.zeros(0, np.int64)  # of those site counters
        self.scopes = table([Scope(0, 0, 0, -1, 0)], SCOPE)
        self.hit_terms = self.instruction_terms = self.run_terms = self.doubt_terms = table([], HIT_TERM)
        self.counters, self.counter_laps = table([], HIT_TERM), np.zeros(0, np.int64)  # as in Plan
        self.time_terms = table([], TIME_TERM)
        self.function_of_line = np.zeros(1, np.int64)  # by line id
        self.id_of_slot = np.zeros(THREAD.words, np.int64)  # a function's or a line's
        self.host_of_timer = self.scope_of_timer = np.zeros(THREAD.words, np.int64)

    @property
    def function_count(self) -> int:
        return len(self.is_hooked)

    def calling_line(self, scope: Scope) -> SourceLine | None:
        return SourceLine(self._files[scope.file], scope.line) if scope.file >= 0 else None

    def nesting(self, scope: int) -> Iterator[tuple[int, int]]:
        """The scope and those around it, from the inside out, each with its function's id."""
        while scope:
            parent, function_id = self.scopes[scope, [SCOPE.parent, SCOPE.function]].tolist()
            yield scope, function_id
            scope = parent

    def update(self) -> None:
        """Enters what is new among the hooks in the profile."""
        for module in self._hooks.modules[len(self.modules) :]:
            self._add(module)
        for selection, positions, reason in self._hooks.take_missed():
            self._mark_missed(selection, positions, reason)

    def _mark_missed(self, selection: ModuleSelection, positions: Iterable[int], reason: str) -> None:
        writer, ids = self._writer, {at: self._function_id(selection, at) for at in positions}
        for position, id in ids.items():
            if selection.is_selected(position) and id not in self._missed_ids:
                self._missed_ids.add(id)
                writer.mark_not_measured([id])
                writer.skip(writer.catalog.name_of(id), selection.sources[position].file, reason)
        hosted = np.isin(self.scopes[:, SCOPE.host], [*ids.values()])
        self.partly_counted.update(self.scopes[hosted, SCOPE.function].tolist())

    def _function_id(self, selection: ModuleSelection, position: int) -> int:
        module, function = selection.module, selection.sources[position]
        own, measured = self._selector.is_own(module, function), selection.is_selected(position)
        return self._writer.catalog.function_id(module, function, measured=measured, own=own)

    def _add(self, hooked: HookedModule) -> None:
        plan, selection = hooked.plan, hooked.selection
        if not self._writer.catalog.knows(selection.module):
            for skipped in skipped_functions(selection, plan, self.probing):
                self._writer.skip(skipped.name, skipped.file, skipped.reason)
        size = self._hooks.block_bytes // FIELD_BYTES
        self.id_of_slot, self.host_of_timer, self.scope_of_timer = (
            padded(each, size) for each in (self.id_of_slot, self.host_of_timer, self.scope_of_timer)
        )
        module = PlacedModule(hooked, self._enter_functions(hooked), len(self.scopes))
        self.modules.append(module)
        self._add_lines(module)
        self._add_hooks(module)
        self._add_scopes(module)
        self._add_sites(module)

    def _enter_functions(self, hooked: HookedModule) -> Numbers:
        plan, selection = hooked.plan, hooked.selection
        ids = np.zeros(len(selection.sources), np.int64)
        measured = [*plan.hooked_functions, *measured_inlined(selection, plan, self.probing)]
        entered = [*dict.fromkeys([*measured, *plan.scopes[1:, SCOPE.host].tolist()])]
        progress = Progress("entering functions in the profile", len(entered), "functions")
        ids[entered] = [self._function_id(selection, position) for position in progress.through(entered)]
        for position in measured if self._selector.has_triggers else ():
            function, id = selection.sources[position], int(ids[position])
            self.inside_ids.update([id] * self._selector.is_inside(function))
            self.phase_ids.update([id] * self._selector.is_phase(function))
        self.partly_counted.update(ids[plan.partly_counted].tolist())
        self.is_hooked = padded(self.is_hooked, ids.max(initial=0) + 1)
        self.is_hooked[ids[plan.hooks[:, HOOK.function]]] = True
        return ids

    def _add_hooks(self, module: PlacedModule) -> None:
        plan = module.hooked.plan
        slots = module.slots(plan.hooks[:, HOOK.slot])
        self.id_of_slot[slots] = ids = module.function_ids[plan.hooks[:, HOOK.function]]
        self._writer.note_fingerprints(
            zip(ids.tolist(), plan.hooks[:, HOOK.fingerprint].tolist(), strict=True)
        )
        slots = np.sort(np.append(slots, module.slots(plan.inside_slots)))
        self.function_slots = np.concatenate([self.function_slots, slots])

    def _add_lines(self, module: PlacedModule) -> None:
        plan, line_id = module.hooked.plan, self._writer.catalog.line_id
        owners = module.function_ids[plan.lines[:, PLANNED_LINE.function]]
        rows = zip(owners.tolist(), map(PlannedLine._make, plan.lines.tolist()), strict=True)
        ids = np.array(
            [line_id(id, SourceLine(plan.files[row.file], row.line)) for id, row in rows], np.int64
        )
        self.function_of_line = padded(self.function_of_line, ids.max(initial=0) + 1)
        self.function_of_line[ids] = owners
        self.hit_terms = np.concatenate([self.hit_terms, module.terms(plan.hit_terms, ids)])
        instructions = module.terms(plan.instruction_terms, ids)
        self.instruction_terms = np.concatenate([self.instruction_terms, instructions])
        times = plan.time_terms.copy()
        times[:, TIME_TERM.line] = ids[times[:, TIME_TERM.line]]
        times[:, TIME_TERM.slot] = module.slots(times[:, TIME_TERM.slot])
        times[:, TIME_TERM.host] = module.function_ids[times[:, TIME_TERM.host]]
        self.time_terms = np.concatenate([self.time_terms, times])
        own = times[times[:, TIME_TERM.is_own] == 1]
        self.id_of_slot[own[:, TIME_TERM.slot]] = own[:, TIME_TERM.line]
        self.host_of_timer[own[:, TIME_TERM.slot]] = own[:, TIME_TERM.host]

    def _add_scopes(self, module: PlacedModule) -> None:
        plan = module.hooked.plan
        scopes, numbers = plan.scopes[1:].copy(), module.scopes(np.arange(len(plan.scopes)))
        scopes[:, SCOPE.parent] = numbers[scopes[:, SCOPE.parent]]
        for column in (SCOPE.host, SCOPE.function):
            scopes[:, column] = module.function_ids[scopes[:, column]]
        scopes[scopes[:, SCOPE.file] >= 0, SCOPE.file] += len(self._files)
        self._files += plan.files
        self.scopes = np.concatenate([self.scopes, scopes])
        self.run_terms = np.concatenate([self.run_terms, module.terms(plan.run_terms, numbers)])
        self.doubt_terms = np.concatenate([self.doubt_terms, module.terms(plan.doubt_terms, numbers)])
        self.counters = np.concatenate([self.counters, module.terms(plan.counters)])
        self.counter_laps = np.concatenate([self.counter_laps, plan.counter_laps])
        starts, timers = plan.scope_starts, plan.timer_starts
        around = np.searchsorted(starts[:, SCOPE_START.address], timers[:, TIMER_START.address], "right")
        found = np.append(0, numbers[starts[:, SCOPE_START.scope]])[around]
        self.scope_of_timer[module.slots(timers[:, TIMER_START.slot])] = found

    def _add_sites(self, module: PlacedModule) -> None:
        hooked = module.hooked
        plan, functions = hooked.plan, hooked.selection.functions
        hooked_positions = plan.hooks[:, HOOK.function]
        addresses = np.array([functions[at].address for at in plan.hooked_functions], np.int64)
        order, counters = np.argsort(addresses), plan.site_counters.copy()
        callees = order[np.searchsorted(addresses, counters[:, SITE_COUNTER.callee], sorter=order)]
        counters[:, SITE_COUNTER.callee] = module.function_ids[hooked_positions[callees]]
        counters[:, SITE_COUNTER.site] = module_site(hooked.key, 0) - counters[:, SITE_COUNTER.site]
        counters[:, SITE_COUNTER.slot] = module.slots(counters[:, SITE_COUNTER.slot])
        self.site_counters = np.concatenate([self.site_counters, counters])
        self.callee_slots = np.append(self.callee_slots, module.slots(plan.hooks[callees, HOOK.slot]))
        sites = plan.library_sites.copy()
        sites[:, LIBRARY_SITE.end] = module_site(hooked.key, 0) - sites[:, LIBRARY_SITE.end]
        sites[:, LIBRARY_SITE.slot] = module.slots(sites[:, LIBRARY_SITE.slot])
        self.library_sites = np.concatenate([self.library_sites, sites])
