"""The x64 function table (.pdata) and its unwind information."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from instrumenter.architecture import X86_64
from instrumenter.symbols.model import Piece, Range
from instrumenter.symbols.pe.headers import Directory, PeFile

_HAS_HANDLER = 3
_CHAINED = 4
_MAX_CHAIN = 32


class RuntimeFunction(NamedTuple):
    start: int
    end: int
    unwind: int  # the address of its UNWIND_INFO


@dataclass(frozen=True)
class UnwindInfo:
    version: int
    prologue_size: int
    frame_register: int  # 0 when the frame is addressed from rsp
    frame_offset: int  # in bytes
    codes: bytes  # the UNWIND_CODE slots, two bytes each
    chained: RuntimeFunction | None  # the entry whose unwind goes on after this one's
    handler: int | None
    handler_data: int | None


class FunctionTable:
    """Empty for 32-bit images. Leaf functions have no entry."""

    def __init__(self, file: PeFile) -> None:
        self._file = file
        start, end = file.directory(Directory.EXCEPTION)
        words = file.dwords(start, (end - start) // 4 if file.arch is X86_64 else 0)
        self._words = words[: len(words) // 3 * 3]
        # An incremental link reserves zeroed entries, which sort first.
        self._words = self._words[3 * bisect_right(self._words[::3], 0) :]
        self._starts = self._words[::3]

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> RuntimeFunction:
        return RuntimeFunction(self._starts[index], self._words[3 * index + 1], self._words[3 * index + 2])

    def index(self, address: int) -> int:
        """Of the last entry that starts at or before an address; -1 when there is none."""
        return bisect_right(self._starts, address) - 1

    def at(self, address: int) -> RuntimeFunction | None:
        index = self.index(address)
        return self[index] if index >= 0 and self[index].start <= address < self[index].end else None

    def overlapping(self, code: Range) -> list[RuntimeFunction]:
        first = max(self.index(code.start), 0)
        entries = (self[index] for index in range(first, bisect_left(self._starts, code.end)))
        return [entry for entry in entries if entry.end > code.start]

    def next_start(self, address: int) -> int | None:
        index = bisect_right(self._starts, address)
        return self._starts[index] if index < len(self) else None

    def unwind_info(self, entry: RuntimeFunction) -> UnwindInfo:
        if entry.unwind & 1:  # shares another entry's information
            return UnwindInfo(1, 0, 0, 0, b"", self._entry_stored_at(entry.unwind - 1), None, None)
        first, prologue_size, count, frame = self._file.read(entry.unwind, 4).ljust(4, b"\0")
        flags = first >> 3
        tail = entry.unwind + 4 + 2 * (count + count % 2)
        handled = flags & _HAS_HANDLER and not flags & _CHAINED
        return UnwindInfo(
            version=first & 7,
            prologue_size=prologue_size,
            frame_register=frame & 15,
            frame_offset=frame & 0xF0,
            codes=self._file.read(entry.unwind + 4, 2 * count),
            chained=self._entry_stored_at(tail) if flags & _CHAINED else None,
            handler=self._file.integer(tail) if handled else None,
            handler_data=tail + 4 if handled else None,
        )

    def primary(self, entry: RuntimeFunction) -> RuntimeFunction:
        """The end of an entry's chain: the one that holds the function's start and its handler."""
        for _ in range(_MAX_CHAIN):
            if not entry.unwind & 1 and not self._file.integer(entry.unwind, 1) >> 3 & _CHAINED:
                break
            entry = self.unwind_info(entry).chained or entry
        return entry

    def pieces(self, address: int) -> tuple[Piece, ...]:
        """The code of the function that starts here, with every stretch chained to it; or nothing."""
        entry = self.at(address)
        if entry is None or entry.start != address or self.primary(entry) != entry:
            return ()
        pieces = [Piece(entry.start, entry.end, "main")]
        for start, end, _ in self._chained.get(address, ()):
            if start == pieces[-1].end:
                pieces[-1] = pieces[-1]._replace(end=end)
            else:
                pieces.append(Piece(start, end, "cold"))
        return tuple(pieces)

    @cached_property
    def _chained(self) -> dict[int, list[RuntimeFunction]]:
        chained: dict[int, list[RuntimeFunction]] = {}
        for index in range(len(self)):
            entry = self[index]
            if (primary := self.primary(entry)) != entry and entry.start < entry.end:
                chained.setdefault(primary.start, []).append(entry)
        return chained

    def _entry_stored_at(self, address: int) -> RuntimeFunction | None:
        fields = self._file.dwords(address, 3)
        return RuntimeFunction(*fields) if len(fields) == 3 else None
