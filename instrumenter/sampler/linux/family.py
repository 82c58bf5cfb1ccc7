"""The threads and processes that are being sampled."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from instrumenter.hosts.linux import procfs
from instrumenter.sampler.linux.address_spaces import AddressSpace
from instrumenter.sampler.linux.mapped_files import MappedFiles
from instrumenter.sampler.linux.perf_events import Born, Died, Mapped, Named
from instrumenter.sampler.linux.tasks import Task
from instrumenter.sampler.samples import Thread
from instrumenter.unwinding.unwinder import Translate


class Family:
    def __init__(self, pid: int, children: bool, translate: Translate | None) -> None:
        self.files = MappedFiles()
        self.spaces = {pid: AddressSpace(self.files, translate)}
        self.tasks: dict[int, Task] = {}  # by tid; one that has ended stays until `retire`
        self._children = children
        self._translate = translate
        self._replaced: list[Task] = []
        self._pids_seen: set[int] = set()

    def live(self) -> list[Task]:
        return [task for task in self.tasks.values() if not task.thread.ended]

    def discover(self, found: Callable[[Task], None] | None = None) -> bool:
        """Looks in /proc for new threads and children. `found` is given for the first look."""
        count = len(self.tasks)
        for pid, tid in self._listed():
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                task = Task(Thread(pid, tid, ""), time.monotonic_ns())
                if task.is_alive():
                    task.thread.name = task.read_name()
                    task.join_late(count_earlier_work=found is None)
                    self.spaces.setdefault(pid, AddressSpace(self.files, self._translate))
                    self.tasks[tid] = task
                    if found:
                        found(task)
        return len(self.tasks) > count

    def apply(self, record: Mapped | Named | Born | Died) -> None:
        match record:
            case Mapped(_, pid, tid, start, end, offset, inode, path) if pid in self.spaces:
                mapping = procfs.Mapping(start, end, "r-xp", offset, inode, path)
                self.spaces[pid].add(tid, mapping)
            case Born(time_ns, pid, tid, parent_pid, parent_tid) if parent_pid in self.spaces:
                if pid == parent_pid or self._children:
                    if pid != parent_pid:
                        self.spaces[pid] = self.spaces[parent_pid].fork()
                    parent = self.tasks.get(parent_tid)
                    self._add(Thread(pid, tid, parent.thread.name if parent else ""), time_ns)
            case Named(time_ns, pid, tid, name, by_exec) if pid in self.spaces:
                if by_exec:
                    self._exec(Thread(pid, tid, name), time_ns)
                if tid in self.tasks:
                    self.tasks[tid].thread.name = name
            case Died(time_ns, tid) if tid in self.tasks:
                self.tasks[tid].end(time_ns)

    def retire(self) -> list[Task]:
        """Forgets the threads that have ended, and returns them."""
        ended = [*self._replaced, *(task for task in self.tasks.values() if task.thread.ended)]
        self._replaced = []
        self.tasks = {task.thread.tid: task for task in self.live()}
        pids = {task.thread.pid for task in self.tasks.values()}
        # Where threads are found by looking, a process may live on in one that was not seen yet.
        self.spaces = {
            pid: space for pid, space in self.spaces.items() if pid in pids or Path(f"/proc/{pid}").exists()
        }
        return ended

    def _add(self, thread: Thread, time_ns: int) -> None:
        known = self.tasks.get(thread.tid)
        if known and (not known.thread.ended or known.born_ns >= time_ns):  # /proc showed it first
            return
        if known:
            self._replaced.append(known)
        self.tasks[thread.tid] = Task(thread, time_ns)

    def _exec(self, thread: Thread, time_ns: int) -> None:
        if self._translate is None:
            self.spaces[thread.pid] = AddressSpace(self.files, None)
            self._add(thread, time_ns)
            return
        # The probes are gone, and their addresses mean nothing in the new program.
        del self.spaces[thread.pid]
        self._pids_seen.add(thread.pid)
        for task in self.live():
            if task.thread.pid == thread.pid:
                task.end(time_ns)

    def _listed(self) -> Iterator[tuple[int, int]]:
        for pid in [*self.spaces, *(self._new_children() if self._children else ())]:
            with suppress(FileNotFoundError, ProcessLookupError):
                yield from ((pid, tid) for tid in procfs.thread_ids(pid) if tid not in self.tasks)

    def _new_children(self) -> list[int]:
        seen, self._pids_seen = self._pids_seen, procfs.process_ids()
        return procfs.descendants(set(self.spaces), self._pids_seen - seen)
