"""The figures that span every process with probes."""

from dataclasses import dataclass

from instrumenter.recorder.ticks import Ticks
from instrumenter.recorder.totals import FunctionTotals
from instrumenter.store.ledger import Ledger

_ALL_THREADS = 0


@dataclass(frozen=True)
class AgentTotals:
    functions: FunctionTotals
    events_dropped: int
    events_complete_until_ns: int


class Overall:
    def __init__(self, ledger: Ledger, ticks: Ticks | None) -> None:
        """Without ticks, only counts are kept."""
        self._ledger, self._ticks = ledger, ticks
        self._parts: dict[object, AgentTotals] = {}

    def update(self, collector: object, totals: AgentTotals) -> None:
        self._parts[collector] = totals
        parts = self._parts.values()
        functions = FunctionTotals.merge(*(part.functions for part in parts))
        self._ledger.put(self, "function_total", _ALL_THREADS, functions.rows(_ALL_THREADS, self._ticks))
        if self._ticks:
            writer = self._ledger.writer
            writer.put("duration_bucket", _ALL_THREADS, functions.durations.bucket_rows(self._ticks))
            costs, tick_ns = functions.costs, 1e9 / self._ticks.duration_hz
            writer.update(
                call_cost_ns=(costs.mean("enter") + costs.mean("exit")) * tick_ns or None,
                line_cost_ns=costs.mean("line") * tick_ns or None,
                events_dropped=sum(part.events_dropped for part in parts),
                events_complete_until_ns=min(part.events_complete_until_ns for part in parts),
            )
