"""`instrument sql`: a query's result as a table, with its values unscaled."""

from collections.abc import Sequence
from typing import Any

from instrumenter.reports.page import Column, Page, Styled, Table

_Row = tuple[Any, ...]


def page(names: Sequence[str], rows: Sequence[_Row]) -> Page:
    return [Table([_column(name, index, rows) for index, name in enumerate(names)], rows)] if names else []


def _column(name: str, index: int, rows: Sequence[_Row]) -> Column[_Row]:
    is_text = any(isinstance(row[index], str | bytes) for row in rows)
    return Column(name, lambda row: _cell(row[index]), "name" if is_text else "figure")


def _cell(value: object) -> str | Styled:
    if value is None:
        return Styled("NULL", "dim")
    return value.hex() if isinstance(value, bytes) else str(value).expandtabs(4)
