"""Gives each rewritten module its slots, and knows what every slot stands for in the profile."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, THREAD
from instrumenter.interrupts import dispensable
from instrumenter.recorder.skipping import skipped_functions
from instrumenter.rewriter.cached import module_plan
from instrumenter.rewriter.plan import Numbers, Plan, table
from instrumenter.rewriter.target import Probing, Target
from instrumenter.selection.selector import ModuleSelection, Selector
from instrumenter.store.writer import ProfileWriter
from instrumenter.symbols.model import Function

_ANNOUNCED_FROM_FUNCTIONS = 1500
_EARLY = "the loader runs it to resolve an ifunc, before any probe is in place"


@dataclass(frozen=True)
class HookedModule:
    key: int
    selection: ModuleSelection
    plan: Plan
    first_slot: int


class Hooks:
    """In the tables, a slot is the index of a word in a thread's block."""

    def __init__(
        self, target: Target, probing: Probing, selector: Selector, say: Callable[[str], None]
    ) -> None:
        self.probing = probing
        self._target, self._selector, self._say = target, selector, say
        self.modules: list[HookedModule] = []
        self.block_bytes = THREAD.size
        self._stored = 0
        self._unmeasured: list[tuple[ModuleSelection, Iterable[int], str]] = []
        self._listed: set[int] = set()
        self.functions = table([], 2)  # slot, function id; by slot
        self.hit_terms = table([], 3)  # line id, slot, factor
        self.time_terms = table([], 3)  # line id, slot, whether it is the line's own time
        self.function_of_line = np.zeros(1, np.int64)  # by line id
        self.id_of_slot = np.zeros(THREAD.words, np.int64)  # a function's or a line's

    def add(self, selection: ModuleSelection) -> HookedModule:
        for module in self.modules:
            if module.selection is selection:
                return module
        if len(selection.functions) >= _ANNOUNCED_FROM_FUNCTIONS:
            self._say(f"preparing {len(selection.functions):,} functions of {selection.module.name}")
        with dispensable():
            plan = module_plan(selection, self._target, self.probing)
        self.modules.append(HookedModule(len(self.modules), selection, plan, self.block_bytes))
        self.block_bytes += plan.slot_bytes
        self.miss(selection, plan.early.tolist(), _EARLY)
        return self.modules[-1]

    def remove_last(self) -> None:
        self.block_bytes = self.modules.pop().first_slot

    def miss(self, selection: ModuleSelection, positions: Iterable[int], reason: str) -> None:
        """These functions can run without their probes, so no count of theirs can be trusted."""
        self._unmeasured.append((selection, positions, reason))

    def inside_slots(self) -> list[int]:
        return [
            module.first_slot + slot
            for module in self.modules
            for position, slot in module.plan.hooks.tolist()
            if self._selector.is_inside(module.selection.functions[position])
        ]

    def store(self, writer: ProfileWriter) -> None:
        """Enters the modules that are new since the last time in the profile."""
        if self._stored < len(self.modules):
            self.id_of_slot = np.pad(
                self.id_of_slot, (0, self.block_bytes // FIELD_BYTES - len(self.id_of_slot))
            )
        for module in self.modules[self._stored :]:
            self._store_module(writer, module)
        self._stored = len(self.modules)
        for selection, positions, reason in self._unmeasured:
            for function in (selection.functions[position] for position in positions):
                if (id := self._function_id(writer, selection, function)) not in self._listed:
                    self._listed.add(id)
                    writer.mark_not_measured([id])
                    writer.skip(writer.catalog.name_of(id), function.file, reason)
        self._unmeasured.clear()

    def _function_id(self, writer: ProfileWriter, selection: ModuleSelection, function: Function) -> int:
        own = self._selector.is_own(selection.module, function)
        return writer.catalog.function_id(selection.module, function, measured=True, own=own)

    def _store_module(self, writer: ProfileWriter, hooked: HookedModule) -> None:
        plan, selection, catalog = hooked.plan, hooked.selection, writer.catalog
        for skipped in () if catalog.knows(selection.module) else skipped_functions(selection, plan):
            writer.skip(skipped.name, skipped.file, skipped.reason)
        function_ids = np.zeros(len(selection.functions), np.int64)
        for position in plan.hooks[:, 0].tolist():
            function_ids[position] = self._function_id(writer, selection, selection.functions[position])
        owners = function_ids[plan.lines[:, 0]]
        line_ids = np.array(
            [catalog.line_id(owner, plan.source_line(row)) for row, owner in enumerate(owners.tolist())],
            np.int64,
        )
        missing = max(0, line_ids.max(initial=0) + 1 - len(self.function_of_line))
        self.function_of_line = np.pad(self.function_of_line, (0, missing))
        self.function_of_line[line_ids] = owners

        def slots(offsets: Numbers) -> Numbers:
            return (offsets + hooked.first_slot) // FIELD_BYTES

        functions = np.column_stack([slots(plan.hooks[:, 1]), function_ids[plan.hooks[:, 0]]])
        hits, times = (
            np.column_stack([line_ids[terms[:, 0]], slots(terms[:, 1]), terms[:, 2]])
            for terms in (plan.hit_terms, plan.time_terms)
        )
        self.functions = np.concatenate([self.functions, functions])
        self.hit_terms = np.concatenate([self.hit_terms, hits])
        self.time_terms = np.concatenate([self.time_terms, times])
        own_times = times[times[:, 2] == 1]
        self.id_of_slot[own_times[:, 1]] = own_times[:, 0]
        self.id_of_slot[functions[:, 0]] = functions[:, 1]
