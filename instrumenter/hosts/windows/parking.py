"""Holds a program's thread before an entry point, and has it make calls for us meanwhile."""

import time

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.windows.exports import SystemLibrary
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.routines import Routines, far_jump
from instrumenter.hosts.windows.system import CURRENT_PROCESS

_SYNCHRONIZE, _WAIT_FOR_ANY = 0x100000, 1
_NOP = b"\x90"
_POLL_S = 0.0002


class Parking:
    """A parked thread also waits for the profiler's process, and ends the program if that goes first."""

    def __init__(self, process: WindowsProcess, routines: Routines, address: int) -> None:
        self._process, self._routines, self._address = process, routines, address
        system, ntdll = process.system, SystemLibrary(process, "ntdll")
        self._wake = system.handle("CreateEventW", 0, False, False, 0)
        ours = system.handle("OpenProcess", _SYNCHRONIZE, False, system.call("GetCurrentProcessId").low)
        handles = (process.give(handle) for handle in (self._wake, ours))
        process.write(
            routines.address("handles"), b"".join(h.to_bytes(process.word_size, "little") for h in handles)
        )
        system.call("CloseHandle", ours)
        routines.set(
            "wait_for_any", ntdll["NtWaitForMultipleObjects"], 2, routines.address("handles"), _WAIT_FOR_ANY
        )
        routines.set("terminate", ntdll["NtTerminateProcess"], CURRENT_PROCESS, InstrumenterError.exit_code)
        # The thread stands at a breakpoint, or on some systems behind it.
        jump = _NOP + far_jump(routines.labels["park"], process.word_size)
        self._code = process.read(address, len(jump))
        process.write(address, jump)

    def await_thread(self) -> None:
        self._wait()
        self._process.write(self._address, self._code)

    def call(self, address: int, *arguments: int) -> int:
        self._send(address, *arguments)
        self._wait()
        return self._routines.get("result")

    def release(self) -> None:
        self._send(0, self._address)
        self._process.system.call("CloseHandle", self._wake)

    def _send(self, function: int, *arguments: int) -> None:
        self._routines.set("is_idle", False, function, *arguments)
        self._process.system.require("SetEvent", self._wake)

    def _wait(self) -> None:
        while not self._routines.get("is_idle"):
            time.sleep(_POLL_S)
