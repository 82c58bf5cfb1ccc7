"""What a recording would hook and skip, worked out without running anything."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.programs import find_program
from instrumenter.log import log
from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.profile.short_names import ShortNames
from instrumenter.recorder.patching.hooks import measured_inlined, skipped_functions
from instrumenter.rewriter.cached import module_plan
from instrumenter.rewriter.plan import PLANNED_LINE
from instrumenter.rewriter.target import Target, probing_for
from instrumenter.symbols.loading import open_image

_NAMED = 5


class PlannedFunction(NamedTuple):
    name: str
    module: str
    unit: str | None
    file: str | None
    line: int | None
    hooked: bool
    reason: str | None  # why it is skipped
    inlined: bool = False  # it is measured in its inlined copies, and has no code of its own
    lines: int | None = None  # how many of its lines are counted, under --lines


class Preview(NamedTuple):
    functions: list[PlannedFunction]
    notices: list[str]


def preview(program: str, options: Options, say: Callable[[str], None] = log.info) -> Preview:
    image = open_image(find_program(program, Path.cwd()))
    modules = Modules.before_launch(options, image, say)
    if modules.is_empty:
        raise InstrumenterError(modules.selector.explain_empty())
    result = Preview([], [])
    for selection in modules.selections:
        if not selection.functions and not selection.inlined:
            continue
        name = selection.module.name
        plan = module_plan(selection, Target(image.system, image.arch), probing := probing_for(options))
        lines = Counter(plan.lines[:, PLANNED_LINE.function].tolist())
        for position in plan.hooked_functions:
            function = selection.functions[position]
            row = PlannedFunction(
                function.name, name, function.unit, function.file, function.line, True, None
            )
            result.functions.append(row._replace(lines=lines.get(position)))
        for position in measured_inlined(selection, plan, probing):
            source = selection.sources[position]
            row = PlannedFunction(source.name, name, None, source.file, source.line, True, None, inlined=True)
            result.functions.append(row._replace(lines=lines.get(position)))
        for each in skipped_functions(selection, plan, probing):
            result.functions.append(
                PlannedFunction(each.name, name, each.unit, each.file, each.line, False, each.reason)
            )
    result.functions.sort(key=lambda row: (row.module, row.file or "", row.line or 0, row.name))
    inside = {
        each.name
        for selection in modules.selections
        for each in selection.sources
        if modules.selector.is_inside(each)
    }
    if inside:
        names = sorted(map(ShortNames(inside), inside))
        others = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
        result.notices.append(f"Collects only inside {', '.join(names[:_NAMED])}{others}.")
    modules.report(result.notices.append)
    return result
