"""The multi-stream file that holds a PDB: numbered streams, scattered over blocks of one size."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.named_files import contents_of, open_file

_MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
_DELETED = 0xFFFFFFFF
NO_STREAM = 0xFFFF


def damaged(path: Path, cause: str) -> SymbolError:
    return SymbolError(
        f"{path} is truncated or damaged: {cause}. Link the program again, or copy the PDB again."
    )


def dwords(data: bytes) -> memoryview:
    """As many as are whole."""
    return memoryview(data)[: len(data) & ~3].cast("I")


def c_string(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode(errors="replace")


class Msf:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with open_file(path) as file:
                header = file.read(len(_MAGIC) + 20)
                self._check_magic(header)
                self._data = contents_of(file)
        except OSError as error:
            raise SymbolError(f"cannot read {path}: {error.strerror}") from error
        block_size, _, block_count, directory_size, _ = struct.unpack_from("<5I", header, len(_MAGIC))
        self._block_size: int = block_size
        if self._block_size not in (1 << shift for shift in range(9, 17)):
            raise damaged(path, f"its block size reads {self._block_size}")
        expected = max(block_count * self._block_size, directory_size)
        if len(self._data) < expected:
            raise damaged(path, f"it has {len(self._data):,} of its {expected:,} bytes")
        # Two levels lead to the directory: the header lists the blocks that list its blocks.
        list_size = 4 * self._blocks_for(directory_size)
        roots = struct.unpack_from(f"<{self._blocks_for(list_size)}I", self._data, len(header))
        directory_blocks = dwords(self._gather(roots, 0, list_size))
        directory = dwords(self._gather(directory_blocks, 0, directory_size))
        count = directory[0]
        self._sizes = [0 if size == _DELETED else size for size in directory[1 : 1 + count]]
        self._firsts = list(accumulate(map(self._blocks_for, self._sizes), initial=0))
        self._blocks = directory[1 + count :]
        if not self._firsts[-1] <= len(self._blocks) <= block_count:
            raise damaged(path, "its stream directory does not fit its streams")

    def size(self, stream: int) -> int:
        return self._sizes[stream] if stream != NO_STREAM and stream < len(self._sizes) else 0

    def read(self, stream: int, offset: int = 0, size: int = _DELETED) -> bytes:
        """Part of a stream, or as much of that part as exists."""
        size = min(size, self.size(stream) - offset)
        if size <= 0 or offset < 0:
            return b""
        return self._gather(self._blocks[self._firsts[stream] : self._firsts[stream + 1]], offset, size)

    def _blocks_for(self, size: int) -> int:
        return -(-size // self._block_size)

    def _gather(self, blocks: Sequence[int], offset: int, size: int) -> bytes:
        step, data = self._block_size, self._data
        first, skip = divmod(offset, step)
        wanted = blocks[first : self._blocks_for(offset + size)]
        content = b"".join([data[block * step : (block + 1) * step] for block in wanted])
        if len(content) < len(wanted) * step:
            raise damaged(self.path, "a stream reaches past the end of the file")
        return content[skip : skip + size]

    def _check_magic(self, header: bytes) -> None:
        if header.startswith((b"BSJB", b"Microsoft C/C++ program database 2.00")):
            raise SymbolError(
                f"{self.path} is a .NET or Visual C++ 6 PDB, which cannot be read. "
                "Use the PDB that a native linker from Visual Studio 2005 or later writes."
            )
        if not header.startswith(_MAGIC) or len(header) < len(_MAGIC) + 20:
            raise damaged(self.path, "it does not begin with a PDB's header")
