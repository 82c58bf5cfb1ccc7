"""Finds a run's own profile, and tells the user when the run measured nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from instrumenter.store import files
from instrumenter.store.history import History


def own_profile(output: Path) -> Path:
    """Where the last run that was recorded to `output` left its profile."""
    empty_run = History(output).empty_run
    return empty_run if files.is_profile(empty_run) else output


@contextmanager
def announcing_empty_run(output: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Goes around a recording to `output`."""
    empty_run = History(output).empty_run
    kept = f"so {output} is still the earlier profile. This run's own is {empty_run}"
    stale = _written_at(empty_run)
    try:
        yield
    except BaseException:
        if _written_at(empty_run) not in (None, stale):
            say(f"this run measured nothing, {kept}")
        raise
    nothing = "this run measured nothing (no hooked code ran, or no sample was taken)"
    if own_profile(output) == empty_run:
        say(f"{nothing}, {kept}")
    elif files.is_empty_run(output):
        say(nothing)


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if os.path.isfile(path) else None
