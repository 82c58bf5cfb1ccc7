"""What the profile says when the agent reaches a limit."""

from collections.abc import Iterator

from instrumenter.agent.layout import CONSTANTS
from instrumenter.recorder.arena import Fields
from instrumenter.store.ledger import MOST_EVENTS

_NOTICES = {
    "LIMIT_DEPTH": f"Calls more than {CONSTANTS['MAX_DEPTH']:,} deep were counted, but their time "
    "went to the call above them.",
    "LIMIT_TREE": f"A thread's call tree reached {CONSTANTS['MAX_TREE_NODES']:,} nodes. Later paths "
    "are merged by function under [merged paths]; function and caller totals are complete.",
    "LIMIT_MEMORY": "The agent's memory ran out. Later calls were counted, but some lack times and callers. "
    "Select fewer functions, or raise the program's limit on address space.",
    "LIMIT_THREADS": "The agent had no memory left for some threads. They share one row without times, and "
    "counts there may be low where they ran at once. Select fewer functions, or raise the program's "
    "limit on address space.",
    "LIMIT_LONG_EVENTS": f"The stored events reached their limit of {MOST_EVENTS:,}. Totals and the "
    "slowest calls are complete; --events all stores everything.",
    "LIMIT_UNSEEN_LIBRARIES": "The loader's _dl_debug_state could not be patched, so libraries that the "
    "program loaded while it ran are not profiled. Name them in LD_PRELOAD, or use --sample.",
    "LIMIT_UNSEEN_EXEC": "The C library's execve could not be patched, so an exec goes unnoticed. What runs "
    "after one is not profiled, and the calls that it cuts off may be given too much time.",
    "LIMIT_UNSEEN_EXIT": "The C library's _exit could not be patched. Calls that were running when a forked "
    "process exited are timed only until it was last seen.",
}


def limit_notices(shared: Fields, *, is_last: bool) -> Iterator[str]:
    yield from (notice for limit, notice in _NOTICES.items() if shared["limits"] & CONSTANTS[limit])
    if shared["thread_count"] > shared["separate_threads"]:
        yield (
            f"After the first {shared['separate_threads']} threads and processes, one that starts "
            "is merged with one that has ended. Their counts and times are complete."
        )
    # Before the end, one might still turn out to have failed.
    if is_last and shared["execs"] and not shared["follows_execs"]:
        yield "The program called exec. After an attach, what runs after an exec is not profiled."
