"""Finds which of a thread's samples fell while another thread was in a call that makes a phase."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, positions, summed, table
from instrumenter.recorder.timeline.schedule import NO_PHASE
from instrumenter.recorder.timeline.trace import Position
from instrumenter.sampler.samples import Sample
from instrumenter.store.call_tree import ROOT


class _Call(NamedTuple):
    thread_id: int
    phase: int
    start_ns: int
    end_ns: int


class _Span(NamedTuple):
    path: int  # these three are a Position's
    site_id: int
    cause_id: int
    time_ns: int  # that the sample stands for
    start_ns: int  # in which the thread was there; these count from the run's start
    end_ns: int


class SampledTime(NamedTuple):
    path: int
    site_id: int
    cause_id: int
    phase: int
    time_ns: int


_CALL, _SPAN, SAMPLED_TIME = positions(_Call), positions(_Span), positions(SampledTime)


def spans_of(placed: Iterable[tuple[Sample, Position]], start_ns: int) -> Numbers:
    """`start_ns` is the run's instant. A sample of computing tells only of its own instant."""
    spans = [
        _Span(
            where.path,
            where.site_id,
            where.cause_id,
            sample.cpu_ns + sample.wait_ns or sample.ready_ns,
            sample.at_ns - start_ns - max(sample.wait_ns, 1),
            sample.at_ns - start_ns,
        )
        for sample, where in placed
        if where.path != ROOT
    ]
    return table(spans, _SPAN)


class RecentCalls:
    """Those that make phases, as far back as any figures are still to be worked out. One that is running may
    be added again and again."""

    def __init__(self) -> None:
        self._calls = [table([], _CALL)]

    def add(self, thread_id: int, phases: Numbers) -> None:
        """Each has a name's id, a start and an end."""
        self._calls.append(np.column_stack([np.full(len(phases), thread_id), phases]))

    def forget_before(self, time_ns: int) -> None:
        calls = np.concatenate(self._calls)
        self._calls = [calls[calls[:, _CALL.end_ns] > time_ns]]

    def divide(self, thread_id: int, spans: Numbers) -> Numbers | None:
        """Of SampledTime. None if no other thread's call meets any of the spans."""
        self._calls = [calls := np.concatenate(self._calls)]
        calls = calls[calls[:, _CALL.thread_id] != thread_id]
        places, (times, starts, ends) = spans[:, : _SPAN.time_ns], spans[:, _SPAN.time_ns :].T
        rows, left = [], times
        for phase in np.unique(calls[:, _CALL.phase]).tolist():
            before, until = _time_in_calls(calls[calls[:, _CALL.phase] == phase], np.array([starts, ends]))
            found = np.minimum(left, np.rint(times * ((until - before) / (ends - starts))).astype(np.int64))
            rows.append(np.column_stack([places, np.full(len(spans), phase), found])[found > 0])
            left = left - found
        if not any(map(len, rows)):
            return None
        rest = np.column_stack([places, np.full(len(spans), NO_PHASE), left])
        return summed(SAMPLED_TIME.time_ns, rest, *rows)


def _time_in_calls(calls: Numbers, instants: Numbers) -> Numbers:
    """Up to each instant, how long at least one of the calls has been running."""
    starts, ends = calls[np.argsort(calls[:, _CALL.start_ns]), _CALL.start_ns :].T
    ends = np.maximum.accumulate(ends)
    starts = np.maximum(starts, np.append(starts[0], ends[:-1]))  # so that none overlap
    lengths = ends - starts
    latest = np.maximum(np.searchsorted(starts, instants, "right") - 1, 0)
    earlier = np.cumsum(lengths) - lengths
    return np.asarray(earlier[latest] + np.clip(instants - starts[latest], 0, lengths[latest]))
