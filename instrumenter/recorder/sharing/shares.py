"""Tells each region's time into computing, waiting and probe cost, and shares those among its parts."""

from dataclasses import dataclass, replace

import numpy as np

from instrumenter.arrays import Numbers, first_weights
from instrumenter.recorder.sharing.regions import UNANCHORED, Flags, Parts
from instrumenter.recorder.sharing.stacks import Account, Floats

_SIGNIFICANT = 3  # standard errors


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Zero where the bottom is."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def float_sums(keys: Numbers, values: Floats, count: int = 1) -> Floats:
    """By key, for at least that many."""
    return np.bincount(keys, values, count).astype(np.float64)


@dataclass(frozen=True)
class Shares:
    """In nanoseconds, by part."""

    parts: Parts
    cpu: Floats
    asleep: Floats
    ready: Floats
    lost: Floats  # to counters, and to the sampler's stops
    period: float  # of the samples

    @property
    def off_cpu(self) -> Floats:
        return self.asleep + self.ready

    @property
    def kept(self) -> Floats:
        return self.cpu + self.off_cpu

    def variance(self, keys: Numbers, count: int) -> Floats:
        """Of the time that is kept, summed by a key of each part. A key that has all of a region is exact
        there."""
        parts, sampled = self.parts, self.parts.sampled
        pairs = np.unique(parts.region * count + keys, return_inverse=True)[1]
        variance = np.zeros(len(keys))
        for given, weights, squares, others in (
            (self.cpu, sampled.cpu, sampled.cpu_squares, sampled.probes),
            (self.asleep, sampled.wait, sampled.wait_squares, 0),
        ):
            share = ratio(
                float_sums(pairs, weights)[pairs],
                parts.by_region(weights + others)[parts.region],
            )
            variance += (
                ratio(given, weights) ** 2
                * squares
                * ratio(weights, weights + others)
                * np.maximum(1 - share, 0)
            )
        # Where every sample fell in a probe, the next might not have.
        unseen = float_sums(keys, self.lost * (sampled.probes > 0), count) * (
            float_sums(keys, sampled.cpu, count) == 0
        )
        return np.asarray(float_sums(keys, variance, count) + np.minimum(unseen, self.period) ** 2)


def _noise(cpu: Floats, account: Account) -> Floats:
    """How far a region's samples may be from its CPU time by chance."""
    return _SIGNIFICANT * np.sqrt(account.period * (cpu + account.period))


def _with_misplaced_joined(parts: Parts, account: Account) -> Parts:
    """Samples of resting functions may have been put under the wrong anchor, as after a switch of fibers.
    Their region then has too many, and others too few. Such regions become one."""
    sampled, timed = parts.sampled, parts.by_region(parts.timed_ns)
    resting, cpu = (
        parts.by_region(sampled.cpu * parts.is_untimed),
        parts.by_region(sampled.cpu + sampled.probes),
    )
    has_too_many = resting > 2 * timed + _noise(resting, account)
    has_too_many[UNANCHORED] = False
    if not has_too_many.any():
        return parts
    running = (timed - parts.by_region(sampled.wait)) / (1 + account.ready_per_cpu)
    is_joined = has_too_many | (running > 2 * cpu + _noise(cpu, account))
    is_joined[UNANCHORED] = False
    region = np.where(is_joined[parts.region], np.argmax(is_joined), parts.region)
    return replace(parts, region=region, is_joined=is_joined[parts.region])


def _unseen_off_cpu(
    running: Floats, cpu: Floats, may_sleep: Flags, most: float, least: float, account: Account
) -> Floats:
    """Where the time went in which the thread did not run, and no sample found it waiting.

    It goes first to the regions whose samples fall well short of their time. If that leaves less than there
    must have been, others share the rest. Brief threads have too few samples to tell the regions apart, so in
    each step sleep goes first to those that may have slept. So does their wait for a processor: a thread that
    computes for too short a time to be sampled is seldom preempted, and waits as it wakes.
    """
    off_cpu, unsampled = np.zeros(len(cpu)), np.maximum(running - cpu, 0)
    shortfall = np.maximum(running - cpu * account.cpu_per_sampled, 0)

    def beyond_chance(gaps: Floats) -> Floats:
        return np.asarray(gaps**3 / (gaps**2 + _noise(cpu, account) ** 2))

    def filled(limits: Floats, amount: float) -> Floats:
        room = np.maximum(limits - off_cpu, 0)
        return np.asarray(off_cpu + room * np.clip(amount / max(room.sum(), 1), 0, 1))

    for sleep_limits, limits, whole in (
        (beyond_chance(unsampled), beyond_chance(shortfall), most),
        (unsampled, running, min(least, most)),
    ):
        awake = max(account.ready / account.cpu_per_sampled + account.held, off_cpu[~may_sleep].sum())
        off_cpu = filled(sleep_limits * may_sleep, whole - awake - off_cpu[may_sleep].sum())
        off_cpu = filled(limits, whole - off_cpu.sum())
    return off_cpu


def _along_with_cpu(amount: float, room: Floats, cpu: Floats) -> Floats:
    """Stops, and most of the waiting for a processor, come where the thread computes."""
    return np.asarray(np.minimum(room, amount * cpu / max(cpu.sum(), 1)))


def share_out(parts: Parts, account: Account, timer_cost_ns: int) -> Shares:
    parts = _with_misplaced_joined(parts, account)
    sampled, region, by_region = parts.sampled, parts.region, parts.by_region
    timed, cpu, wait = (
        by_region(parts.timed_ns),
        by_region(sampled.cpu + sampled.probes),
        by_region(sampled.wait),
    )
    is_by_samples = (np.arange(len(timed)) == UNANCHORED) & (cpu + wait > 0)
    timed[is_by_samples] = (cpu + wait)[is_by_samples]
    asleep = np.clip(timed - cpu, 0, wait)
    running = timed - asleep

    most = max(0, account.off_cpu - asleep.sum())
    least = 0 if account.cpu is None else running.sum() + timer_cost_ns - account.cpu
    most = max(most, least)
    may_sleep = by_region(parts.may_sleep.astype(float)) > 0
    unseen = _unseen_off_cpu(running, cpu, may_sleep, most, least, account) * ~is_by_samples
    computing = running - unseen
    held = _along_with_cpu(account.held, unseen, cpu)
    unseen -= held
    ready = _along_with_cpu(account.ready, unseen, cpu)
    ready += (unseen - ready) * min(
        1, (account.ready - ready.sum()) / max(most - held.sum() - ready.sum(), 1)
    )
    ready = np.where(account.is_brief & ~may_sleep & (wait == 0), unseen, ready)
    missed = unseen - ready
    ready = np.where(is_by_samples, cpu * account.ready_per_cpu, ready)

    def spread(amounts: Floats, *choices: Floats) -> Floats:
        weights = first_weights(region, *choices)
        return ratio(amounts, by_region(weights))[region] * weights

    # Samples that fall far short have been lost in a library whose stacks cannot be followed.
    in_libraries = np.maximum(computing - cpu * account.cpu_per_sampled - _noise(cpu, account), 0) * (cpu > 0)
    computing -= in_libraries
    probes = ratio(computing, cpu) * by_region(sampled.probes)
    seen_ready = np.minimum(ready, by_region(sampled.ready))
    as_cpu = sampled.cpu, parts.timed_ns, sampled.wait
    return Shares(
        parts,
        spread(computing - probes, *as_cpu)
        + spread(in_libraries, (sampled.cpu + sampled.probes) * parts.may_sleep, *as_cpu),
        spread(asleep, sampled.wait) + spread(missed, sampled.brief_wait, *as_cpu),
        spread(seen_ready, sampled.ready) + spread(ready - seen_ready, *as_cpu),
        spread(probes, sampled.probes) + spread(held, *as_cpu),
        account.period,
    )
