"""Writes a profile while the program runs. Readers see no new totals until `commit`, and then all of them."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from instrumenter import schemas
from instrumenter.arrays import Numbers
from instrumenter.errors import InstrumenterError
from instrumenter.log import ignoring, log, step
from instrumenter.store import files
from instrumenter.store.bulk import ArrayTable
from instrumenter.store.catalog import Catalog
from instrumenter.store.heartbeat import Heartbeat
from instrumenter.store.processes import Processes
from instrumenter.store.rows import insertion
from instrumenter.store.sources import SourceFinder
from instrumenter.store.text import storable

# Another connection holds the write lock only for one heartbeat, or for a user's own statement.
_LOCK_TIMEOUT_S = 10
# Longer than the usual time between commits, and well short of the silence that readers take for a kill.
_LONGEST_TRANSACTION_S = 1.5


def write_error(path: Path, cause: OSError | sqlite3.Error) -> InstrumenterError:
    reason = cause.strerror if isinstance(cause, OSError) else cause
    return InstrumenterError(
        f"cannot write {path}: {reason}; check that its folder takes new files, that the disk has room and "
        "that no other program holds the file, or choose another with -o."
    )


class _ThreadRow(NamedTuple):
    id: int
    pid: int | None
    tid: int | None
    name: str | None
    wall_ns: int | None
    cpu_ns: int | None
    process_id: int | None


class ProfileWriter:
    """Made by `ProfileFile.create`.

    The first write that the disk refuses raises InstrumenterError. The profile then stays as it was last
    committed, and further calls do nothing, so that cleaning up raises no second error.

    The heartbeat cannot be stored while a transaction is open, and the caller may be busy for any length of
    time between two calls. So everything but events waits in memory for `commit`. Events are too many for
    that; when their transaction has been open for long, the heartbeat's thread commits them.
    """

    def __init__(
        self, path: Path, command: str, sources: SourceFinder, on_close: Callable[[bool], None]
    ) -> None:
        """`on_close` is told whether the run measured nothing."""
        from sqlite_utils import Database

        self.path, self.command = path, command
        self.catalog = Catalog(sources, self.notice)
        self.processes = Processes(self.notice)
        self._connection = sqlite3.connect(
            path, timeout=_LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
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
        self._told: set[str] = set()
        self._skipped: list[tuple[str, str | None, str]] = []
        self._threads: dict[int, _ThreadRow] = {}
        self._cut: set[int] = set()
        self._unprobed: set[int] = set()
        self._fingerprints: list[tuple[int, int]] = []
        self._table_changes: list[Callable[[], object]] = []
        self._on_close = on_close
        self._writable = True
        self._is_closed = False
        self._connection_lock = threading.Lock()
        self._transaction_began = 0.0
        self._lost_events: sqlite3.Error | None = None
        self._heartbeat = Heartbeat(path, self._end_long_transaction)

    def update(self, **columns: str | float | None) -> None:
        """Set columns of the `recording` table."""
        self._recording.update(columns)

    def notice(self, text: str) -> None:
        """Tell the profile's readers something. The same text is stored once."""
        if text not in self._told:
            log.debug("notice: %s", text)
            self._told.add(text)
            self._notices.append(storable(text))

    def skip(self, name: str, file: str | None, reason: str) -> None:
        self._skipped.append((storable(name), file and storable(file), storable(reason)))

    def put_thread(
        self,
        id: int,
        pid: int | None = None,
        tid: int | None = None,
        name: str | None = None,
        wall_ns: int | None = None,
        cpu_ns: int | None = None,
    ) -> None:
        process_id = self.processes.id_of(pid) if pid else None
        self._threads[id] = _ThreadRow(id, pid, tid, name and storable(name), wall_ns, cpu_ns, process_id)

    def delete_thread(self, id: int) -> None:
        self._threads.pop(id, None)
        self.execute("DELETE FROM thread WHERE id = ?", (id,))

    def mark_cut_at_tail_call(self, function_ids: Iterable[int]) -> None:
        self._cut.update(map(int, function_ids))

    def note_fingerprints(self, fingerprints: Iterable[tuple[int, int]]) -> None:
        """Each after its function's id."""
        self._fingerprints += fingerprints

    def mark_not_measured(self, function_ids: Iterable[int]) -> None:
        """These functions could run without their probes. Give the reason with `skip`.

        They and their lines keep their rows in the views, with NULL for all that probes would have given.
        """
        self._unprobed.update(map(int, function_ids))

    def put(self, table: str, thread_id: int, rows: Numbers) -> None:
        """Make `rows` all of this thread's rows in the table. Use thread 0 for a table without threads.
        The array is kept, and must not be changed."""
        if self._writable:
            self._table_changes.append(lambda: self._table(table).put(thread_id, rows))

    def forget(self, thread_id: int) -> None:
        """Free what `put` remembers of a thread that has ended. Its rows stay."""
        self._table_changes.append(partial(self._forget, thread_id))

    def add(self, table: str, rows: Numbers) -> None:
        """Add rows at the next commit."""
        self._table_changes.append(lambda: self._table(table).append(rows))

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> None:
        """Run a statement at the next commit, in its turn."""
        self._table_changes.append(partial(self._connection.execute, statement, parameters))

    def execute_many(self, statement: str, cases: Sequence[Mapping[str, int]]) -> None:
        """Likewise, once for each case of its parameters."""
        self._table_changes.append(partial(self._connection.executemany, statement, cases))

    def delete(self, table: str, rows: Numbers) -> None:
        """Drop these rows at the next commit."""
        self._table_changes.append(lambda: self._table(table).delete(rows))

    def clear(self, live_thread_ids: list[int]) -> None:
        """At the next commit, drop all figures and events, and the other threads."""
        self._table_changes.append(self._clear)
        self.execute(
            "DELETE FROM thread WHERE id NOT IN (SELECT value FROM json_each(?))", [str(live_thread_ids)]
        )
        self._threads = {id: row for id, row in self._threads.items() if id in live_thread_ids}

    def append(self, table: str, rows: Numbers) -> None:
        self._write(lambda: self._table(table).append(rows))

    def commit(self) -> None:
        if self._writable:
            self.catalog.read_sources()  # searching for them can take long
        self._write(self._commit)

    def close(self) -> None:
        """Commit, and leave a single file unless a reader prevents it."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            with step("finish %s", self.path):
                self.commit()
        finally:
            self._heartbeat.stop()
            has_failed, self._writable = not self._writable, False
            with ignoring(sqlite3.Error, doing="rolling back"):
                self._connection.rollback()  # what a failed commit left half done
            measured_nothing = files.measured_nothing(self._connection)
            with ignoring(sqlite3.Error, doing="marking the run as interrupted"):
                self._connection.execute("PRAGMA busy_timeout = 200")
                self._connection.execute(
                    "UPDATE recording SET status = 'interrupted' WHERE status = 'running'"
                )
            with ignoring(sqlite3.Error, doing="closing the profile's gaps"):
                if (
                    not has_failed
                    and self._connection.execute(schemas.queries("store")["has_gaps"]).fetchone()[0]
                ):
                    self._connection.execute("VACUUM")
            with ignoring(sqlite3.Error, doing="folding the journal into the profile"):
                self._connection.execute("PRAGMA journal_mode = DELETE")
            self._connection.close()
            try:
                self._on_close(measured_nothing)
            except InstrumenterError:
                if not has_failed:
                    raise

    def _forget(self, thread_id: int) -> None:
        for table in self._tables.values():
            table.forget(thread_id)

    def _clear(self) -> None:
        for name in self._tables:
            self._connection.execute(f"DELETE FROM {name}")
        self._tables.clear()

    def _table(self, name: str) -> ArrayTable:
        if name not in self._tables:
            self._tables[name] = ArrayTable(self._connection, name)
        return self._tables[name]

    def _write(self, change: Callable[[], None]) -> None:
        if not self._writable:
            return
        try:
            with self._connection_lock:
                if self._lost_events:
                    raise self._lost_events
                if not self._connection.in_transaction:
                    self._connection.execute("BEGIN IMMEDIATE")
                    self._transaction_began = time.monotonic()
                change()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a mistake in our SQL, not the disk's doing
                raise
            self._writable = False
            self._heartbeat.stop()
            with ignoring(sqlite3.Error, doing="rolling back"):
                self._connection.rollback()
            raise write_error(self.path, error) from error

    def _end_long_transaction(self) -> None:
        """Runs on the heartbeat's thread. A failure is raised by the next write."""
        if not self._connection_lock.acquire(blocking=False):
            return
        try:
            is_long = time.monotonic() - self._transaction_began > _LONGEST_TRANSACTION_S
            if self._writable and self._connection.in_transaction and is_long:
                self._connection.commit()
        except sqlite3.Error as error:
            self._lost_events = error
        finally:
            self._connection_lock.release()

    def _commit(self) -> None:
        for change in self._table_changes:
            change()
        self._table_changes.clear()
        self.catalog.flush(self._connection)
        insert = self._connection.executemany
        insert(insertion("notice", "text", on_conflict="IGNORE"), [(text,) for text in self._notices])
        insert(insertion("skipped_function", "name", "file", "reason"), self._skipped)
        insert(insertion("thread", *_ThreadRow._fields, on_conflict="REPLACE"), self._threads.values())
        self.processes.flush(self._connection)
        insert("UPDATE function SET cut_at_tail_call = 1 WHERE id = ?", [(id,) for id in self._cut])
        insert(
            "UPDATE function SET unprobed = 1, measured = 1 WHERE id = ?", [(id,) for id in self._unprobed]
        )
        insert("UPDATE function SET fingerprint = ?2 WHERE id = ?1", self._fingerprints)
        self._database.table("recording").update(1, {**self._recording, "heartbeat": int(time.time())})
        self._connection.commit()
        for pending in (
            self._notices,
            self._skipped,
            self._threads,
            self._cut,
            self._unprobed,
            self._fingerprints,
            self._recording,
        ):
            pending.clear()
        # Keeps the main file whole, for whoever copies it alone after a kill.
        self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
