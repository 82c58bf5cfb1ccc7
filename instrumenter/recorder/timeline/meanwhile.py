"""Finds which of a thread's samples fell while another thread was in a call that makes a phase."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, positions, side_by_side, summed, table
from instrumenter.recorder.timeline.schedule import NO_PHASE
from instrumenter.recorder.timeline.trace import Position
from instrumenter.sampler.samples import UNSURE_END_NS, Sample
from instrumenter.store.call_tree import ROOT

_BLUR_SHARE, _LEAST_BLUR_NS = 0.25, 20_000_000
_SLACK_NS = 300_000  # the samples' clock and the probes' agree to well within this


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


class Life(NamedTuple):
    """A thread's."""

    function_id: int  # its outermost
    start_ns: int
    end_ns: int


class SampledTime(NamedTuple):
    path: int
    site_id: int
    cause_id: int
    phase: int
    time_ns: int


_CALL, _SPAN, SAMPLED_TIME = positions(_Call), positions(_Span), positions(SampledTime)
LIFE = positions(Life)


def spans_of(placed: Iterable[tuple[Sample, Position]], start_ns: int) -> Numbers:
    """`start_ns` is the run's instant."""
    spans = [
        _Span(
            where.path,
            where.site_id,
            where.cause_id,
            sample.cpu_ns + sample.wait_ns or sample.ready_ns,
            *(instant - start_ns for instant in _surely_there(sample)),
        )
        for sample, where in placed
        if where.path != ROOT
    ]
    return table(spans, _SPAN)


def has_computing(spans: Numbers) -> bool:
    return bool((spans[:, _SPAN.cause_id] == 0).any())


def spans_of_lives(path: int, lives: Numbers, start_ns: int, end_ns: int) -> Numbers:
    """From rows of a start and an end, as far as they lie between the two times. They have no site."""
    starts, ends = np.clip(lives, start_ns, end_ns).T
    return np.asarray(side_by_side(path, 0, 0, ends - starts, starts, ends)[starts < ends])


def _surely_there(sample: Sample) -> tuple[int, int]:
    """A sample of computing tells only of its own instant, and so does a wait that was seen once, which
    stands for others that were missed. Both ends of a longer wait are estimates."""
    length_ns = sample.wait_ns * sample.is_long
    margin_ns = min(length_ns // 2, UNSURE_END_NS)
    return sample.at_ns - length_ns + margin_ns - 1, sample.at_ns - margin_ns


class Blur:
    """Tells the phases whose stretches of samples do not show when their calls ran. Those are the ones that
    spend much of their time in waits too brief to be seen twice."""

    def __init__(self) -> None:
        self._sampled_ns, self._glimpsed_ns = Counter[int](), Counter[int]()

    def add(self, phase: int, sample: Sample) -> None:
        """It lay beneath the phase's function."""
        self._sampled_ns[phase] += sample.cpu_ns + sample.wait_ns
        self._glimpsed_ns[phase] += sample.wait_ns * (not sample.is_long)

    @property
    def phases(self) -> set[int]:
        return {
            phase
            for phase, time_ns in self._glimpsed_ns.items()
            if time_ns > max(_LEAST_BLUR_NS, _BLUR_SHARE * self._sampled_ns[phase])
        }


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

    def divide(self, thread_id: int, spans: Numbers, left_out: Collection[int]) -> Numbers | None:
        """For a part that is in no phase. Of SampledTime; None if no other thread's call meets the spans,
        but for those of the phases that are left out."""
        self._calls = [calls := np.concatenate(self._calls)]
        is_wanted = (calls[:, _CALL.thread_id] != thread_id) & ~np.isin(calls[:, _CALL.phase], [*left_out])
        return _divided(spans, calls[is_wanted], usual=NO_PHASE)

    def trim(self, thread_id: int, spans: Numbers, phase: int, since_ns: int) -> Numbers | None:
        """Likewise for a part that a call's cuts have made. Other threads go on while the caller waits for
        those, so the part holds more of them than the call does."""
        self._calls = [calls := np.concatenate(self._calls)]
        _, phases, starts, ends = calls.T
        calls = calls[
            (phases == phase) & (ends > since_ns) & (starts < spans[:, _SPAN.end_ns].max(initial=0))
        ]
        if not len(calls) or (calls[:, _CALL.thread_id] == thread_id).any():
            return None
        return _divided(spans, calls + _Call(0, 0, -_SLACK_NS, _SLACK_NS), usual=phase)


def _divided(spans: Numbers, calls: Numbers, *, usual: int) -> Numbers | None:
    """None if all is of the usual phase."""
    places, (times, starts, ends) = spans[:, : _SPAN.time_ns], spans[:, _SPAN.time_ns :].T
    parts, left = [], times
    for phase in np.unique(calls[:, _CALL.phase]).tolist():
        before, until = _time_in_calls(calls[calls[:, _CALL.phase] == phase], np.array([starts, ends]))
        found = np.minimum(left, np.rint(times * ((until - before) / (ends - starts))).astype(np.int64))
        parts.append(np.column_stack([places, np.full(len(spans), phase), found]))
        left = left - found
    rows = summed(
        SAMPLED_TIME.time_ns, np.column_stack([places, np.full(len(spans), NO_PHASE), left]), *parts
    )
    rows = rows[rows[:, SAMPLED_TIME.time_ns] > 0]
    return rows if (rows[:, SAMPLED_TIME.phase] != usual).any() else None


def _time_in_calls(calls: Numbers, instants: Numbers) -> Numbers:
    """Up to each instant, how long at least one of the calls has been running."""
    starts, ends = calls[np.argsort(calls[:, _CALL.start_ns]), _CALL.start_ns :].T
    ends = np.maximum.accumulate(ends)
    starts = np.maximum(starts, np.append(starts[0], ends[:-1]))  # so that none overlap
    lengths = ends - starts
    latest = np.maximum(np.searchsorted(starts, instants, "right") - 1, 0)
    earlier = np.cumsum(lengths) - lengths
    return np.asarray(earlier[latest] + np.clip(instants - starts[latest], 0, lengths[latest]))
