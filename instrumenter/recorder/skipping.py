"""What was selected but cannot be measured, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from instrumenter.rewriter.plan import Plan
from instrumenter.selection.selector import ModuleSelection

_INLINED = "inlined everywhere; its time is in its callers, and --lines shows it"


class Skipped(NamedTuple):
    name: str
    file: str | None
    reason: str


def skipped_functions(selection: ModuleSelection, plan: Plan) -> Iterator[Skipped]:
    for position, reason in plan.skipped:
        function = selection.functions[position]
        yield Skipped(function.name, function.file, reason)
    for inlined in selection.inlined:
        yield Skipped(inlined.name, inlined.file, _INLINED)
