"""The parts, waits and stretches of threads whose times all come from samples."""

from collections.abc import Sequence

import numpy as np

from instrumenter.hosts.waiting import WorkTimer
from instrumenter.places.modules import Modules
from instrumenter.places.places import Places
from instrumenter.places.symbol import UNKNOWN_CODE
from instrumenter.recorder.timeline.activity import STATES
from instrumenter.recorder.timeline.causes import Causes
from instrumenter.recorder.timeline.explanations import Calibration
from instrumenter.recorder.timeline.schedule import PastPhases
from instrumenter.recorder.timeline.thread_story import ThreadStory
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.recorder.timeline.trace import Position, waits_among
from instrumenter.sampler.samples import Batch, Sample, SampledThread
from instrumenter.sampler.scope import Scope
from instrumenter.sampler.short_threads import Crowd
from instrumenter.sampler.stacks import PlaceStack, Stacks
from instrumenter.sampler.storing import TotalsWriter
from instrumenter.sampler.totals import SampledTotals, Totals
from instrumenter.store.ledger import Ledger
from instrumenter.store.rows import Columns

# Less sleep than this may only seem to lack samples.
_NOTABLE_SHARE, _CLOCKS_LAG_NS = 0.05, 20_000_000


def _asleep_ns(thread: SampledThread) -> int:
    return thread.wall_ns - thread.cpu_ns - thread.ready_ns - thread.held_ns


class SampledThreads:
    def __init__(
        self,
        modules: Modules,
        scope: Scope,
        stacks: Stacks,
        store: TotalsWriter,
        ledger: Ledger,
        timeline: Timeline,
        *,
        has_probes: bool,
    ) -> None:
        """With probes, those tell of the phases that compiled functions make."""
        self._scope, self._stacks, self._store, self._has_probes = scope, stacks, store, has_probes
        self._ledger, self._timeline = ledger, timeline
        self._causes = Causes(modules, Places(modules), timeline.catalog)
        self._stories: dict[SampledThread, ThreadStory] = {}
        self._phases: dict[int, bool] = {}  # by symbol

    def reset(self) -> None:
        self._stories.clear()

    def add(
        self,
        batch: Batch,
        totals: Totals,
        changed: Sequence[SampledTotals],
        period_ns: float,
        *,
        is_last: bool,
    ) -> None:
        """`changed` is what `totals` has made of the batch."""
        work, samples = WorkTimer(), dict[SampledThread, list[Sample]]()
        for sample in batch.samples:
            if not sample.in_probe:
                samples.setdefault(sample.thread, []).append(sample)
        positions: dict[tuple[SampledThread, PlaceStack], Position] = {}
        phases, callers = PastPhases(), set[SampledThread]()
        for each in changed:
            placed = ((sample, self._position(sample, each, positions)) for sample in samples[each.thread])
            stretches = self._story_of(each).add(placed)
            run_ns, blurred = self._timeline.start_ns, self._timeline.blur.phases
            for _, start_ns, end_ns, number, _ in () if self._has_probes else stretches:
                if (name := self._phase_name(number)) not in blurred:
                    phases.add(run_ns + start_ns, run_ns + end_ns, name)
                    callers.add(each.thread)
        for each in changed:
            story, thread_id = self._stories[each.thread], self._store.thread_id(each.thread)
            for part, found in self._timeline.schedule.divide(samples[each.thread]).items():
                # A thread's own stacks tell better than the stretches' ends when it was in a phase.
                by_phase = phases.by_phase(found) if callers - {each.thread} else {part.phase: found}
                for phase, some in by_phase.items():
                    waits = waits_among(
                        (one, self._position(one, each, positions)) for one in some if not one.cpu_ns
                    )
                    tables = self._store.tables(totals.of_some(some, each))
                    tables = {**tables, "wait_total": story.wait_columns(waits)}
                    self._timeline.add(part, phase, thread_id, tables, each.tree)
        self._timeline.note_cost(work.nanoseconds() // 2)
        ended = set(batch.ended)
        for thread in [each for each in self._stories if is_last or each in samples or each in ended]:
            story = self._stories.pop(thread) if thread in ended else self._stories[thread]
            is_final = is_last or thread in ended
            calibration = Calibration(period_ns, thread.cpu_ns, thread.ready_ns, _asleep_ns(thread))
            tables = story.tables(None, calibration, is_final=is_final)
            tables["wait_total"] = self._whole_waits(thread, story, is_final)
            for table, columns in tables.items():
                self._ledger.put(self, table, self._store.thread_id(thread), columns)

    def _whole_waits(self, thread: SampledThread, story: ThreadStory, is_final: bool) -> Columns:
        """Samples miss the briefest waits, and those of a woken thread for a processor, but the scheduler
        knows the sums."""
        columns, catalog = story.wait_columns(story.trace.waits), self._timeline.catalog
        ready_ns = thread.ready_ns - story.trace.ready_ns
        asleep_ns = _asleep_ns(thread) - story.trace.asleep_ns
        asleep_ns *= is_final and asleep_ns > _NOTABLE_SHARE * thread.wall_ns + _CLOCKS_LAG_NS
        for kind, unseen_ns in (("cpu", ready_ns), ("other", asleep_ns)):
            if unseen_ns > 0 and self._timeline.is_whole and not thread.began_in_crowd:
                marker = catalog.named_function_id(UNKNOWN_CODE.name, measured=False)
                added = {"function_id": marker, "cause_id": catalog.cause_id(kind), "wait_ns": unseen_ns}
                columns = {name: np.append(values, added.get(name, 0)) for name, values in columns.items()}
        return columns

    def _story_of(self, totals: SampledTotals) -> ThreadStory:
        if totals.thread not in self._stories:
            tree = totals.tree
            is_crowd = isinstance(totals.thread, Crowd)  # many threads in one row make no stretches

            def is_followed(path: int) -> bool:
                return not is_crowd and self._is_followed(tree.function(path))

            def is_phase(path: int) -> bool:
                return self._is_phase(tree.function(path)) and (tree.is_inlined(path) or not self._has_probes)

            self._stories[totals.thread] = ThreadStory(
                self._store.thread_id(totals.thread),
                tree,
                self._timeline,
                self._ledger,
                self._store.function_id,
                is_followed,
                is_phase,
                has_probes=self._has_probes,
            )
        return self._stories[totals.thread]

    def _is_followed(self, number: int) -> bool:
        symbol = self._stacks.symbols[number]
        return self._is_phase(number) or symbol.is_own or self._scope.modules.is_narrowed

    def _is_phase(self, number: int) -> bool:
        if number not in self._phases:
            self._phases[number] = self._scope.is_phase(self._stacks.symbols[number])
            if self._phases[number]:
                self._phase_name(number)  # the timeline must know of it before its figures come
        return self._phases[number]

    def _phase_name(self, number: int) -> int:
        return self._timeline.name_of(self._store.function_id(number))

    def _position(
        self, sample: Sample, totals: SampledTotals, known: dict[tuple[SampledThread, PlaceStack], Position]
    ) -> Position:
        state = 0 if sample.cpu_ns else STATES.index(self._causes.kind_of(sample))
        if not (stack := self._stacks.stack(sample)):
            return Position(state=state)
        if (position := known.get((sample.thread, stack))) is None:
            position = known[sample.thread, stack] = self._find(stack, totals)
        if sample.cpu_ns:
            return position
        cause_id = self._causes.id_of(
            sample, self._timeline.catalog.caller_at(position.site_id), self._functions_on
        )
        return position._replace(cause_id=cause_id, state=state)

    def _functions_on(self, sample: Sample) -> list[int]:
        stack = self._stacks.stack(sample)
        return [self._function_at(stack.places[at]) for at in self._users(stack)] if stack else []

    def _find(self, stack: PlaceStack, totals: SampledTotals) -> Position:
        place = stack.places[at := self._users(stack)[0]]
        site_id = self._timeline.catalog.call_site_id(self._function_at(place), self._stacks.line_of[place])
        inner = stack.places[at - 1] if at else None
        is_named = inner is not None and (
            self._stacks.is_measured[inner] or inner in self._stacks.library_calls
        )
        return Position(
            totals.paths[stack], site_id, self._function_at(inner) if inner is not None and is_named else 0
        )

    def _users(self, stack: PlaceStack) -> list[int]:
        """Where the user's own measured functions are in it, or without any, all measured ones."""
        stacks = self._stacks
        measured = [at for at, place in enumerate(stack.places) if stacks.is_measured[place]]
        return [
            at for at in measured if stacks.symbols[stacks.symbol_of[stack.places[at]]].is_own
        ] or measured

    def _function_at(self, place: int) -> int:
        return self._store.function_id(self._stacks.symbol_of[place])
