"""Rewrites the functions of one shard."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from instrumenter.arrays import Numbers, table
from instrumenter.rewriter.analysis.flow import EntryPoint
from instrumenter.rewriter.analysis.instructions import CALLS
from instrumenter.rewriter.analysis.linkage import Linkage, jumps_out
from instrumenter.rewriter.analysis.reentries import LONG_JUMP
from instrumenter.rewriter.analysis.survey import Rewrite, Survey
from instrumenter.rewriter.counting import calls_of_parts, plan_counters, with_library_calls
from instrumenter.rewriter.emitting import templates
from instrumenter.rewriter.emitting.clone import Clone
from instrumenter.rewriter.emitting.code_cache import MAIN, ROUTINE_ALIGNMENT, TWIN, CodeCache
from instrumenter.rewriter.emitting.patches import Patches
from instrumenter.rewriter.emitting.probes import ProbeWriter
from instrumenter.rewriter.emitting.relocation import Mover
from instrumenter.rewriter.emitting.slots import FunctionSlots, SlotTable
from instrumenter.rewriter.emitting.table_jumps import JumpTables, Tables
from instrumenter.rewriter.lines.placement import LineProbes
from instrumenter.rewriter.lines.spanning_tree import thin_counters
from instrumenter.rewriter.linking import Fragment
from instrumenter.rewriter.measured_copies import MeasuredCopies
from instrumenter.rewriter.plan import (
    CLONED,
    HIT_TERM,
    HOOK,
    LIBRARY_SITE,
    MOVE,
    PATCH_JUMP,
    PLANNED_LINE,
    SAMPLE_SPOT,
    SCOPE,
    SCOPE_START,
    SITE_COUNTER,
    TAIL_JUMP,
    TIME_TERM,
    TIMER_START,
    ClonedStretch,
    Plan,
    TailJump,
    TimerStart,
)
from instrumenter.rewriter.target import Probing, Target
from instrumenter.symbols.model import Function


def _cloned_code(rewrite: Rewrite, group: int) -> Iterator[ClonedStretch]:
    graph, stretches = rewrite.graph, list[list[int]]()
    for start, block in graph.blocks.items():
        if (
            stretches
            and stretches[-1][0] <= start <= stretches[-1][1]
            and graph.entry_points.get(start) is not EntryPoint.ENTRY
        ):
            stretches[-1][1] = max(stretches[-1][1], block.last.end)
        else:
            stretches.append([start, block.last.end])
    function = -1 if rewrite.position is None else rewrite.position
    for start, end in stretches:
        if graph.entry_points.get(start) is EntryPoint.ENTRY:
            yield ClonedStretch(start, start := min(end, start + LONG_JUMP), group, function, True)
        if start < end:
            yield ClonedStretch(start, end, group, function, False)


def _tail_jumps(rewrite: Rewrite) -> Iterator[TailJump]:
    for jump in jumps_out(rewrite.graph) if rewrite.is_hooked else ():
        yield TailJump(jump.end, rewrite.position or 0)


def _timer_starts(function: Function, lines: LineProbes, slots: FunctionSlots) -> Iterator[TimerStart]:
    """Each piece begins anew, since other functions lie between them."""
    starts = sorted(piece.start for piece in function.pieces)
    runs = groupby(sorted(lines.chains), key=lambda at: (lines.chains[at], bisect_right(starts, at)))
    for (each, _), instructions in runs:
        yield TimerStart(next(instructions), slots.timer(each))


def _write_jump_tables(cache: CodeCache, tables: Sequence[tuple[Tables, Tables]]) -> Numbers:
    arch = cache.target.arch
    for _, full in tables:
        for name, offsets in full.items():
            cache.put_table(name, offsets, 4)
    cache.align(arch.word_size)
    start = len(cache.data)
    for quick, _ in tables:
        for name, pointers in quick.items():
            cache.put_table(name, pointers, arch.word_size)
    return np.array([[start, (len(cache.data) - start) // arch.word_size]], np.int64)


def _return_sites(rewrites: Sequence[Rewrite]) -> list[int]:
    return [
        block.last.end * 2 + rewrite.is_hooked
        for rewrite in rewrites
        for block in rewrite.graph.blocks.values()
        if block.last.kind in CALLS
    ]


def plan_shard(survey: Survey, linkage: Linkage, copies: MeasuredCopies) -> Fragment:
    module, probing, parts = survey.code.module, survey.code.probing, survey.code.parts
    cache, slot_table = CodeCache(survey.code.target), SlotTable()
    probes, mover = ProbeWriter(cache, probing), Mover(cache, module.image)
    jump_tables: list[tuple[JumpTables, slice]] = []
    timer_starts: list[TimerStart] = []
    part_calls: list[int] = []

    def write(
        rewrite: Rewrite, lines: LineProbes, slots: FunctionSlots | None, crossings: frozenset[int] | None
    ) -> None:
        clone, first_move = Clone(rewrite, linkage, lines, slots, probes, mover, crossings), len(mover.moves)
        clone.write()
        if clone.tables:
            jump_tables.append((clone.tables, slice(first_move, len(mover.moves))))
        clone.write_laps()

    # Twins come first: a running thread moves to an instruction's first copy, and their counts survive that.
    cache.scope = TWIN
    main_clones = []
    for rewrite in survey.rewrites:
        graph, lines, slots, crossings = rewrite.graph, LineProbes(), None, None
        if rewrite.position is not None:
            ownership = copies.ownership(graph.function, rewrite.position)
            part_calls += calls_of_parts(graph, ownership, parts)
            if probing.counts_sites:
                rewrite = with_library_calls(rewrite, ownership, survey, linkage)
            lines = plan_counters(module, rewrite, ownership, probing)
            slots = FunctionSlots(slot_table, ownership, lines, rewrite, frames=probing.frames)
            if probing.throttles and lines.chains:
                if rewrite.is_hooked:
                    write(rewrite, lines, slots, crossings := graph.loop_heads())
                timer_starts += _timer_starts(graph.function, lines, slots)
                lines = replace(lines, switches={})
            # Thinned counters are not exact under faults. That is not worth it beside timers that never
            # rest, nor in Pascal, where a fault is an exception like any other.
            if probing.lines and probing.counts_sites and graph.function.compiled:
                lines = thin_counters(graph, lines, crossings or ())
            lines = replace(lines, chains={})  # they are many, and have served
        main_clones.append((rewrite, lines, slots, crossings))
    cache.scope = MAIN
    for each in main_clones:
        write(*each)
    cuts = cache.shorten_jumps()
    moves, sample_spots = table(mover.moves, MOVE), probes.spots.table()
    moves[:, MOVE.offset] = cuts.moved(moves[:, MOVE.offset])
    sample_spots[:, SAMPLE_SPOT.offset] = cuts.moved(sample_spots[:, SAMPLE_SPOT.offset])
    pointers = _write_jump_tables(cache, [tables.tables(moves[own]) for tables, own in jump_tables])
    imports = cache.finish()

    patches, groups = Patches(cache.labels), survey.groups()
    for rewrite, group in zip(survey.rewrites, groups, strict=True):
        patches.add_jumps(rewrite, linkage, group)
    kept_calls = [address for rewrite in survey.rewrites for address in rewrite.placement.kept_calls]
    plan = replace(
        _plan_of(cache, patches, slot_table),
        moves=moves,
        cloned=table([*chain(*map(_cloned_code, survey.rewrites, groups))], CLONED),
        kept_calls=np.array(kept_calls, np.int64),
        sample_spots=sample_spots,
        tail_jumps=table([*chain(*map(_tail_jumps, survey.rewrites))], TAIL_JUMP),
        timer_starts=table(timer_starts, TIMER_START),
        part_calls=np.array(part_calls, np.int64),
        pointers=pointers,
        return_sites=np.array(_return_sites(survey.rewrites), np.int64),
    )
    shared = linkage.shared.intersection(each.graph.function.address for each in survey.rewrites)
    names = [(kind, address) for address in shared for kind in ("direct", "checked", "reentry")]
    return Fragment(plan, {name: cache.labels[name] for name in names}, *imports, patches.imports())


def plan_routines(target: Target, probing: Probing, shards: Sequence[Fragment]) -> Fragment:
    """What their probes call. Those that must keep the flags have a second set."""
    cache, patches = CodeCache(target), Patches({})
    for keep_flags in (False, True):
        if any(
            isinstance(name, tuple) and name[1] is keep_flags
            for each in shards
            for name in each.distances.names
        ):
            cache.align(ROUTINE_ALIGNMENT)
            template = templates.routines(target, probing, keep_flags=keep_flags)
            cache.labels.update(
                ((name, keep_flags), len(cache.data) + offset) for name, offset in template.labels
            )
            cache.put_template(template)
    imports = cache.finish()
    return Fragment(_plan_of(cache, patches, SlotTable()), cache.labels, *imports, patches.imports())


def plan_services(target: Target, probing: Probing) -> Plan:
    """The agent's own entry points and calibration loops, which belong to no module."""
    cache = CodeCache(target)
    cache.align(ROUTINE_ALIGNMENT)
    template = templates.routines(target, probing, keep_flags=False, services=True)
    labels = {name: len(cache.data) + offset for name, offset in template.labels}
    cache.put_template(template)
    return replace(_plan_of(cache, Patches({}), SlotTable()), labels=labels)


def _plan_of(cache: CodeCache, patches: Patches, slots: SlotTable) -> Plan:
    addresses, values, groups, distances = patches.finish()
    return Plan(
        word_size=cache.target.arch.word_size,
        code=np.frombuffer(cache.data, np.uint8),
        fixups=cache.fixups.copy(),
        patch_addresses=addresses,
        patch_bytes=values,
        patch_groups=groups,
        patch_distances=distances,
        moves=table([], MOVE),
        cloned=table([], CLONED),
        kept_calls=np.zeros(0, np.int64),
        patch_jumps=table(patches.patch_jumps, PATCH_JUMP),
        sample_spots=table([], SAMPLE_SPOT),
        tail_jumps=table([], TAIL_JUMP),
        timer_starts=table([], TIMER_START),
        part_calls=np.zeros(0, np.int64),
        routines_offset=0,
        return_sites=np.zeros(0, np.int64),
        pointers=np.zeros((0, 2), np.int64),
        slot_bytes=slots.size,
        hooks=table(slots.hooks, HOOK),
        site_counters=table([*slots.site_counters.values()], SITE_COUNTER),
        library_sites=table([*slots.library_sites.values()], LIBRARY_SITE),
        lines=table([*slots.lines], PLANNED_LINE),
        hit_terms=table(slots.terms["hits"], HIT_TERM),
        instruction_terms=table(slots.terms["instructions"], HIT_TERM),
        scopes=table([*slots.scopes], SCOPE),
        scope_starts=table(slots.scope_starts, SCOPE_START),
        run_terms=table(slots.terms["runs"], HIT_TERM),
        doubt_terms=table(slots.terms["doubts"], HIT_TERM),
        counters=table(slots.counters, HIT_TERM),
        counter_laps=np.array(slots.counter_laps, np.int64),
        partly_counted=np.zeros(0, np.int64),
        inside_slots=np.array([slots.inside_slot] * (slots.inside_slot >= 0), np.int64),
        time_terms=table(slots.time_terms, TIME_TERM),
        files=tuple(slots.files),
        early=np.zeros(0, np.int64),
        skipped=(),
        labels={},
    )
