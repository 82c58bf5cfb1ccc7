"""What was selected but cannot be measured, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from instrumenter.rewriter.plan import Plan
from instrumenter.selection.selector import ModuleSelection

_INLINED = "inlined everywhere; its time is in its callers, and --lines shows it"


class SkippedFunction(NamedTuple):
    name: str
    unit: str | None
    file: str | None
    line: int | None
    reason: str


def skipped_functions(selection: ModuleSelection, plan: Plan) -> Iterator[SkippedFunction]:
    for position, reason in plan.skipped:
        function = selection.functions[position]
        yield SkippedFunction(function.name, function.unit, function.file, function.line, reason)
    for inlined in selection.inlined:
        yield SkippedFunction(inlined.name, None, inlined.file, inlined.line, _INLINED)
