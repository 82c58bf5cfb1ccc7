"""Keeps track of the threads behind the agent's blocks: who they are, and when they ended."""

import time
from dataclasses import dataclass

from instrumenter.hosts.model import ProcessNews, Program, ThreadState
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.sharing.pool import Seat
from instrumenter.recorder.ticks import Ticks
from instrumenter.sampler.short_threads import crowd_name
from instrumenter.store.ledger import Ledger, Life, Stay

# A process's threads end a little before it does. One that has been gone for longer ended on its own.
_LONGEST_EXIT_NS = 250_000_000


@dataclass
class ProbedThread:
    id: int
    block: Fields
    pid: int = 0
    tid: int = 0
    name: str | None = None
    cpu_ns: int | None = None  # since the thread began, as last seen
    seen: int = 0  # the last tick at which it is known to have run
    is_running: bool = True
    is_reused: bool = False  # later threads may take over its block
    generation: int = 0  # which of the block's threads this is
    gone_since: int = 0  # the tick at which the system first had it no more


class Threads:
    def __init__(
        self, arena: Arena, program: Program, ticks: Ticks, ledger: Ledger, is_sampled: bool
    ) -> None:
        """`is_sampled`: the sampler stores rows of its own for these threads."""
        self._is_sampled = is_sampled
        self._arena, self._program, self._ticks, self._ledger = arena, program, ticks, ledger
        self._name = object()  # in the ledger, which must not keep the arena alive
        self._newest = 0
        self._reserved: list[Fields] = []
        self.open: list[ProbedThread] = []  # those whose figures may still change
        self._start_tick = self._start_cpu_ns = 0
        self._process_seen = 0  # the last tick at which any thread of the program's own process ran

    def start(self, tick: int) -> None:
        state = self._program.thread_state(self._program.pid, self._program.main_thread)
        self._start_tick, self._start_cpu_ns = tick, (state and state.cpu_ns) or 0

    def new_thread(self, block: Fields) -> ProbedThread:
        is_reused = block["number"] >= self._arena.shared["separate_threads"]
        thread = ProbedThread(0, block, *self._ids(block), is_reused=is_reused)
        thread.id = self._ledger.thread_id(self._name, None if thread.is_reused else self._life(thread))
        return thread

    def _life(self, thread: ProbedThread) -> Life:
        life = Life(*self._shown_ids(thread), self._instant(thread.block["started"]))
        ended = thread.block["ended"]
        return life._replace(ended_ns=self._instant(ended)) if ended else life

    def _instant(self, tick: int) -> int:
        now = time.perf_counter_ns()
        return now - self._ticks.between(tick, self._ticks.at(now))

    def _shown_ids(self, thread: ProbedThread) -> tuple[int, int]:
        return self._sampler_ids(thread) if self._is_sampled else (abs(thread.pid), abs(thread.tid))

    def _sampler_ids(self, thread: ProbedThread) -> tuple[int, int]:
        """Under Wine the sampler knows a thread by its ids on Linux."""
        if self._program.host_pid != self._program.pid:
            return self._program.host_pid, thread.block["host_tid"]
        return abs(thread.pid), abs(thread.tid)

    def seats(self) -> list[Seat]:
        return [
            Seat(each.id, *self._sampler_ids(each), each.block["threads_served"] > 1) for each in self.open
        ]

    def _ids(self, block: Fields) -> tuple[int, int]:
        return self._program.own_id(block["pid"]), self._program.own_id(block["tid"])

    def processes(self) -> list[int]:
        self.discover()
        return list(dict.fromkeys([self._program.pid, *(self._ids(thread.block)[0] for thread in self.open)]))

    def discover(self) -> None:
        if found := list(self._arena.threads(self._newest)):
            self._newest = found[0].address
            self._reserved += reversed(found)
        for block in [block for block in self._reserved if block["tid"]]:
            self._reserved.remove(block)
            self.open.append(self.new_thread(block))

    def observe(self, tick: int, *, is_last: bool) -> None:
        """At the last look, `tick` is the end of the run, and of the threads that lasted until then."""
        self.discover()
        self._note_reused_ids(tick)
        ending = self._program.wait(0) if is_last else None
        end_tick = min(tick, self._ticks.at(ending.instant)) if ending else tick
        states = [self._state(thread, tick) for thread in self.open]
        for thread, state in zip(self.open, states, strict=True):
            if state and state.running and thread.pid == self._program.pid:
                self._process_seen = tick
        for thread, state in zip(self.open, states, strict=True):
            block, ended = thread.block, thread.block["ended"]
            # The process may be on its way out, and the exact moment of that is still to come.
            may_last = thread.pid == self._program.pid and not self._ended_alone(thread)
            lasted = is_last and may_last and not thread.is_reused
            thread.is_running = bool(state and state.running)
            # Destructors may run probes after a thread has said that it ends.
            if ended and (not thread.is_running or ended >= block["last"] + block["overhead"]):
                thread.seen, thread.cpu_ns, thread.name = ended, block["ended_cpu"], None
            else:
                thread.seen = tick if thread.is_running else end_tick if lasted else thread.seen
                thread.name, thread.cpu_ns = (
                    (state.name, state.cpu_ns) if state else (thread.name, thread.cpu_ns)
                )
            thread.is_running |= not is_last and not ended and may_last

    def _note_reused_ids(self, tick: int) -> None:
        """A block may have a new thread, and a new thread may have the ids of one that is thus gone."""
        latest: dict[tuple[int, int], ProbedThread] = {}
        for thread in self.open:
            identity = *self._ids(thread.block), thread.block["threads_served"]
            if identity != (thread.pid, thread.tid, thread.generation):
                (thread.pid, thread.tid, thread.generation), thread.gone_since = identity, 0
                thread.cpu_ns = None
            if thread.generation == 1:  # so the blocks are in the order of their threads' starts
                if (earlier := latest.get((thread.pid, thread.tid))) and not earlier.gone_since:
                    earlier.gone_since, earlier.name = tick, None  # the last look may have found the new one
                latest[thread.pid, thread.tid] = thread

    def _state(self, thread: ProbedThread, tick: int) -> ThreadState | None:
        """Once a thread has been found gone it is not asked for again: its id may be another's by then."""
        if thread.gone_since:
            return None
        program = self._program
        state = program.thread_state(thread.pid, thread.tid)
        # No answer may also mean that the whole process is gone. So ask for the main thread too.
        if not state and program.thread_state(program.pid, program.main_thread):
            thread.gone_since = tick
            self._ledger.note_end(thread.id, self._instant(tick))
        return state

    def _ended_alone(self, thread: ProbedThread) -> bool:
        gone_ns = self._ticks.between(thread.gone_since, self._process_seen) if thread.gone_since else 0
        return gone_ns > _LONGEST_EXIT_NS

    def count_unended(self) -> int:
        """By their own word, which is quicker than asking the system."""
        with self._arena.noting_damage():
            self.discover()
        return sum(thread.is_running and not thread.block["ended"] for thread in self.open)

    def outlive(self, pid: int) -> bool:
        """Whether threads of other processes are still running."""
        return any(thread.is_running and thread.pid != pid for thread in self.open)

    def awaits_child(self) -> bool:
        """Whether a block was made at a fork, for a process that has not run yet."""
        self.discover()
        return bool(self._reserved)

    def finished(self, *, is_last: bool) -> dict[int, ProbedThread]:
        """The threads whose figures are final, by id."""
        return {
            each.id: each for each in self.open if not each.is_running and (is_last or not each.is_reused)
        }

    def close(self, done: dict[int, ProbedThread]) -> None:
        self.open = [thread for thread in self.open if thread.id not in done]
        for thread in done.values():
            block, end = thread.block, thread.seen or thread.gone_since
            wall_ns = self.times(thread)[0] if block["threads_served"] == 1 else None
            stay = Stay(block["first_started"], end, wall_ns or 0, block["threads_served"])
            is_later = self._program.is_descendant
            self._ledger.finish_thread(self._name, thread.id, self._instant(end), stay if is_later else None)

    def times(self, thread: ProbedThread) -> tuple[int | None, int | None]:
        """Its wall and CPU time so far, where they are known, with those of its block's earlier threads. One
        of several whose CPU time is not known is taken to have computed all along."""
        block = thread.block
        if block["threads_served"] <= 1:
            return self._own_times(thread) if block["threads_served"] else (None, None)
        wall_ns, cpu_ns = self._own_times(thread)
        earlier_ns, unclocked_ns = (
            self._ticks.between(0, block[field]) for field in ("earlier_ticks", "unclocked_ticks")
        )
        latest_ns = (wall_ns or 0) if cpu_ns is None else cpu_ns
        return earlier_ns + unclocked_ns + (wall_ns or 0), block["earlier_cpu"] + unclocked_ns + latest_ns

    def _own_times(self, thread: ProbedThread) -> tuple[int | None, int | None]:
        block = thread.block
        is_main = thread.tid == self._program.main_thread
        start, start_cpu_ns = (
            (self._start_tick, self._start_cpu_ns) if is_main else (block["started"], block["started_cpu"])
        )
        cpu_ns = None if thread.cpu_ns is None else max(0, thread.cpu_ns - start_cpu_ns)
        wall_ns = self._ticks.between(start, thread.seen) if thread.seen else None
        # The agent reads the two clocks one after the other.
        return wall_ns, min(cpu_ns, wall_ns) if cpu_ns and wall_ns else cpu_ns

    def store(self, thread: ProbedThread) -> None:
        block, writer = thread.block, self._ledger.writer
        # The sampler has the times of a thread whose block may be taken over, in another row.
        wall_ns, cpu_ns = (None, None) if self._is_sampled and thread.is_reused else self.times(thread)
        if (size := block["threads_served"]) > 1:
            return self._ledger.put_thread(
                self._name, thread.id, (None, None), crowd_name(size), None, cpu_ns
            )
        name = thread.name or block.array("name", 2).tobytes().partition(b"\0")[0].decode(errors="replace")
        pid, tid = self._shown_ids(thread)
        self._ledger.put_thread(self._name, thread.id, (pid, tid), name or None, wall_ns, cpu_ns)
        parent_pid = block["parent_pid"] and abs(self._program.own_id(block["parent_pid"]))
        exit_code = block["exit_status"] - 1 if block["exit_status"] else None
        writer.processes.note(ProcessNews(pid, parent_pid or None, exit_code=exit_code))
