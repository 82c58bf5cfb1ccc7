"""Finds the thread that holds the lock which another waits for."""

import time
from collections.abc import Iterator
from functools import partial

from instrumenter.chores import Chore
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.live_memory import read_memory
from instrumenter.sampler import critical_sections
from instrumenter.sampler.linux.causes import possible_owners
from instrumenter.sampler.linux.family import Family
from instrumenter.sampler.linux.tasks import Task
from instrumenter.sampler.samples import Cause, Sample

# Wine gives each thread's environment block (TEB) this much room. A 32-bit one may follow a 64-bit one.
_TEB_ROOM, _TEB_OFFSETS = 0x10000, (0, 0x2000)
_LARGEST_TEB_MAPPING = 8 << 20
_STACK_BASE, _SELF, _THREAD_ID = 1, 6, 9  # words of a TEB
# Searches may take one part in this many of the time, and save that up: the first ones come too early to find
# all.
_SEARCH_SHARE, _SAVED_S = 50, 0.1
_FRESH_NS = 1_500_000  # an older stack may be from before the lock was taken, unless the wait is older still


class Holders:
    def __init__(self, family: Family) -> None:
        self._family = family
        self._wine_threads: dict[tuple[int, int], Task] = {}  # by process, and Windows' id
        self._search = Chore(_SEARCH_SHARE, saved_s=_SAVED_S)

    def note(self, waiter: Task) -> None:
        """At the end of a round of visits, which may have been slow."""
        wait = waiter.waits.current
        if wait and wait.cause and wait.cause.kind == "lock" and wait.cause.address:
            holder = self._holder(waiter, wait.cause)
            since_ns = min(wait.at_ns, time.monotonic_ns() - _FRESH_NS)
            if holder and (sample := stack_since(holder, since_ns)):
                waiter.waits.explain(wait.cause._replace(holder=sample._replace(cause=None)))

    def _holder(self, waiter: Task, cause: Cause) -> Task | None:
        pid, tid = waiter.thread.pid, waiter.thread.tid
        if cause.section_word_size:
            id = critical_sections.owner(partial(read_memory, tid), cause.address, cause.section_word_size)
            return self._wine_thread(waiter, id, cause.section_word_size) if id else None
        found = filter(None, map(self._family.tasks.get, possible_owners(tid, cause.address)))
        return next((task for task in found if task.thread.pid == pid and task is not waiter), None)

    def _wine_thread(self, waiter: Task, id: int, word_size: int) -> Task | None:
        """Only its TEB has a thread's Windows id. That tells its stack, in which samples have found it."""
        pid, known = waiter.thread.pid, self._wine_threads
        if ((pid, id) not in known or known[pid, id].thread.ended) and self._search.is_allowed:
            with self._search.doing():
                tasks = [task for task in self._family.live() if task.thread.pid == pid]
                self._wine_threads = known = {
                    (pid, each): task
                    for each, stack in _windows_stacks(waiter.thread.tid, word_size)
                    for task in tasks
                    if task.outer_slot in stack
                }
        return known.get((pid, id))


def stack_since(task: Task, since_ns: int) -> Sample | None:
    """The wait that it is still in, or else a sample that is no older."""
    if task.waits.current:
        return task.waits.current if task.read_usage() == task.usage else None
    return task.last_running if task.last_running and task.last_running.at_ns >= since_ns else None


def _windows_stacks(tid: int, size: int) -> Iterator[tuple[int, range]]:
    for mapping in procfs.parse_mappings(procfs.maps_listing(tid)):
        if (
            mapping.inode
            or "w" not in mapping.permissions
            or mapping.end - mapping.start > _LARGEST_TEB_MAPPING
        ):
            continue
        for block in range(mapping.start - mapping.start % _TEB_ROOM, mapping.end, _TEB_ROOM):
            for teb in (block + offset for offset in _TEB_OFFSETS):
                data = read_memory(tid, teb, (_THREAD_ID + 1) * size)
                words = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
                if len(words) > _THREAD_ID and words[_SELF] == teb:
                    yield words[_THREAD_ID], range(words[_STACK_BASE + 1], words[_STACK_BASE])
