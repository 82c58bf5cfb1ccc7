"""Frida, for as long as it takes to install the agent."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from instrumenter.agent.source import read_source
from instrumenter.errors import InstrumenterError


class FridaLink:
    def __init__(self, exports: Any) -> None:
        self._exports = exports

    def resolve(self, names: Sequence[str]) -> dict[str, int]:
        """The addresses of exported functions, with 0 for a missing one."""
        return dict(zip(names, (int(text, 0) for text in self._exports.resolve(list(names))), strict=True))

    def call(self, address: int, *arguments: int) -> int:
        return int(self._exports.call(hex(address), [hex(value % 2**64) for value in arguments]), 0)

    def text(self, value: str) -> int:
        """The address of a C string that lasts as long as the link."""
        return int(self._exports.text(value), 0)

    def compile(self, source: str) -> tuple[int, bytes]:
        """The offset of the entry point, and the code."""
        entry, code = self._exports.compile(source)
        return entry, code


@contextmanager
def _importing_meanwhile(name: str) -> Iterator[None]:
    """Frida needs as long to get in as the slowest library that the run has yet to import.

    The body must import nothing: two threads that do can get half-made modules.
    """
    thread = threading.Thread(target=import_module, args=[name])
    thread.start()
    try:
        yield
    finally:
        thread.join()


@contextmanager
def frida_link(pid: int) -> Iterator[FridaLink]:
    import frida

    failures = (
        frida.InvalidOperationError,
        frida.NotSupportedError,
        frida.PermissionDeniedError,
        frida.ProcessNotFoundError,
        frida.ProcessNotRespondingError,
        frida.TimedOutError,
        frida.TransportError,
    )
    try:
        # Frida's monitors hook exit and fork, and would outstay it.
        with _importing_meanwhile("sqlite_utils"):
            attachment = frida.get_local_device().attach(pid, exit_monitor=False)
        try:
            script = attachment.create_script(read_source("installer.js"))
            script.load()
            yield FridaLink(script.exports_sync)
        finally:
            with suppress(*failures):
                attachment.detach()
    except failures as error:
        raise InstrumenterError(
            f"Frida could not install the agent in process {pid}: {error}. --sample needs no agent."
        ) from error
