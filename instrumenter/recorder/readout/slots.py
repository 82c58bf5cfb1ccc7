"""Knows which function or line of the profile each slot of a thread's block stands for."""

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, THREAD
from instrumenter.arrays import Numbers, padded, table
from instrumenter.recorder.patching.hooks import HookedModule, Hooks, skipped_functions
from instrumenter.rewriter.plan import HIT_TERM, HOOK, PLANNED_LINE, SITE_COUNTER, TIME_TERM, SiteCounter
from instrumenter.selection.selector import ModuleSelection, Selector
from instrumenter.store.writer import ProfileWriter


def module_site(key: int, offset: int) -> int:
    """Names a call site by its module, wherever that is loaded. Unlike an address, it is negative."""
    return ~(key << 32 | offset)


def module_and_offset(site: int) -> tuple[int, int]:
    return divmod(~site, 1 << 32)


class Slots:
    """The plans' tables, joined. Here a slot is a word's index in the block, and a line is its id."""

    def __init__(self, hooks: Hooks, selector: Selector, writer: ProfileWriter) -> None:
        self.probing = hooks.probing
        self._hooks, self._selector, self._writer = hooks, selector, writer
        self._stored = 0
        self._missed_ids: set[int] = set()
        self.function_slots = np.zeros(0, np.int64)  # in order
        self.function_ids: list[tuple[HookedModule, Numbers]] = []  # by position in the module's selection
        self.site_counters = table([], SITE_COUNTER)  # each with a `module_site`, and the callee's id
        self.hit_terms = table([], HIT_TERM)
        self.time_terms = table([], TIME_TERM)
        self.function_of_line = np.zeros(1, np.int64)  # by line id
        self.id_of_slot = np.zeros(THREAD.words, np.int64)  # a function's or a line's

    def update(self) -> None:
        """Enters what is new among the hooks in the profile."""
        hooks, writer = self._hooks, self._writer
        for module in hooks.modules[self._stored :]:
            self.id_of_slot = padded(self.id_of_slot, hooks.block_bytes // FIELD_BYTES)
            self._add(module)
        self._stored = len(hooks.modules)
        for selection, positions, reason in hooks.take_missed():
            for position in positions:
                if (id := self._function_id(selection, position)) not in self._missed_ids:
                    self._missed_ids.add(id)
                    writer.mark_not_measured([id])
                    writer.skip(writer.catalog.name_of(id), selection.functions[position].file, reason)

    def _function_id(self, selection: ModuleSelection, position: int) -> int:
        module, function = selection.module, selection.functions[position]
        own = self._selector.is_own(module, function)
        return self._writer.catalog.function_id(module, function, measured=True, own=own)

    def _add(self, hooked: HookedModule) -> None:
        plan, selection, catalog = hooked.plan, hooked.selection, self._writer.catalog
        for skipped in () if catalog.knows(selection.module) else skipped_functions(selection, plan):
            self._writer.skip(skipped.name, skipped.file, skipped.reason)
        function_ids = np.zeros(len(selection.functions), np.int64)
        for position in plan.hooked_functions:
            function_ids[position] = self._function_id(selection, position)
        self.function_ids.append((hooked, function_ids))
        self._add_site_counters(hooked, function_ids)
        owners = function_ids[plan.lines[:, PLANNED_LINE.function]]
        line_ids = np.array(
            [catalog.line_id(owner, plan.source_line(row)) for row, owner in enumerate(owners.tolist())],
            np.int64,
        )
        self.function_of_line = padded(self.function_of_line, line_ids.max(initial=0) + 1)
        self.function_of_line[line_ids] = owners

        def slots(offsets: Numbers) -> Numbers:
            return (offsets + hooked.first_slot) // FIELD_BYTES

        hits, times = plan.hit_terms.copy(), plan.time_terms.copy()
        for terms, columns in ((hits, HIT_TERM), (times, TIME_TERM)):
            terms[:, columns.line] = line_ids[terms[:, columns.line]]
            terms[:, columns.slot] = slots(terms[:, columns.slot])
        function_slots = slots(plan.hooks[:, HOOK.slot])
        self.function_slots = np.concatenate([self.function_slots, function_slots])
        self.hit_terms = np.concatenate([self.hit_terms, hits])
        self.time_terms = np.concatenate([self.time_terms, times])
        own_times = times[times[:, TIME_TERM.is_own] == 1]
        self.id_of_slot[own_times[:, TIME_TERM.slot]] = own_times[:, TIME_TERM.line]
        self.id_of_slot[function_slots] = function_ids[plan.hooks[:, HOOK.function]]

    def _add_site_counters(self, hooked: HookedModule, function_ids: Numbers) -> None:
        functions = hooked.selection.functions
        id_at = {
            functions[position].address: function_ids[position] for position in hooked.plan.hooked_functions
        }
        rows = [
            SiteCounter(
                module_site(hooked.key, site), id_at[callee], (hooked.first_slot + slot) // FIELD_BYTES
            )
            for site, callee, slot in hooked.plan.site_counters.tolist()
        ]
        self.site_counters = np.concatenate([self.site_counters, table(rows, SITE_COUNTER)])
