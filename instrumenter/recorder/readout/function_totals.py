"""The figures of one thread or of several, by function."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instrumenter.arrays import NULL, Numbers, padded
from instrumenter.recorder.readout.block_copy import ProbeCosts
from instrumenter.recorder.readout.durations import Durations
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.rows import Columns

_LONG_NS = 1_000_000


def _added(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    total = np.zeros(
        max(map(len, arrays), default=0), np.result_type(np.int64, *{each.dtype for each in arrays})
    )
    for each in arrays:
        total[: len(each)] += each
    return total


def _nothing() -> Numbers:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class FunctionTotals:
    """The arrays are by function id. Those that only samples can fill are empty without them."""

    durations: Durations
    costs: ProbeCosts
    calls: Numbers
    self_ns: Numbers
    total_ns: Numbers
    overhead_ns: Numbers
    inlined_calls: Numbers
    doubts: Numbers  # above 0 if inlined_calls may be wrong
    instructions: Numbers
    library_ns: Numbers = field(default_factory=_nothing)
    wait_ns: Numbers = field(default_factory=_nothing)
    ready_ns: Numbers = field(default_factory=_nothing)
    counting_ns: Numbers = field(default_factory=_nothing)  # the cost of the counters within its calls
    in_probes_ns: Numbers = field(default_factory=_nothing)  # where samples found it
    probes_cost_ns: Numbers = field(default_factory=_nothing)  # the part of that which probes can have taken
    variance: NDArray[Any] = field(default_factory=_nothing)  # of self_ns
    line_variance: NDArray[Any] = field(default_factory=_nothing)  # the same, by line id
    unseen_ns: Numbers = field(default_factory=_nothing)  # the most that lack of samples puts self_ns off

    @classmethod
    def merge(cls, *parts: "FunctionTotals") -> "FunctionTotals":
        return cls(
            Durations.merge(Durations.none(), *(part.durations for part in parts)),
            ProbeCosts.merge(*(part.costs for part in parts)),
            *(_added([getattr(part, each.name) for part in parts]) for each in fields(cls)[2:]),
        )

    @property
    def measured_ids(self) -> Numbers:
        counts = self.calls | self.inlined_calls | self.doubts | self.instructions
        return np.flatnonzero(counts | self.self_ns | self.total_ns | self.overhead_ns)

    def without_counting(self, ids: Numbers, durations_ns: Numbers) -> Numbers:
        """Takes the cost of the counters within them off single calls. Each loses the average, or less if it
        is short: a long call may have been a wait."""
        if not self.counting_ns.any():
            return durations_ns
        cost_ns, total_ns = padded(self.counting_ns, len(self.calls))[ids], self.total_ns[ids]
        less_average = durations_ns - cost_ns / np.maximum(self.calls[ids], 1)
        in_proportion = durations_ns * (total_ns / np.maximum(total_ns + cost_ns, 1))
        net_ns = np.maximum(less_average, in_proportion)
        # A resting function's short timed calls had timed callees too. Its long ones had most of its
        # counters.
        rests = self.durations.counts(len(self.calls))[ids] < self.calls[ids]
        computes = padded(self.wait_ns, len(self.calls))[ids] < total_ns / 10
        net_ns = np.where(
            rests, np.where(computes & (durations_ns > _LONG_NS), in_proportion, durations_ns), net_ns
        )
        net_ns = np.where(total_ns > 0, np.minimum(net_ns, total_ns), net_ns).astype(np.int64)
        return np.where((cost_ns > 0) & (durations_ns != NULL), net_ns, durations_ns)

    def probe_share(self, id: int) -> float:
        """How much of the time that samples found in a function's probes is their cost."""
        return (
            float(self.probes_cost_ns[id] / max(1, self.in_probes_ns[id]))
            if id < len(self.in_probes_ns)
            else 0
        )

    def counts(self) -> Columns:
        """For function_total, in a run without times."""
        ids = self.measured_ids
        counts = {
            name: getattr(self, name)[ids] for name in ("calls", "inlined_calls", "doubts", "instructions")
        }
        return {"function_id": ids, **counts}

    def sums(self) -> Columns:
        """For function_total: the figures that add up over time."""
        ids = self.measured_ids
        times = {
            name: getattr(self, name)
            for name in ("self_ns", "total_ns", "overhead_ns", "wait_ns", "ready_ns", "library_ns")
        }
        times["error_ns"] = np.ceil(np.sqrt(_added([self.variance, (self.unseen_ns / 2) ** 2])))
        measured = {
            name: padded(values, len(self.calls))[ids] for name, values in times.items() if len(values)
        }
        return {**self.counts(), **measured}

    def columns(self, ticks: Ticks) -> Columns:
        """For function_total."""
        statistics = self.durations.statistics(ids := self.measured_ids, ticks)
        return {
            **self.sums(),
            **{name: self.without_counting(ids, values) for name, values in statistics.items()},
            "timed_calls": self.durations.counts(len(self.calls))[ids],
        }

    def buckets(self, ticks: Ticks) -> Columns:
        """For duration_bucket."""
        buckets = self.durations.buckets(ticks)
        ids = buckets["function_id"]
        return buckets | {name: self.without_counting(ids, buckets[name]) for name in ("low_ns", "high_ns")}

    def line_errors(self) -> Columns:
        """For thread 0 of line_total."""
        ids = np.flatnonzero(self.line_variance)
        return {"line_id": ids, "error_ns": np.ceil(np.sqrt(self.line_variance[ids])).astype(np.int64)}


class PackedTotals:
    """Only the figures that are not zero. Each of many threads may run few of many functions."""

    def __init__(self, totals: FunctionTotals) -> None:
        self._durations, self._costs = totals.durations, totals.costs
        self._figures = {}
        for each in fields(totals)[2:]:
            values = getattr(totals, each.name)
            self._figures[each.name] = len(values), (ids := np.flatnonzero(values != 0)), values[ids]

    @staticmethod
    def sum(parts: Collection["PackedTotals"]) -> FunctionTotals:
        def added(name: str) -> NDArray[Any]:
            figures = [part._figures[name] for part in parts]
            kind = np.result_type(np.int64, *{values.dtype for _, _, values in figures})
            total = np.zeros(max((size for size, _, _ in figures), default=0), kind)
            for _, ids, values in figures:
                total[ids] += values
            return total

        return FunctionTotals(
            Durations.merge(Durations.none(), *(part._durations for part in parts)),
            ProbeCosts.merge(*(part._costs for part in parts)),
            *(added(each.name) for each in fields(FunctionTotals)[2:]),
        )
