"""The profiler's own words go to stderr, since stdout is the program's."""

import sys
from contextlib import suppress

from instrumenter.reports.text import printable_lines


def say(message: str) -> None:
    """Print progress, a warning or an error. A closed stderr must not end a recording."""
    if sys.stderr:
        with suppress(OSError):  # there is nowhere else to say it
            print(f"instrument: {printable_lines(message)}", file=sys.stderr, flush=True)
