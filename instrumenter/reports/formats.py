"""Rows as CSV or JSON, with figures as they are stored."""

import csv
import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TextIO

from instrumenter.reports.text import spreadsheet_text


def write_csv(columns: Sequence[str], rows: Iterable[Sequence[object]], stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_csv_value, columns))
    writer.writerows(map(_csv_value, row) for row in rows)


def write_json(columns: Sequence[str], rows: Iterable[Sequence[object]], stream: TextIO) -> None:
    """An array of objects, one to a line."""
    names = _distinct(columns)
    stream.write("[")
    for number, row in enumerate(rows):
        record = dict(zip(names, map(_json_value, row), strict=True))
        stream.write((",\n " if number else "") + json.dumps(record))
    stream.write("]\n")


def _distinct(columns: Sequence[str]) -> list[str]:
    """A join can repeat a column's name, and an object cannot."""
    seen: Counter[str] = Counter()
    names = []
    for column in columns:
        seen[column] += 1
        names.append(column if seen[column] == 1 else f"{column}_{seen[column]}")
    return names


def _json_value(value: object) -> object:
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _csv_value(value: object) -> object:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, tuple):
        value = " > ".join(value)
    return spreadsheet_text(value) if isinstance(value, str) else value
