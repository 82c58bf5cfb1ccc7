"""Hands out the slots of a thread's block, and records what each of them means."""

from instrumenter.agent.layout import FIELD_BYTES, FUNCTION_SLOTS, LINE_SLOTS
from instrumenter.rewriter.analysis.flow import Block
from instrumenter.rewriter.analysis.library_calls import LibraryCall
from instrumenter.rewriter.analysis.survey import Rewrite
from instrumenter.rewriter.lines.placement import Hits, LineInstructions, LineProbes
from instrumenter.rewriter.plan import (
    THROUGH_POINTER,
    HitTerm,
    Hook,
    LibrarySite,
    PlannedLine,
    Scope,
    ScopeStart,
    SiteCounter,
    TimeTerm,
)
from instrumenter.selection.ownership import Chain, CodeLine, Ownership
from instrumenter.symbols.inlining import HOST
from instrumenter.symbols.model import SourceLine

_UNTIMED_FUNCTION_BYTES = FUNCTION_SLOTS.offset("record")
_FIRST_LINE = FUNCTION_SLOTS.offset("first_line")


def field(function: int, name: str) -> int:
    """The slot of one field of a FunctionSlots."""
    return function + FUNCTION_SLOTS.offset(name)


class SlotTable:
    def __init__(self) -> None:
        self.size = 0
        self.hooks: list[Hook] = []
        self.site_counters: dict[int, SiteCounter] = {}  # by site
        self.library_sites: dict[int, LibrarySite] = {}  # likewise
        self.files: dict[str, int] = {}
        self.lines: dict[PlannedLine, int] = {}  # each with its position
        self.scopes = {Scope(0, -1, -1, -1, 0): 0}  # likewise
        self.scope_starts: list[ScopeStart] = []
        self.terms: dict[str, list[HitTerm]] = {"hits": [], "instructions": [], "runs": [], "doubts": []}
        self.counters: list[HitTerm] = []
        self.counter_laps: list[int] = []
        self.time_terms: list[TimeTerm] = []
        self.inside_slot = -1

    def take(self, size: int) -> int:
        self.size += size
        return self.size - size

    def place(self, source: SourceLine | None) -> tuple[int, int]:
        return (self.files.setdefault(source.file, len(self.files)), source.line) if source else (-1, 0)

    def line(self, line: CodeLine) -> int:
        return self.lines.setdefault(PlannedLine(line.function, *self.place(line.source)), len(self.lines))


class FunctionSlots:
    """Those of one clone. A host that is not hooked has only what its measured copies need."""

    def __init__(
        self, table: SlotTable, ownership: Ownership, probes: LineProbes, rewrite: Rewrite, *, frames: bool
    ) -> None:
        self._table, self._ownership, self.is_hooked = table, ownership, rewrite.is_hooked
        self._rows = {line: table.line(line) for line in sorted(probes.lines)}
        self._timers: dict[Chain, int] = {}
        self._scopes = {HOST: 0}
        self._add_scopes()
        if any(ownership.is_inside.values()) and table.inside_slot < 0:
            table.inside_slot = table.take(_FIRST_LINE + LINE_SLOTS.size)
        if self.is_hooked:
            self.function = table.take(_FIRST_LINE + LINE_SLOTS.size if frames else _UNTIMED_FUNCTION_BYTES)
            table.hooks.append(Hook(ownership.position, self.function, rewrite.graph.fingerprint()))
            if frames:
                self._add_timer(probes.first, self.function + _FIRST_LINE)

    def _add_scopes(self) -> None:
        table, ownership, scopes = self._table, self._ownership, self._scopes
        for copy, function in ownership.measured.items():
            parent = scopes[ownership.owner[ownership.inlining.copies[copy].parent]]
            scope = Scope(parent, ownership.position, function, *table.place(ownership.calling_line(copy)))
            scopes[copy] = table.scopes.setdefault(scope, len(table.scopes))
        current = 0
        for address, copy in ownership.inlining.stretches() if ownership.measured else ():
            if (number := scopes[ownership.owner[copy]]) != current:
                table.scope_starts.append(ScopeStart(address, current := number))

    def field(self, name: str) -> int:
        return field(self.function, name)

    @property
    def inside_slot(self) -> int | None:
        """Set if the function holds a copy that --inside names."""
        return self._table.inside_slot if any(self._ownership.is_inside.values()) else None

    def is_inside(self, address: int) -> bool:
        return self._ownership.is_inside[self._ownership.inlining.innermost(address)]

    def site_counter(self, site: int, callee: int) -> int:
        counters = self._table.site_counters
        if site not in counters:
            counters[site] = SiteCounter(site, callee, self._table.take(FIELD_BYTES))
        return counters[site].slot

    def library_counter(self, call: LibraryCall) -> int:
        sites, end = self._table.library_sites, call.instruction.end
        if end not in sites:
            slot = self._table.take(
                _UNTIMED_FUNCTION_BYTES if call.target == THROUGH_POINTER else FIELD_BYTES
            )
            sites[end] = LibrarySite(end, call.target, slot)
        return sites[end].slot

    def _add_timer(self, chain: Chain, slot: int) -> None:
        self._timers[chain] = slot
        rows = [self._rows[line] for line in chain if line in self._rows]
        self._table.time_terms += [
            TimeTerm(row, slot, row == rows[-1], self._ownership.position) for row in dict.fromkeys(rows)
        ]

    def timer(self, chain: Chain) -> int:
        """In a host that is not hooked it never runs, and only stands for the chain."""
        if chain not in self._timers:
            self._add_timer(chain, self._table.take(LINE_SLOTS.size))
        return self._timers[chain]

    def counter(self, hits: Hits, block: Block, laps: int) -> int:
        """A new one, in the block or on a way into it. It runs about once in `laps` passes."""
        slot = self._table.take(FIELD_BYTES)
        is_inside = any(term.is_inside for term in self.add_terms(hits, slot))
        host = self._ownership.position
        self._table.counters.append(HitTerm(0, slot, len(block.instructions), host, is_inside))
        self._table.counter_laps.append(laps)
        return slot

    def add_terms(self, hits: Hits, slot: int) -> list[HitTerm]:
        terms = []
        for tally, factor in hits.items():
            if isinstance(tally, CodeLine):
                kind, row, is_inside = "hits", self._rows[tally], tally.is_inside
            elif isinstance(tally, LineInstructions):
                kind, row, is_inside = "instructions", self._rows[tally.line], tally.line.is_inside
            else:
                kind, row, is_inside = (
                    tally.kind,
                    self._scopes[tally.copy],
                    self._ownership.is_inside[tally.copy],
                )
            terms.append(HitTerm(row, slot, factor, self._ownership.position, is_inside))
            self._table.terms[kind].append(terms[-1])
        return terms
