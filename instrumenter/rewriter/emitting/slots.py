"""Hands out the slots of a thread's block, and records what each of them means."""

from instrumenter.agent.layout import FIELD_BYTES, FUNCTION_SLOTS, LINE_SLOTS
from instrumenter.rewriter.lines.marks import Chain
from instrumenter.rewriter.lines.placement import Hits, LineProbes
from instrumenter.symbols.model import SourceLine


class SlotTable:
    def __init__(self) -> None:
        self.size = 0
        self.hooks: list[tuple[int, int]] = []
        self.files: dict[str, int] = {}
        self.lines: list[tuple[int, int, int]] = []
        self.hit_terms: list[tuple[int, int, int]] = []
        self.time_terms: list[tuple[int, int, bool]] = []

    def take(self, size: int) -> int:
        self.size += size
        return self.size - size


class FunctionSlots:
    def __init__(self, table: SlotTable, position: int, probes: LineProbes, *, frames: bool) -> None:
        self._table = table
        first_line = FUNCTION_SLOTS.offset("first_line")
        self.function = table.take(first_line + LINE_SLOTS.size if frames else FIELD_BYTES)
        table.hooks.append((position, self.function))
        self._rows: dict[SourceLine, int] = {}
        for source in sorted(probes.lines):
            self._rows[source] = len(table.lines)
            table.lines.append((position, table.files.setdefault(source.file, len(table.files)), source.line))
        self._timers: dict[Chain, int] = {}
        if frames:
            self._add_timer(probes.first, self.function + first_line)

    def _add_timer(self, chain: Chain, slot: int) -> None:
        self._timers[chain] = slot
        self._table.time_terms += [(self._rows[source], slot, source == chain[-1]) for source in set(chain)]

    def timer(self, chain: Chain) -> int:
        if chain not in self._timers:
            self._add_timer(chain, self._table.take(LINE_SLOTS.size))
        return self._timers[chain]

    def counter(self, hits: Hits, slot: int | None = None) -> int:
        """A new counter, or the given one."""
        slot = self._table.take(FIELD_BYTES) if slot is None else slot
        self._table.hit_terms += [(self._rows[source], slot, factor) for source, factor in hits.items()]
        return slot
