"""One run of a program, from its name to its profile."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.programs import find_program, launch, reading_files_for
from instrumenter.options import Options
from instrumenter.recorder.collecting import Collecting, wait_for_end
from instrumenter.recorder.equipment import equip
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.signals import noting_signals
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.output import ProfileFile
from instrumenter.symbols.loading import check_profilable, open_image
from instrumenter.symbols.model import Image


def _select(image: Image, options: Options, say: Callable[[str], None]) -> Modules:
    check_profilable(image)
    modules = Modules(options, image)
    modules.offer_libraries()
    if modules.is_empty:
        if not modules.may_load_more:
            raise InstrumenterError(modules.selector.explain_empty())
        reason = modules.selector.explain_empty()
        say(f"nothing is selected yet, but the program may load a library that matches.\nSo far: {reason}")
    return modules


def record(
    argv: Sequence[str], options: Options, output: Path, directory: Path | None, say: Callable[[str], None]
) -> int:
    """Returns the program's exit status. The earlier profile stays unless this run measures something."""
    directory = directory or Path.cwd()
    ticks = Ticks(options.clock)
    image = open_image(find_program(argv[0], directory))
    profile = ProfileFile(output)
    modules = None if options.sample else _select(image, options, say)
    with (
        closing(launch(image, argv, directory, modules.is_hooked if modules else None)) as program,
        reading_files_for(program.host_pid, options),  # it may become another user's, or start one
    ):
        collectors = equip([program], image.path, modules, options, ticks, say, children=True)
        ticks.calibrate()
        with (
            noting_signals() as signals,
            closing(profile.create(argv, directory, options, system=image.system, attached=False)) as writer,
        ):
            collecting = Collecting(collectors, writer, ticks)
            try:
                collecting.run(signals, options.duration)
                if modules:
                    modules.report(writer.notice)
                writer.commit()
            finally:  # whatever becomes of the profile, the program runs to its end
                ending = wait_for_end(program, signals) if collecting.has_begun else None
            exit_code = (ending and ending.exit_code) or 0
            writer.update(exit_code=exit_code)
    for collector in collectors:
        collector.check_selection()
    return exit_code
