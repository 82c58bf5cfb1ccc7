"""A thread of ours in a running Windows process.

It makes the calls that install the agent. It also takes blocks for the program's threads: one that waits in
Windows cannot be made to run our code without ending its wait.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Agent
from instrumenter.hosts.waiting import wait_until
from instrumenter.hosts.windows.exports import SystemLibrary
from instrumenter.hosts.windows.parking import Parking
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.routines import Routines
from instrumenter.hosts.windows.system import number
from instrumenter.hosts.windows.threads import TO_INSPECT, WindowsThread, new_threads

_EXPANSION_SLOTS, _ZERO_MEMORY = 1024, 8
_SPARE_ARRAYS = 64
_STARTS_WITHIN_S = 10
_ENDS_WITHIN_MS = 200


class ProxyThread:
    def __init__(self, process: WindowsProcess, routines: Routines) -> None:
        self._process, self._routines = process, routines
        self._ntdll = SystemLibrary(process, "ntdll")
        self._arrays: list[int] = []
        self._parking = Parking(process, routines, (self._ntdll["RtlExitUserThread"], 0))
        self.call = self._parking.call
        tid = bytearray(4)
        self._handle = process.system.handle(
            "CreateRemoteThread", process.handle, 0, 0, routines.labels["park"], 0, 0, tid
        )
        self.tid = number(tid)

    def await_start(self) -> None:
        if not wait_until(self._parking.is_idle, _STARTS_WITHIN_S):
            raise InstrumenterError(
                f"process {self._process.pid} starts no new thread: it is stopped in a debugger, or stuck as "
                "it loads a library. Let it run on, or use --sample."
            )

    @contextmanager
    def adopting(self, agent: Agent) -> Iterator[None]:
        """Around the hold, since a suspended thread may have the heap's lock.

        A thread gets its array of further TLS slots when it first sets one, and Windows frees it.
        """
        process, heap = self._process, 0
        if (field := agent.target.slot_array_field) is not None:
            count = _SPARE_ARRAYS
            for thread in new_threads(process, TO_INSPECT, set()):
                with closing(thread):
                    count += not number(process.peek(thread.teb + field, process.arch.word_size))
            heap = self._word(self.call(SystemLibrary(process, "kernelbase")["GetProcessHeap"]))
            arguments = (
                self._ntdll["RtlAllocateHeap"],
                heap,
                _ZERO_MEMORY,
                _EXPANSION_SLOTS * process.arch.word_size,
            )
            self._arrays = [self._word(self.call(*arguments)) for _ in range(count)]
        yield
        while self._arrays:
            self.call(self._ntdll["RtlFreeHeap"], heap, 0, self._arrays.pop())

    def _word(self, value: int) -> int:
        return value & self._process.arch.word_mask

    def adopt(self, thread: WindowsThread, agent: Agent) -> None:
        process, field = self._process, agent.target.slot_array_field
        if not thread.teb:
            return
        if field is not None and not process.word(thread.teb + field):
            if not self._arrays:
                raise InstrumenterError("the program starts threads too fast to be attached to. Try again.")
            process.write(thread.teb + field, process.arch.word(self._arrays.pop()))
        self._routines.set("proxy", self.tid, thread.teb, thread.cpu_ns())
        self.call(agent.services["adopt_by_proxy"])
        self._routines.set("proxy", 0)

    def close(self) -> None:
        """Ends the thread."""
        self._parking.release(self._ntdll["RtlExitUserThread"])
        system = self._process.system
        if system.call("WaitForSingleObject", self._handle, _ENDS_WITHIN_MS).low == 0:
            self._parking.take_back_handles()
        system.call("CloseHandle", self._handle)
