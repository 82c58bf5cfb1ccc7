"""Reads a profile of an older format as one of the current format, without changing or copying it.

SQLite looks for a name among a connection's temporary objects first. So the current schema is laid over the
stored one, in temporary objects that last as long as the connection:

- a table that the file lacks is empty;
- a column that the file lacks has its DEFAULT from tables.sql, or else NULL;
- the views are those of views.sql.

To add a table, column or view, edit those two files and nothing here. The first such change after a release
also raises FORMAT. A stored column must keep its name and its meaning, and no query may say `main.TABLE`,
which would reach past the migration.
"""

import sqlite3
from contextlib import closing

from sqlite_utils import Database
from sqlite_utils.db import Table

from instrumenter import schemas


def migrate(connection: sqlite3.Connection) -> None:
    """The connection may be read-only."""
    stored = Database(connection, recursive_triggers=False, execute_plugins=False)
    stored_columns = {table.name: set(table.columns_dict) for table in stored.tables}
    with closing(Database(memory=True, execute_plugins=False)) as current:
        current.executescript(schemas.script("tables") + schemas.script("views"))
        for table in current.tables:
            if table.name not in stored_columns:
                connection.execute(_temporary(table.schema))
            elif not stored_columns[table.name].issuperset(table.columns_dict):
                connection.execute(_widened(table, stored_columns[table.name]))
        for view in current.views:
            connection.execute(_temporary(view.schema))


def _temporary(definition: str) -> str:
    return definition.replace("CREATE", "CREATE TEMP", 1)


def _widened(table: Table, stored_columns: set[str]) -> str:
    """A view that takes the table's name, and adds the missing columns to its stored rows."""
    columns = [
        f'"{column.name}"'
        if column.name in stored_columns
        else f'{column.default_value or "NULL"} AS "{column.name}"'
        for column in table.columns
    ]
    if "WITHOUT ROWID" not in table.schema:  # a view has no rowid of its own
        columns.append("rowid AS rowid")
    return f'CREATE TEMP VIEW "{table.name}" AS SELECT {", ".join(columns)} FROM main."{table.name}"'
