"""Says why a process cannot be sampled, and what to do about it."""

import os
from pathlib import Path

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.linux import procfs

_YAMA = "kernel.yama.ptrace_scope"
_PARANOID = "kernel.perf_event_paranoid"


def check_access(pid: int) -> None:
    """Raises InstrumenterError unless `pid` is a live process that we may inspect."""
    try:
        status = procfs.status(pid)
    except (FileNotFoundError, ProcessLookupError):
        raise InstrumenterError(
            f"there is no process {pid}; find the program's pid with: pgrep -a NAME"
        ) from None
    if int(status["Tgid"]) != pid:
        raise InstrumenterError(f"{pid} is a thread of process {status['Tgid']}; give that pid")
    if pid == os.getpid():
        raise InstrumenterError(f"process {pid} is the profiler itself; give your program's pid")
    if status["State"][0] not in "ZX" and "VmSize" not in status and status["PPid"] in ("0", "2"):
        raise InstrumenterError(f"process {pid} is a kernel thread; give the pid of a program")
    try:
        for tid in procfs.thread_ids(pid):
            if procfs.status(tid)["State"][0] not in "ZX":
                Path(f"/proc/{tid}/syscall").read_bytes()
                return
    except PermissionError:
        raise InstrumenterError(_refusal(pid, status)) from None
    except (FileNotFoundError, ProcessLookupError):
        if Path(f"/proc/{pid}/task").exists() and Path("/proc/self/syscall").exists():
            return  # only that thread ended
    raise ended_error(pid)


def ended_error(pid: int) -> InstrumenterError:
    return InstrumenterError(
        f"process {pid} exited before it could be sampled; to profile a short run, start it with: "
        "instrument --sample PROGRAM"
    )


def without_perf_notice(error: OSError, rate: int) -> str:
    level = _setting(_PARANOID)
    if isinstance(error, PermissionError) and level is not None and level > 2:
        cause = f"{_PARANOID} is {level}. For the full rate, run: sudo sysctl {_PARANOID}=2"
    else:
        cause = f"perf_event_open failed: {error.strerror}. In a container, allow it with --cap-add PERFMON"
    return f"Threads were stopped to sample them, at up to {rate} Hz, because {cause}"


def _refusal(pid: int, status: dict[str, str]) -> str:
    start = f"no permission to inspect process {pid}"
    owners = {int(uid) for uid in status["Uid"].split()}
    scope = _setting(_YAMA)
    if scope == 3:
        return (
            f"{start}: {_YAMA} is 3, which forbids it to everyone. Set it to 0 in /etc/sysctl.d, and reboot"
        )
    if os.geteuid() == 0:
        return f"{start}: root lacks CAP_SYS_PTRACE here. In a container, add --cap-add SYS_PTRACE"
    if owners != {os.geteuid()}:
        other = min(owners - {os.geteuid()})
        return f"{start}: it belongs to user {other}, and you lack CAP_SYS_PTRACE. Run this with sudo"
    if not _is_dumpable(pid):
        return f"{start}: it is not dumpable (PR_SET_DUMPABLE). Run the same command with sudo"
    if scope:
        return f"{start}: {_YAMA} is {scope}. Run the same command with sudo, or first: sudo sysctl {_YAMA}=0"
    return f"{start}: it has a group or capabilities that you lack. Run the same command with sudo"


def _is_dumpable(pid: int) -> bool:
    """Of a process of our own. Otherwise the kernel gives its files to root."""
    try:
        return os.stat(f"/proc/{pid}/status").st_uid == os.geteuid()
    except OSError:
        raise ended_error(pid) from None


def _setting(name: str) -> int | None:
    try:
        return int(Path("/proc/sys", *name.split(".")).read_text())
    except OSError:
        return None
