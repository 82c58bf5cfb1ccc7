"""The ptrace calls that we need. A 64-bit tracer sees a 32-bit thread through the same register names."""

import ctypes
import os
import signal
import time

from instrumenter.architecture import X86, X86_64, Architecture
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.waiting import Stopwatch

_TRACEME, _CONT, _SINGLESTEP, _GETREGS, _SETREGS, _DETACH = 0, 7, 9, 12, 13, 17
_SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK = 0x4206, 0x4207, 0x420A, 0x420B
_SYSCALL, _GET_THREAD_AREA, _MARK_SYSCALL_STOPS = 24, 25, 1
_GETEVENTMSG, _GETSIGINFO, _LISTEN = 0x4201, 0x4202, 0x4208
EVENT_STOP = 128
_32_BIT_CODE = 0x23  # the segment
SYSCALL_STOP = 0x80 | 5  # in place of a signal, after `resume_to_syscall`
WAIT_ALL = 0x40000000
STOPS_WITHIN_S = 5
_RETURNS_WITHIN_S = 10
_POLL_S = 1e-5
_ENDS_OF_AGENT = (signal.SIGTRAP, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGSYS)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.restype = ctypes.c_long
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

_REGISTER_NAMES = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss "
    "fs_base gs_base ds es fs gs"
)


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in _REGISTER_NAMES.split()]

    @property
    def mode(self) -> Architecture:
        """Of the code that it runs just now."""
        return X86 if self.cs == _32_BIT_CODE else X86_64


def _request(request: int, tid: int, address: int = 0, data: int = 0) -> None:
    if _libc.ptrace(request, tid, address, data) == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def trace_me() -> None:
    _request(_TRACEME, 0)


def seize(tid: int, options: int = 0) -> None:
    """Raises ProcessLookupError for a thread that is ending too, though Linux answers EPERM for it."""
    try:
        _request(_SEIZE, tid, 0, _MARK_SYSCALL_STOPS | options)
    except PermissionError:
        if procfs.is_alive(tid):
            raise
        raise ProcessLookupError(tid) from None


def interrupt(tid: int) -> None:
    _request(_INTERRUPT, tid)


def resume(tid: int, pending_signal: int = 0) -> None:
    _request(_CONT, tid, 0, pending_signal)


def listen(tid: int) -> None:
    """Leaves a thread stopped by its signal, until SIGCONT comes."""
    _request(_LISTEN, tid)


def resume_to_syscall(tid: int, pending_signal: int = 0) -> None:
    """Run a thread until it enters or leaves a system call. Unless it was seized, that shows as SIGTRAP."""
    _request(_SYSCALL, tid, 0, pending_signal)


def step(tid: int, pending_signal: int = 0) -> None:
    _request(_SINGLESTEP, tid, 0, pending_signal)


def detach(tid: int, pending_signal: int = 0) -> None:
    _request(_DETACH, tid, 0, pending_signal)


def registers(tid: int) -> Registers:
    values = Registers()
    _request(_GETREGS, tid, 0, ctypes.addressof(values))
    return values


def set_registers(tid: int, values: Registers) -> None:
    _request(_SETREGS, tid, 0, ctypes.addressof(values))


def thread_pointer(tid: int, arch: Architecture) -> int:
    if arch is X86_64:
        return int(registers(tid).fs_base)
    descriptor = (ctypes.c_uint32 * 4)()  # its number, base, limit and flags
    _request(_GET_THREAD_AREA, tid, registers(tid).gs >> 3, ctypes.addressof(descriptor))
    return int(descriptor[1])


def new_child(tid: int) -> int:
    """For a thread that is stopped at a fork."""
    child = ctypes.c_ulong()
    _request(_GETEVENTMSG, tid, 0, ctypes.addressof(child))
    return child.value


def ended_child(tid: int) -> tuple[int, int] | None:
    """For a thread that is stopped by SIGCHLD: that child's id, and its status, negative for a signal."""
    fields = (ctypes.c_int * 32)()
    _request(_GETSIGINFO, tid, 0, ctypes.addressof(fields))
    code, pid, status = fields[2], fields[4], fields[6]
    if code in (os.CLD_KILLED, os.CLD_DUMPED):
        return pid, -status
    return (pid, status) if code == os.CLD_EXITED else None


def signal_mask(tid: int) -> int:
    mask = ctypes.c_uint64()
    _request(_GETSIGMASK, tid, ctypes.sizeof(mask), ctypes.addressof(mask))
    return mask.value


def set_signal_mask(tid: int, bits: int) -> None:
    mask = ctypes.c_uint64(bits)
    _request(_SETSIGMASK, tid, ctypes.sizeof(mask), ctypes.addressof(mask))


def wait_for_stop(tid: int) -> int:
    """The signal that stopped the thread, or 0 after `interrupt`.

    Raises ProcessLookupError if it ended instead, and leaves its exit status to be collected.
    """
    event = os.waitid(os.P_PID, tid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | WAIT_ALL)
    if event is None or event.si_code not in (os.CLD_TRAPPED, os.CLD_STOPPED):
        raise ProcessLookupError(tid)
    _, status = os.waitpid(tid, WAIT_ALL | os.WUNTRACED)
    return 0 if status >> 16 == EVENT_STOP else os.WSTOPSIG(status)


def poll_for_stop(tid: int) -> int | None:
    """Like `wait_for_stop`, but None at once if the thread has not stopped yet."""
    if os.waitid(os.P_PID, tid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | os.WNOHANG | WAIT_ALL) is None:
        return None
    return wait_for_stop(tid)


def _next_stop(tid: int, stopwatch: Stopwatch, within_s: float = STOPS_WITHIN_S) -> int:
    """Like `wait_for_stop`, with a deadline that a series of stops can share."""
    while stopwatch.seconds() < within_s:
        if (pending := poll_for_stop(tid)) is not None:
            return pending
        time.sleep(_POLL_S)
    raise not_stopping(tid)


def not_stopping(tid: int) -> InstrumenterError:
    return InstrumenterError(
        f"thread {tid} did not stop within {STOPS_WITHIN_S} seconds: it is frozen, or waits for a disk or "
        "for a child of vfork. Try again once it runs."
    )


def halt(tid: int) -> None:
    """Stops a seized thread."""
    interrupt(tid)
    stopwatch = Stopwatch()
    while pending := _next_stop(tid, stopwatch):
        resume(tid, pending)
        interrupt(tid)


def run_call_to_trap(tid: int) -> Registers:
    """For a call that a new program makes for us. A fault there is the program's to handle."""
    stopwatch, pending = Stopwatch(), 0
    try:
        while pending != signal.SIGTRAP:
            resume(tid, pending)
            pending = _next_stop(tid, stopwatch, _RETURNS_WITHIN_S)
    except InstrumenterError:
        raise InstrumenterError(
            f"the program's C library did not return within {_RETURNS_WITHIN_S} seconds while the agent was "
            "installed: another thread may hold one of its locks. Use --sample."
        ) from None
    return registers(tid)


def run_through_system_call(tid: int) -> Registers:
    """For a thread that is about to make one. This takes no trap, which would reset an ignored SIGTRAP."""
    stopwatch = Stopwatch()
    for _ in ("its entry", "its exit"):
        resume_to_syscall(tid)
        while (pending := _next_stop(tid, stopwatch, _RETURNS_WITHIN_S)) not in (
            signal.SIGTRAP,
            SYSCALL_STOP,
        ):
            resume_to_syscall(tid, pending)
    return registers(tid)


def run_to_trap(tid: int) -> Registers:
    """For the program's own code, which may take as long as it does without us."""
    resume(tid)
    while (pending := wait_for_stop(tid)) != signal.SIGTRAP:
        resume(tid, pending)
    return registers(tid)


def run_agent_to_trap(tid: int) -> bool:
    """Runs our code in a seized thread. False if that faults or takes too long; the thread is then stopped
    where it had got to, and the program never hears of the fault."""
    stopwatch, pending = Stopwatch(), 0
    try:
        while pending not in _ENDS_OF_AGENT:
            resume(tid, pending)
            pending = _next_stop(tid, stopwatch)
    except InstrumenterError:
        interrupt(tid)
        pending = _next_stop(tid, Stopwatch())
    return pending == signal.SIGTRAP
