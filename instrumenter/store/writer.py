"""Writes a profile while the program runs. Readers see nothing until `commit`, and then all of it."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from instrumenter.errors import InstrumenterError
from instrumenter.store.arrays import ArrayTable, Rows
from instrumenter.store.catalog import Catalog
from instrumenter.store.heartbeat import Heartbeat
from instrumenter.store.sources import SourceFinder
from instrumenter.store.text import storable

# Another connection holds the write lock only for one heartbeat, or for a user's own statement.
_LOCK_TIMEOUT_S = 10


def write_error(path: Path, cause: OSError | sqlite3.Error) -> InstrumenterError:
    reason = cause.strerror if isinstance(cause, OSError) else cause
    return InstrumenterError(
        f"cannot write {path}: {reason}; check that the disk has room and that no other program holds the "
        "file, or choose another with -o"
    )


class _Thread(NamedTuple):
    id: int
    pid: int | None
    tid: int | None
    name: str | None
    wall_ns: int | None
    cpu_ns: int | None


class ProfileWriter:
    """Made by `ProfileFile.create`.

    The first write that the disk refuses raises InstrumenterError. The profile then stays as it was last
    committed, and further calls do nothing, so that cleaning up raises no second error.
    """

    def __init__(self, path: Path, sources: SourceFinder) -> None:
        from sqlite_utils import Database

        self.path = path
        self.catalog = Catalog(sources, self.notice)
        self._connection = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S, isolation_level=None)
        self._database = Database(self._connection, recursive_triggers=False, execute_plugins=False)
        # A killed process loses nothing without fsync, and the program may be waiting for us.
        self._connection.execute("PRAGMA synchronous = OFF")
        self._connection.execute("PRAGMA wal_autocheckpoint = 0")
        self._connection.execute("PRAGMA journal_mode = WAL")
        # The first read takes the lock that tells other profilers that the file is in use.
        self._connection.execute("SELECT 1 FROM recording").fetchall()
        self._tables: dict[str, ArrayTable] = {}
        self._recording: dict[str, str | float | None] = {}
        self._notices: list[str] = []
        self._skipped: list[tuple[str, str | None, str]] = []
        self._threads: dict[int, _Thread] = {}
        self._cut: set[int] = set()
        self._unprobed: set[int] = set()
        self._writable = True
        self._heartbeat = Heartbeat(path)

    def update(self, **columns: str | float | None) -> None:
        """Set columns of the `recording` table."""
        self._recording.update(columns)

    def notice(self, text: str) -> None:
        """Tell the profile's readers something. The same text is stored once."""
        self._notices.append(storable(text))

    def skip(self, name: str, file: str | None, reason: str) -> None:
        self._skipped.append((storable(name), file and storable(file), storable(reason)))

    def put_thread(
        self,
        id: int,
        pid: int | None,
        tid: int | None,
        name: str | None,
        wall_ns: int | None,
        cpu_ns: int | None,
    ) -> None:
        self._threads[id] = _Thread(id, pid, tid, name and storable(name), wall_ns, cpu_ns)

    def mark_cut_at_tail_call(self, function_ids: Iterable[int]) -> None:
        self._cut.update(map(int, function_ids))

    def mark_not_measured(self, function_ids: Iterable[int]) -> None:
        """These functions could run without their probes. Give the reason with `skip`.

        They and their lines keep their rows in the views, with NULL for all that probes would have given.
        """
        self._unprobed.update(map(int, function_ids))

    def put(self, table: str, thread_id: int, rows: Rows) -> None:
        """Make `rows` all of this thread's rows in the table. Use thread 0 for a table without threads."""
        self._write(lambda: self._table(table).put(thread_id, rows))

    def forget(self, thread_id: int) -> None:
        """Free what `put` remembers of a thread that has ended. Its rows stay."""
        for table in self._tables.values():
            table.forget(thread_id)

    def append(self, table: str, rows: Rows) -> None:
        self._write(lambda: self._table(table).append(rows))

    def commit(self) -> None:
        self._write(self._commit)

    def close(self) -> None:
        """Commit, and leave a single file unless a reader prevents it."""
        self._heartbeat.stop()
        try:
            self.commit()
        finally:
            self._writable = False
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA busy_timeout = 200")
                self._connection.execute(
                    "UPDATE recording SET status = 'interrupted' WHERE status = 'running'"
                )
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA journal_mode = DELETE")
            self._connection.close()

    def _table(self, name: str) -> ArrayTable:
        if name not in self._tables:
            self._tables[name] = ArrayTable(self._connection, name)
        return self._tables[name]

    def _write(self, step: Callable[[], None]) -> None:
        if not self._writable:
            return
        try:
            if not self._connection.in_transaction:
                self._connection.execute("BEGIN IMMEDIATE")
            step()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a mistake in our SQL, not the disk's doing
                raise
            self._writable = False
            self._heartbeat.stop()
            with suppress(sqlite3.Error):
                self._connection.rollback()
            raise write_error(self.path, error) from error

    def _commit(self) -> None:
        self.catalog.flush(self._connection)
        insert = self._connection.executemany
        insert("INSERT OR IGNORE INTO notice VALUES (?)", [(text,) for text in self._notices])
        insert("INSERT INTO skipped_function VALUES (?, ?, ?)", self._skipped)
        insert("INSERT OR REPLACE INTO thread VALUES (?, ?, ?, ?, ?, ?)", self._threads.values())
        insert("UPDATE function SET cut_at_tail_call = 1 WHERE id = ?", [(id,) for id in self._cut])
        insert(
            "UPDATE function SET unprobed = 1, measured = 1 WHERE id = ?", [(id,) for id in self._unprobed]
        )
        self._database.table("recording").update(1, {**self._recording, "heartbeat": int(time.time())})
        self._connection.commit()
        for pending in (
            self._notices,
            self._skipped,
            self._threads,
            self._cut,
            self._unprobed,
            self._recording,
        ):
            pending.clear()
        # Keeps the main file whole, for whoever copies it alone after a kill.
        self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
