"""Prints a page: fitted and in colour on a terminal, whole and plain anywhere else."""

import os
from typing import TextIO

from instrumenter.reports.layout import Layout
from instrumenter.reports.page import Page

# Rich takes these as asking for a terminal's width or colours.
_TERMINAL_VARIABLES = frozenset({"COLUMNS", "FORCE_COLOR", "TTY_COMPATIBLE"})


def show(page: Page, stream: TextIO) -> None:
    if stream.isatty() or not _TERMINAL_VARIABLES.isdisjoint(os.environ):
        from instrumenter.reports.colouring import show_in_colour  # Rich's console is slow to import

        show_in_colour(page, stream)
    else:
        layout = Layout(None, ascii_only=not (stream.encoding or "utf-8").lower().startswith("utf"))
        stream.write("".join([f"{line.plain()}\n" for line in layout.lines(page)]))
        stream.flush()
