"""Holds a thread in a program, and has it make calls for us meanwhile."""

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.waiting import wait_until
from instrumenter.hosts.windows.exports import SystemLibrary
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.routines import Routines, far_jump
from instrumenter.hosts.windows.system import CURRENT_PROCESS

_SYNCHRONIZE, _WAIT_FOR_ANY, _CLOSE_SOURCE = 0x100000, 1, 1
_NOP = b"\x90"
_POLL_S, _ANSWERS_WITHIN_S = 0.0002, 20


class Parking:
    """A parked thread also waits for the profiler's process, and makes its `last_call` if that goes first."""

    def __init__(self, process: WindowsProcess, routines: Routines, last_call: tuple[int, ...]) -> None:
        self._process, self._routines = process, routines
        system, ntdll = process.system, SystemLibrary(process, "ntdll")
        self._wake = system.handle("CreateEventW", 0, False, False, 0)
        ours = system.handle("OpenProcess", _SYNCHRONIZE, False, system.call("GetCurrentProcessId").low)
        self._given = handles = [process.give(handle) for handle in (self._wake, ours)]
        process.write(routines.address("handles"), b"".join(process.arch.word(h) for h in handles))
        system.call("CloseHandle", ours)
        routines.set(
            "wait_for_any", ntdll["NtWaitForMultipleObjects"], 2, routines.address("handles"), _WAIT_FOR_ANY
        )
        routines.set("terminate", *last_call)

    def is_idle(self) -> bool:
        return bool(self._routines.get("is_idle"))

    def call(self, address: int, *arguments: int) -> int:
        self._send(address, *arguments)
        self._wait()
        return self._routines.get("result")

    def release(self, goal: int) -> None:
        self._send(0, goal)
        self._process.system.call("CloseHandle", self._wake)

    def take_back_handles(self) -> None:
        """Once the thread is known to wait for them no more."""
        for handle in self._given:
            self._process.system.call(
                "DuplicateHandle", self._process.handle, handle, 0, 0, 0, 0, _CLOSE_SOURCE
            )

    def _send(self, function: int, *arguments: int) -> None:
        self._routines.set("is_idle", False, function, *arguments)
        self._process.system.require("SetEvent", self._wake)

    def _wait(self) -> None:
        if not wait_until(self.is_idle, _ANSWERS_WITHIN_S, _POLL_S):
            raise InstrumenterError(
                f"process {self._process.pid} did not answer within {_ANSWERS_WITHIN_S} seconds: it is "
                "suspended, or stuck as it loads a library. Try again once it runs, or use --sample."
            )


class EntryParking(Parking):
    """The thread of a program that we started, before an entry point. The program ends if we do."""

    def __init__(self, process: WindowsProcess, routines: Routines, address: int) -> None:
        terminate = SystemLibrary(process, "ntdll")["NtTerminateProcess"]
        super().__init__(process, routines, (terminate, CURRENT_PROCESS, InstrumenterError.exit_code))
        # The thread stands at a breakpoint, or on some systems behind it.
        jump = _NOP + far_jump(routines.labels["park"], process.arch)
        self._address, self._code = address, process.read(address, len(jump))
        process.write(address, jump)

    def await_thread(self) -> None:
        self._wait()
        self._process.write(self._address, self._code)
