"""Works out one probed thread's rows, for the whole run and for each of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from instrumenter.agent.layout import NODE
from instrumenter.arrays import NULL, Numbers, padded, summed, sums, table
from instrumenter.hosts.waiting import WorkTimer
from instrumenter.recorder.readout.block_copy import BlockCopy
from instrumenter.recorder.readout.call_sites import CallSites
from instrumenter.recorder.readout.edges import Edges
from instrumenter.recorder.readout.function_totals import FunctionTotals
from instrumenter.recorder.readout.library_calls import LibraryCalls
from instrumenter.recorder.readout.links import Links
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.tally import Tally
from instrumenter.recorder.readout.thread_parts import ThreadParts
from instrumenter.recorder.readout.threads import ProbedThread
from instrumenter.recorder.readout.totals import BlockTotals
from instrumenter.recorder.readout.tree import ProbedTree
from instrumenter.recorder.sharing.brief_threads import with_missed_time
from instrumenter.recorder.sharing.figures import Figures, shared_figures
from instrumenter.recorder.sharing.frames import FrameFinder
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.sharing.positions import Positions
from instrumenter.recorder.sharing.regions import Flags
from instrumenter.recorder.sharing.stacks import Account, Clocks, SampledStacks, SampledSums
from instrumenter.recorder.sharing.waits import fitted_waits
from instrumenter.recorder.ticks import Ticks
from instrumenter.recorder.timeline.causes import Causes
from instrumenter.recorder.timeline.explanations import Calibration
from instrumenter.recorder.timeline.meanwhile import (
    LIFE,
    has_computing,
    spans_of,
    spans_of_lives,
)
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.recorder.timeline.thread_story import ThreadStory
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.recorder.timeline.trace import WAIT, Position, waits_among
from instrumenter.rewriter.plan import LIBRARY_SITE
from instrumenter.sampler.samples import Sample
from instrumenter.store.call_tree import ROOT
from instrumenter.store.ledger import Ledger
from instrumenter.store.rows import Columns, where

_Tables = dict[str, Columns]
_BRIEF_NS = 1_000_000_000  # a thread's life


@dataclass(frozen=True)
class Readout:
    """What one agent's threads have in common."""

    slots: Slots
    sites: CallSites
    ticks: Ticks
    ledger: Ledger
    timeline: Timeline
    causes: Causes
    is_timed: bool
    pool: SamplePool | None
    name: object = field(default_factory=object)  # in the ledger, which must not keep the rest alive


@dataclass(frozen=True)
class _Seen:
    """What samples have found."""

    sums: SampledSums
    waits: Numbers  # of Wait

    def __add__(self, other: "_Seen") -> "_Seen":
        return _Seen(self.sums + other.sums, summed(WAIT.wait_ns, self.waits, other.waits))


class ThreadFigures:
    """It is kept from one reading of the thread to the next."""

    def __init__(self, thread: ProbedThread, readout: Readout) -> None:
        self._thread, self._readout, slots, sites = thread, readout, readout.slots, readout.sites
        self.edges, self._library_calls = Edges(sites, slots, thread), LibraryCalls(sites, thread)
        self._links = links = Links(self.edges, self._library_calls)
        marker = partial(readout.timeline.catalog.named_function_id, "[merged paths]", measured=False)
        self._tree = ProbedTree(slots, self.edges, links, readout.ledger.node_ids, marker)
        finder = FrameFinder(slots, sites, self.edges, links)
        self.stacks = SampledStacks(finder, self.edges, self._library_calls, self._tree)
        self._positions = Positions(self.stacks, sites, slots, readout.causes)
        self.parts = ThreadParts(slots)
        self._forget_samples()
        self._has_rows = False

    def _forget_samples(self) -> None:
        readout, paths = self._readout, self._tree.paths

        def is_phase(path: int) -> bool:
            return paths.function(path) in readout.slots.phase_ids and paths.is_inlined(path)

        self.story = ThreadStory(
            self._thread.id,
            paths,
            readout.timeline,
            readout.ledger,
            int,
            paths.is_inlined,
            is_phase,
            has_probes=True,
        )
        self._sums = SampledSums.none()
        self._seen_in_parts: dict[Part, _Seen] = {}  # that have no figures yet
        self._spans: dict[Part, list[Numbers]] = {}  # likewise, under --phase
        self._lives = table([], LIFE)  # likewise
        self._paths_in_parts = np.zeros(0, bool)

    def reset(self) -> None:
        self.parts.reset()
        self._forget_samples()

    def take_in(self, totals: BlockTotals) -> None:
        """Places the call sites and the nodes that are new. `totals` are all that the block holds."""
        self._count_calls(totals)
        if self._readout.pool:
            self._links.update(totals.copy.nodes, totals.node_function_ids)
        if self._readout.is_timed:
            self.story.trace.stretches.too_frequent = self.stacks.rested = rested = totals.rested_ids()
            self._tree.place_new_nodes(totals.copy.nodes, totals.node_function_ids, rested)

    def _count_calls(self, totals: BlockTotals) -> None:
        self.edges.update(totals)
        hooked_calls = self.edges.calls_from(self._readout.slots.library_sites[:, LIBRARY_SITE.end])
        self._library_calls.update(totals.copy, self._readout.slots, hooked_calls)

    def write(
        self, totals: BlockTotals, clocks: Clocks, *, is_final: bool
    ) -> tuple[BlockTotals, FunctionTotals]:
        """After `add_samples`, and the end of its current part. Returns what has been collected so far."""
        readout, timeline = self._readout, self._readout.timeline

        def is_due(part: Part) -> bool:
            return is_final or timeline.is_being_stored(part)

        seen = {part: self._seen_in_parts.pop(part) for part in [*self._seen_in_parts] if is_due(part)}
        parts = self.parts.take(seen, is_due)
        # A brief thread lies wholly in one part.
        is_brief = is_final and timeline.is_whole and not self._has_rows
        is_all = is_brief and len(parts) == 1 == len({parts[0][0], *seen})
        work = WorkTimer()
        ready_share = 0 if is_all else self._ready_share(totals, clocks)
        while parts and not is_all:  # each is large, and is let go at once
            self._write_part(*parts.pop(0), seen, totals.copy, ready_share)
        timeline.note_cost(work.nanoseconds())
        if not timeline.is_whole:
            copy, clocks = self.parts.collected(
                totals.copy, None if timeline.is_paused else timeline.since_tick
            )
            totals = self._totals_of(copy)
        if not is_all:
            self._count_calls(totals)
        functions, tables = self._tables(
            totals, clocks, _Seen(self._sums, self.story.trace.waits), is_final=is_final
        )
        if is_all:
            self._add_part(parts[0][0], totals, functions, tables)
        tables["function_total"] = (
            functions.columns(readout.ticks) if readout.is_timed else functions.counts()
        )
        if readout.is_timed:
            slowest = totals.slowest_calls(self._tree.node_ids(), functions)
            period_ns = readout.pool.period.ns if readout.pool else 0
            off_cpu_ns, ready_ns = int(functions.wait_ns.sum()), int(functions.ready_ns.sum())
            times = int(functions.self_ns.sum()) - off_cpu_ns, ready_ns, off_cpu_ns - ready_ns
            calibration = Calibration(period_ns, *times, cache(functions.probe_share))
            tables |= self.story.tables(slowest, calibration, is_final=is_final)
        for name, columns in (tables if timeline.is_whole else self._without_unused(tables)).items():
            readout.ledger.put(readout.name, name, self._thread.id, columns)
        self._has_rows = True
        self._spans = {part: spans for part, spans in self._spans.items() if not is_due(part)}
        self.forget_ended_lives()
        return totals, functions

    def _write_part(
        self,
        part: Part,
        tally: Tally,
        clocks: Clocks,
        seen: dict[Part, _Seen],
        latest: BlockCopy,
        ready_share: float,
    ) -> None:
        self._count_calls(totals := self._totals_of(tally.in_place_of(latest, self._readout.slots)))
        found = seen.pop(part, None) or _Seen(SampledSums.none(), table([], WAIT))
        # The system tells of readiness too late for a cut, so a part has at least the thread's share.
        least_ready = ready_share and ready_share * self._unexplained(totals, clocks, found.sums)
        clocks = clocks._replace(ready=max(clocks.ready, round(least_ready)))
        self._add_part(part, totals, *self._tables(totals, clocks, found, is_final=False))

    def _totals_of(self, copy: BlockCopy) -> BlockTotals:
        return BlockTotals(copy, self._readout.slots, self._readout.ticks)

    def add_samples(self, samples: Sequence[Sample]) -> None:
        """After `take_in`."""
        seen, placed = self._seen_in_parts, list[tuple[Sample, Position]]()
        for part, found in self._readout.timeline.schedule.divide(samples).items():
            numbers, part_sums = self.stacks.add(found)
            self._sums += part_sums
            placed += (positions := self._positions.of(found, numbers))
            new = _Seen(part_sums, waits_among(positions))
            seen[part] = seen[part] + new if part in seen else new
            if self._readout.slots.phase_ids:
                self._spans.setdefault(part, []).append(spans_of(positions, self._readout.timeline.start_ns))
        self.story.add(placed)

    def _tables(
        self, totals: BlockTotals, clocks: Clocks, seen: _Seen, *, is_final: bool
    ) -> tuple[FunctionTotals, _Tables]:
        """Those whose figures add up, but for the functions'."""
        edges, library_calls = self.edges, self._library_calls
        if not self._readout.is_timed:
            counts = {"line_total": totals.lines({}), "library_total": library_calls.columns({})}
            return totals.functions, {**counts, "call_total": edges.counts()}
        figures = self._figures(totals, clocks, seen.sums, is_final)
        functions = figures.functions
        tables = {
            "line_total": totals.lines(figures.lines),
            "tree_node": self._tree.columns(**figures.paths),
            "call_total": edges.totals(totals.copy.nodes, figures.edge_ns, functions.total_ns),
            "library_total": library_calls.columns(figures.library_calls),
        }
        if self._readout.pool:
            catalog = self._readout.timeline.catalog
            tables["wait_total"] = fitted_waits(self.story.wait_columns(seen.waits), functions, catalog)
        return functions, tables

    def _figures(self, totals: BlockTotals, clocks: Clocks, sampled: SampledSums, is_final: bool) -> Figures:
        nodes, tree, pool, ticks = totals.copy.nodes, self._tree, self._readout.pool, self._readout.ticks
        timed = Figures(
            totals.functions,
            totals.line_times() if self._readout.slots.probing.lines else {},
            {
                "self_ns": tree.share(totals.functions.self_ns, tree.by_path(totals.node_self_ticks)),
                "calls": tree.by_path(nodes[:, NODE["calls"]]),
            },
            self.edges.timed_ns(nodes, ticks.nanoseconds(nodes[:, NODE["total"]])),
        )
        if not pool:
            return timed
        slots, account = self._readout.slots, self._account(totals, clocks, sampled, pool)
        times, guessed_ns = with_missed_time(sampled, totals, slots, self.stacks, account)
        pool.guessed_ns += guessed_ns * is_final
        return shared_figures(timed, totals, slots, self.stacks, times, account, is_final=is_final)

    def _account(
        self, totals: BlockTotals, clocks: Clocks, sampled: SampledSums, pool: SamplePool
    ) -> Account:
        served = self._thread.block["threads_served"]
        has_own_clocks = served > 1 or (served == 1 and self._thread.cpu_ns is not None)
        account = Account.of(clocks, has_own_clocks, sampled, int(totals.functions.overhead_ns.sum()), pool)
        block, between = self._thread.block, self._readout.ticks.between
        is_brief = served > 1 or (
            block["number"] > 0 and between(block["started"], self._thread.seen) < _BRIEF_NS
        )
        return account._replace(brief_threads=max(served, 1) * is_brief)

    def _unexplained(self, totals: BlockTotals, clocks: Clocks, sampled: SampledSums) -> float:
        pool, times = self._readout.pool, sampled.times(len(self.stacks))
        return self._account(totals, clocks, sampled, pool).unexplained(times) if pool else 0

    def _ready_share(self, totals: BlockTotals, clocks: Clocks) -> float:
        """Of the time off the CPU that no wait explains."""
        return max(0, clocks.ready) / max(clocks.ready, self._unexplained(totals, clocks, self._sums), 1)

    def _add_part(self, part: Part, totals: BlockTotals, functions: FunctionTotals, tables: _Tables) -> None:
        timed_calls = sums(
            totals.node_function_ids, totals.copy.nodes[:, NODE["calls"]], len(functions.calls)
        )
        figures = {**functions.sums(), "timed_calls": timed_calls[functions.measured_ids]}
        if "tree_node" in tables:
            self._paths_in_parts = self._used_paths(tables["tree_node"])
        own = figures if self._readout.is_timed else functions.counts()
        tables = {**tables, "function_total": own}
        spans = self._spans_in(part) if self._readout.pool and self._readout.slots.phase_ids else None
        self._readout.timeline.add(part, part.phase, self._thread.id, tables, self._tree.paths, spans)

    def add_lives(self, lives: Numbers) -> None:
        """Of Life: the block's earlier threads."""
        self._lives = np.concatenate([self._lives, lives])

    def forget_ended_lives(self) -> None:
        """Once the parts before this flush have their figures."""
        timeline = self._readout.timeline
        self._lives = self._lives[self._lives[:, LIFE.end_ns] > timeline.into_run(timeline.flushing_ns)]

    def _spans_in(self, part: Part) -> Numbers | None:
        """Brief threads have few samples or none, but when they lived tells nearly as much."""
        spans, paths, thread = [*self._spans.get(part, [])], self._tree.paths, self._thread
        extent, is_sampled = self._readout.timeline.extent_of(part), any(map(has_computing, spans))
        for root in () if part.phase else paths.children(ROOT):
            lives = self._lives[self._lives[:, LIFE.function_id] == paths.function(root)]
            found = spans_of_lives(root, lives[:, LIFE.start_ns :], *extent)
            if not len(found) and not is_sampled:
                latest = np.array([[thread.block["started"], thread.seen]])
                found = spans_of_lives(root, self._readout.timeline.since_start(latest), *extent)
            spans.append(found)
        return np.concatenate(spans) if any(map(len, spans)) else None

    def _used_paths(self, nodes: Columns) -> Flags:
        is_used = (np.asarray(nodes["total_ns"]) > 0) | (np.asarray(nodes["calls"]) > 0)
        return np.asarray(is_used | padded(self._paths_in_parts, len(is_used)))

    def _without_unused(self, tables: _Tables) -> _Tables:
        """Leaves out the paths and calls that the thread took only while nothing was collected."""
        kept, calls = dict(tables), _arrays(tables["call_total"])
        kept["call_total"] = where((calls["calls"] > 0) | (calls.get("total_ns", 0) > 0), **calls)
        if "tree_node" in tables:
            paths, nodes = self._tree.paths, _arrays(tables["tree_node"])
            is_used = self._used_paths(nodes) | np.isin(nodes["id"], tables["slow_call"]["node_id"])
            may_be_used = (paths.roll_up(is_used.astype(np.int64)) > 0) | (nodes["calls"] == NULL)
            kept["tree_node"] = where(paths.roll_down((~may_be_used).astype(np.int64)) == 0, **nodes)
        return kept


def _arrays(columns: Columns) -> dict[str, Numbers]:
    return {name: np.asarray(values) for name, values in columns.items()}
