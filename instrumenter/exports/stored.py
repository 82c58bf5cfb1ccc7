"""The queries of queries.sql, and their rows. Times are nanoseconds."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from instrumenter.profile.database import Row
from instrumenter.profile.reader import Snapshot


class Number(NamedTuple):
    value: int


class Edge(NamedTuple):
    """One thread's calls from one site to one function."""

    thread: int
    caller_id: int
    callee_id: int
    file_id: int | None
    file: str | None
    line: int | None
    calls: int
    total_ns: int


@cache
def _queries() -> dict[str, str]:
    text = Path(__file__).with_name("queries.sql").read_text(encoding="utf-8")
    return dict(re.findall(r"^-- name: (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))


def read(profile: Snapshot, row_type: type[Row], name: str, **parameters: int | None) -> Iterator[Row]:
    return profile.database.rows(row_type, _queries()[name], parameters)
