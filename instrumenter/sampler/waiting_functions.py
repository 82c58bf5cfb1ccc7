"""What a thread waits for while it is in one of the systems' and runtimes' functions.

Those that serve every kind of wait, such as futex or WaitOnAddress, are left out: their callers tell.
"""

import re
from collections.abc import Sequence
from functools import cache

from instrumenter.sampler.samples import WaitKind

_TAKES_LOCK = (
    r"pthread_(mutex|rwlock)_\w*lock\w*$|mtx_(timed)?lock|flockfile|"
    r"EnterCriticalSection|AcquireSRWLock|(Mutex|RwLock)::\w+_contended"
)
_WRAPS_LOCK = (
    r"mutex(<.*>)?::lock$|(lock_guard|(unique|scoped|shared)_lock)$|CriticalSection\.(Enter|Acquire)|"
    r"^std::(\w+::)?(lock|__lock_impl)(<.*>)?$"
)
_GIVES_LOCK = (
    r"(pthread_(mutex|rwlock)|mtx)_unlock|funlockfile|LeaveCriticalSection|ReleaseSRWLock|"
    r"(mutex|_lock)(<.*>)?::unlock$|~(lock_guard|(unique|scoped|shared)_lock)$|CriticalSection\.(Leave|Release)"
)
_KINDS: dict[WaitKind, str] = {
    "lock": (
        rf"{_TAKES_LOCK}|lll_lock_wait|mutex_cond_lock|cxa_guard_acquire|"
        r"WaitForCriticalSection|NtLockFile"
    ),
    "sleep": r"^_*(\w*nanosleep\w*|u?sleep|(Nt|Zw|Rtl)DelayExecution|Sleep(Ex)?)$",
    "io": (
        r"^(Nt|Zw)((Read|Write|Create|Open|FlushBuffers|FsControl|QueryDirectory)File)|^GetOverlappedResult|"
        r"^(WSA|WS2_)?(recv|send|connect)(from|to|_?base)?$|^(Read|Write)Console"
    ),
    "idle": (
        r"pthread_(cond_\w*wait|\w*join|barrier_wait)|sem_\w*wait|^_*(epoll_p?wait|p?poll|p?select)\w*$|"
        r"Condvar::wait|Parker::park|thread::park|SleepConditionVariable|^(WSA)?(accept|Poll)$|"
        r"^(NtUser)?(GetMessage[AW]?|WaitMessage|MsgWaitForMultipleObjects\w*)$|RemoveIoCompletion|"
        r"WaitForWorkViaWorkerFactory|^(WaitFor(Single|Multiple)Objects?(Ex)?|SignalObjectAndWait)$"
    ),
}
_CONDITION = re.compile(r"pthread_cond_\w*wait|Condvar::wait|SleepConditionVariable")
_ONCE = re.compile(r"pthread_once|\bOnce::(call|wait)|InitOnce|RunOnce")
_PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _KINDS.items()}


@cache
def kind_of_wait_in(function: str) -> WaitKind | None:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(function)), None)


def kind_of_wait_among(functions: Sequence[str]) -> WaitKind | None:
    """They are innermost first. The outermost decides, since a runtime may build its locks and sleeps on any
    other wait. But a condition's wait ends by taking its lock back. And a one-time initialisation runs what
    it is given, so it is a lock only if no other function tells."""
    names = [name.replace(">::", "::") for name in functions]  # Rust has both `Once::call` and `<Once>::call`
    kinds = [*filter(None, map(kind_of_wait_in, reversed(names)))]
    if "lock" in kinds and any(map(_CONDITION.search, names)):
        return "lock"
    return kinds[0] if kinds else "lock" if any(map(_ONCE.search, names)) else None


def gives_lock(function: str) -> bool:
    return bool(re.search(_GIVES_LOCK, function, re.IGNORECASE))


def takes_lock(function: str) -> bool:
    return bool(re.search(f"{_TAKES_LOCK}|{_WRAPS_LOCK}", function, re.IGNORECASE))
