"""Plans, from the cache where they were made before. That spares importing the decoder and the assembler."""

from collections.abc import Callable

from instrumenter import cache
from instrumenter.rewriter.plan import Plan
from instrumenter.rewriter.target import Probing, Target
from instrumenter.selection.selector import ModuleSelection
from instrumenter.symbols.locations import identity


def _cached(key: str, make: Callable[[], Plan]) -> Plan:
    if (stored := cache.load(key)) is not None:
        return Plan.from_bytes(stored)
    plan = make()
    cache.save(key, plan.to_bytes())
    return plan


def module_plan(selection: ModuleSelection, target: Target, probing: Probing) -> Plan:
    module = selection.module

    def make() -> Plan:
        from instrumenter.rewriter.planner import plan_module

        return plan_module(module, selection.functions, selection.counts_lines_of, target, probing)

    functions = [(function.pieces, function.file) for function in selection.functions]
    files = [*filter(selection.counts_lines_of, module.source_files())] if probing.lines else []
    return _cached(repr(("plan", identity(module), target, probing, functions, files)), make)


def services_plan(target: Target, probing: Probing) -> Plan:
    def make() -> Plan:
        from instrumenter.rewriter.planner import plan_services

        return plan_services(target, probing)

    return _cached(repr(("services", target, probing)), make)
