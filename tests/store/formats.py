"""Profiles of each format, kept as SQL.

While a format is not yet released, `python -m tests.store.formats` brings its file up to date.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from instrumenter import open_profile, schemas


def dump_of(version):
    return Path(__file__).with_name(f"format_{version}.sql")


def restored(folder, version, name="profile.db"):
    with closing(sqlite3.connect(folder / name)) as connection:
        connection.executescript(dump_of(version).read_text())
    return folder / name


def dump_current_format():
    with (
        tempfile.TemporaryDirectory() as folder,
        open_profile(restored(Path(folder), 1)) as first,
        closing(sqlite3.connect(":memory:")) as new,
    ):
        new.executescript(schemas.script("tables") + schemas.script("views"))
        for (table,) in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [name for (name,) in new.execute("SELECT name FROM pragma_table_info(?)", [table])]
            rows = first.sql(f"SELECT {', '.join(columns)} FROM {table}")
            new.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
        lines = [
            f"-- The run of format_1.sql as format {schemas.FORMAT} stores it. Fixed once released.",
            f"PRAGMA application_id = {schemas.APPLICATION_ID};",
            f"PRAGMA user_version = {schemas.FORMAT};",
            *new.iterdump(),
        ]
    dump_of(schemas.FORMAT).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    dump_current_format()
