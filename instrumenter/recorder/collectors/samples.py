"""Collects from samples: alone under --sample, or for the times of --clock sampled."""

import re
from collections import Counter
from itertools import chain

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Program
from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.recorder.collectors.collector import Collector
from instrumenter.recorder.patching.original_code import HookedCode, OriginalCode
from instrumenter.recorder.timeline.sampled_threads import SampledThreads
from instrumenter.recorder.timeline.schedule import Part
from instrumenter.recorder.timeline.timeline import Timeline
from instrumenter.sampler.awaiting import AwaitingNames
from instrumenter.sampler.coverage import Coverage
from instrumenter.sampler.sampler import Sampler
from instrumenter.sampler.samples import CUT, KERNEL, Batch, MeanPeriod
from instrumenter.sampler.scope import Scope
from instrumenter.sampler.short_threads import ShortThreads
from instrumenter.sampler.stacks import Stacks
from instrumenter.sampler.storing import TotalsWriter
from instrumenter.sampler.totals import MOST_NODES, Totals
from instrumenter.store.ledger import Ledger
from instrumenter.unwinding.unwinder import MOST_FRAMES

_NOTABLE_SHARE = 0.02
_MARKERS = {
    CUT: "is in stacks that could not be followed to their start: they lack unwind tables, "
    f"were too large to copy, or have over {MOST_FRAMES:,} frames. They hang under [cut stack].",
    KERNEL: "was spent in the kernel, mostly on page faults, and is shown as [kernel]. To see "
    "which code caused it, run as root, or first: sudo sysctl kernel.perf_event_paranoid=1",
}


class SampleSums:
    """Those of the whole run, to which each sampler adds."""

    def __init__(self, modules: Modules, options: Options, hooked: HookedCode | None) -> None:
        self.scope = Scope(options, modules, hooked.has if hooked else None)
        self.stacks = Stacks(self.scope)
        self.totals = Totals(self.stacks)
        self.period = MeanPeriod(options.rate)
        self._kinds: set[str] = set()
        self._modules, self._has_probes = modules, hooked is not None
        self._timeline: Timeline | None = None

    def connect(self, ledger: Ledger, timeline: Timeline) -> None:
        if not self._timeline:
            self._timeline, self._store = timeline, TotalsWriter(ledger, self.stacks)
            self._threads = SampledThreads(
                self._modules,
                self.scope,
                self.stacks,
                self._store,
                ledger,
                timeline,
                has_probes=self._has_probes,
            )

    def reset(self) -> None:
        self.totals = Totals(self.stacks)
        self._store.reset()
        self._threads.reset()

    def new_kinds(self, notices: list[str]) -> list[str]:
        """Each of a command's many programs may have the same to say, with other figures."""
        kinds = {re.sub(r"[\d.,]+", "", notice): notice for notice in notices}
        new = [notice for kind, notice in kinds.items() if kind not in self._kinds]
        self._kinds.update(kinds)
        return new

    def add(self, batch: Batch, *, is_last: bool) -> None:
        self.period.add(batch)
        self._store.write(batch, changed := self.totals.add(batch), self.period.ns)
        self._threads.add(batch, self.totals, changed, self.period.ns, is_last=is_last)
        self._store.finish(batch.ended)


class SampleCollector(Collector):
    _sampler: Sampler  # from `install` on

    def __init__(
        self,
        program: Program,
        modules: Modules,
        options: Options,
        code: OriginalCode | None,
        sums: SampleSums,
        *,
        children: bool,
    ) -> None:
        """`code` is for a program with probes."""
        self.program, self._modules, self._options = program, modules, options
        self._translate, self._children = code.address if code else None, children
        self._has_seen_all_code = False
        # Beside probes, the times must cover what the counts do, even if those are stopped late.
        self._seconds = options.duration if options.sample else None
        self._sums, self._scope = sums, sums.scope
        self._short_threads = ShortThreads()
        self._awaiting = AwaitingNames(modules)
        self._coverage = Coverage()
        self._cpu_ns, self._wait_ns = Counter[str | None](), Counter[str | None]()  # by marker

    def install(self) -> None:
        pid, rate = self.program.host_pid, self._options.rate
        self._sampler = Sampler(pid, rate, children=self._children, translate=self._translate)

    def connect(self, ledger: Ledger, timeline: Timeline) -> None:
        self._writer, self._timeline = ledger.writer, timeline
        self._sums.connect(ledger, timeline)

    def get_ready(self) -> None:
        self._sampler.start()

    def on_release(self) -> None:
        self._sampler.set_paused(self._timeline.is_paused)
        self._sampler.run(self._seconds)

    def cut(self, following: Part) -> None:
        if following.is_collected != self._timeline.part.is_collected:
            self._sampler.set_paused(not following.is_collected)

    def reset(self) -> None:
        self._sums.reset()
        self._cpu_ns.clear()
        self._wait_ns.clear()

    def poll(self) -> float:
        return float("inf")

    def stop(self) -> int:
        return self._sampler.stop()

    def flush(self, tick: int, *, is_last: bool) -> None:
        if is_last:
            self.stop()
        batch = self._short_threads.merge(self._take())
        if self._options.sample:  # beside probes, all that is shown has been named by now
            batch = self._awaiting.exchange(batch, is_last=is_last)
        if not self._timeline.is_whole:
            batch = batch._replace(samples=[*chain(*self._timeline.schedule.divide(batch.samples).values())])
        for sample in batch.samples:
            self._cpu_ns[sample.root] += sample.cpu_ns
            self._wait_ns[sample.root] += sample.wait_ns
        self._sums.add(batch, is_last=is_last)
        if is_last and self._options.sample:  # what a pattern names may never have been sampled
            binaries = self._sampler.binaries()
            self._scope.offer(filter(None, binaries))
            self._has_seen_all_code = all(binaries)
        notices = [*batch.notices, *(self._verdicts() if is_last else ())]
        if self.program.is_descendant:
            notices = [f"In process {self.program.pid}: {each}" for each in self._sums.new_kinds(notices)]
        if is_last and self._options.sample and self._scope.has_patterns:
            notices += self._modules.selector.unmatched()
        for notice in (*notices, *sorted(self._modules.problems)):
            self._writer.notice(notice)

    def check_selection(self) -> None:
        if self._has_seen_all_code and not self._sums.stacks.has_kept_a_stack and self._scope.is_empty:
            raise InstrumenterError(self._modules.selector.explain_empty())

    def close(self) -> None:
        self._sampler.close()
        self._sums.stacks.forget_binaries()

    def _take(self) -> Batch:
        """Waits can be seen where running threads cannot, but alone they would make every time wrong."""
        batch = self._sampler.take()
        self._coverage.add(batch, self._sampler.obstacle())
        if not self._coverage.obstacle:
            return batch
        self._writer.update(has_times=False, has_waits=False)
        loss = "Nothing could be measured" if self._options.sample else "Only counts could be measured"
        self._writer.notice(
            f"{loss}, because running threads could not be sampled: {self._coverage.obstacle} "
            "--clock tsc measures times without samples."
        )
        return batch._replace(samples=[])

    def _verdicts(self) -> list[str]:
        notices = []
        kinds = {"CPU time": self._cpu_ns, "time": self._cpu_ns + self._wait_ns}
        for marker, words in _MARKERS.items():
            shares = {kind: times[marker] / max(1, times.total()) for kind, times in kinds.items()}
            if shares[kind := max(shares, key=shares.__getitem__)] > _NOTABLE_SHARE:
                notices.append(f"{shares[kind]:.0%} of the {kind} {words}")
        if self._sums.totals.nodes_ran_out:
            notices.append(
                f"The call tree reached its limit of {MOST_NODES:,} nodes, so some paths end early there. "
                "Other totals are complete. Narrow it with --only or --inside."
            )
        return notices
