"""The profile's SQL, and the marks that tell a profile from any other SQLite file."""

import re
from functools import cache
from pathlib import Path

APPLICATION_ID = 0x494E5354  # "INST"
FORMAT = 2  # migration.py says how to change the schema


def script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text(encoding="utf-8")


@cache
def views() -> dict[str, str]:
    """The SELECT of each public view, by name."""
    return dict(re.findall(r"^CREATE VIEW (\w+) AS\n(.*?);$", script("views"), re.MULTILINE | re.DOTALL))


@cache
def queries(beside: str) -> dict[str, str]:
    """Those of the queries.sql beside a module, by name. A view's name in braces stands for its SELECT."""
    text, flags = Path(beside).with_name("queries.sql").read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    named = re.findall(r"^-- name: (\w+)\n(.*?);$", text, flags)
    return {name: sql.format_map(views()) for name, sql in named}


def sqlite_uri(path: Path) -> str:
    """SQLite takes no host in a URI, so a Windows share goes into its path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)
