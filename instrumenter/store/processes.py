"""Gathers what the hosts and the collectors learn of the run's processes, a row for each."""

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from instrumenter import schemas
from instrumenter.hosts.model import ProcessNews
from instrumenter.store.rows import insertion
from instrumenter.store.text import storable

MOST_LISTED = 2000  # a later one needs a thread with a row of its own
_MOST_ENDED = 2000  # are remembered, since news of a process may come a little after its end


class _Row(NamedTuple):
    id: int
    pid: int
    parent_pid: int | None = None
    command: str | None = None
    exit_code: int | None = None


class Processes:
    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._latest: dict[int, _Row] = {}  # by pid, which the system may hand out again
        self._changed: dict[int, _Row] = {}
        self._measured: set[int] = set()
        self._count = 0

    def id_of(self, pid: int) -> int:
        """For a thread's row."""
        row = self._latest.get(pid) or self._add(pid)
        if row.id > MOST_LISTED:
            self._changed[row.id] = row
        return row.id

    def note(self, news: ProcessNews) -> None:
        """A process keeps the command that was measured, even if it goes on to run another program."""
        row = self._latest.get(news.pid)
        if row is None and not (news.parent_pid or news.command):
            return
        if row is None or (news.command and row.exit_code is not None):
            row = self._add(news.pid)
        parent = self._latest.get(news.parent_pid or 0)
        command = news.command if news.is_measured or row.id not in self._measured else None
        if news.is_measured:
            self._measured.add(row.id)
        changed = row._replace(
            parent_pid=row.parent_pid or news.parent_pid,
            command=(command and storable(command)) or row.command or (parent and parent.command),
            exit_code=row.exit_code if news.exit_code is None else news.exit_code,
        )
        if changed != row:
            self._latest[row.pid] = self._changed[row.id] = changed

    def flush(self, connection: sqlite3.Connection) -> None:
        """After the threads' rows."""
        connection.executemany(
            insertion("process", *_Row._fields, on_conflict="REPLACE"), self._changed.values()
        )
        connection.execute(schemas.queries("store")["drop_later_processes"], (MOST_LISTED,))
        self._changed.clear()
        ended = [row for row in self._latest.values() if row.exit_code is not None]
        for row in ended[:-_MOST_ENDED]:
            del self._latest[row.pid]
            self._measured.discard(row.id)

    def _add(self, pid: int) -> _Row:
        self._count += 1
        if self._count > MOST_LISTED:
            self._notice(
                f"After the first {MOST_LISTED:,} processes, only those with rows of threads are listed."
            )
        self._latest.pop(pid, None)  # so that they stay in the order of their starts
        self._latest[pid] = self._changed[self._count] = row = _Row(self._count, pid)
        return row
