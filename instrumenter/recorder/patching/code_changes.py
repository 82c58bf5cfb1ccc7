"""Notices code that the program has changed itself. A clone is made from the file, and knows of no change."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import Numbers
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Process
from instrumenter.log import ignoring
from instrumenter.recorder.patching.hooks import HookedModule
from instrumenter.recorder.patching.memory import read_stretches
from instrumenter.rewriter.plan import CLONED
from instrumenter.symbols.model import Range

_FUNCTIONS_NAMED = 5
_WORD = 4


def _bounds(cloned: Numbers) -> tuple[Numbers, Numbers]:
    return cloned[:, CLONED.start], cloned[:, CLONED.end]


def groups_unlike_the_file(process: Process, module: HookedModule, start: int) -> Numbers:
    """Before the patches are written. Words that the loader relocates do not count."""
    image, cloned = module.selection.module.image, module.plan.cloned
    starts, ends = _bounds(cloned)
    changed = [np.zeros(0, np.int64)]
    for _, first, memory in read_stretches(process, start, starts, ends):
        stored = np.frombuffer(image.read(first, len(memory)), np.uint8)
        places = first + np.flatnonzero(memory[: len(stored)] != stored)
        if len(places):
            relocated = np.array(
                [-image.arch.word_size, *image.relocations(Range(first, first + len(memory)))]
            )
            nearest = relocated[np.searchsorted(relocated, places, "right") - 1]
            changed.append(places[places >= nearest + image.arch.word_size])
    places = np.concatenate(changed)
    rows = np.searchsorted(starts, places, "right") - 1
    return np.unique(cloned[rows[places < ends[rows]], CLONED.group])


def _checksums(memory: NDArray[np.uint8], starts: Numbers, ends: Numbers) -> NDArray[np.uint32]:
    """As in code_changes.c: the sum of the whole 32-bit words, and of the bytes that are left over."""
    sums, whole = np.zeros(len(starts), np.uint32), (ends - starts) // _WORD
    for phase in range(_WORD):
        words = memory[phase:][: (len(memory) - phase) // _WORD * _WORD].view("<u4")
        so_far = np.concatenate((np.zeros(1, np.uint32), np.cumsum(words, dtype=np.uint32)))
        rows = starts % _WORD == phase
        sums[rows] += so_far[starts[rows] // _WORD + whole[rows]] - so_far[starts[rows] // _WORD]
        left = starts + whole * _WORD + phase
        sums[left < ends] += memory[left[left < ends]]
    return sums


class WatchedCode:
    """The cloned code of one module in one process, as it was just after the patching."""

    def __init__(self, process: Process, module: HookedModule, start: int, cloned: Numbers) -> None:
        self.module, self.start, self._cloned = module, start, cloned
        self._sums = self._read_sums(process)

    def table(self) -> bytes:
        """The agent's array of Check."""
        return np.column_stack((*_bounds(self._cloned), self._sums)).astype("<u4").tobytes()

    def _read_sums(self, process: Process) -> NDArray[np.uint32]:
        starts, ends = _bounds(self._cloned)
        sums = np.zeros(len(starts), np.uint32)
        for rows, first, memory in read_stretches(process, self.start, starts, ends):
            sums[rows] = _checksums(memory, starts[rows] - first, ends[rows] - first)
        return sums

    def changed_rows(self, process: Process) -> Numbers:
        return self._cloned[np.flatnonzero(self._read_sums(process) != self._sums)]


class CodeChanges:
    """The recorder looks at the first process now and then, and the agent looks as each process ends."""

    def __init__(self) -> None:
        self._watched: dict[int, WatchedCode] = {}  # by the module's address
        self._redirected: dict[str, None] = {}
        self._altered: dict[str, None] = {}

    def watch(self, code: WatchedCode) -> None:
        self._watched[code.start] = code

    def forget(self, start: int) -> None:
        self._watched.pop(start, None)

    def look(self, process: Process) -> None:
        for code in self._watched.values():
            # A library may be half way through being unloaded.
            with ignoring(OSError, InstrumenterError, doing="reading hooked code"):
                rows = code.changed_rows(process)
                if len(rows) and any(image.start == code.start for image in process.images()):
                    self._note(code.module, rows)

    def take_from_agent(self, changed_code: Numbers, modules: Sequence[HookedModule]) -> None:
        keys, starts = np.divmod(changed_code, 1 << 32)
        for module in modules:
            cloned = module.plan.cloned
            self._note(module, cloned[np.isin(cloned[:, CLONED.start], starts[keys == module.key])])

    def _note(self, hooked: HookedModule, rows: Numbers) -> None:
        """A long patch at an entry reaches into the rest of the function."""
        module, is_entry = hooked.selection.module, rows[:, CLONED.is_entry] == 1
        behind_entry = np.isin(rows[:, CLONED.start], rows[is_entry, CLONED.end])
        for names, chosen in ((self._redirected, is_entry), (self._altered, ~is_entry & ~behind_entry)):
            for address in rows[chosen, CLONED.start].tolist():
                function = module.function_at(address)
                names[function.name if function else f"{module.name}+{address:#x}"] = None

    def notices(self) -> Iterator[str]:
        if self._redirected:
            yield (
                f"The program patched the entry of {_some(self._redirected)}. The patch took effect, and the "
                "calls that it led elsewhere are not counted there."
            )
        if self._altered:
            yield (
                f"The program changed the code of {_some(self._altered)}. The profiler runs a copy of that "
                "code, so the change may have had no effect. Leave it out with --exclude-function."
            )


def _some(names: dict[str, None]) -> str:
    rest = len(names) - _FUNCTIONS_NAMED
    return ", ".join(list(names)[:_FUNCTIONS_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
