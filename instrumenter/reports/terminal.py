"""Fits a page to the terminal. Rich's own tables take seconds over a few thousand rows."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from instrumenter.reports.page import Cell, Code, Column, Page, Paragraph, Share, Styled, Table
from instrumenter.reports.text import printable

_GAP = 2
_BAR = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"
_ELLIPSIS = "..."
# Columns are dropped before a name is cut below the first width, and nothing is cut below the second.
_COMFORTABLE = {"name": 32, "prose": 48}
_NARROWEST = 10
# In a pipe nothing is cut, but one long name does not widen every row.
_WIDEST_PADDING = 60

_Line = list[Segment]


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit, and lose the program's status


def show(page: Page, stream: TextIO) -> None:
    console = _Console(file=stream)
    fitted = stream.isatty() or "COLUMNS" in os.environ
    layout = _Layout(
        console.width if fitted else None, console.options.ascii_only, console.color_system is not None
    )
    segments = []
    for block in page:
        for line in layout.paragraph(block) if isinstance(block, Paragraph) else layout.table(block):
            segments += [*line, Segment.line()]
    console.print(Segments(segments), crop=False, end="")


class _Layout:
    def __init__(self, width: int | None, ascii_only: bool, coloured: bool) -> None:
        self._width = width
        self._ascii_only = ascii_only
        self._coloured = coloured
        self._highlighted: dict[int, list[_Line]] = {}

    def paragraph(self, paragraph: Paragraph, indent: str = "") -> Iterator[_Line]:
        text = printable(paragraph.text)
        first, *words = text.split(" ")
        lines = [indent + first]
        for word in words:
            if self._width and paragraph.wrap and cell_len(f"{lines[-1]} {word}") > self._width:
                lines.append(f"{indent}  {word}")
            else:
                lines[-1] += f" {word}"
        return ([_segment(line, paragraph.style)] for line in lines)

    def table(self, table: Table[Any]) -> Iterator[_Line]:
        columns = table.columns
        cells = [
            [
                [_segment(printable(column.title), "bold")],
                *(self._cell(column.cell(row)) for row in table.rows),
            ]
            for column in columns
        ]
        widths = self._fit(columns, [max(map(Segment.get_line_length, column)) for column in cells])
        for number in range(len(table.rows) + 1):
            line: _Line = []
            for index, width in widths.items():
                line += [*self._place(cells[index][number], columns[index], width), Segment(" " * _GAP)]
            while line and not line[-1].text.strip():
                line.pop()
            yield line
            if number and table.detail and (detail := table.detail(table.rows[number - 1])):
                yield from self.paragraph(Paragraph(detail, "dim"), indent="    ")

    def _fit(self, columns: Sequence[Column[Any]], natural: list[int]) -> dict[int, int]:
        """The width of each column that stays."""
        widths = {index: width for index, width in enumerate(natural) if width}
        if self._width is None:
            return {index: min(width, _WIDEST_PADDING) for index, width in widths.items()}

        def room() -> int:
            return (self._width or 0) - _GAP * (len(widths) - 1)

        def needed() -> int:
            return sum(min(width, _COMFORTABLE.get(columns[i].kind, width)) for i, width in widths.items())

        for index in sorted(widths, key=lambda index: -columns[index].rank):
            if columns[index].rank and needed() > room():
                del widths[index]
        flexible = [index for index in widths if columns[index].kind != "figure"]
        for index in flexible:
            widths[index] = min(widths[index], self._width)
        while flexible and sum(widths.values()) > room():
            widest = max(flexible, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= 1
        return widths

    def _place(self, cell: _Line, column: Column[Any], width: int) -> _Line:
        spare = width - Segment.get_line_length(cell)
        if spare >= 0:
            padding = Segment(" " * spare)
            return [padding, *cell] if column.kind == "figure" else [*cell, padding]
        if self._width is None:
            return cell
        kept = width - len(_ELLIPSIS)
        if column.kind == "prose":
            return [*Segment.adjust_line_length(cell, kept), Segment(_ELLIPSIS)]
        text = "".join(segment.text for segment in cell)
        # The end of a qualified name says most, and its indent must stay.
        head = min(kept, max(kept // 3, len(text) - len(text.lstrip()) + 1))
        tail = set_cell_size(text[::-1], kept - head)[::-1] if kept > head else ""
        cut = set_cell_size(text, head) + _ELLIPSIS + tail
        return [Segment(cut + " " * (width - cell_len(cut)), cell[0].style)]

    def _cell(self, cell: Cell) -> _Line:
        if isinstance(cell, Share):
            return self._share(cell.fraction)
        if isinstance(cell, Code):
            return self._code(cell)
        if isinstance(cell, Styled):
            return [_segment(printable(cell.text), cell.style)]
        return [Segment(printable(cell))]

    def _share(self, fraction: float) -> _Line:
        whole, eighths = divmod(round(fraction * _BAR * 8), 8)
        bar = "#" * round(fraction * _BAR) if self._ascii_only else "█" * whole + _EIGHTHS[eighths].strip()
        colour = "red" if fraction >= 0.2 else "yellow" if fraction >= 0.05 else "green"
        return [Segment(f"{fraction:6.1%} "), _segment(bar.ljust(_BAR), colour)]

    def _code(self, code: Code) -> _Line:
        if not self._coloured:
            return [Segment(printable(code.lines[code.index_in_file].expandtabs(4)))]
        from instrumenter.reports.highlighting import highlight  # Pygments is slow to import

        if id(code.lines) not in self._highlighted:
            self._highlighted[id(code.lines)] = highlight(code.filename, code.lines)
        line = self._highlighted[id(code.lines)][code.index_in_file]
        return list(Segment.apply_style(line, post_style=Style.parse(code.style or "none")))


def _segment(text: str, style: str) -> Segment:
    return Segment(text, Style.parse(style) if style else None)
