"""Keeps track of the threads behind the agent's blocks: who they are, and when they ended."""

from dataclasses import dataclass

from instrumenter.hosts.model import Program
from instrumenter.recorder.arena import Arena, Fields
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.ledger import Ledger


@dataclass
class Thread:
    id: int
    block: Fields
    pid: int = 0
    tid: int = 0
    name: str | None = None
    cpu_ns: int | None = None  # since the thread began, as last seen
    seen: int = 0  # the last tick at which it is known to have run
    is_running: bool = True
    is_reused: bool = False  # later threads may take over its block


class Threads:
    def __init__(
        self, arena: Arena, program: Program, ticks: Ticks, ledger: Ledger, is_sampled: bool
    ) -> None:
        self._has_host_ids = is_sampled and program.host_pid != program.pid
        self._arena, self._program, self._ticks, self._ledger = arena, program, ticks, ledger
        self._newest = 0
        self._reserved: list[Fields] = []
        self.open: list[Thread] = []  # those whose figures may still change
        self._start_tick = self._start_cpu_ns = 0

    def start(self, tick: int) -> None:
        state = self._program.thread_state(self._program.pid, self._program.main_thread)
        self._start_tick, self._start_cpu_ns = tick, (state and state.cpu_ns) or 0

    def new_thread(self, block: Fields) -> Thread:
        is_reused = block["number"] >= self._arena.shared["separate_threads"]
        thread = Thread(0, block, *self._ids(block), is_reused=is_reused)
        thread.id = self._ledger.thread_id(self, None if thread.is_reused else self._shown_ids(thread))
        return thread

    def _shown_ids(self, thread: Thread) -> tuple[int, int]:
        """Under Wine the sampler knows a thread by its ids on Linux."""
        if self._has_host_ids:
            return self._program.host_pid, thread.block["host_tid"]
        return abs(thread.pid), abs(thread.tid)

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
        for thread in self.open:
            block = thread.block
            thread.pid, thread.tid = self._ids(block)
            pid, ended = thread.pid, block["ended"]
            state = self._program.thread_state(pid, thread.tid)
            lasted = is_last and pid == self._program.pid and not thread.is_reused
            thread.is_running = bool(state and state.running)
            # Destructors may run probes after a thread has said that it ends.
            if ended and (not thread.is_running or ended >= block["last"] + block["skew"]):
                thread.seen, thread.cpu_ns, thread.name = ended, block["ended_cpu"], None
            else:
                thread.seen = tick if thread.is_running or lasted else thread.seen
                thread.name, thread.cpu_ns = (
                    (state.name, state.cpu_ns) if state else (thread.name, thread.cpu_ns)
                )
            # The process may be on its way out, and the exact moment of that is still to come.
            thread.is_running |= not is_last and not ended and pid == self._program.pid

    def outlive(self, pid: int) -> bool:
        """Whether threads of other processes are still running."""
        return any(thread.is_running and thread.pid != pid for thread in self.open)

    def finished(self) -> list[Thread]:
        """Takes out the threads whose figures are final."""
        done = [thread for thread in self.open if not thread.is_running and not thread.is_reused]
        self.open = [thread for thread in self.open if thread.is_running or thread.is_reused]
        for thread in done:
            self._ledger.finish_thread(self, thread.id)
        return done

    def store(self, thread: Thread) -> None:
        block, writer = thread.block, self._ledger.writer
        if block["tenants"] > 1:
            writer.put_thread(
                thread.id, None, None, f"[{block['tenants']:,} short-lived threads]", None, None
            )
            return
        is_main = thread.tid == self._program.main_thread
        start, start_cpu_ns = (
            (self._start_tick, self._start_cpu_ns) if is_main else (block["started"], block["started_cpu"])
        )
        name = thread.name or block.array("name", 2).tobytes().partition(b"\0")[0].decode(errors="replace")
        cpu_ns = None if thread.cpu_ns is None else max(0, thread.cpu_ns - start_cpu_ns)
        wall_ns = self._ticks.between(start, thread.seen) if thread.seen else None
        writer.put_thread(thread.id, *self._shown_ids(thread), name or None, wall_ns, cpu_ns)
