"""Reads and writes many small places in a process with few system calls."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Process

# Places this close together are read and written as one span.
_JOINED_GAP = 4096
Bytes = NDArray[np.uint8]


def read_stretches(
    process: Process, base: int, starts: Numbers, ends: Numbers
) -> Iterator[tuple[slice, int, Bytes]]:
    """For each cluster of the stretches, which are offsets in order: its rows, its start, and its memory."""
    bounds = [0, *(np.flatnonzero(starts[1:] - ends[:-1] >= _JOINED_GAP) + 1).tolist(), len(starts)]
    for low, high in pairwise(bounds) if len(starts) else ():
        first, size = int(starts[low]), int(ends[low:high].max() - starts[low])
        memory = process.read(base + first, size)
        if len(memory) != size:
            raise InstrumenterError(f"cannot read the program's code at {base + first + len(memory):#x}")
        yield slice(low, high), first, np.frombuffer(bytearray(memory), np.uint8)


def read_bytes(process: Process, base: int, offsets: Numbers) -> Bytes:
    values = np.empty(len(offsets), np.uint8)
    for rows, first, memory in read_stretches(process, base, offsets, offsets + 1):
        values[rows] = memory[offsets[rows] - first]
    return values


def write_bytes(process: Process, base: int, offsets: Numbers, values: Bytes) -> None:
    for rows, first, memory in read_stretches(process, base, offsets, offsets + 1):
        memory[offsets[rows] - first] = values[rows]
        process.write(base + first, memory.tobytes())
