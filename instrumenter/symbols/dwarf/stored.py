"""Keeps decoded results between runs, as JSON. Tuples come back from it as lists."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from instrumenter import cache
from instrumenter.symbols.dwarf.declarations import Declaration
from instrumenter.symbols.dwarf.subprograms import Subprogram, UnitContents
from instrumenter.symbols.model import Alias, Function, Piece, Range

# Less debug information than this decodes about as fast as an entry is written.
WORTH_CACHING = 16 << 10


def remembered(key: str, source_size: int, read: Callable[[], Any]) -> Any:
    if source_size < WORTH_CACHING:
        return read()
    if stored := cache.load(key):
        return json.loads(stored)
    result = read()
    cache.save(key, json.dumps(result, separators=(",", ":")).encode())
    return result


def function_row(function: Function) -> list[Any]:
    return list(vars(function).values())


def function_from(row: Sequence[Any]) -> Function:
    name, signature, file, line, pieces, aliases, *rest = row
    pieces, aliases = tuple(map(Piece._make, pieces)), tuple(map(Alias._make, aliases))
    return Function(name, signature, file, line, pieces, aliases, *rest)


def subprogram_from(row: Sequence[Any]) -> Subprogram:
    declaration, ranges, *rest = row
    return Subprogram(Declaration._make(declaration), tuple(map(Range._make, ranges)), *rest)


def contents_from(row: Sequence[Any]) -> UnitContents:
    subprograms, inlined, dropped = row
    return UnitContents(
        tuple(map(subprogram_from, subprograms)),
        tuple(map(Declaration._make, inlined)),
        tuple(map(Declaration._make, dropped)),
    )
