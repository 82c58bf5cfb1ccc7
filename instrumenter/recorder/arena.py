"""The agent's shared memory, read from outside while the program writes it.

A stray write of the program can change any word of it, so every address and count is checked before use.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, SHARED, THREAD, Struct
from instrumenter.arrays import Numbers
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Agent
from instrumenter.hosts.sparse_file import SparseFile
from instrumenter.log import log

# Months of ticks, more calls than a thread can make in years, and above every address. Sums still fit.
MOST = 2**56
# Under recursion a node's inclusive time counts each level.
MOST_NESTED = 2**61
NEVER = 2**62  # ticks that no call lasts
# The fields at the start of the arena that never change once the agent is installed.
_SETTINGS = (
    "version",
    "size",
    "process",
    "block_size",
    "separate_threads",
    "overflow",
    "clock",
    "timers",
    "times_lines",
)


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
        self._address, self._memory = agent.arena_address, agent.arena
        self.shared = Fields(self, SHARED, agent.arena_address)
        self.damage: DamagedArenaError | None = None  # the first that was found
        self._settings: dict[str, int] = {}

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """Damage ends the block, and not the caller: what is sound can still be read."""
        try:
            yield
        except DamagedArenaError as error:
            log.debug("damage in the arena: %s", error)
            self.damage = self.damage or error

    def remember_settings(self) -> None:
        self._settings = {field: self.shared[field] for field in _SETTINGS}

    def check_settings(self) -> None:
        if any(self.shared[field] != value for field, value in self._settings.items()):
            raise impossible("settings")

    def restore_settings(self) -> None:
        with self.noting_damage():
            self.check_settings()
        for field, value in self._settings.items():
            self.shared[field] = value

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

    def copy(self, address: int, count: int) -> Numbers:
        """Of that many words. Those that were never written take no memory, in the arena or in the copy."""
        first = self.index(address, count)
        if not isinstance(self._memory, SparseFile):
            return self.words[first : first + count].copy()
        words = np.zeros(count, np.int64)
        for start, end in self._memory.touched(first * FIELD_BYTES, (first + count) * FIELD_BYTES):
            low, high = start // FIELD_BYTES, end // FIELD_BYTES
            words[low - first : high - first] = self.words[low:high]
        return words

    def gather(self, addresses: Numbers, struct: Struct) -> Numbers:
        """A copy of the structures at the addresses."""
        shape = len(self.words) - struct.words + 1, struct.words
        at_every_word: Numbers = np.ndarray(shape, np.int64, self.words, strides=(FIELD_BYTES, FIELD_BYTES))
        return at_every_word[self.indexes(addresses, struct)]

    def indexes(self, addresses: Numbers, struct: Struct) -> Numbers:
        """Where in `self.words` the structures at the addresses begin."""
        for address in (addresses.min(), addresses.max()) if len(addresses) else ():
            self.index(int(address), struct.words)
        return (addresses - self._address) // FIELD_BYTES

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


def check_range(what: str, values: Numbers, low: int, high: int) -> None:
    """`high` is the first value that is too large."""
    if values.size and not low <= values.min() <= values.max() < high:
        raise impossible(what)


def impossible(what: str) -> DamagedArenaError:
    return DamagedArenaError(f"it holds impossible {what}")
