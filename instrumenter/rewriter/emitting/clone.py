"""Writes one function's clone: its instructions, with probes between them."""

from collections.abc import Callable
from functools import cached_property, partial

from instrumenter.rewriter.analysis.effects import FLAGS, REGISTERS
from instrumenter.rewriter.analysis.flow import Block, Edge, EntryPoint, FlowGraph, goes_through_table
from instrumenter.rewriter.analysis.instructions import CALLS, CONDITIONAL, Instruction, Kind
from instrumenter.rewriter.analysis.linkage import Linkage, continues_in_part
from instrumenter.rewriter.analysis.liveness import Liveness
from instrumenter.rewriter.analysis.reentries import LONG_JUMP, SHARED_PREFIX, Placement
from instrumenter.rewriter.emitting.probes import ProbeWriter
from instrumenter.rewriter.emitting.relocation import Mover
from instrumenter.rewriter.emitting.shortening import CODE_ALIGNMENT
from instrumenter.rewriter.emitting.slots import FunctionSlots
from instrumenter.rewriter.emitting.table_jumps import JumpTables
from instrumenter.rewriter.lines.placement import OUTSIDE, TABLE, LineProbes
from instrumenter.rewriter.plan import SampleSpot
from instrumenter.rewriter.target import CX

_SKIP_JUMP_IF_CX_IS_ZERO = bytes([0xE3, LONG_JUMP])


class Clone:
    """A block's label is its original address, and the jump at a re-entry goes to ("reentry", address).

    Without slots the function is a watched caller: it is not measured, and only reports its calls' returns.
    """

    def __init__(
        self,
        graph: FlowGraph,
        liveness: Liveness,
        placement: Placement,
        linkage: Linkage,
        lines: LineProbes,
        slots: FunctionSlots | None,
        probes: ProbeWriter,
        mover: Mover,
    ) -> None:
        self._graph, self._placement, self._linkage = graph, placement, linkage
        self._lines, self._slots, self._probes, self._mover = lines, slots, probes, mover
        self._cache = probes.cache
        self._frames = probes.probing.frames
        self._liveness = liveness
        self._edge_slots: dict[Edge, int] = {}
        self._falling_to: int | None = None
        self.tables: JumpTables | None = None

    @cached_property
    def _red_zone(self) -> bool:
        return self._cache.target.has_red_zone and self._liveness.uses_red_zone

    @cached_property
    def _may_read_below_stack(self) -> bool:
        """Hand-written code may still want a return address that it has popped."""
        return self._cache.target.has_red_zone and not self._graph.function.compiled

    def write(self) -> None:
        graph = self._graph
        self._mover.relocations = graph.relocations
        if any(goes_through_table(block.last) for block in graph.blocks.values()):
            red_zone = self._red_zone or self._may_read_below_stack
            self.tables = JumpTables(graph, self._liveness, self._probes, self._mover, red_zone)
        for start, block in graph.blocks.items():
            self._write_ways_in(start)
            self._cache.label(start)
            self._write_body(block)
            self._write_end(block)
        self._stop_falling()
        if self._placement.shared_site is not None:
            self._write_shared_reentry(graph.function.address, self._placement.shared_site)
        self._probes.write_deferred()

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

    def _stop_falling(self) -> None:
        if self._falling_to is not None:
            self._cache.jump(self._falling_to)
        self._falling_to = None

    def _write_ways_in(self, start: int) -> None:
        """One of them can run straight into the block; the others jump to it."""
        ways = []
        entry_point = self._graph.entry_points.get(start)
        if entry_point is EntryPoint.ENTRY or (entry_point and ("reentry", start) not in self._cache.labels):
            ways.append(partial(self._write_reentry, start, entry_point))
        is_target = start in self._graph.indirect_targets
        is_counted = (TABLE, start) in self._lines.edge_hits
        if self.tables and is_target and (is_counted or self.tables.needs_landing(start)):
            ways.insert(0, partial(self._write_landing, self.tables, start))
        if entry_point is EntryPoint.ENTRY and self._calls_as_part(start):
            ways.append(partial(self._write_continuation, start))
        if self._falling_to != start:
            self._stop_falling()
            if start % CODE_ALIGNMENT == 0 or start == self._graph.function.address:  # as the compiler chose
                self._cache.align_code()
            if ways:
                ways.pop(0)()
        self._falling_to = None
        for way in ways:
            self._probes.defer(way)
            self._probes.defer(partial(self._cache.jump, start))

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
        if self._frames and self._slots:
            self._probes.call("on_continue", self._liveness.outside, slot=self._slots.function)
        self._count_edge(OUTSIDE, start)

    def _write_reentry(self, start: int, entry_point: EntryPoint) -> None:
        self._cache.label(("reentry", start))
        slots, outside = self._slots, self._liveness.outside
        if entry_point is EntryPoint.ENTRY and slots and not self._frames:
            self._mover.note_sample_spot(start)
            self._probes.count(slots.function, self._liveness.at_start[start], red_zone=False, claim=True)
        elif entry_point in (EntryPoint.ENTRY, EntryPoint.FUNCLET) and slots and self._frames:
            self._probes.call(
                "on_enter" if entry_point is EntryPoint.ENTRY else "on_continue", outside, slot=slots.function
            )
        elif entry_point is EntryPoint.LANDING_PAD:
            self._write_arrival("on_catch", start, outside, red_zone=False)
        elif entry_point is not EntryPoint.ENTRY:
            self._write_arrival("on_return", start, REGISTERS | FLAGS, self._red_zone)
        self._count_edge(OUTSIDE, start)

    def _write_arrival(self, routine: str, start: int, live: int, red_zone: bool) -> None:
        """Control comes back from code without probes, perhaps over other frames or on another thread."""
        if self._frames and self._slots:
            self._probes.call(routine, live, slot=self._slots.function, red_zone=red_zone)
        elif self._frames:
            self._probes.call(routine, live, value=0, red_zone=red_zone)
        elif self._lines.lines:
            self._probes.count(None, self._liveness.at_start[start], red_zone, claim=True)

    def _count(self, slot: int, live: int, address: int, red_zone: bool) -> None:
        """The processor overlaps a counter with the program's work, so samples in it are the program's."""
        offsets = self._probes.count(slot, live, red_zone)
        self._mover.sample_spots += [SampleSpot(offset, address, pushed) for offset, pushed in offsets]

    def _count_edge(self, source: int, start: int) -> None:
        edge = (source, start)
        if self._slots and edge in self._lines.edge_hits:
            if edge not in self._edge_slots:
                self._edge_slots[edge] = self._slots.counter(self._lines.edge_hits[edge])
            self._count(self._edge_slots[edge], self._liveness.at_start[start], start, self._red_zone)

    def _write_body(self, block: Block) -> None:
        slots, switches = self._slots, self._lines.switches
        hits = self._lines.block_hits.get(block.start)
        if slots and hits and self._runs_once_a_call(block):
            slots.counter(hits, slots.function)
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
                self._count(slots.counter(hits), live[index], instruction.address, self._red_zone)
            if instruction.kind is Kind.PLAIN:
                self._mover.copy(instruction)
            elif instruction.kind is Kind.PUSH_OWN_ADDRESS:
                self._mover.note(instruction.address, 1)
                self._cache.put("push_word", place=self._cache.module_constant(instruction.end))

    def _runs_once_a_call(self, block: Block) -> bool:
        graph = self._graph
        return (
            block.start == graph.function.address
            and sum(entry_point is EntryPoint.ENTRY for entry_point in graph.entry_points.values()) == 1
            and not any(block.start in other.successors for other in graph.blocks.values())
        )

    def _write_end(self, block: Block) -> None:
        last = block.last
        if last.kind in CALLS:
            self._write_call(block)
            return
        if last.kind is Kind.RETURN:
            if self._frames and self._slots:
                self._probes.call("on_exit", self._liveness.outside)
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
            self._mover.note_sample_spot(last.end)
            self._leave(last, last.end)
        elif block.falls_to is not None:
            self._count_edge(block.start, block.falls_to)
            self._falling_to = block.falls_to

    def _write_way_past_trap(self, following: int) -> None:
        """A handler may step over the instruction, and go on behind its copy."""
        self._mover.note_sample_spot(following)
        if following in self._graph.blocks and following not in self._graph.entry_points:
            self._cache.jump(following)
        else:
            self._cache.jump_into_module(following)

    def _write_taken(self, block: Block) -> None:
        if block.jumps_to is None:
            self._leave(block.last, block.last.target)
        else:
            self._count_edge(block.start, block.jumps_to)
            self._cache.jump(block.jumps_to)

    def _write_branch(self, block: Block) -> None:
        last, cache, goal = block.last, self._cache, block.jumps_to
        is_plain = goal is not None and (block.start, goal) not in self._lines.edge_hits
        self._mover.note(last.address, 1)
        if last.kind is Kind.SHORT_BRANCH:
            cache.data += last.code[:-1] + bytes([LONG_JUMP])
            cache.long_jump(("not taken", block.start))
        elif is_plain:
            cache.jump(goal, last.condition)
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
            if self._frames and self._slots:
                self._probes.call("on_tail_out", self._liveness.outside, value=jump.end)
            copy(jump)

        if self.tables and goes_through_table(jump):
            self.tables.write_jump(jump, partial(leave, self._mover.copy_again))
        else:
            leave(self._mover.copy)

    def _leave(self, jump: Instruction, address: int) -> None:
        is_hooked = address in self._linkage.entries
        if self._frames and self._slots:
            routine = "on_tail_call" if is_hooked else "on_tail_out"
            self._probes.call(routine, self._liveness.outside, value=jump.end)
        self._cache.jump_into_module(address)

    def _write_call(self, block: Block) -> None:
        call, cache = block.last, self._cache
        if block.returns_unseen and self._frames and self._slots:
            self._probes.call("on_tail_out", self._liveness.outside, value=call.end)
        if call.address in self._placement.kept_calls:
            self._mover.note(call.address, 1)
            cache.jump_into_module(call.address)
        elif call.kind is Kind.SYSTEM_CALL:
            self._mover.copy(call)
            if block.falls_to is None:
                cache.jump_into_module(call.end)
        else:
            self._mover.note(call.address, 1)
            self._mover.push_return_address(call)
            if continues_in_part(self._graph, call):
                cache.jump(("continue", call.target))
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
        if block.last.kind is Kind.SYSTEM_CALL or entry_point:
            self._write_arrival("on_return", site, REGISTERS | FLAGS, self._red_zone)
        elif not self._linkage.returns_in_order(block.last):
            self._write_arrival("on_return", site, self._liveness.outside, red_zone=False)
        if (
            self._frames
            and self._may_read_below_stack
            and not entry_point
            and block.last.kind is not Kind.SYSTEM_CALL
        ):
            self._cache.put("push_word", place=self._cache.module_constant(site))
            self._cache.put("drop_word")
        self._count_edge(block.start, site)
