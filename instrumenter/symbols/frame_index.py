"""The table in .eh_frame_hdr, by which unwinders find an address's entry in .eh_frame."""

from collections.abc import Sequence
from typing import NamedTuple

# Version 1; a relative pointer; a 4-byte count; pairs of 4-byte offsets. Every linker writes this form.
_USUAL_FORM = b"\x01\x1b\x03\x3b"


class FrameIndex(NamedTuple):
    origin: int  # the address that the others count from
    starts: Sequence[int]  # of each entry's code, in order
    entries: Sequence[int]


def read_frame_index(address: int, header: bytes) -> FrameIndex | None:
    """None if the linker has left the table out."""
    if not header.startswith(_USUAL_FORM):
        return None
    count = min(len(header[12:]) // 8, int.from_bytes(header[8:12], "little"))
    table = memoryview(header)[12 : 12 + count * 8].cast("i")
    return FrameIndex(address, table[::2], table[1::2])
