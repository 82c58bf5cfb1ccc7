"""Shows readers that the profiler lives while it is too busy to commit, as when it hooks a large library."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from instrumenter import schemas

_PERIOD_S = 1.0


class Heartbeat:
    def __init__(self, path: Path, before_beat: Callable[[], None]) -> None:
        self._path, self._before_beat = path, before_beat
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _beat(self) -> None:
        uri = f"{schemas.sqlite_uri(self._path)}?mode=rw"
        while not self._stopped.wait(_PERIOD_S):
            self._before_beat()
            # A locked database is about to be committed to, and a failing disk is the writer's to report.
            with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
                connection.execute("PRAGMA synchronous = OFF")
                connection.execute("UPDATE recording SET heartbeat = ?", (int(time.time()),))
                connection.commit()
