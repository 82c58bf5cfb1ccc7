"""The page's Changes tab: the very cells and paragraphs that `instrument diff` prints."""

from collections.abc import Mapping, Sequence

from instrumenter.comparison.model import Comparison
from instrumenter.exports.html.columns import Json
from instrumenter.reports import diff
from instrumenter.reports.page import Column, Row, Styled
from instrumenter.reports.text import printable


def changes(comparison: Comparison, file_ids: Mapping[str, int]) -> Json:
    """A row that still exists has its function's id, and a line also its place."""
    functions, lines = comparison.functions, comparison.lines
    return {
        "functions": {
            "summary": _summary(comparison, lines=False),
            "columns": _columns(diff.function_columns(comparison, functions), functions),
            "searched": [f"{row.name} {row.filename or ''}" for row in functions],
            "function_id": [row.id_after for row in functions],
            "file_id": [None] * len(functions),
            "line": [None] * len(functions),
        },
        "lines": {
            "summary": _summary(comparison, lines=True),
            "columns": _columns(diff.line_columns(comparison, lines), lines),
            "searched": [f"{row.function} {row.filename}" for row in lines],
            "function_id": [row.line_after and row.function_id_after for row in lines],
            "file_id": [file_ids.get(row.file) for row in lines],
            "line": [row.line_after for row in lines],
        },
    }


def _summary(comparison: Comparison, *, lines: bool) -> list[Json]:
    paragraphs = [*diff.preamble(comparison), *diff.conclusion(comparison, lines=lines)]
    return [{"text": printable(each.text), "style": each.style} for each in paragraphs]


def _columns(columns: Sequence[Column[Row]], rows: Sequence[Row]) -> list[Json]:
    def column(each: Column[Row]) -> Json:
        cells = [cell if isinstance(cell, Styled) else Styled(str(cell), "") for cell in map(each.cell, rows)]
        texts, styles = [printable(cell.text) for cell in cells], [cell.style for cell in cells]
        return {"title": each.title, "is_figure": each.kind == "figure", "texts": texts, "styles": styles}

    return [*map(column, columns)]
