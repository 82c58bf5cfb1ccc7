"""A buffer that the kernel fills with perf records. Each is checked before it is believed."""

import mmap
import struct
from collections.abc import Container, Iterator
from typing import NamedTuple

LOST, COMM, EXIT, THROTTLE, UNTHROTTLE, FORK, READ, SAMPLE, MMAP2 = range(2, 11)
_LEAST_SIZES = {
    **dict.fromkeys((LOST, COMM, READ, SAMPLE), 48),
    **dict.fromkeys((EXIT, THROTTLE, UNTHROTTLE, FORK), 56),
    MMAP2: 104,
}
_HEADER = struct.Struct("<IHH")  # kind, flags, size
# A record's time and its event's id: near the start of a sample, and at the end of any other.
_STAMP = struct.Struct("<QQ")
_STAMP_IN_SAMPLE = 16
_HEAD, _TAIL = 128, 129  # words of the first page
_ALIGNMENT = 8


class RawRecord(NamedTuple):
    """Its bytes after the header are `data[start:end]`, until the next record is asked for."""

    kind: int
    flags: int
    time_ns: int
    event: int
    data: mmap.mmap | bytes
    start: int
    end: int


class Ring:
    def __init__(self, memory: mmap.mmap, events: Container[int]) -> None:
        """`memory` is a page of control words and then the records. `events` are the ids that may write."""
        self.memory = memory
        self.capacity = len(memory) - mmap.PAGESIZE
        self.damaged_bytes = 0
        self._events = events
        self._latest_ns = 0

    @property
    def free_bytes(self) -> int:
        head, tail = struct.unpack_from("<QQ", self.memory, 8 * _HEAD)
        return self.capacity - int(head - tail)

    def drain(self) -> Iterator[RawRecord]:
        """The new records. Where there is damage, it goes on at the next whole one."""
        # Through a view of whole words, so that the kernel never sees half of a store.
        with memoryview(self.memory) as view, view.cast("Q") as words:
            head, tail = words[_HEAD] & -_ALIGNMENT, words[_TAIL]
            if head - tail > self.capacity:
                self.damaged_bytes += self.capacity
                tail = head - self.capacity
            is_searching = False
            while tail < head:
                record = self._record_at(tail, head - tail)
                # In a gap, records from the ring's last lap may still be whole.
                if record and not (is_searching and record.time_ns < self._latest_ns):
                    yield record
                    self._latest_ns, is_searching = record.time_ns, False
                    tail += _HEADER.size + record.end - record.start
                else:
                    self.damaged_bytes += _ALIGNMENT
                    tail, is_searching = tail + _ALIGNMENT, True
            words[_TAIL] = head

    def _record_at(self, position: int, available: int) -> RawRecord | None:
        memory, at = self.memory, mmap.PAGESIZE + position % self.capacity
        kind, flags, size = _HEADER.unpack_from(memory, at)
        if kind not in _LEAST_SIZES or not _LEAST_SIZES[kind] <= size <= available or size % _ALIGNMENT:
            return None
        data: mmap.mmap | bytes = memory
        if at + size > len(memory):
            data, at = memory[at:] + memory[mmap.PAGESIZE : at + size - self.capacity], 0
        stamp_at = at + (_STAMP_IN_SAMPLE if kind == SAMPLE else size - _STAMP.size)
        time_ns, event = _STAMP.unpack_from(data, stamp_at)
        if event not in self._events:
            return None
        return RawRecord(kind, flags, time_ns, event, data, at + _HEADER.size, at + size)
