"""Keeps decoded results between runs: line rows as plain arrays, and all else as JSON."""

import struct
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any

from instrumenter import cache
from instrumenter.symbols.dwarf.declarations import Declaration
from instrumenter.symbols.dwarf.line_program import Rows
from instrumenter.symbols.dwarf.subprograms import Inlinee, Subprogram, UnitContents
from instrumenter.symbols.model import Range

# Less debug information than this decodes about as fast as an entry is written.
WORTH_CACHING = 16 << 10


def remembered(key: str, source_size: int, read: Callable[[], Any]) -> Any:
    return read() if source_size < WORTH_CACHING else cache.remembered(key, read)


def remembered_rows(key: str, source_size: int, read: Callable[[], list[Rows]]) -> list[Rows]:
    """As JSON, these would take longer to write than to decode again. Packed, they also take less memory."""
    if source_size < WORTH_CACHING:
        return _unpack_rows(_pack_rows(read()))
    return cache.remembered(key, read, _pack_rows, _unpack_rows)


def _pack_rows(sequences: list[Rows]) -> bytes:
    return b"".join(
        struct.pack(f"{2 + 4 * len(rows.addresses)}q", len(rows.addresses), rows.end, *chain(*rows[1:]))
        for rows in sequences
    )


def _unpack_rows(data: bytes) -> list[Rows]:
    numbers, position, sequences = memoryview(data).cast("q"), 0, []
    while position < len(numbers):
        count, end = numbers[position : position + 2]
        starts = [position + 2 + column * count for column in range(5)]
        sequences.append(Rows(end, *(numbers[low:high] for low, high in pairwise(starts))))
        position = starts[-1]
    return sequences


def subprogram_from(row: Sequence[Any]) -> Subprogram:
    declaration, ranges, *rest = row
    return Subprogram(Declaration._make(declaration), tuple(map(Range._make, ranges)), *rest)


def contents_from(row: Sequence[Any]) -> UnitContents:
    subprograms, inlined, dropped = row
    return UnitContents(
        tuple(map(subprogram_from, subprograms)),
        tuple(Inlinee(Declaration._make(each), tuple(origin), hosts) for each, origin, hosts in inlined),
        tuple(map(Declaration._make, dropped)),
    )
