"""The agent's shared memory, read from outside while the program writes it.

A stray write of the program can change any word of it, so every address and count is checked before use.
"""

from collections.abc import Iterator

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, SHARED, THREAD, Struct
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Agent
from instrumenter.rewriter.plan import Numbers


class DamagedArenaError(InstrumenterError):
    """The arena holds something that the agent cannot have written."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"the program has overwritten the profiler's memory: {finding}. "
            "Look for a stray write with a memory checker, or use --sample."
        )


class Fields:
    """One structure in the arena."""

    def __init__(self, arena: "Arena", struct: Struct, address: int) -> None:
        self.address = address
        self._struct = struct
        self._start = arena.index(address, struct.words)
        self._words = arena.words

    def __getitem__(self, field: str) -> int:
        return int(self._words[self._start + self._struct[field]])

    def __setitem__(self, field: str, value: int) -> None:
        self._words[self._start + self._struct[field]] = value

    def array(self, field: str, count: int) -> Numbers:
        if not 0 <= count <= self._struct.words - self._struct[field]:
            raise DamagedArenaError(f"a thread's table of {field} cannot have {count:,} entries")
        start = self._start + self._struct[field]
        return self._words[start : start + count]


class Arena:
    def __init__(self, agent: Agent) -> None:
        self.words: Numbers = np.frombuffer(agent.arena, np.int64)
        self._address = agent.arena_address
        self.shared = Fields(self, SHARED, agent.arena_address)

    def index(self, address: int, words: int = 1) -> int:
        """Where in `self.words` that many words at the program's address begin."""
        start, misalignment = divmod(address - self._address, FIELD_BYTES)
        if misalignment or not 0 <= start <= start + words <= len(self.words):
            raise DamagedArenaError(f"it has no table of {words:,} words at {address % 2**64:#x}")
        return start

    def table(self, address: int, struct: Struct, count: int) -> Numbers:
        """An array of structures, one to a row. It is a view, so it keeps changing."""
        start = self.index(address, count * struct.words)
        return self.words[start : start + count * struct.words].reshape(-1, struct.words)

    def gather(self, addresses: Numbers, struct: Struct) -> Numbers:
        """A copy of the structures at the addresses."""
        for address in (addresses.min(), addresses.max()) if len(addresses) else ():
            self.index(int(address), struct.words)
        starts = (addresses - self._address) // FIELD_BYTES
        return np.lib.stride_tricks.sliding_window_view(self.words, struct.words)[starts]

    def threads(self, newer_than: int = 0) -> Iterator[Fields]:
        """The blocks from the newest back to the one at the given address."""
        address, seen = self.shared["threads"], set()
        while address and address != newer_than:
            if address in seen:
                raise DamagedArenaError("its list of threads runs in a circle")
            seen.add(address)
            block = Fields(self, THREAD, address)
            yield block
            address = block["next"]
