"""`--sample`, as the recorder drives it."""

from instrumenter.options import Options
from instrumenter.sampler.places import Places
from instrumenter.sampler.samples import CUT, KERNEL, Batch
from instrumenter.sampler.sampling import digest, open_source
from instrumenter.sampler.scope import Measured, Scope
from instrumenter.sampler.storing import TotalsWriter
from instrumenter.sampler.totals import MOST_NODES, ThreadTotals, Totals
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


class SampleCollector:
    def __init__(
        self,
        pid: int,
        options: Options,
        ledger: Ledger,
        selector: Selector,
        *,
        children: bool,
        translate: Translate | None = None,
        measured: Measured | None = None,
    ) -> None:
        """The last two are for a program with probes: see `open_source` and `Scope`."""
        self._writer = ledger.writer
        self._source = open_source(pid, options.rate, children=children, translate=translate)
        self._scope = Scope(options, selector, measured)
        places = Places(self._scope)
        self._totals = Totals(places)
        self._store = TotalsWriter(ledger, places)
        self._time_ns = 0
        self._marked_ns = dict.fromkeys(_MARKERS, 0)

    def start(self) -> None:
        self._source.start()

    def poll(self) -> float:
        """Returns the seconds until it wants to be called again."""
        return self._source.poll()

    def flush(self) -> None:
        batch, changed = digest(self._source, self._add)
        self._store.write(batch, changed, self._source.poll)
        for notice in (*batch.notices, *sorted(self._scope.problems)):
            self._writer.notice(notice)

    def stop(self) -> None:
        self._source.stop()

    def finish(self) -> None:
        self.stop()
        try:
            self.flush()
        finally:
            self.close()
        if self._scope.narrowed or self._scope.needs_inside:
            for message in self._scope.selector.unmatched():
                self._writer.notice(message)
        for marker, time_ns in self._marked_ns.items():
            if time_ns > _NOTABLE_SHARE * self._time_ns:
                self._writer.notice(f"{time_ns / self._time_ns:.0%} {_MARKERS[marker]}")
        if self._totals.nodes_ran_out:
            self._writer.notice(
                f"The call tree reached its limit of {MOST_NODES:,} nodes, so some paths end early there. "
                "Other totals are complete. Narrow it with --only or --inside."
            )

    def close(self) -> None:
        """Lets go of the process without writing, as after a failure. It may follow `finish`."""
        self._source.close()

    def _add(self, batch: Batch) -> tuple[Batch, list[ThreadTotals]]:
        for sample in batch.samples:
            self._time_ns += sample.cpu_ns + sample.wait_ns
            if sample.root:
                self._marked_ns[sample.root] += sample.cpu_ns + sample.wait_ns
        return batch, self._totals.add(batch)
