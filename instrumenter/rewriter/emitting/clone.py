"""Writes one function's clone: its instructions, with probes between them."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial

from instrumenter.rewriter.analysis.effects import FLAGS, REGISTERS
from instrumenter.rewriter.analysis.flow import Block, Edge, EntryPoint
from instrumenter.rewriter.analysis.instructions import (
    CALLS,
    CONDITIONAL,
    JUMPS,
    Instruction,
    Kind,
    goes_through_table,
)
from instrumenter.rewriter.analysis.linkage import Linkage, continues_in_part
from instrumenter.rewriter.analysis.loops import heads_without_calls
from instrumenter.rewriter.analysis.reentries import LONG_JUMP, SHARED_PREFIX
from instrumenter.rewriter.analysis.survey import Rewrite
from instrumenter.rewriter.emitting.call_probes import CallProbes
from instrumenter.rewriter.emitting.code_cache import BLOCK_ALIGNMENT, CACHE_LINE, MAIN, TWIN
from instrumenter.rewriter.emitting.laps import LappedLoops, Laps
from instrumenter.rewriter.emitting.probes import ProbeWriter, is_set
from instrumenter.rewriter.emitting.relocation import Mover
from instrumenter.rewriter.emitting.slots import FunctionSlots
from instrumenter.rewriter.emitting.table_jumps import JumpTables
from instrumenter.rewriter.lines.placement import FROM_TWIN, OUTSIDE, TABLE, LineProbes
from instrumenter.rewriter.target import CX

_SKIP_JUMP_IF_CX_IS_ZERO = bytes([0xE3, LONG_JUMP])


class Clone:
    """A block's label is its original address, and the jump at a re-entry goes to ("reentry", address).

    Lines that may lose their timers have those in a second clone, the twin. All ways in lead to the main
    clone, which runs their probes and then goes over to the twin while the lines are timed. The twin comes
    back at a crossing, or by its next call. Each of the two has line counters of its own.
    """

    def __init__(
        self,
        rewrite: Rewrite,
        linkage: Linkage,
        lines: LineProbes,
        slots: FunctionSlots | None,
        probes: ProbeWriter,
        mover: Mover,
        crossings: frozenset[int] | None = None,
    ) -> None:
        """`crossings` are None for a function without a twin. The cache's scope says which clone this is."""
        self._graph, self._placement, self._liveness = rewrite.graph, rewrite.placement, rewrite.liveness
        self._lines, self._slots, self._probes, self._mover = lines, slots, probes, mover
        self._cache, self._linkage, self._crossings = probes.cache, linkage, crossings
        self._spots, self._is_hooked = probes.spots, rewrite.is_hooked
        self._library_calls = rewrite.library_calls
        self._is_twin = self._cache.scope == TWIN
        self._calls = CallProbes(probes, mover, slots, self._liveness.outside, has_twin=crossings is not None)
        self._counters: dict[int | Edge, int] = {}  # their slots, by block or edge
        self._loops = LappedLoops(rewrite.graph, lines, probes.probing)
        self._falling_to: int | None = None
        self.tables: JumpTables | None = None

    @cached_property
    def _red_zone(self) -> bool:
        return self._cache.target.has_red_zone and self._liveness.uses_red_zone

    @cached_property
    def _may_read_below_stack(self) -> bool:
        """Hand-written code may still want a return address that it has popped."""
        return self._cache.target.has_red_zone and not self._graph.function.compiled

    def _is_counted_here(self, edge: Edge) -> bool:
        return edge in self._lines.edge_hits and not self._loops.takes_counter_of(edge)

    def write_laps(self) -> None:
        """After `write`."""

        def count(slot: int, amount: int, start: int) -> None:
            self._count(slot, self._liveness.at_start[start], start, amount)

        def go(start: int, label: Hashable) -> None:
            self._spots.start(start)
            self._cache.jump(label)

        def leave(source: int, start: int) -> None:
            self._count_edge(source, start)
            go(start, self._loops.goal(source, start))

        for edge in self._loops.counted_jumps_back:
            self._edge_counter(edge)
        for circuits in self._loops.circuits:
            Laps(self._graph, circuits, self._counters, self._cache, self._mover, count, go, leave).write()
            self._spots.unknown()

    def write(self) -> None:
        graph = self._graph
        self._mover.relocations = graph.relocations
        if any(goes_through_table(block.last) for block in graph.blocks.values()):
            red_zone = self._red_zone or self._may_read_below_stack
            self.tables = JumpTables(graph, self._liveness, self._probes, self._mover, red_zone)
        only_from_outside = graph.return_sites.keys() - graph.jump_targets
        # Where a short loop lies in its cache line can halve or double its time.
        placed_as_before = heads_without_calls(graph) - self._loops.heads
        for start, block in graph.blocks.items():
            self._write_ways_in(start)
            if start in placed_as_before:
                self._spots.start(start, is_free=True)
                self._cache.align_code(CACHE_LINE, like=start)
            self._cache.label(start)
            if start in only_from_outside:
                self._spots.behind(start)
            if self._crossings and start in self._crossings:
                self._write_crossing(start)
            self._write_body(block)
            self._write_end(block)
        self._stop_falling()
        if self._placement.shared_site is not None and not self._is_twin:
            self._write_shared_reentry(graph.function.address, self._placement.shared_site)
        for reentry in () if self._is_twin else self._placement.reentries:
            if reentry.is_call:
                self._probes.defer(partial(self._write_called_reentry, reentry.address))
        self._probes.write_deferred()

    def _write_crossing(self, start: int) -> None:
        cache = self._cache
        if not self._is_twin:
            self._probes.defer(partial(cache.label, ("crossing", start)))
            self._probes.defer(partial(self._count_edge, FROM_TWIN, start))
            self._probes.defer(partial(cache.jump, start))
        elif self._slots:
            cross = partial(cache.jump, ("crossing", start), scope=MAIN)
            lines_rest = is_set(self._slots.field("lines_rest"))
            self._spots.unknown()
            self._probes.guard([lines_rest], self._liveness.at_start[start], self._red_zone, cross)

    def _write_shared_reentry(self, entry: int, site: int) -> None:
        """Two re-entries share a jump, and the word that each has pushed tells them apart."""
        cache = self._cache
        cache.label(("shared reentry", entry))
        cache.put("compare_pushed", value=-SHARED_PREFIX[-1])
        cache.data += _SKIP_JUMP_IF_CX_IS_ZERO
        cache.long_jump(("returned", site))
        for address in (entry, site):
            if address == site:
                cache.label(("returned", site))
            cache.put("unspill", CX)
            cache.put("drop_word")
            cache.jump(("reentry", address))

    def _write_called_reentry(self, site: int) -> None:
        self._cache.label(("called reentry", site))
        self._cache.put("drop_word")
        self._cache.jump(("reentry", site))

    def _stop_falling(self) -> None:
        if self._falling_to is not None:
            self._cache.jump(self._falling_to)
        self._falling_to = None

    def _write_ways_in(self, start: int) -> None:
        """One of them can run straight into the block; the others jump to it."""
        ways = []
        entry_point = self._graph.entry_points.get(start)
        if self._falling_to == start and not entry_point and not self.tables:
            self._falling_to = None
            return
        if entry_point is EntryPoint.ENTRY or (entry_point and not self._cache.has_label(("reentry", start))):
            ways.append(partial(self._write_reentry, start, entry_point))
        is_target = start in self._graph.indirect_targets
        is_counted = (TABLE, start) in self._lines.edge_hits
        if self.tables and is_target and (is_counted or self.tables.needs_landing(start)):
            ways.insert(0, partial(self._write_landing, self.tables, start))
        if entry_point is EntryPoint.ENTRY and self._calls_as_part(start):
            ways.append(partial(self._write_continuation, start))
        if self._falling_to != start:
            self._stop_falling()
            if start % BLOCK_ALIGNMENT == 0 or start == self._graph.function.address:  # as the compiler chose
                self._cache.align_code(BLOCK_ALIGNMENT)
            if ways:
                ways.pop(0)()
        self._falling_to = None
        for way in ways:
            self._probes.defer(way)
            self._probes.defer(partial(self._jump_back, start))

    def _jump_back(self, start: int) -> None:
        self._spots.amid(start, 0)
        self._cache.jump(start)

    def _calls_as_part(self, start: int) -> bool:
        return start != self._graph.function.address and any(
            block.last.target == start and continues_in_part(self._graph, block.last)
            for block in self._graph.blocks.values()
        )

    def _write_landing(self, tables: JumpTables, start: int) -> None:
        tables.write_landing(start)
        self._count_edge(TABLE, start)

    def _write_continuation(self, start: int) -> None:
        self._cache.label(("continue", start))
        if not self._is_twin:
            self._calls.go_on_in_piece(("continue", start), self._liveness.at_start[start])
        self._count_edge(OUTSIDE, start)

    def _write_reentry(self, start: int, entry_point: EntryPoint) -> None:
        if entry_point is not EntryPoint.ENTRY or self._is_twin:
            self._cache.label(("reentry", start))
        if not self._is_twin:
            self._write_arrival(start, entry_point)
        self._count_edge(OUTSIDE, start)

    def _write_arrival(self, start: int, entry_point: EntryPoint) -> None:
        live = self._liveness.at_start[start]
        if entry_point is EntryPoint.ENTRY:
            self._calls.enter(start, live, is_direct=start in self._linkage.direct)
        elif entry_point is EntryPoint.FUNCLET and self._is_hooked and self._probes.probing.frames:
            self._calls.go_on_in_piece(("reentry", start), live)
        elif entry_point is EntryPoint.LANDING_PAD:
            self._calls.catch(start, live)
        else:
            self._calls.come_back(start, live, REGISTERS | FLAGS, self._red_zone)

    def _count(self, slot: int, live: int, address: int, amount: int = 1) -> None:
        """The processor does much of a counter's work alongside the program's. Only throttling sorts that
        out."""
        self._spots.start(address, is_free=not self._probes.probing.throttles)
        self._probes.count(slot, live, self._red_zone, amount)

    def _edge_counter(self, edge: Edge) -> int:
        assert self._slots
        if edge not in self._counters:
            self._counters[edge] = self._slots.counter(
                self._lines.edge_hits[edge], self._graph.blocks[edge[1]], self._loops.laps_at(edge)
            )
        return self._counters[edge]

    def _count_edge(self, source: int, start: int) -> None:
        if self._slots and self._is_counted_here((source, start)):
            self._count(self._edge_counter((source, start)), self._liveness.at_start[start], start)

    def _write_body(self, block: Block) -> None:
        slots, switches = self._slots, self._lines.switches
        hits = self._lines.block_hits.get(block.start)
        if slots and hits and self._runs_once_a_call(block):
            slots.add_terms(hits, slots.function)
            hits = None
        live = self._liveness.within(block) if hits or switches else []
        cheapest = (
            min(range(len(live)), key=lambda index: self._probes.counter_cost(live[index])) if hits else -1
        )
        for index, instruction in enumerate(block.instructions):
            if slots and instruction.address in switches:
                timer = slots.timer(switches[instruction.address])
                self._probes.call("on_line", live[index], slot=timer, red_zone=self._red_zone)
            if slots and hits and index == cheapest:
                self._counters[block.start] = slots.counter(hits, block, self._loops.laps_at(block.start))
                self._count(self._counters[block.start], live[index], instruction.address)
                if self._probes.probing.throttles:
                    self._spots.behind(instruction.address)
            if instruction.kind is Kind.PLAIN:
                self._mover.copy(instruction)
            elif instruction.kind is Kind.PUSH_OWN_ADDRESS:
                self._mover.note(instruction.address, 1)
                self._cache.put("push_word", place=self._cache.module_constant(instruction.end))

    def _runs_once_a_call(self, block: Block) -> bool:
        """Such a block shares the function's count of calls. That leaves out the calls outside --inside."""
        graph = self._graph
        return (
            self._is_hooked
            and self._slots is not None
            and self._slots.inside_slot is None
            and block.start == graph.function.address
            and self._crossings is None
            and sum(entry_point is EntryPoint.ENTRY for entry_point in graph.entry_points.values()) == 1
            and not any(block.start in other.successors for other in graph.blocks.values())
        )

    def _write_end(self, block: Block) -> None:
        last = block.last
        if last.kind in CALLS:
            self._write_call(block)
            return
        if last.kind is Kind.RETURN:
            self._calls.exit(last)
            self._mover.copy(last)
        elif last.kind is Kind.TRAP:
            self._mover.copy(last)
            self._write_way_past_trap(last.end)
        elif last.kind is Kind.FINALLY_END:
            self._mover.copy(last)
        elif last.kind is Kind.INDIRECT_JUMP:
            self._write_indirect_jump(last)
        elif last.kind is Kind.JUMP:
            self._mover.note(last.address, 1)
            self._write_taken(block)
        elif last.kind in CONDITIONAL:
            self._write_branch(block)
        if block.runs_off:
            self._spots.start(last.end)
            self._leave(last, last.end)
        elif block.falls_to is not None:
            self._count_edge(block.start, block.falls_to)
            self._falling_to = block.falls_to

    def _write_way_past_trap(self, following: int) -> None:
        """A handler may step over the instruction, and go on behind its copy."""
        self._spots.start(following)
        if following in self._graph.blocks and following not in self._graph.entry_points:
            self._cache.jump(following)
        else:
            self._cache.jump_into_module(following)

    def _write_taken(self, block: Block) -> None:
        if block.jumps_to is None:
            self._leave(block.last, block.last.target)
        else:
            self._count_edge(block.start, block.jumps_to)
            self._cache.jump(self._loops.goal(block.start, block.jumps_to))

    def _write_branch(self, block: Block) -> None:
        last, cache, goal = block.last, self._cache, block.jumps_to
        self._mover.note(last.address, 1)
        if last.kind is Kind.SHORT_BRANCH:
            cache.data += last.code[:-1] + bytes([LONG_JUMP])
            cache.long_jump(("not taken", block.start))
        elif goal is not None and not self._is_counted_here((block.start, goal)):
            cache.jump(self._loops.goal(block.start, goal), last.condition)
            return
        elif goal is not None and goal <= block.start:  # a loop still takes only one jump a turn
            cache.jump(("not taken", block.start), last.condition ^ 1)
        else:
            cache.jump(("taken", block.start), last.condition)
            self._probes.defer(partial(cache.label, ("taken", block.start)))
            self._probes.defer(partial(self._write_taken, block))
            return
        self._write_taken(block)
        cache.label(("not taken", block.start))

    def _write_indirect_jump(self, jump: Instruction) -> None:
        def leave(copy: Callable[[Instruction], None]) -> None:
            self._before_leaving(jump, self._red_zone)
            self._calls.jump_out("on_tail_out", jump)
            self._calls.announce_jump(jump, self._red_zone)
            copy(jump)

        if self.tables and goes_through_table(jump):
            self.tables.write_jump(jump, partial(leave, self._mover.copy_again))
        else:
            leave(self._mover.copy)

    def _before_leaving(self, call: Instruction, red_zone: bool) -> None:
        self._calls.collect_during(call)
        if call.address in self._library_calls:
            self._calls.count_library_call(self._library_calls[call.address], red_zone)

    def _leave(self, jump: Instruction, address: int) -> None:
        if jump.kind in JUMPS and jump.target == address:
            self._before_leaving(jump, self._red_zone)
        goal = self._linkage.goal(address)
        is_hooked = goal in self._linkage.entries
        self._calls.jump_out("on_tail_call" if is_hooked else "on_tail_out", jump)
        is_call = is_hooked and jump.kind in JUMPS and jump.target == address
        if is_call and self._is_hooked and self._graph.function.compiled and address in self._linkage.direct:
            self._calls.jump_directly(jump, is_far=address in self._linkage.shared)
            return
        if is_call:
            self._calls.announce_jump(jump.leading_to(goal), self._red_zone)
        elif (call := self._library_calls.get(jump.address)) and call.stub and jump.target == address:
            self._calls.announce_jump(jump, self._red_zone, call.stub)
        self._cache.jump_into_module(address)

    def _write_call(self, block: Block) -> None:
        call, cache = block.last, self._cache
        if call.kind is not Kind.SYSTEM_CALL:
            self._before_leaving(call, self._may_read_below_stack)
        if block.returns_unseen:
            self._calls.jump_out("on_tail_out", call)
        if block.falls_to is not None and self._mover.load_own_address(call):
            if self._is_twin:
                cache.jump(("reentry", block.falls_to), scope=MAIN)
        elif call.address in self._placement.kept_calls:
            if self._is_hooked and self._linkage.is_direct_call(self._graph, call):
                self._calls.count_site(call)
            self._mover.note(call.address, 1)
            cache.jump_into_module(call.address)
        elif call.kind is Kind.SYSTEM_CALL:
            self._mover.copy(call)
            if block.falls_to is None:
                cache.jump_into_module(call.end)
            elif self._is_twin:
                cache.jump(("reentry", block.falls_to), scope=MAIN)
        else:
            self._mover.note(call.address, 1)
            self._mover.push_return_address(call)
            if continues_in_part(self._graph, call):
                cache.jump(("continue", call.target), scope=MAIN)
            else:
                self._mover.jump_as_call(call)
        if block.falls_to is not None:
            self._write_return_site(block, block.falls_to)

    def _write_return_site(self, block: Block, site: int) -> None:
        entry_point = self._graph.entry_points.get(site)
        self._falling_to = site
        if entry_point is EntryPoint.LANDING_PAD and block.last.kind is not Kind.SYSTEM_CALL:
            self._write_reentry(site, entry_point)
            return
        self._cache.label(("reentry", site))
        live = self._liveness.at_start[site]
        is_plain = block.last.kind is not Kind.SYSTEM_CALL and not entry_point
        if not self._is_twin:
            if block.last.kind is not Kind.SYSTEM_CALL:
                self._calls.end_collecting(site, live)
            if not is_plain:
                self._calls.come_back(site, live, REGISTERS | FLAGS, self._red_zone)
            elif self._linkage.returns_in_order(block.last):
                self._calls.come_back_in_order(site, live)
            else:
                self._calls.come_back(site, live, self._liveness.outside, red_zone=False, follows_call=True)
        if self._probes.probing.frames and self._may_read_below_stack and is_plain:
            self._cache.put("push_word", place=self._cache.module_constant(site))
            self._cache.put("drop_word")
        self._count_edge(block.start, site)
