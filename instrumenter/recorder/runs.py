"""The way in for `run`, `rerun` and the Python API."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from instrumenter.durations import parse_duration_ns
from instrumenter.errors import InstrumenterError
from instrumenter.options import Clock, Options
from instrumenter.recorder.outcome import announcing_empty_run
from instrumenter.recorder.recording import record


def record_runs(
    argv: Sequence[str],
    options: Options,
    output: Path,
    *,
    directory: Path | None = None,
    say: Callable[[str], None],
) -> int:
    """Record `options.repeat` runs, and return the last one's exit status."""
    _check(argv, options)
    with announcing_empty_run(output, say):
        if options.repeat == 1:
            return record(argv, options, output, directory, say)
        from instrumenter.recorder.repeats import record_repeats

        return record_repeats(argv, options, output, directory, say)


def _check(argv: Sequence[str], options: Options) -> None:
    """The command line has checked all this; the Python API has not."""
    if not argv:
        raise InstrumenterError("there is no program to run; give its path as the first item of argv")
    if options.clock not in get_args(Clock):
        raise InstrumenterError(
            f"there is no clock {options.clock!r}; use one of {', '.join(get_args(Clock))}"
        )
    if options.events not in (None, "all", "none") and parse_duration_ns(str(options.events)) is None:
        raise InstrumenterError(
            f"events is {options.events!r}; use 'all', 'none' or a duration such as '1ms'"
        )
    for name, value in (("repeat", options.repeat), ("rate", options.rate), ("duration", options.duration)):
        if value is not None and not value > 0:
            raise InstrumenterError(f"{name} is {value}; it must be above zero")
