"""Hands a page to Rich, which knows the terminal's width and how to colour it."""

import os
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from instrumenter.reports.layout import GAP, Layout, TableLine
from instrumenter.reports.page import Cell, CodeLine, Page, Share, Styled


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit, and lose the program's status


def show_in_colour(page: Page, stream: TextIO) -> None:
    console = _Console(file=stream)
    width = console.width if stream.isatty() or "COLUMNS" in os.environ else None
    painter, is_coloured = _Painter(), console.color_system is not None
    segments: list[Segment] = []
    for line in Layout(width, console.options.ascii_only).lines(page):
        segments += painter.line(line) if is_coloured else [Segment(line.plain())]
        segments.append(Segment.line())
    console.print(Segments(segments), crop=False, end="")


class _Painter:
    def __init__(self) -> None:
        self._highlighted: dict[int, list[list[Segment]]] = {}

    def line(self, line: TableLine) -> Iterator[Segment]:
        blank = ""
        for text, cell in zip(*line, strict=True):
            if shown := text.rstrip():
                yield Segment(blank)
                yield from self._cell(shown, cell)
                blank = ""
            blank += text[len(shown) :] + GAP

    def _cell(self, text: str, cell: Cell) -> list[Segment]:
        if isinstance(cell, Share):
            colour = "red" if cell.fraction >= 0.2 else "yellow" if cell.fraction >= 0.05 else "green"
            percentage, sign, bar = text.partition("%")
            return [Segment(percentage + sign), Segment(bar, Style.parse(colour))]
        if isinstance(cell, CodeLine):
            tokens = self._code(text, cell)
            return [*Segment.apply_style(tokens, post_style=Style(bold=True) if cell.is_notable else None)]
        if isinstance(cell, Styled) and cell.style:
            word = text.lstrip()
            return [Segment(text[: -len(word)]), Segment(word, Style.parse(cell.style))]
        return [Segment(text)]

    def _code(self, text: str, code: CodeLine) -> Iterator[Segment]:
        """`text` may be a part of the line, with another indent."""
        from instrumenter.reports.highlighting import highlight  # Pygments is slow to import

        if id(code.lines) not in self._highlighted:
            self._highlighted[id(code.lines)] = highlight(code.filename, code.lines)
        tokens = self._highlighted[id(code.lines)][code.position]
        whole, rest = "".join(token.text for token in tokens), text.lstrip(" ")
        yield Segment(text[: len(text) - len(rest)])
        end = -(len(whole) - len(whole.lstrip(" ")) + code.passed)
        for token in tokens:
            start, end = end, end + len(token.text)
            if part := rest[max(0, start) : max(0, end)]:
                yield Segment(part, token.style)
