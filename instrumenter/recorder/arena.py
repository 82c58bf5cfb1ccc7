"""The agent's shared memory, read from outside while the program writes it."""

from collections.abc import Iterator

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, SHARED, THREAD, Struct
from instrumenter.hosts.model import Agent
from instrumenter.rewriter.plan import Numbers


class Fields:
    """One structure in the arena."""

    def __init__(self, arena: "Arena", struct: Struct, address: int) -> None:
        self.address = address
        self._struct = struct
        self._start = arena.index(address)
        self._words = arena.words

    def __getitem__(self, field: str) -> int:
        return int(self._words[self._start + self._struct[field]])

    def __setitem__(self, field: str, value: int) -> None:
        self._words[self._start + self._struct[field]] = value

    def array(self, field: str, count: int) -> Numbers:
        start = self._start + self._struct[field]
        return self._words[start : start + count]


class Arena:
    def __init__(self, agent: Agent) -> None:
        self.words: Numbers = np.frombuffer(agent.arena, np.int64)
        self._address = agent.arena_address
        self.shared = Fields(self, SHARED, agent.arena_address)

    def index(self, address: int) -> int:
        return (address - self._address) // FIELD_BYTES

    def table(self, address: int, struct: Struct, count: int) -> Numbers:
        """An array of structures, one to a row. It is a view, so it keeps changing."""
        start = self.index(address)
        return self.words[start : start + count * struct.words].reshape(-1, struct.words)

    def gather(self, addresses: Numbers, struct: Struct) -> Numbers:
        """A copy of the structures at the addresses."""
        starts = (addresses - self._address) // FIELD_BYTES
        return np.lib.stride_tricks.sliding_window_view(self.words, struct.words)[starts]

    def threads(self, newer_than: int = 0) -> Iterator[Fields]:
        """The blocks from the newest back to the one at the given address."""
        address = self.shared["threads"]
        while address and address != newer_than:
            block = Fields(self, THREAD, address)
            yield block
            address = block["next"]
