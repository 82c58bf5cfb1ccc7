"""Collects from samples: alone under --sample, or for the times of --clock sampled."""

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Program
from instrumenter.options import Options
from instrumenter.recorder.collectors import Collector
from instrumenter.sampler.places import Places
from instrumenter.sampler.samples import CUT, KERNEL
from instrumenter.sampler.sampling import Sampler
from instrumenter.sampler.scope import Measured, Scope
from instrumenter.sampler.short_threads import ShortThreads
from instrumenter.sampler.storing import TotalsWriter
from instrumenter.sampler.totals import MOST_NODES, Totals
from instrumenter.selection.selector import Selector
from instrumenter.store.ledger import Ledger
from instrumenter.unwinding.unwinder import MOST_FRAMES, Translate

_NOTABLE_SHARE = 0.02
_MARKERS = {
    CUT: "of the time is in stacks that could not be followed to their start, for want of unwind tables "
    f"or beyond {MOST_FRAMES:,} frames. They hang under [cut stack].",
    KERNEL: "of the time was spent in the kernel, mostly on page faults, and is shown as [kernel]. To see "
    "which code caused it, run as root, or first: sudo sysctl kernel.perf_event_paranoid=1",
}


class SamplingCollector(Collector):
    def __init__(
        self,
        program: Program,
        selector: Selector,
        options: Options,
        *,
        children: bool,
        translate: Translate | None = None,
        measured: Measured | None = None,
    ) -> None:
        """The last two are for a program with probes: see `Sampler` and `Scope`."""
        self.program, self._options = program, options
        self._has_seen_all_code = False
        self._sampler = Sampler(program.host_pid, options.rate, children=children, translate=translate)
        # Beside probes, the times must cover what the counts do, even if those are stopped late.
        self._seconds = options.duration if options.sample else None
        self._scope = Scope(options, selector, measured)
        self._places = Places(self._scope)
        self._totals = Totals(self._places)
        self._short_threads = ShortThreads()
        self._time_ns = 0
        self._marked_ns = dict.fromkeys(_MARKERS, 0)

    def prepare(self, ledger: Ledger) -> None:
        self._writer, self._store = ledger.writer, TotalsWriter(ledger, self._places)

    def start(self, tick: int) -> None:
        self._sampler.start()

    def follow(self) -> None:
        self._sampler.run(self._seconds)

    def poll(self) -> float:
        return float("inf")

    def stop(self) -> int:
        return self._sampler.stop()

    def flush(self, tick: int, *, is_last: bool = False) -> None:
        if is_last:
            self.stop()
        batch = self._short_threads.merge(self._sampler.take())
        for sample in batch.samples:
            self._time_ns += sample.cpu_ns + sample.wait_ns
            if sample.root:
                self._marked_ns[sample.root] += sample.cpu_ns + sample.wait_ns
        self._store.write(batch, self._totals.add(batch))
        if is_last and self._options.sample:  # what a pattern names may never have been sampled
            binaries = self._sampler.binaries()
            self._scope.offer(filter(None, binaries))
            self._has_seen_all_code = all(binaries)
        for notice in (*batch.notices, *sorted(self._scope.problems), *(self._verdicts() if is_last else ())):
            self._writer.notice(notice)

    def check_selection(self) -> None:
        if self._has_seen_all_code and not self._places.has_kept_a_stack and self._scope.is_empty:
            raise InstrumenterError(self._scope.selector.explain_empty())

    def close(self) -> None:
        self._sampler.close()

    def _verdicts(self) -> list[str]:
        scope = self._scope
        notices = list(scope.selector.unmatched()) if scope.narrowed or scope.needs_inside else []
        for marker, time_ns in self._marked_ns.items():
            if time_ns > _NOTABLE_SHARE * self._time_ns:
                notices.append(f"{time_ns / self._time_ns:.0%} {_MARKERS[marker]}")
        if self._totals.nodes_ran_out:
            notices.append(
                f"The call tree reached its limit of {MOST_NODES:,} nodes, so some paths end early there. "
                "Other totals are complete. Narrow it with --only or --inside."
            )
        return notices
