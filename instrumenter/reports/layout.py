"""Fits a page to a width, as plain text. Rich's own tables take seconds over a few thousand rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

from rich.cells import cell_len

from instrumenter.profile.short_names import ELLIPSIS
from instrumenter.reports import units
from instrumenter.reports.cutting import cut, cut_name, first_part
from instrumenter.reports.page import Cell, CodeLine, Column, Page, Paragraph, Share, Styled, Table
from instrumenter.reports.text import printable

GAP = "  "
_WORD = re.compile(r"(?:^| )((?:`[^`]*`|[^ ])*)")
_PERCENTAGE_WIDTH = len("100.0% ")
_BAR = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"
_RANK_OF_BARS = 3  # they go before the columns of a lower rank
# Bars are dropped before a name is cut below the first width, and other columns before the second. Nothing is
# cut below the third.
_ROOMY = 48
_COMFORTABLE = {"name": 34, "prose": 40}
_NARROWEST = 10
_LEAST_INDENT = 4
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
        self._ellipsis = "..." if ascii_only else ELLIPSIS

    def lines(self, page: Page) -> Iterator[TableLine]:
        for block in page:
            yield from self._paragraph(block) if isinstance(block, Paragraph) else self._table(block)

    def _paragraph(self, paragraph: Paragraph, indent: str = "") -> Iterator[TableLine]:
        first, *words = self._words(printable(paragraph.text).replace(ELLIPSIS, self._ellipsis), indent)
        lines = [indent + first]
        for word in words:
            if self._width and paragraph.wrap and _length(f"{lines[-1]} {word}") > self._width:
                lines.append(f"{indent}  {word}")
            else:
                lines[-1] += f" {word}"
        return (TableLine([line], [Styled(line, paragraph.style)]) for line in lines)

    def _words(self, text: str, indent: str) -> Iterator[str]:
        """A quoted command counts as one if it fits a line, so that it can be copied."""
        for word in _WORD.findall(text):
            yield from [word] if _length(f"{indent}  {word}") <= (self._width or 0) else word.split(" ")

    def _table(self, table: Table[Any]) -> Iterator[TableLine]:
        columns = table.columns
        cells = [[Styled(column.title, "bold"), *map(column.cell, table.rows)] for column in columns]
        texts = [self._texts(column) for column in cells]
        distinct = [{text: _length(text) for text in set(column)} for column in texts]
        widths = self._fit(columns, [max(lengths.values()) for lengths in distinct])
        placed: list[Iterable[str]] = []
        unclear: dict[int, str] = {}  # by row: a name that, once cut, reads like another
        for index, width in widths.items():
            kind = columns[index].kind
            if kind == "share" and width < max(distinct[index].values()):
                title, *shares = texts[index]
                bare = (text[:_PERCENTAGE_WIDTH].rstrip() for text in shares)
                placed.append([text.rjust(width) for text in (title, *bare)])
                continue
            fitted = {
                text: self._place(text, width - size, width, kind) for text, size in distinct[index].items()
            }
            placed.append(map(fitted.__getitem__, texts[index]))
            if kind == "name" and self._width:
                readings = Counter(
                    short.strip() for short in {t.strip(): s for t, s in fitted.items()}.values()
                )
                unclear |= {
                    row: text.strip()
                    for row, text in enumerate(texts[index][1:])
                    if readings[fitted[text].strip()] > 1 and distinct[index][text] > width
                }
        lines = map(TableLine, _by_row(placed), _by_row([cells[index] for index in widths]))
        yield next(lines)
        last, rows = max(widths, default=0), [*islice(lines, len(table.rows))]
        # A remark is alone on its row. If one lacks room in its column, they all begin further left.
        remarks = {
            number: cell
            for number, line in enumerate(rows if self._width else ())
            if isinstance(cell := line.cells[-1], Styled) and not "".join(line.texts[:-1]).strip()
        }
        is_cramped = any(cell_len(cell.text) > widths[last] for cell in remarks.values())
        widest = max((cell_len(cell.text.strip()) for cell in remarks.values()), default=0)
        for number, (row, line) in enumerate(zip(table.rows, rows, strict=True)):
            if is_cramped and number in remarks and remarks[number].text:
                yield self._across(remarks[number].text.strip(), remarks[number].style, widest)
            elif self._width and isinstance(code := line.cells[-1], CodeLine):
                yield from self._code(line, code, texts[last][number + 1].rstrip(), widths[last])
            else:
                yield line
            if number in unclear:
                yield self._across(unclear[number], "dim", cell_len(unclear[number]))
            if table.detail and (detail := table.detail(row)):
                yield from self._paragraph(Paragraph(detail, "dim"), indent="    ")
        for meaning in filter(None, (columns[index].meaning for index in widths)):
            yield from self._paragraph(Paragraph(meaning, "dim"))

    def _across(self, text: str, style: str, room: int) -> TableLine:
        """Text that its column has no room for takes so much of the line's end."""
        (text,), width = self._texts([text]), self._width or 0
        room = min(room, width - _LEAST_INDENT)
        text = cut_name(text, room, self._ellipsis) if cell_len(text) > room else text
        return TableLine([" " * (width - max(room, cell_len(text))) + text], [Styled(text, style)])

    def _code(self, line: TableLine, code: CodeLine, text: str, width: int) -> Iterator[TableLine]:
        """`line` ends in that text, which has this much room."""
        rest, figures, cells = text.lstrip(" "), line.texts[:-1], line.cells[:-1]
        indent = first_indent = " " * min(len(text) - len(rest), width // 2)
        if cell_len(text) <= width:
            yield line
            return
        while code.is_notable and cell_len(rest) > (room := width - len(indent)):
            part = first_part(rest, room)
            yield TableLine([*figures, indent + part], [*cells, code])
            after = rest[len(part) :].lstrip(" ")
            code, rest = code._replace(passed=code.passed + len(rest) - len(after)), after
            figures, cells = [" " * cell_len(each) for each in figures], [""] * len(cells)
            indent = first_indent + "  "
        yield TableLine([*figures, cut(indent + rest, width, self._ellipsis)], [*cells, code])

    def _fit(self, columns: Sequence[Column[Any]], natural: list[int]) -> dict[int, int]:
        """The width of each column that stays."""
        widths = {index: width for index, width in enumerate(natural) if width}
        if self._width is None:
            return {index: min(width, _WIDEST_PADDING) for index, width in widths.items()}

        def room() -> int:
            return (self._width or 0) - len(GAP) * (len(widths) - 1)

        def needed(rank: int) -> int:
            """Without which a column of that rank has to go."""

            def wanted(column: Column[Any], width: int) -> int:
                if column.kind not in _COMFORTABLE:
                    return width
                usual = column.comfortable or _COMFORTABLE[column.kind]
                return min(width, _ROOMY if rank >= _RANK_OF_BARS else usual)

            return sum(wanted(columns[index], width) for index, width in widths.items())

        # Each with the width that it leaves a column.
        savings = [(columns[index].rank, index, 0) for index in widths if columns[index].rank]
        savings += [
            (_RANK_OF_BARS, index, max(_PERCENTAGE_WIDTH - 1, len(columns[index].title)))
            for index in widths
            if columns[index].kind == "share"
        ]
        for rank, index, width in sorted(savings, reverse=True):
            if index in widths and needed(rank) > room():
                widths[index] = min(width, widths[index])
                widths = {index: width for index, width in widths.items() if width}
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
        short = (cut_name if kind == "name" else cut)(text, width, self._ellipsis)
        return short + " " * (width - cell_len(short))

    def _texts(self, cells: Iterable[Cell]) -> list[str]:
        texts = [cell if isinstance(cell, str) else self._text(cell) for cell in cells]
        if self._ascii_only:
            texts = [text.replace(ELLIPSIS, self._ellipsis) for text in texts]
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
        return f"{units.percentage(*cell):>6} {bar:{_BAR}}"


def _length(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _by_row(columns: Sequence[Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=True) if columns else repeat(())
