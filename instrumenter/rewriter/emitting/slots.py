"""Hands out the slots of a thread's block, and records what each of them means."""

from instrumenter.agent.layout import FIELD_BYTES, FUNCTION_SLOTS, LINE_SLOTS
from instrumenter.rewriter.lines.marks import Chain
from instrumenter.rewriter.lines.placement import Hits, LineProbes
from instrumenter.rewriter.plan import HitTerm, Hook, PlannedLine, SiteCounter, TimeTerm
from instrumenter.symbols.model import SourceLine


class SlotTable:
    def __init__(self) -> None:
        self.size = 0
        self.hooks: list[Hook] = []
        self.site_counters: dict[int, SiteCounter] = {}  # by site
        self.files: dict[str, int] = {}
        self.lines: list[PlannedLine] = []
        self.hit_terms: list[HitTerm] = []
        self.time_terms: list[TimeTerm] = []

    def take(self, size: int) -> int:
        self.size += size
        return self.size - size


class FunctionSlots:
    def __init__(self, table: SlotTable, position: int, probes: LineProbes, *, frames: bool) -> None:
        self._table = table
        first_line = FUNCTION_SLOTS.offset("first_line")
        self.function = table.take(
            first_line + LINE_SLOTS.size if frames else FUNCTION_SLOTS.offset("record")
        )
        table.hooks.append(Hook(position, self.function))
        self._rows: dict[SourceLine, int] = {}
        for source in sorted(probes.lines):
            self._rows[source] = len(table.lines)
            file = table.files.setdefault(source.file, len(table.files))
            table.lines.append(PlannedLine(position, file, source.line))
        self._timers: dict[Chain, int] = {}
        if frames:
            self._add_timer(probes.first, self.function + first_line)

    def field(self, name: str) -> int:
        return self.function + FUNCTION_SLOTS.offset(name)

    def site_counter(self, site: int, callee: int) -> int:
        counters = self._table.site_counters
        if site not in counters:
            counters[site] = SiteCounter(site, callee, self._table.take(FIELD_BYTES))
        return counters[site].slot

    def _add_timer(self, chain: Chain, slot: int) -> None:
        self._timers[chain] = slot
        self._table.time_terms += [
            TimeTerm(self._rows[source], slot, source == chain[-1]) for source in dict.fromkeys(chain)
        ]

    def timer(self, chain: Chain) -> int:
        if chain not in self._timers:
            self._add_timer(chain, self._table.take(LINE_SLOTS.size))
        return self._timers[chain]

    def counter(self, hits: Hits, slot: int | None = None) -> int:
        """A new counter, or the given one."""
        slot = self._table.take(FIELD_BYTES) if slot is None else slot
        self._table.hit_terms += [
            HitTerm(self._rows[source], slot, factor) for source, factor in hits.items()
        ]
        return slot
