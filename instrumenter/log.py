"""The profiler's own log: steps with their durations, and details. cli/diagnostics.py shows and saves it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

log = logging.getLogger("instrumenter")


@contextmanager
def step(name: str, *arguments: object) -> Iterator[None]:
    """Logs how long the block took. Its start is a detail, which tells where a run is stuck."""
    log.debug(f"begin: {name}", *arguments)
    began, outcome = time.perf_counter(), "failed after"
    try:
        yield
        outcome = "took"
    except KeyboardInterrupt:
        outcome = "interrupted after"
        raise
    finally:
        log.info(f"{name}: %s %.3f s", *arguments, outcome, time.perf_counter() - began)


class ignoring:
    """Like `contextlib.suppress`, and logs the error. Plain `suppress` needs a comment with its reason."""

    def __init__(self, *errors: type[BaseException], doing: str) -> None:
        self._errors, self._doing = errors, doing

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        if kind is None or not issubclass(kind, self._errors):
            return False
        log.debug("ignored while %s: %s: %s", self._doing, kind.__name__, str(error))
        return True
