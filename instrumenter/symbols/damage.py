"""Turns the ways in which a parser trips over damaged bytes into one error for the user."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from instrumenter.errors import SymbolError


@contextmanager
def reporting_damage(path: Path, part: str) -> Iterator[None]:
    """Parsers index without checking bounds first, which keeps their inner loops fast."""
    try:
        yield
    except (LookupError, ValueError, ArithmeticError, struct.error, zlib.error) as error:
        cause = f" ({error})" if type(error) is ValueError else ""
        raise SymbolError(
            f"{path} is truncated or damaged: cannot read its {part}{cause}. Rebuild it, or copy it again."
        ) from error
