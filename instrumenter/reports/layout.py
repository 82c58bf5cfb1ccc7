"""Fits a page to a width, as plain text. Rich's own tables take seconds over a few thousand rows."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size

from instrumenter.reports.page import Cell, CodeLine, Column, Page, Paragraph, Share, Styled, Table
from instrumenter.reports.text import printable

GAP = "  "
_ERROR_WITHOUT_DECIMAL = 0.003
PERCENTAGE_WIDTH = len("100.0% ")
_BAR = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"
_ELLIPSIS = "..."
# Columns are dropped before a name is cut below the first width, and nothing is cut below the second.
_COMFORTABLE = {"name": 32, "prose": 48}
_NARROWEST = 10
# In a pipe nothing is cut, but one long name does not widen every row.
_WIDEST_PADDING = 60


class TableLine(NamedTuple):
    texts: Sequence[str]  # padded or cut to their columns
    cells: Sequence[Cell]  # what each text shows

    def plain(self) -> str:
        return GAP.join(self.texts).rstrip()


class Layout:
    def __init__(self, width: int | None, ascii_only: bool) -> None:
        self._width = width
        self._ascii_only = ascii_only

    def lines(self, page: Page) -> Iterator[TableLine]:
        for block in page:
            yield from self._paragraph(block) if isinstance(block, Paragraph) else self._table(block)

    def _paragraph(self, paragraph: Paragraph, indent: str = "") -> Iterator[TableLine]:
        first, *words = printable(paragraph.text).split(" ")
        lines = [indent + first]
        for word in words:
            if self._width and paragraph.wrap and _length(f"{lines[-1]} {word}") > self._width:
                lines.append(f"{indent}  {word}")
            else:
                lines[-1] += f" {word}"
        return (TableLine([line], [Styled(line, paragraph.style)]) for line in lines)

    def _table(self, table: Table[Any]) -> Iterator[TableLine]:
        columns = table.columns
        cells = [[Styled(column.title, "bold"), *map(column.cell, table.rows)] for column in columns]
        texts = [self._texts(column) for column in cells]
        distinct = [{text: _length(text) for text in set(column)} for column in texts]
        widths = self._fit(columns, [max(lengths.values()) for lengths in distinct])
        placed = []
        for index, width in widths.items():
            kind = columns[index].kind
            fitted = {
                text: self._place(text, width - size, width, kind) for text, size in distinct[index].items()
            }
            placed.append(map(fitted.__getitem__, texts[index]))
        lines = map(TableLine, _by_row(placed), _by_row([cells[index] for index in widths]))
        yield next(lines)
        for row, line in zip(table.rows, lines, strict=False):
            yield line
            if table.detail and (detail := table.detail(row)):
                yield from self._paragraph(Paragraph(detail, "dim"), indent="    ")

    def _fit(self, columns: Sequence[Column[Any]], natural: list[int]) -> dict[int, int]:
        """The width of each column that stays."""
        widths = {index: width for index, width in enumerate(natural) if width}
        if self._width is None:
            return {index: min(width, _WIDEST_PADDING) for index, width in widths.items()}

        def room() -> int:
            return (self._width or 0) - len(GAP) * (len(widths) - 1)

        def needed() -> int:
            return sum(min(width, _COMFORTABLE.get(columns[i].kind, width)) for i, width in widths.items())

        for index in sorted(widths, key=lambda index: -columns[index].rank):
            if columns[index].rank and needed() > room():
                del widths[index]
        flexible = [index for index in widths if columns[index].kind in _COMFORTABLE]
        for index in flexible:
            widths[index] = min(widths[index], self._width)
        while flexible and sum(widths.values()) > room():
            widest = max(flexible, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= 1
        return widths

    def _place(self, text: str, spare: int, width: int, kind: str) -> str:
        if spare >= 0:
            return " " * spare + text if kind == "figure" else text + " " * spare
        if self._width is None:
            return text
        kept = width - len(_ELLIPSIS)
        if kind == "prose":
            return set_cell_size(text, kept) + _ELLIPSIS
        # The end of a qualified name says most, and its indent must stay.
        head = min(kept, max(kept // 3, len(text) - len(text.lstrip()) + 1))
        tail = set_cell_size(text[::-1], kept - head)[::-1] if kept > head else ""
        cut = set_cell_size(text, head) + _ELLIPSIS + tail
        return cut + " " * (width - cell_len(cut))

    def _texts(self, cells: Iterable[Cell]) -> list[str]:
        texts = [cell if isinstance(cell, str) else self._text(cell) for cell in cells]
        return texts if "".join(texts).isprintable() else list(map(printable, texts))

    def _text(self, cell: Styled | Share | CodeLine) -> str:
        if isinstance(cell, Styled):
            return cell.text
        if isinstance(cell, CodeLine):
            return cell.lines[cell.position].expandtabs(4)
        whole, eighths = divmod(round(cell.fraction * _BAR * 8), 8)
        bar = (
            "#" * round(cell.fraction * _BAR) if self._ascii_only else "█" * whole + _EIGHTHS[eighths].strip()
        )
        decimals = 1 if cell.error < _ERROR_WITHOUT_DECIMAL else 0
        return f"{cell.fraction:6.{decimals}%} {bar:{_BAR}}"


def _length(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _by_row(columns: Sequence[Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=True) if columns else repeat(())
