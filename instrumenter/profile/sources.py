"""Reads stored source text, which is kept in blocks of lines."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from instrumenter.profile.database import Database, query


class _TextBlock(NamedTuple):
    id: int
    first_line: int
    last_line: int


def source_lines(
    database: Database, file: str, near: Sequence[int] | None = None, reach: int = 0
) -> dict[int, str]:
    """A file's lines by number: all, or at least those within `reach` of the sorted numbers in `near`."""
    lines: dict[int, str] = {}
    for block in list(database.rows(_TextBlock, query("source_blocks"), {"file": file})):
        if near is None or bisect_left(near, block.first_line - reach) < bisect_left(
            near, block.last_line + reach + 1
        ):
            for text in database.texts(query("source_block"), [block.id]):
                lines.update(zip(count(block.first_line), text.split("\n")[:-1]))
    return lines
