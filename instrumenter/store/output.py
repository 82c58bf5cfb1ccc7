"""The output path: what may be replaced, and how a new profile takes the place of the last one."""

import json
import os
import shlex
import sqlite3
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from instrumenter import schemas
from instrumenter.errors import InstrumenterError
from instrumenter.options import Options
from instrumenter.store.sources import SourceFinder
from instrumenter.store.text import storable
from instrumenter.store.writer import ProfileWriter, write_error

_OTHER_PATH = "choose another file with -o"
# Large pages take a stream of events faster, but an empty profile already has dozens of pages.
_PAGE, _LARGE_PAGE = 4 << 10, 32 << 10


class ProfileFile:
    """A path that a profile may be written to. Constructing one checks that, and changes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self._check()

    def create(
        self,
        argv: Sequence[str],
        directory: Path,
        options: Options,
        *,
        system: str,
        attached: bool,
    ) -> ProfileWriter:
        """Set the earlier profile aside and start a new one. Call it only once the program has started."""
        from sqlite_utils import Database

        clock = "sample" if options.sample else options.clock
        recording = {
            "id": 1,
            "command": storable(subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)),
            "argv": json.dumps(list(argv)),
            "directory": json.dumps(str(directory)),
            "options": json.dumps(asdict(options)),
            "attached": attached,
            "system": system,
            "label": options.label and storable(options.label),
            "clock": clock,
            "has_counts": clock != "sample",
            "has_times": clock != "none",
            "has_waits": clock in ("sample", "sampled"),
            "has_probe_cost": clock in ("tsc", "cpu", "monotonic"),
            "heartbeat": int(time.time()),
        }
        # Built under another name, so that the path never holds half a schema.
        draft = self._scratch("new")
        try:
            with closing(sqlite3.connect(draft)) as connection:
                database = Database(connection, execute_plugins=False)
                database.executescript(
                    f"PRAGMA page_size = {_LARGE_PAGE if options.events == 'all' else _PAGE};"
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                    f"PRAGMA application_id = {schemas.APPLICATION_ID};"
                    f"PRAGMA user_version = {schemas.FORMAT};"
                    f"BEGIN; {schemas.script('tables')} {schemas.script('views')} COMMIT;"
                )
                database.table("recording").insert(recording)
                connection.commit()
                connection.execute("PRAGMA journal_mode = WAL")
            self.install(draft)
            sources = SourceFinder(directory, options.source_dir, ignore_case=system == "windows")
            return ProfileWriter(self.path, sources)
        except (OSError, sqlite3.Error) as error:
            raise write_error(self.path, error) from error
        finally:
            _remove(draft)

    def install(self, profile: Path) -> None:
        """Move a closed profile from the same file system to this path, setting the earlier one aside."""
        self._check()
        try:
            if _has_content(self.path):
                self._set_aside()
            _remove_journals(self.path)
            os.replace(profile, self.path)
        except (OSError, sqlite3.Error) as error:
            raise write_error(self.path, error) from error

    def _check(self) -> None:
        folder = self.path.parent
        try:
            if not folder.is_dir():
                raise InstrumenterError(f"cannot write {self.path}: there is no folder {folder}; create it")
            if not os.access(folder, os.W_OK | os.X_OK):
                raise InstrumenterError(f"cannot write {self.path}: its folder is read-only; {_OTHER_PATH}")
            _check_replaceable(self.path, "")
            if _has_content(self.path):
                _check_replaceable(
                    schemas.earlier_path(self.path), f", where {self.path.name} would be kept,"
                )
        except OSError as error:
            raise write_error(self.path, error) from error

    def _set_aside(self) -> None:
        earlier = schemas.earlier_path(self.path)
        copy = self._scratch("old")
        try:
            with closing(sqlite3.connect(self.path, timeout=0)) as connection:
                whole = _absorb_log(connection)
                if not whole:
                    with closing(sqlite3.connect(copy)) as target:
                        connection.backup(target)
                        _absorb_log(target)
            _remove_journals(earlier)
            os.replace(self.path if whole else copy, earlier)
            self.path.unlink(missing_ok=True)
        finally:
            _remove(copy)

    def _scratch(self, purpose: str) -> Path:
        path = self.path.with_name(f".instrument-{os.getpid()}-{id(self):x}.{purpose}")
        _remove(path)
        return path


def _check_replaceable(path: Path, role: str) -> None:
    if not path.exists() or (path.is_file() and not _has_content(path)):
        return
    if path.is_file() and not os.access(path, os.R_OK | os.W_OK):
        raise InstrumenterError(f"{path}{role} is write-protected; {_OTHER_PATH}")
    if not path.is_file() or not _is_profile(path):
        raise InstrumenterError(
            f"{path}{role} is not a profile, and is left alone; move it, or {_OTHER_PATH}"
        )
    if _is_being_written(path):
        raise InstrumenterError(
            f"{path}{role} is unfinished and still open, as when another profiler is writing it; "
            f"wait for that to end, or {_OTHER_PATH}"
        )
    os.replace(path, path)  # changes nothing, but fails where an open file cannot be renamed, as on Windows


def _has_content(path: Path) -> bool:
    """An empty file, as mktemp makes, holds nothing that could be lost."""
    return path.exists() and path.stat().st_size > 0


def _is_profile(path: Path) -> bool:
    try:
        # `immutable` takes no lock and makes no journal. `writable_schema` lets a truncated profile through.
        with closing(sqlite3.connect(f"{schemas.sqlite_uri(path)}?immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA writable_schema = ON")
            return bool(connection.execute("PRAGMA application_id").fetchone()[0] == schemas.APPLICATION_ID)
    except sqlite3.DatabaseError:
        return False


def _is_being_written(path: Path) -> bool:
    """Asks for a lock rather than reading the heartbeat, which outlives a killed profiler by seconds."""
    try:
        with closing(sqlite3.connect(path, timeout=1)) as connection:
            if connection.execute("SELECT status FROM recording").fetchone() != ("running",):
                return False
        with closing(sqlite3.connect(path, timeout=0.1)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _absorb_log(connection: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the main file. False if a reader prevents it."""
    try:
        connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return False
        # A damaged profile is set aside as it is.
        if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
    return True


def _remove_journals(path: Path) -> None:
    """SQLite would replay a leftover journal into whichever database next has the name."""
    for suffix in ("-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _remove_journals(path)
