"""The small directories of a PE file: debug records, TLS callbacks and the load configuration."""

import struct
from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

from instrumenter.architecture import X86, X86_64
from instrumenter.symbols.pe.headers import Directory, PeFile

_CODEVIEW = 2
# Offsets in the load configuration, by word size, of the guard's flags, its longjmp table and its table of
# exception continuations.
_GUARD_FIELDS = {X86: (88, 112, 164), X86_64: (144, 176, 264)}


class PdbIdentity(NamedTuple):
    guid: UUID
    age: int

    def __str__(self) -> str:
        """As a symbol store names its folders."""
        return f"{self.guid.hex.upper()}{self.age:X}"


class PdbReference(NamedTuple):
    path: str  # where the linker wrote it; empty when only the identity was recorded
    identity: PdbIdentity


class ControlFlowGuard(NamedTuple):
    """Where it lets control come back into a function, in order."""

    longjmp_targets: tuple[int, ...]
    exception_continuations: tuple[int, ...]


def read_pdb_reference(file: PeFile) -> PdbReference | None:
    for record in _codeview_records(file):
        if record.startswith(b"RSDS") and len(record) >= 24:
            identity = PdbIdentity(UUID(bytes_le=record[4:20]), int.from_bytes(record[20:24], "little"))
            return PdbReference(record[24:].partition(b"\0")[0].decode(errors="replace"), identity)
    return None


def read_tls_callbacks(file: PeFile) -> tuple[int, ...]:
    directory = file.directory(Directory.TLS).start
    if not directory:
        return ()
    callbacks = []
    slot = file.pointer(directory + 3 * file.arch.word_size)
    while file.is_code(callback := file.pointer(slot)):
        callbacks.append(callback)
        slot += file.arch.word_size
    return tuple(callbacks)


def read_guard(file: PeFile) -> ControlFlowGuard:
    start = file.directory(Directory.LOAD_CONFIG).start
    config = file.read(start, min(file.integer(start), 512)) if start else b""
    word = file.arch.word_size
    flags, longjmps, continuations = _GUARD_FIELDS[file.arch]

    def field(offset: int, size: int = word) -> int:
        return int.from_bytes(config[offset : offset + size], "little")

    def table(offset: int) -> tuple[int, ...]:
        stride = 4 + (field(flags, 4) >> 28)
        data = file.read(field(offset) - file.base, field(offset + word) * stride)
        return tuple(
            sorted(int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data), stride))
        )

    return ControlFlowGuard(table(longjmps), table(continuations))


def _codeview_records(file: PeFile) -> Iterator[bytes]:
    start, end = file.directory(Directory.DEBUG)
    table = file.read(start, min(end - start, 64 * 28))
    for kind, size, offset in struct.iter_unpack("<12xII4xI", table[: len(table) // 28 * 28]):
        if kind == _CODEVIEW:
            yield file.data[offset : offset + min(size, 4096)]
